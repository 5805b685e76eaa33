//! Writing a tree and its submodules into a snapshot's folder, and emptying that folder.

use std::io;
use std::path::Path;

use gates_config::Checkout;
use gates_exec::events::Events;
use gates_host::files::{self, At};
use gates_host::git::{self, Entry, Repo, Untracked};

pub(super) struct Update<'a> {
    pub checkout: Checkout,
    pub untracked: Untracked,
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
        let wants_lfs = self.checkout.lfs != Some(false);
        let copy = repo.check_out(folder, head, tree, wants_lfs, self.untracked)?;

        for entry in copy.index()? {
            if entry.mode == git::SUBMODULE {
                self.submodule(repo, &copy, folder, &entry)?;
            }
        }
        Ok(copy)
    }

    fn submodule(&self, repo: &Repo, copy: &Repo, folder: &Path, entry: &Entry) -> io::Result<()> {
        let name = &entry.path;
        let path = name.under(folder);
        let commit = entry.id();
        let source = repo.submodule_source(folder, name);

        // One that the user has never initialised may be private, or huge.
        let is_wanted = self
            .checkout
            .submodules
            .or(source.is_some().then_some(true));
        let source = source.filter(|source| matches!(source.resolve(&commit), Ok(Some(_))));

        match (is_wanted, source) {
            (None | Some(true), Some(source)) => {
                self.apply(&source, &path, Some(&commit), &source.tree_of(&commit)?)?;
                Ok(())
            }
            (Some(true), None) => {
                self.events.info(format!("fetching the submodule {name}"));
                if path.join(".git").is_dir() {
                    files::remove(&path)?;
                }
                copy.fetch_submodule(name)
            }
            (None, None) => {
                self.events.warn(format!(
                    "the submodule {name} is left empty, as it is in your checkout; \
                     `[checkout] submodules = true` fetches it"
                ));
                leave_empty(&path)
            }
            (Some(false), _) => leave_empty(&path),
        }
    }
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

    // Version 0.2 goes by this file, and would trust what a later version builds here.
    paths.push(folder.join(".git/xtask-purpose-1"));

    if paths.iter().all(|path| files::remove(path).is_ok()) || files::remove(folder).is_ok() {
        return Ok(());
    }

    // Another user's files, such as a container's, cannot be removed, but their folder can be
    // moved.
    let trash = folder.with_file_name(format!("unremovable-{:016x}", gates_host::random()));
    files::rename(folder, &trash).at("empty", folder)
}
