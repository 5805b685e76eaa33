//! Knowing that a working tree held the same files from the start of a run to its end.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use crate::GateReport;
use gates_config::Checkout;
use gates_host::files;
use gates_host::git::{self, Entry, Repo};
use gates_host::stamp::Stamp;

/// Whether the submodules are filled, or left empty, as `[checkout]` wants them for a push. git
/// calls a tree clean either way.
pub fn has_wanted_submodules(repo: &Repo, checkout: Checkout) -> io::Result<bool> {
    let wants_filled = checkout.submodules != Some(false);

    for entry in repo.index()? {
        if entry.mode == git::SUBMODULE && is_filled_submodule(&entry, &repo.top) != wants_filled {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(crate) fn is_filled_submodule(entry: &Entry, top: &Path) -> bool {
    entry.mode == git::SUBMODULE && entry.path.under(top).join(".git").exists()
}

/// The stamps of some files. They show a change even if it has been undone since.
pub struct Stamps(Vec<(PathBuf, Option<Stamp>)>);

impl FromIterator<(PathBuf, Option<Stamp>)> for Stamps {
    fn from_iter<I: IntoIterator<Item = (PathBuf, Option<Stamp>)>>(stamps: I) -> Stamps {
        Stamps(stamps.into_iter().collect())
    }
}

impl Stamps {
    /// Of the tracked files and of HEAD.
    pub fn take(repo: &Repo) -> io::Result<Stamps> {
        let tracked = repo.tracked_in_order()?;
        let mut paths = Vec::from_iter(tracked.iter().map(|path| path.under(&repo.top)));
        paths.push(repo.git_dir.join("HEAD"));
        Ok(Stamps::of(paths))
    }

    pub fn of(paths: Vec<PathBuf>) -> Stamps {
        let stamps = Stamp::of_each(&paths).into_iter().map(Result::ok);
        Stamps(paths.into_iter().zip(stamps).collect())
    }

    /// In the order of the paths that they were taken of.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Option<Stamp>> {
        self.0.iter().map(|(_, stamp)| *stamp)
    }

    /// The first of [`Self::changes`].
    pub fn first_change(
        &self,
        root: &Path,
        reports: &BTreeMap<usize, GateReport>,
    ) -> Option<PathBuf> {
        self.changes(root, reports).into_iter().min()
    }

    /// The files that have changed since, other than by xtask giving them a new time. `root` is the
    /// project's.
    pub fn changes(&self, root: &Path, reports: &BTreeMap<usize, GateReport>) -> Vec<PathBuf> {
        let mut touches: HashMap<PathBuf, Vec<_>> = HashMap::new();
        for touch in reports.values().flat_map(|report| &report.touched) {
            let path = files::normalize(&root.join(&touch.name));
            touches.entry(path).or_default().push(touch);
        }

        let now = Stamp::of_each(self.0.iter().map(|(path, _)| path));
        let changed = self.0.iter().zip(now).filter_map(|((path, stamp), now)| {
            let mut expected = *stamp;
            for touch in touches.get(path).into_iter().flatten() {
                if expected == Some(touch.before) {
                    expected = Some(touch.after);
                }
            }
            (now.ok() != expected).then(|| path.clone())
        });
        changed.collect()
    }
}
