//! Linux. The sibling folder has the same functions.
#![allow(unsafe_code)]

pub mod arguments;
pub mod console;
pub mod files;
pub mod machine;
pub mod observe;
pub mod pipe;
mod proc;
pub mod process;
pub mod signals;
pub mod watch;
