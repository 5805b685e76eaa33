//! The programs that PATH leads to. A folder that is missing, repeated or moved counts only if some
//! name then means another program.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use gates_host::Os;
use gates_host::env::Env;
use gates_host::stamp::{Kind, Stamp};

use super::survey::Survey;
use super::system;

/// Others of the system's folders, such as `/usr/lib/llvm-18/bin`, are on PATH to pick a program.
const USUAL_FOLDERS: [&str; 5] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/games"];

const WINDOWS_ENDINGS: [&str; 6] = ["exe", "com", "bat", "cmd", "ps1", "py"];

/// Takes out what git adds for a hook, and the Windows folders that WSL adds, which are slow to
/// read.
pub(super) fn drop_foreign_folders(path: &mut Vec<PathBuf>, env: &Env) {
    let of_git = env.get("GIT_EXEC_PATH").map(Path::new);
    path.retain(|folder| Some(folder.as_path()) != of_git && !folder.ends_with("git-core"));

    if env.get("WSL_DISTRO_NAME").is_some() {
        path.retain(|folder| !is_on_windows_drive(folder));
    }
}

fn is_on_windows_drive(folder: &Path) -> bool {
    let below = folder.strip_prefix("/mnt").ok();
    below
        .and_then(|below| below.iter().next())
        .is_some_and(|drive| drive.len() == 1)
}

/// A hook has more of these on PATH than a terminal has.
fn is_of_git_for_windows(folder: &Path) -> bool {
    let mut tops = folder.ancestors().skip(1).take(3);
    Os::HERE == Os::Windows && tops.any(|top| top.join("cmd/git.exe").is_file())
}

fn is_the_systems(folder: &Path) -> bool {
    let is_usual =
        Os::HERE == Os::Windows || USUAL_FOLDERS.iter().any(|usual| folder == Path::new(usual));
    is_usual && system::covers(folder)
}

pub(super) fn add_programs<'a>(path: impl Iterator<Item = &'a PathBuf>, survey: &mut Survey) {
    let mut visited = HashSet::new();
    let mut taken = HashSet::new();
    let mut of_system: Vec<&Path> = Vec::new();

    for folder in path {
        if !visited.insert(folder) || is_of_git_for_windows(folder) {
            continue;
        }
        if is_the_systems(folder) {
            of_system.push(folder);
            continue;
        }

        for entry in survey.list(folder) {
            if entry.is_folder || taken.contains(&entry.name) {
                continue;
            }
            let Some(stamp) = stamp_of_program(&entry.path) else {
                continue;
            };

            taken.insert(entry.name.clone());
            if !of_system
                .iter()
                .any(|earlier| earlier.join(&entry.name).exists())
            {
                survey.add_file(entry.name, entry.path, stamp);
            }
        }
    }
}

fn stamp_of_program(path: &Path) -> Option<Stamp> {
    if Os::HERE == Os::Linux {
        return Stamp::of_target(path)
            .ok()
            .filter(|stamp| stamp.kind == Kind::Executable);
    }

    // A file without an ending may be a script.
    if let Some(ending) = path.extension()
        && !WINDOWS_ENDINGS
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
    {
        return None;
    }
    Stamp::of_target(path).ok().filter(Stamp::is_file)
}
