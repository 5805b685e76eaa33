//! Keeps `[cleanup]` from taking files away that a later part of the run needs. That part runs
//! `[cleanup]` again, as each job of a workflow does.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;

use gates_config::eval::Scope;
use gates_host::files::{self, At};
use gates_host::stamp::{Kind, Stamp};
use gates_host::{RelPath, git};
use gates_reuse::results::Results;

use crate::state::Run;

/// A hard link to each untracked file of the project.
pub(super) struct Spared {
    root: PathBuf,
    links: PathBuf,
    /// From before the links were made, by the files' names.
    stamps: HashMap<String, Stamp>,
}

/// The untracked files and folders of the project.
pub(super) fn untracked(run: &Run, scope: &Scope) -> io::Result<BTreeSet<RelPath>> {
    let tracked = git::tracked_from(scope.root(), scope.env(), &run.owner())?;
    let mut names = BTreeSet::new();

    files::walk(scope.root(), &mut |path, _| {
        let name = RelPath::of(path, scope.root());
        if !name.as_path().iter().any(|part| part == ".git") && !tracked.contains(&name) {
            names.insert(name);
        }
        Ok(())
    })?;
    Ok(names)
}

impl Spared {
    /// Leaves out what `[setup]` has made. That may hold keys, and the later part makes it again.
    pub fn link_all(run: &Run, scope: &Scope, of_setup: &BTreeSet<RelPath>) -> io::Result<Spared> {
        let root = scope.root().to_owned();
        let links = run.scratch.unused_path(".spared");
        files::create_dir_all(&links)?;

        let mut stamps = HashMap::new();
        for name in untracked(run, scope)?.difference(of_setup) {
            let path = name.under(&root);
            let link = name.under(&links);
            let stamp = Stamp::of(&path).at("read", &path)?;
            if stamp.kind == Kind::Folder {
                files::create_dir_all(&link)?;
            } else {
                files::create_parent(&link)?;
                std::fs::hard_link(&path, &link).at("keep", &path)?;
                stamps.insert(name.to_string(), stamp);
            }
        }
        Ok(Spared {
            root,
            links,
            stamps,
        })
    }

    /// Puts back those that are gone.
    pub fn restore(self, results: &Results) -> io::Result<()> {
        files::walk(&self.links, &mut |link, meta| {
            let path = RelPath::of(link, &self.links).under(&self.root);

            if path.symlink_metadata().is_ok() {
                Ok(())
            } else if meta.is_dir() {
                files::create_dir_all(&path)
            } else {
                files::rename(link, &path).at("restore", &path)
            }
        })?;

        files::remove(&self.links)?;
        results.note_linked(&self.stamps)
    }
}
