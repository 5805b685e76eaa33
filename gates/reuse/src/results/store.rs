//! Finding, restoring and keeping results, here and in the remote store.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::entry::{self, Manifest};
use super::error::NotStored;
use super::reason::{NotRestored, Place};
use crate::listing::{FileDigests, Listing, is_folder};
use gates_config::eval::Captures;
use gates_exec::events::Strictness;
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::file_set::FileSet;
use gates_host::files::{self, At};
use gates_host::git::{self, Repo};
use gates_host::hash;
use gates_host::search::Search;
use gates_host::stamp::Stamp;
use gates_host::store::{Home, prune};

/// The name of a result that holds its root's path, and so serves only there.
fn name_for_root(key: &str, root: &Path) -> String {
    name_for_any_root(&hash::of_texts([key, &files::slashed(root)]))
}

fn name_for_any_root(key: &str) -> String {
    format!("{key}.tar.zst")
}

fn names(key: &str, root: &Path) -> [String; 2] {
    [name_for_root(key, root), name_for_any_root(key)]
}

fn remote_key(prefix: &str, name: &str) -> String {
    format!("{prefix}results/1/{name}")
}

pub(super) fn is_local(home: &Home, key: &str, root: &Path) -> bool {
    names(key, root)
        .iter()
        .any(|name| home.results().join(name).is_file())
}

/// A stored result, unpacked into `tmp` and checked.
pub(super) struct Staged {
    folder: PathBuf,
    pub manifest: Manifest,
    pub from: Place,
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = files::remove(&self.folder);
    }
}

pub(super) fn fetch(
    context: &Context,
    remote: &Remote,
    key: &str,
    outputs: &FileSet,
) -> Option<Staged> {
    let names = names(key, context.root());
    for name in &names {
        if let Some(staged) = stage(
            context,
            &context.home.results().join(name),
            Place::Local,
            key,
            outputs,
        ) {
            return Some(staged);
        }
    }

    for name in &names {
        let download = context.scratch.unused_path("");
        let meter = context.meter(format!("restoring {}", context.label), 0);
        let found = remote.with(context.cancel(), |store| {
            store.bucket.get(
                &remote_key(&store.prefix, name),
                &mut File::create(&download).at("write", &download)?,
                &meter,
            )
        });
        if found == Some(true)
            && let Some(staged) = stage(context, &download, Place::Remote, key, outputs)
        {
            // It has been unpacked, so it serves now even if it cannot be kept.
            let _ = add_to_local_store(context, &download, name);
            return Some(staged);
        }
    }
    None
}

/// `None` if the file is missing or corrupt, or cannot be unpacked just now.
fn stage(
    context: &Context,
    path: &Path,
    from: Place,
    key: &str,
    outputs: &FileSet,
) -> Option<Staged> {
    let file = File::options().read(true).write(true).open(path).ok()?;
    let folder = context.scratch.unused_path("");
    let meter = context.meter(format!("restoring {}", context.label), 0);
    match entry::stage(&file, key, outputs, &folder, &meter) {
        Ok(manifest) => {
            // Its time says when it was last used.
            let _ = file.set_modified(SystemTime::now());
            Some(Staged {
                folder,
                manifest,
                from,
            })
        }
        Err(_) if context.cancel().is_stopped() => None,
        Err(error) if !entry::is_corruption(&error) => {
            context.events.warn(format!(
                "the {from} result of {} cannot be unpacked, and is not used: {error}",
                context.label
            ));
            let _ = files::remove(&folder);
            None
        }
        Err(error) => {
            context.events.warn(format!(
                "the {from} result of {} is corrupt, and is not used: {error}",
                context.label
            ));
            let _ = files::remove(path).and_then(|()| files::remove(&folder));
            None
        }
    }
}

impl Staged {
    /// Replaces only what `may_replace` allows, given its name and its mark if that is known.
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
            .filter(|(name, mark)| wanted.get(*name) != Some(mark))
            .collect();
        let incoming: Vec<_> = wanted
            .iter()
            .filter(|(name, mark)| present.get(*name) != Some(mark))
            .collect();
        if let Some((name, _)) = in_the_way
            .iter()
            .find(|(name, mark)| !is_folder(mark) && !may_replace(name, Some(mark)))
        {
            return Err(NotRestored::Edited(name.to_string()));
        }

        // What a link among the outputs leads to is not listed while that link is missing.
        let is_unlisted =
            |name: &str| !present.contains_key(name) && Stamp::of(&root.join(name)).is_ok();

        if let Some((name, _)) = incoming
            .iter()
            .find(|(name, mark)| !is_folder(mark) && is_unlisted(name) && !may_replace(name, None))
        {
            return Err(NotRestored::Edited(name.to_string()));
        }

        let touched = in_the_way
            .iter()
            .chain(&incoming)
            .map(|(name, _)| name.as_str());
        if let Some(name) = first_tracked(context, touched, present)? {
            return Err(NotRestored::Tracked(name.to_owned()));
        }

        for (name, mark) in in_the_way.iter().rev() {
            if is_folder(mark) {
                // It may still hold files that are no outputs.
                files::remove_if_empty(&root.join(name));
            } else {
                files::remove(&root.join(name))?;
            }
        }

        let time = SystemTime::now();
        for (name, mark) in incoming {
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

            if is_folder(mark) {
                files::create_dir_all(&to)?;
                continue;
            }

            // Ninja trusts times, so a restored file must be newer than all that was built before
            // it.
            if !from.is_symlink() {
                files::set_modified(&from, time).at("write", &from)?;
            }

            context.scratch.move_file(&from, &to, context.cancel())?;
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

/// Stores a result here, and in the remote store if that may be written.
pub(super) fn keep(
    context: &Context,
    remote: &Remote,
    key: &str,
    captures: &Captures,
    outputs: &Listing,
) -> Result<(), Failure> {
    let root = context.root();
    let paths = outputs.files.iter().map(|file| file.path.under(root));
    context.leak_check(Strictness::AnyValue)?.refuse(paths)?;

    let path = context.scratch.unused_path("");
    let mut file = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .open(&path)
        .at("write", &path)?;

    // The root as CMake writes it, as the system does, and as a string literal would hold that.
    let native = root.to_string_lossy();
    let spellings_of_root = [
        files::slashed(root),
        native.to_string(),
        native.replace('\\', r"\\"),
    ];

    let total = outputs.files.iter().map(|file| file.stamp.size).sum();
    let meter = context.meter(format!("storing {}", context.label), total);
    let holds_root = entry::write(
        &file,
        key,
        captures,
        root,
        outputs,
        &spellings_of_root,
        &meter,
    )?;

    for output in outputs.files.iter().filter(|file| file.stamp.is_file()) {
        if Stamp::of(&output.path.under(root)).ok() != Some(output.stamp) {
            return Err(NotStored::OutputsChanged.into());
        }
    }

    let name = if holds_root || any_archive_holds(context, outputs, &spellings_of_root)? {
        name_for_root(key, root)
    } else {
        name_for_any_root(key)
    };

    remote.with(context.cancel(), |store| {
        if !store.writable {
            return Ok(());
        }

        let meter = context.meter(
            format!("uploading {}", context.label),
            file.stream_position()?,
        );
        file.rewind()?;
        store.bucket.put(
            &remote_key(&store.prefix, &name),
            &mut file,
            "application/zstd",
            &meter,
        )
    });
    drop(file);
    add_to_local_store(context, &path, &name)
}

fn any_archive_holds(context: &Context, outputs: &Listing, texts: &[String]) -> io::Result<bool> {
    let search = Search::new(texts, context.scratch.path(), context.cancel())?;
    for output in outputs.files.iter().filter(|file| file.stamp.is_file()) {
        let path = output.path.under(context.root());
        if search.in_packed_file(&path)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Moves an entry into the local store, and evicts those that were used least recently.
fn add_to_local_store(context: &Context, path: &Path, name: &str) -> Result<(), Failure> {
    let most = context
        .scope
        .cache_size(context.scope.config.cache.results_size.as_ref())?;
    if path.metadata().at("read", path)?.len() > most {
        return Ok(files::remove(path)?);
    }

    context
        .scratch
        .move_file(path, &context.home.results().join(name), context.cancel())?;
    prune::evict_results(context.home, most);
    Ok(())
}
