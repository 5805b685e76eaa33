//! What a program's name means. `run`, `script` and hooks all look here, so that they agree on both systems.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::host::Os;
use crate::host::env::Env;

/// The file that `name` means in `dir` with this environment.
pub fn program(name: impl AsRef<OsStr>, dir: &Path, env: &Env) -> Option<PathBuf> {
    let name = name.as_ref();
    if let Some(interpreter) = name.to_str().and_then(|name| interpreter(name, dir, env)) {
        return Some(interpreter);
    }
    let found = env.which(name, dir);
    if found.is_some() || Os::HERE == Os::Linux {
        return found;
    }
    // Windows takes no file without an ending for a program.
    let folders = if Path::new(name).components().count() > 1 { vec![dir.to_owned()] } else { env.folders("PATH") };
    folders.iter().map(|folder| dir.join(folder).join(name)).find(|path| !shebang(path).is_empty())
}

/// For the names that are not simply the first of their spelling on PATH.
pub fn interpreter(name: &str, dir: &Path, env: &Env) -> Option<PathBuf> {
    match (Os::HERE, name) {
        (Os::Linux, "python") => env.which("python", dir).or_else(|| env.which("python3", dir)),
        (Os::Linux, _) => None,
        (Os::Windows, "bash" | "sh") => posix_shell(name, dir, env),
        (Os::Windows, _) => python(name, python_version(name)?, dir, env),
    }
}

/// The words of a script's `#!` line, where the system itself would not read it. A program in a Unix folder loses
/// that, so that it is looked up by its name.
pub(super) fn shebang(script: &Path) -> Vec<String> {
    let ending = script.extension().unwrap_or_default();
    let is_program = ["exe", "com", "bat", "cmd"].iter().any(|known| ending.eq_ignore_ascii_case(known));
    if Os::HERE == Os::Linux || is_program {
        return Vec::new();
    }
    let mut words = std::fs::File::open(script).and_then(file_identify::parse_shebang).unwrap_or_default();
    if let Some(program) = words.first_mut()
        && !Path::new(program).is_absolute()
        && let Some((_, name)) = program.rsplit_once('/')
    {
        *program = name.to_owned();
    }
    words
}

/// Python's launcher and its argument, for a Python that is installed but not on PATH.
pub(super) fn python_launcher(name: &OsStr, dir: &Path, env: &Env) -> Option<(PathBuf, String)> {
    let name = name.to_str()?;
    let version = python_version(name)?;
    if Os::HERE == Os::Linux || python(name, version, dir, env).is_some() {
        return None;
    }
    Some((env.which("py", dir)?, format!("-{version}")))
}

/// The PATH in which Git runs hooks starts with Git's own shell, so steps get that one too. Only a folder that
/// the config adds goes before it.
fn posix_shell(name: &str, dir: &Path, env: &Env) -> Option<PathBuf> {
    let inherited: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let (usual, added): (Vec<PathBuf>, Vec<PathBuf>) =
        env.folders("PATH").into_iter().partition(|folder| inherited.contains(folder));
    let mut gits = Vec::new();
    // git.exe lies in `cmd`, `bin` or `mingw64/bin`.
    for folder in env.folders("PATH").iter().filter(|folder| folder.join("git.exe").is_file()) {
        for top in folder.ancestors().skip(1).take(2) {
            gits.extend([top.join("bin"), top.join("usr/bin")]);
        }
    }
    let folders = [added, gits, usual].concat();
    // The bash that Windows itself provides starts WSL, which is another system.
    let mut native = folders.iter().filter(|folder| !is_named(folder, "System32") && !is_named(folder, "WindowsApps"));
    native.find_map(|folder| program_in(folder, name, dir))
}

/// `3` for `python` and `python3`, and `3.12` for `python3.12`.
fn python_version(name: &str) -> Option<&str> {
    match name.strip_prefix("python")? {
        "" | "3" => Some("3"),
        version => version.strip_prefix("3.")?.parse::<u8>().is_ok().then_some(version),
    }
}

/// Most installations on Windows, and all virtual environments, have only a `python.exe`.
fn python(name: &str, version: &str, dir: &Path, env: &Env) -> Option<PathBuf> {
    let mut folders = env.folders("PATH").into_iter().filter(|folder| !only_advertises_python(folder));
    folders.find_map(|folder| {
        let plain = || program_in(&folder, "python", dir).filter(|python| has_version(python, version));
        program_in(&folder, name, dir).or_else(plain)
    })
}

/// Until a Python is installed from the Store, the `python.exe` in its folder only opens the Store.
fn only_advertises_python(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
    is_named(folder, "WindowsApps") && !has("pip.exe") && !has("py.exe")
}

/// By the DLL beside it, or by the settings of its virtual environment.
fn has_version(python: &Path, version: &str) -> bool {
    if version == "3" || python.with_file_name(format!("python{}.dll", version.replace('.', ""))).is_file() {
        return true;
    }
    let settings = std::fs::read_to_string(python.with_file_name("..").join("pyvenv.cfg")).unwrap_or_default();
    let mut values =
        settings.lines().filter(|line| line.starts_with("version")).filter_map(|line| line.split_once('='));
    values.any(|(_, full)| full.trim().split('.').take(2).eq(version.split('.')))
}

fn program_in(folder: &Path, name: &str, dir: &Path) -> Option<PathBuf> {
    which::which_in(name, Some(folder), dir).ok()
}

fn is_named(folder: &Path, name: &str) -> bool {
    folder.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}
