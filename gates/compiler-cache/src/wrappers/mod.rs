//! Copies of this very program under other names, in folders that come first on a step's PATH. The
//! launcher has the cache's name. For `wrap-compilers` there is a wrapper with each compiler's name.
//!
//! A wrapper takes its folder off PATH before it goes on, so nothing below it is wrapped again.
//! `cmake` has a wrapper for that alone: CMake then finds the real compilers, and uses the
//! launchers as in any other gate.

mod images;
mod install;
mod launch;
mod launcher;
mod run;
mod unverified;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use gates_host::compilers::{HOST_COMPILERS, NVCC};
use gates_host::env::Env;
use gates_host::stamp::Stamp;
use gates_host::{files, process};
use serde::{Deserialize, Serialize};

pub use self::launcher::Launcher;
pub use self::run::act_as_wrapper;

/// The file beside the wrappers that maps each one's name to a [`Wrapped`]. A launcher's file
/// outlasts an upgrade of xtask, so a new field needs a default.
const TABLE: &str = "xtask-wrappers.json";

const COMPILE_FLAGS: [&str; 4] = ["-c", "-dc", "--compile", "--device-c"];

/// What one wrapper stands for.
#[derive(Serialize, Deserialize)]
struct Wrapped {
    program: PathBuf,
    /// The launcher, if the program's compiles go through it.
    launcher: Option<PathBuf>,
}

fn wrapped_names() -> impl Iterator<Item = &'static str> {
    HOST_COMPILERS.into_iter().chain([NVCC, "cmake"])
}

fn stamp_of(program: &Path) -> io::Result<Vec<u8>> {
    let stamp = Stamp::of(&files::canonical(program)?)?;
    Ok(stamp.bytes().to_vec())
}

/// Whether this is the path of a launcher, of this run or of one around it.
pub(crate) fn is_installed_launcher(program: &OsStr) -> bool {
    Path::new(program).with_file_name(TABLE).exists()
}

/// Takes every folder of wrappers off PATH, and the launcher's.
pub(crate) fn take_off_path(env: &mut Env) -> io::Result<()> {
    let mut folders = env.folders("PATH");
    folders.retain(|folder| !folder.join(TABLE).exists());

    env.set(
        "PATH",
        std::env::join_paths(folders).map_err(io::Error::other)?,
    );
    Ok(())
}

/// Whether this is a compile that no cache has seen yet. Links and queries would only blur the
/// statistics.
fn is_worth_caching(arguments: &[OsString]) -> bool {
    let words: Vec<_> = arguments
        .iter()
        .map(|word| word.to_string_lossy())
        .collect();

    words.iter().any(|word| may_ask_to_compile(word))
        && !words.iter().any(|word| is_temporary_file_of_nvcc(word))
        && !is_started_by_a_cache()
}

/// A response file may hold any flag.
fn may_ask_to_compile(word: &str) -> bool {
    COMPILE_FLAGS.contains(&word) || word.starts_with('@')
}

fn is_temporary_file_of_nvcc(word: &str) -> bool {
    word.contains(".cudafe1.") || word.contains("tmpxft_")
}

fn is_started_by_a_cache() -> bool {
    process::parent_name().is_some_and(|parent| parent == "ccache" || parent == "sccache")
}
