//! The machine: processes, files and git.
//!
//! This is the only module that knows which system it was built for. `unix` and `windows` are
//! siblings with the same functions.
#![allow(
    clippy::disallowed_methods,
    reason = "this crate wraps them for all others"
)]

pub mod binary;
pub mod bytes;
pub mod cancel;
pub mod clock;
pub mod env;
pub mod file_set;
pub mod file_watcher;
pub mod files;
pub mod git;
pub mod glob;
pub mod hash;
pub mod http;
pub mod ignored;
pub mod letter_case;
pub mod markup;
pub mod meter;
pub mod opened;
pub mod pack;
pub mod process;
mod proxy;
mod rel_path;
pub mod s3;
pub mod scan;
pub mod scratch;
pub mod signals;
pub mod stamp;

pub mod compilers;
pub mod store;
pub mod text;
pub mod threads;
pub mod time;
pub mod unpack;
mod walk;

#[cfg(unix)]
#[path = "unix/mod.rs"]
mod sys;
#[cfg(windows)]
#[path = "windows/mod.rs"]
mod sys;

pub use rel_path::RelPath;
pub use sys::console;
pub use sys::machine::{free_memory, grow_heap_in_large_steps, keep_to_built_in_name_lookup};
pub use sys::machine::{host_name, stored_path, user_and_group};
pub use sys::pipe;
pub use sys::watch::Watch;
pub use threads::{cores, lock, parallel, parallel_on, thread};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// A request to stop, with the number that is added to 128 for the exit code.
    Cancel(u8),
    /// Ctrl-Z.
    Suspend,
}

/// The systems that a config can tell apart.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Windows,
}

impl Os {
    pub const HERE: Os = if cfg!(windows) {
        Os::Windows
    } else {
        Os::Linux
    };

    pub fn name(self) -> &'static str {
        match self {
            Os::Linux => "linux",
            Os::Windows => "windows",
        }
    }

    pub fn exe_suffix(self) -> &'static str {
        match self {
            Os::Linux => "",
            Os::Windows => ".exe",
        }
    }
}

/// A number that no other process is likely to pick. Not for cryptography.
pub fn random() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(std::process::id())
}
