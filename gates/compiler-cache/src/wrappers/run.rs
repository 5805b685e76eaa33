//! What this program does when it is started as a wrapper.

use std::collections::BTreeMap;
use std::env::JoinPathsError;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use gates_host::env::Env;
use gates_host::files::At;
use gates_host::process;

use super::{TABLE, Wrapped, wrapped_names};

const COMPILE_FLAGS: [&str; 4] = ["-c", "-dc", "--compile", "--device-c"];

#[derive(Debug, thiserror::Error)]
enum WrapperError {
    #[error("{0} is not wrapped")]
    NotInTable(&'static str),
    #[error(transparent)]
    Path(JoinPathsError),
}

impl From<WrapperError> for io::Error {
    fn from(error: WrapperError) -> io::Error {
        io::Error::other(error)
    }
}

/// If this process was started as a wrapper, runs the wrapped program and returns its exit code.
pub fn act_as_wrapper(arguments: &[OsString]) -> Option<io::Result<u8>> {
    // A process that cannot find its own file goes on as xtask.
    let own_path = std::env::current_exe().ok()?;
    let own_name = own_path.file_stem()?;
    let name = wrapped_names().find(|name| own_name.eq_ignore_ascii_case(name))?;

    let table = own_path.with_file_name(TABLE);
    Some(run_wrapped(&table, name, arguments))
}

fn run_wrapped(table: &Path, name: &'static str, arguments: &[OsString]) -> io::Result<u8> {
    let json = std::fs::read(table).at("read", table)?;
    let mut all: BTreeMap<String, Wrapped> = serde_json::from_slice(&json)
        .map_err(io::Error::from)
        .at("read", table)?;
    let Wrapped { program, launcher } = all.remove(name).ok_or(WrapperError::NotInTable(name))?;

    let mut env = env_without_wrappers()?;
    // A Makefile may have set nvcc's variables after the step started.
    env.show_nvcc_variables_to_ccache();

    let exit = match launcher {
        Some(launcher) if is_worth_caching(arguments) => {
            let arguments = [&[program.into()], arguments].concat();
            process::become_program(&launcher, &arguments, &env).at("start", &launcher)?
        }
        _ => process::become_program(&program, arguments, &env).at("start", &program)?,
    };

    Ok(u8::try_from(exit.code()).unwrap_or(1))
}

/// This process's variables, with every folder of wrappers taken off PATH.
fn env_without_wrappers() -> Result<Env, WrapperError> {
    let mut env = Env::default();
    for (name, value) in std::env::vars_os() {
        env.set(name, value);
    }

    let mut folders = env.folders("PATH");
    folders.retain(|folder| !folder.join(TABLE).exists());
    let path = std::env::join_paths(folders).map_err(WrapperError::Path)?;

    env.set("PATH", path);
    Ok(env)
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
