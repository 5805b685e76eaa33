//! What this program does when it is started as a wrapper or as the launcher.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::process::Exit;

use super::images::CALLED_AS;
use super::launch::{Launch, is_a_cache, start};
use super::{TABLE, Wrapped, is_worth_caching, take_off_path, wrapped_names};
use crate::kind::CacheKind;

#[derive(Debug, thiserror::Error)]
#[error("{0} is not wrapped")]
struct NotInTable(&'static str);

/// If this process was started as a wrapper or as the launcher, runs the program behind that and
/// returns its exit code.
pub fn act_as_wrapper(arguments: &[OsString]) -> Option<io::Result<u8>> {
    // A process that cannot find its own file goes on as xtask.
    let (own_path, called, arguments) = match arguments {
        [flag, called, rest @ ..] if flag == CALLED_AS => (
            files::canonical(Path::new(called)).ok()?,
            called.clone(),
            rest,
        ),
        _ => (
            std::env::current_exe().ok()?,
            std::env::args_os().next()?,
            arguments,
        ),
    };
    let own_name = own_path.file_stem()?;

    let mut kinds = CacheKind::ALL.into_iter();
    let exit = match kinds.find(|kind| own_name.eq_ignore_ascii_case(kind.name())) {
        Some(kind) => run_launcher(own_path, Path::new(&called), kind, arguments),
        None => {
            let name = wrapped_names().find(|name| own_name.eq_ignore_ascii_case(name))?;
            run_wrapper(&own_path, name, arguments)
        }
    };
    Some(exit.map(|exit| u8::try_from(exit.code()).unwrap_or(1)))
}

fn run_launcher(
    own_path: PathBuf,
    called: &Path,
    kind: CacheKind,
    arguments: &[OsString],
) -> io::Result<Exit> {
    let cache = look_up(&own_path, kind.name())?.program;
    let launch = Launch::new(kind, cache, own_path, env_without_wrappers()?);

    match called.file_name() {
        Some(name) if !is_a_cache(name) => launch.run_as(name, arguments),
        _ => launch.run(arguments),
    }
}

fn run_wrapper(own_path: &Path, name: &'static str, arguments: &[OsString]) -> io::Result<Exit> {
    let Wrapped { program, launcher } = look_up(own_path, name)?;
    let env = env_without_wrappers()?;

    match launcher {
        Some(launcher) if is_worth_caching(arguments) => {
            let arguments = [&[program.into()], arguments].concat();
            start(&launcher, &arguments, &env)
        }
        _ => start(&program, arguments, &env),
    }
}

fn look_up(own_path: &Path, name: &'static str) -> io::Result<Wrapped> {
    let table = own_path.with_file_name(TABLE);
    let json = std::fs::read(&table).at("read", &table)?;
    let mut all: BTreeMap<String, Wrapped> = serde_json::from_slice(&json)
        .map_err(io::Error::from)
        .at("read", &table)?;

    all.remove(name)
        .ok_or_else(|| io::Error::other(NotInTable(name)))
}

fn env_without_wrappers() -> io::Result<Env> {
    let mut env = Env::default();
    for (name, value) in std::env::vars_os() {
        env.set(name, value);
    }

    take_off_path(&mut env)?;
    Ok(env)
}
