//! The machine: processes, files, git, HTTP, S3 and the state folder.
//!
//! This is the lowest crate. It knows nothing of configs, gates or events, and it prints nothing.
//! It is also the only crate with code for one system: the folders `unix` and `windows` have the
//! same functions, and one of them is compiled as `sys`.
//!
//! Where to start reading:
//!
//! - [`process`] starts programs. Each has an owner, which ends it with all that it has started.
//! - [`cancel`] has the token that every long piece of work looks at.
//! - [`files`] has the file operations, whose errors name the file. [`RelPath`] names a file below
//!   a root, and [`file_set`] lists the files that globs mean. [`walk`] is the one walker of
//!   folders.
//! - [`git`] reads a repository through libgit2 or through the git program.
//! - [`store`] is the state folder, with its locks, caches and file formats.
//! - [`threads`] is where all threads come from.
//! - [`text`] reads text as people save it, and [`compilers`] lists the compilers and their
//!   variables.
//!
//! The other modules each do one small job:
//!
//! | For | Modules |
//! |---|---|
//! | Noticing changes | [`stamp`], [`survey`], [`activity`], [`file_watcher`], [`hash`] |
//! | Choosing files | [`glob`], [`ignored`], [`letter_case`] |
//! | Writing and reading packed files | [`scratch`], [`pack`], [`unpack`], [`tar_reader`], [`search`], [`binary`], [`meter`] |
//! | The network | [`http`], [`s3`], [`login`] |
//! | This process | [`mod@env`], [`signals`], [`console`], [`pipe`], [`clock`], [`time`] |
//! | Formatting | [`bytes`], [`markup`] |
#![allow(
    clippy::disallowed_methods,
    reason = "this crate wraps them for all others"
)]

pub mod activity;
pub mod binary;
pub mod bytes;
pub mod cancel;
pub mod clock;
pub mod compilers;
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
pub mod login;
pub mod markup;
pub mod meter;
pub mod pack;
mod packing;
mod platform;
pub mod process;
mod proxy;
mod rel_path;
pub mod s3;
pub mod scratch;
pub mod search;
pub mod signals;
pub mod stamp;
pub mod store;
pub mod survey;
pub mod tar_reader;
pub mod text;
pub mod threads;
pub mod time;
pub mod unpack;
pub mod walk;

#[cfg(unix)]
#[path = "unix/mod.rs"]
mod sys;
#[cfg(windows)]
#[path = "windows/mod.rs"]
mod sys;

pub use hash::random;
pub use platform::{Os, Signal};
pub use rel_path::RelPath;
pub use sys::machine::{
    free_memory, grow_heap_in_large_steps, host_name, keep_to_built_in_name_lookup, stored_path,
    user_and_group,
};

pub use sys::{console, pipe};
pub use threads::{cores, lock, parallel, parallel_on, thread};
