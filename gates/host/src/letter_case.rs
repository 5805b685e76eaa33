//! Windows opens `Src/a.c` where the folder is `src`, and Linux does not. Such a path must not pass
//! on one system and fail on the other.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Os, RelPath, files, sys, walk};

#[derive(Debug, thiserror::Error)]
enum CaseError {
    #[error("`{written}` is spelt `{on_disk}` on disk, and Linux tells the two apart")]
    SpeltOtherwise { written: String, on_disk: String },
    #[error("`{0}` and `{1}` are one file on Windows")]
    SameFile(RelPath, RelPath),
}

impl From<CaseError> for io::Error {
    fn from(error: CaseError) -> io::Error {
        let kind = match error {
            CaseError::SpeltOtherwise { .. } => io::ErrorKind::NotFound,
            CaseError::SameFile(..) => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}

/// Fails if a part of `path` below `root` is on disk under another letter case. The spelling of a
/// path outside the root is not checked.
pub fn check(root: &Path, path: &Path) -> io::Result<()> {
    if Os::HERE == Os::Linux {
        return Ok(());
    }

    let path = files::normalize(path);
    let Ok(inside) = path.strip_prefix(root) else {
        return Ok(());
    };

    let mut so_far = root.to_owned();
    for written in inside {
        so_far.push(written);
        let Some(on_disk) = sys::files::name_on_disk(&so_far) else {
            break;
        };

        // A short name such as PROGRA~1 differs by more than case.
        if differ_by_case_alone(&on_disk, written) {
            let written = files::shown(&so_far, root);
            let on_disk = files::shown(&so_far.with_file_name(on_disk), root);
            return Err(CaseError::SpeltOtherwise { written, on_disk }.into());
        }
    }
    Ok(())
}

fn differ_by_case_alone(one: &OsStr, other: &OsStr) -> bool {
    one != other && one.to_string_lossy().to_lowercase() == other.to_string_lossy().to_lowercase()
}

/// Fails if two of the paths differ by letter case alone, since one would overwrite the other.
pub fn check_distinct(paths: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
    if Os::HERE == Os::Linux {
        return Ok(());
    }

    let mut seen = HashMap::new();
    for path in paths {
        let path = RelPath::from(&*path);
        if let Some(other) = seen.insert(path.to_string_lossy().to_lowercase(), path.clone())
            && other != path
        {
            return Err(CaseError::SameFile(other, path).into());
        }
    }
    Ok(())
}

/// Whether each of the paths is on disk in just that spelling. Each folder is listed once.
pub fn all_match<'a>(root: &Path, paths: impl IntoIterator<Item = &'a RelPath>) -> bool {
    if Os::HERE == Os::Linux {
        return true;
    }

    let mut listings: HashMap<PathBuf, HashSet<OsString>> = HashMap::new();
    for path in paths {
        let mut folder = root.to_owned();
        for name in path.as_path().iter() {
            let listing = listings
                .entry(folder.clone())
                .or_insert_with(|| names_in(&folder));
            if !listing.contains(name) {
                return false;
            }
            folder.push(name);
        }
    }
    true
}

/// Nothing matches in a folder that cannot be read.
fn names_in(folder: &Path) -> HashSet<OsString> {
    match walk::read(folder) {
        Ok(entries) => entries.into_iter().map(|entry| entry.name).collect(),
        Err(_) => HashSet::new(),
    }
}
