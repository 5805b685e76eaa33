//! Compiler caches, gate results and the S3 store. No error here fails a gate: it costs a warning.

mod ccache;
mod compiler;
pub mod contents;
pub mod fingerprint;
pub mod history;
mod launcher;
pub mod listing;
mod packs;

pub mod results;
mod sccache;
mod trial;
mod wrappers;

pub use compiler::CompilerCache;
pub use wrappers::{Launcher, act_as_wrapper};
