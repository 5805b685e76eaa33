//! What `python3` and `python3.12` mean on Windows, where most installations have only a
//! `python.exe`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{is_named, program_in};
use crate::env::Env;
use crate::text;

const LAUNCHER: &str = "py";

/// `3` for `python` and `python3`, and `3.12` for `python3.12`.
pub(super) fn version_in(name: &str) -> Option<&str> {
    match name.strip_prefix("python")? {
        "" | "3" => Some("3"),
        version => {
            let minor = version.strip_prefix("3.")?;
            minor.parse::<u8>().is_ok().then_some(version)
        }
    }
}

/// The first on PATH, or else the launcher, which knows those that are installed but not on PATH.
pub(super) fn find(name: &str, dir: &Path, env: &Env) -> Option<PathBuf> {
    let version = version_in(name)?;

    for folder in env.folders("PATH") {
        if only_advertises_python(&folder) {
            continue;
        }

        if let Some(exact) = program_in(&folder, name, dir) {
            return Some(exact);
        }
        if let Some(plain) = program_in(&folder, "python", dir)
            && has_version(&plain, version)
        {
            return Some(plain);
        }
    }

    env.which(LAUNCHER, dir)
}

/// What tells the launcher which Python is meant, if the launcher is what was `found` for `name`.
pub(in crate::process) fn launcher_argument(name: &OsStr, found: &Path) -> Option<String> {
    let version = version_in(name.to_str()?)?;
    if !found.file_stem()?.eq_ignore_ascii_case(LAUNCHER) {
        return None;
    }
    Some(format!("-{version}"))
}

/// Until a Python is installed from the Store, the `python.exe` in the Store's folder only opens
/// the Store.
fn only_advertises_python(folder: &Path) -> bool {
    is_named(folder, "WindowsApps")
        && folder.join("pip.exe").symlink_metadata().is_err()
        && folder.join("py.exe").symlink_metadata().is_err()
}

/// Tells by the libraries beside the program, or by the settings of its virtual environment.
fn has_version(python: &Path, version: &str) -> bool {
    if version == "3" {
        return !has_beside(python, "python27.dll") && !has_beside(python, "libs/python27.lib");
    }
    if has_beside(python, &format!("python{}.dll", version.replace('.', ""))) {
        return true;
    }

    let Ok(settings) = text::read(&python.with_file_name("..").join("pyvenv.cfg")) else {
        return false;
    };
    settings.lines().any(|line| states_version(line, version))
}

fn has_beside(program: &Path, name: &str) -> bool {
    program.with_file_name(name).is_file()
}

/// For a line of `pyvenv.cfg`, such as `version = 3.12.1`.
fn states_version(line: &str, version: &str) -> bool {
    let Some((key, full)) = line.split_once('=') else {
        return false;
    };
    key.starts_with("version") && full.trim().split('.').take(2).eq(version.split('.'))
}
