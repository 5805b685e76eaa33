//! Knowing that a working tree held exactly one tree of git's from the start of a run to its end.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use crate::GateReport;
use gates_config::Checkout;
use gates_host::git::{self, Entry, Repo};
use gates_host::stamp::Stamp;
use gates_host::{RelPath, files};

/// HEAD's tree, if the index and the working tree hold exactly that.
pub fn committed_tree(repo: &Repo) -> io::Result<Option<String>> {
    let Some(head) = repo.resolve("HEAD")? else {
        return Ok(None);
    };

    let index = repo.index()?;
    if !has_same_entries(&index, &repo.tree_by_path(&head)?) || !repo.equals_index(&index)? {
        return Ok(None);
    }
    repo.tree_of(&head).map(Some)
}

fn has_same_entries(index: &[Entry], tree: &HashMap<RelPath, Entry>) -> bool {
    index.len() == tree.len()
        && index.iter().all(|entry| {
            tree.get(&entry.path)
                .is_some_and(|old| old.has_same_content(entry))
        })
}

/// Whether the submodules are filled, or left empty, as `[checkout]` wants them for a push. git
/// calls a tree clean either way.
pub fn has_wanted_submodules(repo: &Repo, checkout: Checkout) -> io::Result<bool> {
    let wants_filled = checkout.submodules != Some(false);

    for entry in repo.index()? {
        if entry.mode == git::SUBMODULE {
            let is_filled = entry.path.under(&repo.top).join(".git").exists();
            if is_filled != wants_filled {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// The stamps of the tracked files and of HEAD. They show a change even if it has been undone
/// since.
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

    /// The first file that has changed since, other than by xtask giving it a new time. `root` is
    /// the project's.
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

        let first = is_same.iter().position(|is_same| !is_same)?;
        let (path, _) = expected[first];
        Some(path.clone())
    }
}
