//! Compiler caches. No error here fails a gate: it costs a warning.

mod ccache;
mod compiler;
mod launcher;
mod packs;
mod sccache;
mod trial;
mod wrappers;

pub use compiler::CompilerCache;
pub use wrappers::{Launcher, act_as_wrapper};
