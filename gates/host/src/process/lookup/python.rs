//! What `python3` and `python3.12` mean on Windows, where most installations have only a `python.exe`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{is_named, program_in};
use crate::env::Env;

const LAUNCHER: &str = "py";

/// `3` for `python` and `python3`, and `3.12` for `python3.12`.
pub(super) fn version_in(name: &str) -> Option<&str> {
    match name.strip_prefix("python")? {
        "" | "3" => Some("3"),
        version => version
            .strip_prefix("3.")?
            .parse::<u8>()
            .is_ok()
            .then_some(version),
    }
}

/// The first on PATH, or else the launcher, which knows those that are installed but not on PATH.
pub(super) fn find(name: &str, dir: &Path, env: &Env) -> Option<PathBuf> {
    let version = version_in(name)?;
    let mut folders = env
        .folders("PATH")
        .into_iter()
        .filter(|folder| !only_advertises_python(folder));
    let on_path = folders.find_map(|folder| {
        let plain =
            || program_in(&folder, "python", dir).filter(|python| has_version(python, version));
        program_in(&folder, name, dir).or_else(plain)
    });
    on_path.or_else(|| env.which(LAUNCHER, dir))
}

/// What tells the launcher which Python is meant, if that is what was `found` for `name`.
pub fn launcher_argument(name: &OsStr, found: &Path) -> Option<String> {
    let version = version_in(name.to_str()?)?;
    found
        .file_stem()?
        .eq_ignore_ascii_case(LAUNCHER)
        .then(|| format!("-{version}"))
}

/// Until a Python is installed from the Store, the `python.exe` in its folder only opens the Store.
fn only_advertises_python(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
    is_named(folder, "WindowsApps") && !has("pip.exe") && !has("py.exe")
}

/// By the libraries beside it, or by the settings of its virtual environment.
fn has_version(python: &Path, version: &str) -> bool {
    let has = |name: &str| python.with_file_name(name).is_file();
    if version == "3" {
        return !has("python27.dll") && !has("libs/python27.lib");
    }
    if has(&format!("python{}.dll", version.replace('.', ""))) {
        return true;
    }

    let settings =
        std::fs::read_to_string(python.with_file_name("..").join("pyvenv.cfg")).unwrap_or_default();
    let mut values = settings
        .lines()
        .filter(|line| line.starts_with("version"))
        .filter_map(|line| line.split_once('='));
    values.any(|(_, full)| full.trim().split('.').take(2).eq(version.split('.')))
}
