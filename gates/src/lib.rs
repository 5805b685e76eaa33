//! The engine: config text in, events out.
//!
//! Everything here is internal to `xtask` and may change in any release; the supported API is
//! `xtask::main()`. A module uses only those that `docs/architecture.md` lists below it.
#![doc(hidden)]

mod actions;
pub mod cache;
pub mod ci;
pub mod config;
pub mod eval;
pub mod events;
pub mod host;
mod package;
pub mod plan;
pub mod remote;
pub mod run;
mod shell;
pub mod step;
pub mod store;
pub mod syntax;
pub mod toolchain;
