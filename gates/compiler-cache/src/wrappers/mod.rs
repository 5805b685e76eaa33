//! `wrap-compilers`: a folder, first on PATH, with a copy of this very program under each
//! compiler's name.
//!
//! A wrapper takes its folder off PATH before it goes on, so nothing below it is wrapped again.
//! `cmake` has a wrapper for that alone: CMake then finds the real compilers, and uses the
//! launchers as in any other gate.

mod install;
mod run;

use std::path::PathBuf;

use gates_host::compilers::{HOST_COMPILERS, NVCC};
use serde::{Deserialize, Serialize};

pub use self::install::Launcher;
pub use self::run::act_as_wrapper;

/// The file beside the wrappers that maps each one's name to a [`Wrapped`]. It needs no version,
/// since only the copies of the program that wrote it read it.
const TABLE: &str = "xtask-wrappers.json";

/// What one wrapper stands for.
#[derive(Serialize, Deserialize)]
struct Wrapped {
    program: PathBuf,
    /// The compiler cache, if the program's compiles go through it.
    launcher: Option<PathBuf>,
}

fn wrapped_names() -> impl Iterator<Item = &'static str> {
    HOST_COMPILERS.into_iter().chain([NVCC, "cmake"])
}
