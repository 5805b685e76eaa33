//! Knowing that a working tree held exactly one tree of git's from the start of a run to its end.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::GateReport;
use gates_config::Checkout;
use gates_host::files;
use gates_host::git::{self, Entry, Repo};
use gates_host::stamp::Stamp;

/// HEAD's tree, if the index and the working tree hold exactly that.
pub fn committed_tree(repo: &Repo) -> io::Result<Option<String>> {
    let Some(head) = repo.resolve("HEAD")? else {
        return Ok(None);
    };

    let index = repo.index()?;
    let committed = repo.tree_by_path(&head)?;
    let is_committed = |entry: &Entry| {
        committed
            .get(&entry.path)
            .is_some_and(|old| old.has_same_content(entry))
    };

    let is_clean = index.len() == committed.len()
        && index.iter().all(is_committed)
        && repo.equals_index(&index)?;
    if is_clean {
        repo.tree_of(&head).map(Some)
    } else {
        Ok(None)
    }
}

/// Whether the submodules are filled, or left empty, as `[checkout]` wants them for a push. git calls a tree
/// clean either way.
pub fn has_wanted_submodules(repo: &Repo, checkout: Checkout) -> io::Result<bool> {
    let is_filled = |entry: &Entry| entry.path.under(&repo.top).join(".git").exists();

    let wanted = checkout.submodules != Some(false);
    Ok(repo
        .index()?
        .iter()
        .filter(|entry| entry.mode == git::SUBMODULE)
        .all(|entry| is_filled(entry) == wanted))
}

/// The stamps of the tracked files and of HEAD. They show a change even if it has been undone since.
pub struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

impl Stamps {
    pub fn take(repo: &Repo) -> io::Result<Stamps> {
        let mut paths: Vec<PathBuf> = repo
            .tracked_files()?
            .iter()
            .map(|path| path.under(&repo.top))
            .collect();
        paths.push(repo.git_dir.join("HEAD"));
        Ok(Stamps::of(paths))
    }

    pub fn of(paths: Vec<PathBuf>) -> Stamps {
        let stamps = gates_host::parallel(&paths, |path| Stamp::of(path).ok());
        Stamps(paths.into_iter().zip(stamps).collect())
    }

    /// The first file that anything but xtask's own touch has changed since. `root` is the project's.
    pub fn first_change(
        &self,
        root: &Path,
        reports: &BTreeMap<usize, GateReport>,
    ) -> Option<PathBuf> {
        let mut expected = BTreeMap::from_iter(self.0.iter().map(|(path, stamp)| (path, *stamp)));
        for touch in reports.values().flat_map(|report| &report.touched) {
            if let Some(stamp) = expected.get_mut(&files::normalize(&root.join(&touch.name)))
                && *stamp == Some(touch.before)
            {
                *stamp = Some(touch.after);
            }
        }

        let expected = Vec::from_iter(expected);
        let is_same =
            gates_host::parallel(&expected, |(path, stamp)| Stamp::of(path).ok() == *stamp);
        expected
            .into_iter()
            .zip(is_same)
            .find(|(_, is_same)| !is_same)
            .map(|((path, _), _)| path.clone())
    }
}
