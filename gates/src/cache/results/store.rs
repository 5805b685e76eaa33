//! Finding, restoring and keeping results, here and in the remote store.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::entry::{self, Manifest};
use super::key::Listing;
use super::{Results, State};
use crate::eval::Captures;
use crate::host::file_set::FileSet;
use crate::host::git::Repo;
use crate::host::stamp::Kind;
use crate::host::{self, files, hash};
use crate::step::{Context, Meter};

/// The names under which a key's result may be stored: for this root alone, and for any.
pub(super) fn names(key: &str, root: &Path) -> [String; 2] {
    [format!("{}.tar.zst", hash::of_texts([key, &files::slashed(root)])), format!("{key}.tar.zst")]
}

fn remote_key(prefix: &str, name: &str) -> String {
    format!("{prefix}results/1/{name}")
}

fn scratch(context: &Context) -> PathBuf {
    context.session.tmp.join(format!("result-{:016x}", host::random()))
}

impl Results<'_> {
    /// Brings a stored result into place. The error says why it must not be.
    pub(super) fn restore(
        &self,
        context: &Context,
        key: &str,
        outputs: &FileSet,
        now: &Listing,
        state: &State,
    ) -> Result<Option<(Manifest, &'static str)>, String> {
        let names = names(key, context.root());
        for (name, is_remote) in
            [false, true].into_iter().flat_map(|is_remote| names.iter().map(move |name| (name, is_remote)))
        {
            let (local, download, staging) = (self.home.results().join(name), scratch(context), scratch(context));
            let meter = Meter::new(&context.session.events, context.leash, format!("restoring {}", context.label), 0);
            let fetch = |store: &crate::cache::remote::Store| {
                store
                    .bucket
                    .get(&remote_key(&store.prefix, name), &mut File::create(&download)?, &|bytes| meter.advance(bytes))
            };
            if is_remote && self.remote.and_then(|remote| remote.with(fetch)) != Some(true) {
                continue;
            }
            let path = if is_remote { &download } else { &local };
            let Ok(file) = File::options().read(true).write(true).open(path) else { continue };
            let manifest = match entry::stage(&file, key, outputs, &staging, &meter) {
                Ok(manifest) => manifest,
                Err(_) if context.leash.is_stopped() => return Ok(None),
                Err(error) => {
                    let place = if is_remote { "remote" } else { "local" };
                    context
                        .session
                        .events
                        .warn(format!("the {place} result of {} is corrupt, and is not used: {error}", context.label));
                    let _ = files::remove(path).and_then(|()| files::remove(&staging));
                    continue;
                }
            };
            // Its time says when it was last used.
            let _ = file.set_modified(SystemTime::now());
            drop(file);
            if is_remote {
                let _ = self.keep(context, &download, name);
            }
            let placed = put_in_place(context, &staging, &manifest, outputs, now, &state.written);
            let _ = files::remove(&staging);
            return placed.map(|()| Some((manifest, if is_remote { "the remote store" } else { "the local store" })));
        }
        Ok(None)
    }

    pub(super) fn store(&self, context: &Context, key: &str, captures: &Captures, outputs: &Listing) -> io::Result<()> {
        let (root, path) = (context.root(), scratch(context));
        let mut file = File::options().read(true).write(true).create_new(true).open(&path)?;
        let native = root.to_string_lossy();
        // As CMake writes it, as the system does, and as a string literal would hold that.
        let mut needles =
            [files::slashed(root), native.to_string(), native.replace('\\', r"\\")].map(String::into_bytes).to_vec();
        needles.dedup();
        let spellings = needles.len();
        needles.extend(context.session.events.secrets().needles().map(<[u8]>::to_vec));
        let meter = Meter::new(
            &context.session.events,
            context.leash,
            format!("storing {}", context.label),
            outputs.found.iter().map(|(_, stamp)| stamp.size).sum(),
        );
        let found = entry::write(&file, key, captures, root, outputs, &needles, &meter)?;
        if found[spellings..].contains(&true) {
            return Err(io::Error::other("its outputs hold a secret"));
        }
        if outputs.found.iter().any(|(name, stamp)| {
            stamp.is_file() && host::stamp::Stamp::of(&root.join(files::path_from_bytes(name))).ok() != Some(*stamp)
        }) {
            return Err(io::Error::other("its outputs changed while they were being read"));
        }
        let name = &names(key, root)[usize::from(!found[..spellings].contains(&true))];
        file.rewind()?;
        self.remote.and_then(|remote| {
            remote.with(|store| {
                if store.writable {
                    store
                        .bucket
                        .put(&remote_key(&store.prefix, name), &mut file, "application/zstd", &|_| meter.advance(0))
                } else {
                    Ok(())
                }
            })
        });
        drop(file);
        self.keep(context, &path, name)
    }

    /// Moves an entry into the local store, and evicts those that were used least recently.
    fn keep(&self, context: &Context, path: &Path, name: &str) -> io::Result<()> {
        let most = crate::cache::size(context.scope, context.scope.config.cache.results_size.as_ref())
            .map_err(|error| io::Error::other(error.problem.message))?;
        if path.metadata()?.len() > most {
            return files::remove(path);
        }
        files::rename(path, &self.home.results().join(name))?;
        let described = |entry: std::fs::DirEntry| {
            entry.metadata().and_then(|meta| Ok((meta.modified()?, meta.len(), entry.path()))).ok()
        };
        let mut entries: Vec<_> = files::list(&self.home.results())?.into_iter().filter_map(described).collect();
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries.iter().rev() {
            total += size;
            if total > most {
                let _ = files::remove(path);
            }
        }
        Ok(())
    }
}

/// Replaces only what xtask's own runs wrote. Anything else there is somebody's work.
fn put_in_place(
    context: &Context,
    staging: &Path,
    manifest: &Manifest,
    outputs: &FileSet,
    now: &Listing,
    written: &BTreeMap<String, String>,
) -> Result<(), String> {
    let (root, present) = (context.root(), now.marks());
    let is_folder = |mark: &str| mark.starts_with(&(Kind::Folder as u8).to_string());
    let in_the_way: Vec<(&String, &String)> =
        present.iter().filter(|(name, mark)| manifest.outputs.get(*name) != Some(mark)).collect();
    if let Some((name, _)) = in_the_way.iter().find(|(name, mark)| !is_folder(mark) && written.get(*name) != Some(mark))
    {
        return Err(format!("{name} is not as the last run left it"));
    }
    let incoming: Vec<(&String, &String)> =
        manifest.outputs.iter().filter(|(name, mark)| present.get(*name) != Some(mark)).collect();
    if let Some(repo) = Repo::discover(root, &context.env).map_err(|error| error.to_string())? {
        let (index, prefix) = (repo.index().map_err(|error| error.to_string())?, repo.prefix(root));
        let tracked: HashSet<&[u8]> =
            index.iter().filter_map(|entry| entry.path.strip_prefix(prefix.as_bytes())).collect();
        let submodules: Vec<&[u8]> = index
            .iter()
            .filter(|entry| entry.mode == host::git::SUBMODULE)
            .filter_map(|entry| entry.path.strip_prefix(prefix.as_bytes()))
            .collect();
        // What a submodule tracks is not in this index, so no file that is there is replaced in one.
        let in_submodule = |name: &str| {
            present.contains_key(name)
                && submodules
                    .iter()
                    .any(|module| name.as_bytes().strip_prefix(*module).is_some_and(|rest| rest.starts_with(b"/")))
        };
        if let Some((name, _)) =
            in_the_way.iter().chain(&incoming).find(|(name, _)| tracked.contains(name.as_bytes()) || in_submodule(name))
        {
            return Err(format!("git tracks {name}"));
        }
    }
    let work = || -> io::Result<()> {
        for (name, mark) in in_the_way.iter().rev() {
            // A folder may still hold files that are no outputs.
            if is_folder(mark) { drop(std::fs::remove_dir(root.join(name))) } else { files::remove(&root.join(name))? }
        }
        let time = SystemTime::now();
        for (name, mark) in incoming {
            let (from, to) = (staging.join(name), root.join(name));
            // A link that the user made above the outputs is their choice; one within them would lead outside.
            if to
                .ancestors()
                .skip(1)
                .take_while(|above| !outputs.starts().any(|start| start.starts_with(above)))
                .any(Path::is_symlink)
            {
                return Err(io::Error::other(format!("{name} lies behind a link")));
            }
            if is_folder(mark) {
                files::create_dir_all(&to)?;
                continue;
            }
            // Ninja trusts times, so a restored file must be newer than all that was built before it.
            if !from.is_symlink() {
                files::set_modified(&from, time)?;
            }
            files::rename(&from, &to)?;
        }
        Ok(())
    };
    work().map_err(|error| error.to_string())
}
