//! A stored result that has been unpacked, and how it takes the place of a gate's outputs.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use gates_exec::step::Context;
use gates_host::activity::{parent, prefixes};
use gates_host::file_set::FileSet;
use gates_host::files;
use gates_host::git::{self, Repo};
use gates_host::stamp::Stamp;

use super::manifest::Manifest;
use super::reason::{NotRestored, Place};
use crate::listing::{FileDigests, is_folder};

pub(super) struct Staged {
    /// In `tmp`. It has the outputs that the checkout lacks, checked against the manifest.
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub from: Place,
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = files::remove(&self.folder);
    }
}

impl Staged {
    /// Replaces only what `may_replace` allows, given its name and its digest if that is known.
    /// Anything else there is somebody's work.
    pub fn put_in_place(
        &self,
        context: &Context,
        outputs: &FileSet,
        present: &FileDigests,
        may_replace: &dyn Fn(&str, Option<&String>) -> bool,
    ) -> Result<(), NotRestored> {
        let root = context.root();
        let wanted = &self.manifest.outputs;
        let in_the_way: Vec<_> = present
            .iter()
            .filter(|(name, digest)| wanted.get(*name) != Some(digest))
            .collect();
        let incoming: Vec<_> = wanted
            .iter()
            .filter(|(name, digest)| present.get(*name) != Some(digest))
            .collect();
        if let Some((name, _)) = in_the_way
            .iter()
            .find(|(name, digest)| !is_folder(digest) && !may_replace(name, Some(digest)))
        {
            return Err(NotRestored::Edited(name.to_string()));
        }

        // What a link among the outputs leads to is not listed while that link is missing.
        let folders = HashSet::<&str>::from_iter(incoming.iter().map(|(name, _)| parent(name)));
        let existing =
            HashSet::<&str>::from_iter(folders.into_iter().filter(|it| root.join(it).exists()));
        let is_unlisted = |name: &str| {
            !present.contains_key(name)
                && existing.contains(parent(name))
                && Stamp::of(&root.join(name)).is_ok()
        };

        if let Some((name, _)) = incoming.iter().find(|(name, digest)| {
            !is_folder(digest) && is_unlisted(name) && !may_replace(name, None)
        }) {
            return Err(NotRestored::Edited(name.to_string()));
        }

        let touched = in_the_way
            .iter()
            .chain(&incoming)
            .map(|(name, _)| name.as_str());
        if let Some(name) = first_tracked(context, touched, present)? {
            return Err(NotRestored::Tracked(name.to_owned()));
        }

        for (name, digest) in in_the_way.iter().rev() {
            if is_folder(digest) {
                // It may still hold files that are no outputs.
                files::remove_if_empty(&root.join(name));
            } else {
                files::remove(&root.join(name))?;
            }
        }

        // The folders that have moved as a whole, which is far quicker than a move for each file.
        let mut moved = HashSet::new();
        for (name, digest) in incoming {
            if prefixes(parent(name)).any(|folder| moved.contains(folder)) {
                continue;
            }

            let from = self.folder.join(name);
            let to = root.join(name);

            // A link that the user made above the outputs is their choice; one within them would
            // lead outside.
            let is_within = |above: &&Path| !outputs.starts().any(|start| start.starts_with(above));
            if to
                .ancestors()
                .skip(1)
                .take_while(is_within)
                .any(Path::is_symlink)
            {
                return Err(NotRestored::Failed(format!("{name} lies behind a link")));
            }

            if !is_folder(digest) {
                context.scratch.move_file(&from, &to, context.cancel())?;
            } else if Stamp::of(&to).is_err() && files::rename(&from, &to).is_ok() {
                moved.insert(name.as_str());
            } else {
                files::create_dir_all(&to)?;
            }
        }
        Ok(())
    }
}

fn first_tracked<'a>(
    context: &Context,
    mut names: impl Iterator<Item = &'a str>,
    present: &FileDigests,
) -> io::Result<Option<&'a str>> {
    let Some(repo) = Repo::discover(context.root(), &context.env, context.owner)? else {
        return Ok(None);
    };

    let index = repo.index()?;
    let prefix = repo.prefix(context.root());
    let mut tracked = HashSet::new();
    let mut submodules = Vec::new();
    for entry in &index {
        let Some(path) = entry.path.as_bytes().strip_prefix(prefix.as_bytes()) else {
            continue;
        };

        tracked.insert(path);
        if entry.mode == git::SUBMODULE {
            submodules.push([path, b"/"].concat());
        }
    }

    // What a submodule tracks is not in this index, so no file that is there is replaced in one.
    let is_in_submodule = |name: &str| {
        submodules
            .iter()
            .any(|folder| name.as_bytes().starts_with(folder))
    };

    Ok(names.find(|name| {
        tracked.contains(name.as_bytes()) || (present.contains_key(*name) && is_in_submodule(name))
    }))
}
