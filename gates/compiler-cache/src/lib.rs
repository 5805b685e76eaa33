//! The compiler cache of a run: ccache or sccache, and the wrappers that bring it to any build.
//!
//! This crate owns the choice of a cache, its folder, its variables and its way to the remote
//! store. It may not know of gates' keys or results, nor when a run starts or stops the cache. No
//! error from here should fail a gate: the engine turns each into a warning, and builds without.
//!
//! Start reading at [`CompilerCache`], which `ccache.rs` and `sccache.rs` stand behind. Builds reach
//! the cache through a [`Launcher`], which adds what `compile/` finds to the cache's key.
//! [`act_as_wrapper`] is what the launcher and the wrappers of `wrap-compilers` run.

mod ccache;
mod choice;
mod cluster;
mod compile;
mod compiler;
mod kind;
mod packs;
mod sccache;
mod statistics;
mod trial;
mod variables;
mod wrappers;

pub use choice::{Choice, install_sccache};
pub use cluster::{Cluster, ClusterError};
pub use compiler::{CompilerCache, HiddenCompiles};
pub use kind::CacheKind;
pub use wrappers::{Launcher, act_as_wrapper};
