//! Windows opens `Src/a.c` where the folder is `src`, and Linux does not. Such a path must not pass on one and
//! fail on the other.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::{Os, files, sys};

/// Fails if a part of `path` below `root` is on disk under another letter case. Outside the root, the spelling is
/// the machine's own affair.
pub fn check(root: &Path, path: &Path) -> io::Result<()> {
    if Os::HERE == Os::Linux {
        return Ok(());
    }

    let path = files::normalize(path);
    let mut so_far = root.to_owned();
    for written in path.strip_prefix(root).into_iter().flatten() {
        so_far.push(written);
        let Some(on_disk) = sys::files::name_on_disk(&so_far) else {
            break;
        };

        // A short name such as PROGRA~1 differs by more than case.
        if on_disk != written
            && on_disk.to_string_lossy().to_lowercase() == written.to_string_lossy().to_lowercase()
        {
            let written = files::shown(&so_far, root);
            let on_disk = files::shown(&so_far.with_file_name(on_disk), root);
            let message =
                format!("`{written}` is spelt `{on_disk}` on disk, and Linux tells the two apart");
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
    }
    Ok(())
}

/// Fails if two of the paths differ by letter case alone, since one would overwrite the other.
pub fn check_distinct(paths: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
    if Os::HERE == Os::Linux {
        return Ok(());
    }

    let mut seen = HashMap::new();
    for path in paths.into_iter().map(|path| files::slashed(&path)) {
        if let Some(other) = seen.insert(path.to_lowercase(), path.clone())
            && other != path
        {
            return Err(io::Error::other(format!(
                "`{other}` and `{path}` are one file on Windows"
            )));
        }
    }
    Ok(())
}

/// Whether each of the paths below `root` is on disk in just that spelling. It lists each folder once.
pub(crate) fn all_match(root: &Path, paths: impl IntoIterator<Item = PathBuf>) -> bool {
    if Os::HERE == Os::Linux {
        return true;
    }

    let mut listings: HashMap<PathBuf, HashSet<OsString>> = HashMap::new();
    let list = |folder: &PathBuf| {
        files::list(folder)
            .into_iter()
            .flatten()
            .map(|entry| entry.file_name())
            .collect()
    };

    for path in paths {
        let mut folder = root.to_owned();
        for name in &path {
            if !listings
                .entry(folder.clone())
                .or_insert_with_key(list)
                .contains(name)
            {
                return false;
            }
            folder.push(name);
        }
    }
    true
}
