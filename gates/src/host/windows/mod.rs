//! Windows. The sibling folder has the same functions.
#![allow(unsafe_code)]

pub mod arguments;
pub mod console;
pub mod files;
pub mod machine;
pub mod pipe;
pub mod process;
pub mod signals;
pub mod usage;
pub mod watch;
