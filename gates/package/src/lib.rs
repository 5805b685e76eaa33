//! The actions `bundle`, `archive` and `audit`, which make and check what users download.
//!
//! This crate owns the model of a package: its files and links, the device code in its binaries,
//! and what the loader would do with each binary on a user's machine. It never runs or changes a
//! binary. It may not know of gates, keys or the scheduler: each action gets one step's context.
//!
//! Start reading at `package.rs` for the model, and at `loader.rs` for the rules of ld.so and of
//! Windows. Then see [`bundle::run`], [`archive::run`] and [`audit::run`].

pub mod archive;
pub mod audit;
pub mod bundle;
mod companions;
mod fatbin;
mod library_names;
mod loader;
mod loading;
mod package;
mod read;
mod symbols;
mod system;
mod wheel;
