//! The lines of the `path` input of GitHub's upload-artifact action.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use gates_host::files;
use tracing::debug;

use crate::report::summary::Artifact;

/// upload-artifact stores paths from the deepest folder that holds them all. Listing this name in
/// the root makes that folder the root. The file need not exist.
const ROOT_MARKER: &str = ".xtask-root";

/// The lines that upload exactly these artifacts, with their paths from the root.
pub(super) fn of_artifacts(root: &Path, artifacts: &[Artifact]) -> Vec<String> {
    let wanted: HashSet<PathBuf> = artifacts
        .iter()
        .map(|artifact| root.join(&artifact.path))
        .collect();

    let mut paths = Vec::from_iter(fewest_paths(root, &wanted));
    paths.push(root.join(ROOT_MARKER));

    let mut lines = Vec::new();
    for path in paths {
        let line = literal(&path);
        if line.contains('\n') {
            debug!("not uploading {line}, since its name would be read as two paths");
        } else {
            lines.push(line);
        }
    }
    lines
}

/// A path as a line that upload-artifact does not take for a glob.
pub(super) fn literal(path: &Path) -> String {
    files::slashed(path)
        .replace('[', "[[]")
        .replace('*', "[*]")
        .replace('?', "[?]")
}

/// Names a folder in place of its files wherever all of them are wanted. The list reaches the
/// action as one variable, which Linux limits to 128 KiB.
fn fewest_paths(root: &Path, wanted: &HashSet<PathBuf>) -> BTreeSet<PathBuf> {
    let mut is_all_wanted: HashMap<&Path, bool> = HashMap::new();
    let mut paths = BTreeSet::new();

    for file in wanted {
        let mut widest = file.as_path();

        for folder in file.ancestors().skip(1) {
            if folder == root || !folder.starts_with(root) {
                break;
            }

            let known = is_all_wanted.entry(folder);
            if !*known.or_insert_with(|| holds_only(folder, wanted)) {
                break;
            }
            widest = folder;
        }

        paths.insert(widest.to_owned());
    }
    paths.into_iter().map(narrowest).collect()
}

/// Goes down while a folder holds just one other, so as to name no more than the list needs.
fn narrowest(mut path: PathBuf) -> PathBuf {
    while let Ok([only]) = files::list(&path).as_deref()
        && only.path().is_dir()
    {
        path = only.path();
    }
    path
}

/// Whether every file in the folder, at any depth, is wanted. A folder that cannot be read may
/// hold others, so its wanted files are listed one by one.
fn holds_only(folder: &Path, wanted: &HashSet<PathBuf>) -> bool {
    let walked = files::walk(folder, &mut |path, meta| {
        if meta.is_dir() || wanted.contains(path) {
            return Ok(());
        }

        // An error is the way to end a walk early.
        Err(io::ErrorKind::Other.into())
    });

    walked.is_ok()
}
