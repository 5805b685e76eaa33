//! Writing a tree and its submodules into a snapshot's folder, and emptying that folder.

use std::path::{Path, PathBuf};
use std::{io, iter};

use gates_config::Checkout;
use gates_exec::events::Events;
use gates_host::files::{self, At};
use gates_host::git::{self, Entry, Repo, Untracked};
use gates_host::hash;
use gates_host::stamp::{Kind, Stamp};

pub(super) struct Update<'a> {
    pub checkout: Checkout,
    pub untracked: Untracked,
    /// A submodule whose files are as the last update has left them keeps its old tags and settings.
    pub spares_submodules: bool,
    pub events: &'a Events,
}

impl Update<'_> {
    /// Makes `folder` hold `tree` of `repo`, with its submodules. Returns the repository there.
    pub fn apply(
        &self,
        repo: &Repo,
        folder: &Path,
        head: Option<&str>,
        tree: &str,
    ) -> io::Result<Repo> {
        let copy = repo.check_out(folder, head, tree, self.wants_lfs(), self.untracked)?;
        self.fill_submodules(repo, &copy, copy.index()?)?;
        Ok(copy)
    }

    pub fn wants_lfs(&self) -> bool {
        self.checkout.lfs != Some(false)
    }

    /// `index` is the copy's.
    pub fn fill_submodules(&self, repo: &Repo, copy: &Repo, index: Vec<Entry>) -> io::Result<()> {
        let folder = &copy.top;
        let mut submodules = index;
        submodules.retain(|entry| entry.mode == git::SUBMODULE);
        if self.spares_submodules {
            let are_current =
                gates_host::parallel(&submodules, |entry| self.is_current(folder, entry));
            submodules = iter::zip(submodules, are_current)
                .filter(|(_, is_current)| !is_current)
                .map(|(entry, _)| entry)
                .collect();
        }

        for entry in &submodules {
            self.fill_submodule(repo, copy, entry)?;
        }

        if !self.spares_submodules {
            return Ok(());
        }

        for entry in &submodules {
            // One that was fetched, or left empty, has no git folder of its own.
            if entry.path.under(folder).join(".git").is_dir()
                && let Some(state) = self.state_of(folder, entry)
            {
                files::write_atomic(&note_of(folder, entry), state.as_bytes())?;
            }
        }
        Ok(())
    }

    fn is_current(&self, folder: &Path, submodule: &Entry) -> bool {
        files::read_if_readable(&note_of(folder, submodule)).is_some_and(|noted| {
            self.state_of(folder, submodule)
                .is_some_and(|state| state.as_bytes() == noted)
        })
    }

    /// A digest of what the submodule is to hold, and of the stamps of all that it does hold. `None`
    /// if a file is so new that another write could leave its stamp as it is.
    fn state_of(&self, folder: &Path, submodule: &Entry) -> Option<String> {
        let Checkout { submodules, lfs } = self.checkout;
        let wanted = format!(
            "{} {submodules:?} {lfs:?} {:?}",
            submodule.id(),
            self.untracked
        );
        let mut state = wanted.into_bytes();

        let now = files::file_clock();
        let mut unlisted = vec![submodule.path.under(folder)];
        while let Some(inner) = unlisted.pop() {
            // An empty folder is a nested submodule, which the user may fill at any time.
            let listed = files::list(&inner)
                .ok()
                .filter(|listed| !listed.is_empty())?;
            let entries = listed.iter().filter(|entry| entry.file_name() != ".git");
            let paths = Vec::from_iter(entries.map(|entry| entry.path()));

            for (stamp, path) in Stamp::of_each(&paths).into_iter().zip(paths) {
                let stamp = stamp.ok().filter(|stamp| stamp.ctime < now)?;
                state.extend(path.as_os_str().as_encoded_bytes());
                state.extend(stamp.bytes());
                if stamp.kind == Kind::Folder {
                    unlisted.push(path);
                }
            }
        }
        Some(hash::hex(hash::digest(&state)))
    }

    fn fill_submodule(&self, repo: &Repo, copy: &Repo, entry: &Entry) -> io::Result<()> {
        let name = &entry.path;
        let path = name.under(&copy.top);
        if self.checkout.submodules == Some(false) {
            return leave_empty(&path);
        }

        let commit = entry.id();
        let source = repo.submodule_source(&copy.top, name);
        if let Some(source) = &source
            && matches!(source.resolve(&commit), Ok(Some(_)))
        {
            self.apply(source, &path, Some(&commit), &source.tree_of(&commit)?)?;
            return Ok(());
        }

        // One that the user has never initialised may be private, or huge.
        if source.is_none() && self.checkout.submodules.is_none() {
            self.events.warn(format!(
                "the submodule {name} is left empty, as it is in your checkout; \
                 `[checkout] submodules = true` fetches it"
            ));
            return leave_empty(&path);
        }

        self.events.info(format!("fetching the submodule {name}"));
        if path.join(".git").is_dir() {
            files::remove(&path)?;
        }
        copy.fetch_submodule(name)
    }
}

/// Holds the state in which an update has left a submodule.
fn note_of(folder: &Path, submodule: &Entry) -> PathBuf {
    submodule.path.under(folder).join(".git/xtask-state")
}

pub(super) fn leave_empty(submodule: &Path) -> io::Result<()> {
    files::remove(submodule)?;
    files::create_dir_all(submodule)
}

/// Removes all but `.git`, which holds the submodules that were fetched.
pub(super) fn empty(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }

    let mut paths = Vec::new();
    for entry in files::list(folder)? {
        if entry.file_name() != ".git" {
            paths.push(entry.path());
        }
    }
    paths.push(folder.join(".git/index"));

    if paths.iter().all(|path| files::remove(path).is_ok()) || files::remove(folder).is_ok() {
        return Ok(());
    }

    // Another user's files, such as a container's, cannot be removed, but their folder can be
    // moved.
    let trash = folder.with_file_name(format!("unremovable-{:016x}", gates_host::random()));
    files::rename(folder, &trash).at("empty", folder)
}
