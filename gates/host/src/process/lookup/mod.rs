//! What a program's name means. `run`, `script` and hooks all look here, so that they agree on both
//! systems.

mod python;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub(super) use self::python::launcher_argument;
use crate::Os;
use crate::env::Env;

/// The file that `name` means in `dir` with this environment.
pub fn program(name: impl AsRef<OsStr>, dir: &Path, env: &Env) -> Option<PathBuf> {
    let name = name.as_ref();
    if let Some(name) = name.to_str().filter(|name| is_interpreter(name)) {
        return interpreter(name, dir, env);
    }
    if Os::HERE == Os::Linux {
        return env.which(name, dir);
    }

    program_on_windows(name, dir, env)
}

/// Windows takes no file without an ending for a program, so scripts are looked for separately.
fn program_on_windows(name: &OsStr, dir: &Path, env: &Env) -> Option<PathBuf> {
    if Path::new(name).components().count() > 1 {
        return env.which(name, dir).or_else(|| script_in(dir, name, dir));
    }

    let folders = PathFolders::of(env);
    for folder in &folders.added {
        let found = program_in(folder, name, dir).or_else(|| script_in(folder, name, dir));
        if found.is_some() {
            return found;
        }
    }

    // Git's `usr/bin` has scripts with the names of Windows' own programs, such as `cmd`, so the
    // scripts in inherited folders come last.
    if let Some(program) = env.which(name, dir) {
        return Some(program);
    }
    folders
        .inherited
        .iter()
        .find_map(|folder| script_in(folder, name, dir))
}

fn script_in(folder: &Path, name: &OsStr, dir: &Path) -> Option<PathBuf> {
    let path = dir.join(folder).join(name);
    if shebang(&path).is_empty() {
        return None;
    }
    Some(path)
}

/// The folders on PATH, by where they come from. One that was put in front again is among both.
struct PathFolders {
    /// The config has put these there.
    added: Vec<PathBuf>,
    inherited: Vec<PathBuf>,
}

impl PathFolders {
    fn of(env: &Env) -> PathFolders {
        let runners_path = std::env::var_os("PATH").unwrap_or_default();
        let mut runners = Vec::from_iter(std::env::split_paths(&runners_path));

        // From the back, since the config puts its folders in front.
        let mut added = Vec::new();
        let mut inherited = Vec::new();
        for folder in env.folders("PATH").into_iter().rev() {
            match runners.iter().position(|own| *own == folder) {
                Some(index) => inherited.insert(0, runners.remove(index)),
                None => added.insert(0, folder),
            }
        }
        PathFolders { added, inherited }
    }
}

/// Whether a name means something else than the first program of its spelling on PATH.
pub fn is_interpreter(name: &str) -> bool {
    match Os::HERE {
        Os::Linux => name == "python",
        Os::Windows => ["bash", "sh"].contains(&name) || python::version_in(name).is_some(),
    }
}

fn interpreter(name: &str, dir: &Path, env: &Env) -> Option<PathBuf> {
    match (Os::HERE, name) {
        (Os::Linux, _) => env
            .which("python", dir)
            .or_else(|| env.which("python3", dir)),
        (Os::Windows, "bash" | "sh") => posix_shell(name, dir, env),
        (Os::Windows, _) => python::find(name, dir, env),
    }
}

/// The words of a script's `#!` line, where the system itself would not read it. Empty for any
/// other file. A program in a Unix folder loses the folder, so that it is looked up by its name.
pub(super) fn shebang(script: &Path) -> Vec<String> {
    let ending = script.extension().unwrap_or_default();
    let is_program = ["exe", "com", "bat", "cmd"]
        .iter()
        .any(|known| ending.eq_ignore_ascii_case(known));
    if Os::HERE == Os::Linux || is_program {
        return Vec::new();
    }

    let Ok(mut words) = std::fs::File::open(script).and_then(file_identify::parse_shebang) else {
        return Vec::new();
    };

    if let Some(program) = words.first_mut()
        && program.starts_with('/')
        && let Some((_, name)) = program.rsplit_once('/')
    {
        *program = name.to_owned();
    }

    if words.len() > 1 && words[0] == "env" {
        words.remove(0);
    }
    words
}

/// The PATH in which Git runs hooks starts with Git's own shell, so steps get that one too. Only a
/// folder that the config adds goes before it.
fn posix_shell(name: &str, dir: &Path, env: &Env) -> Option<PathBuf> {
    let PathFolders { added, inherited } = PathFolders::of(env);
    let mut gits = Vec::new();

    // git.exe lies in `cmd`, `bin` or `mingw64/bin`.
    for folder in env.folders("PATH") {
        if !folder.join("git.exe").is_file() {
            continue;
        }

        for top in folder.ancestors().skip(1).take(2) {
            gits.extend([top.join("bin"), top.join("usr/bin")]);
        }
    }

    let folders = [added, gits, inherited].concat();

    // The bash that Windows itself provides starts WSL, which is another system.
    let mut native = folders
        .iter()
        .filter(|folder| !is_named(folder, "System32") && !is_named(folder, "WindowsApps"));
    native.find_map(|folder| program_in(folder, name, dir))
}

fn program_in(folder: &Path, name: impl AsRef<OsStr>, dir: &Path) -> Option<PathBuf> {
    which::which_in(name, Some(folder), dir).ok()
}

fn is_named(folder: &Path, name: &str) -> bool {
    folder
        .file_name()
        .is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// Whether a file with a compiler's name is really a link to ccache or sccache.
pub fn is_compiler_cache(program: &Path) -> bool {
    let Ok(real) = std::fs::canonicalize(program) else {
        return false;
    };
    real.file_stem()
        .is_some_and(|name| name == "ccache" || name == "sccache")
}
