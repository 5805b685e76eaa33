//! Getting a result from the local or the remote store.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::io::ErrorKind::{
    AlreadyExists, InvalidData, InvalidInput, IsADirectory, NotADirectory, Other, UnexpectedEof,
};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use gates_exec::remote::Remote;
use gates_exec::step::Context;
use gates_host::activity::parent;
use gates_host::file_set::FileSet;
use gates_host::files::{self, At};
use gates_host::{s3, threads, unpack};

use super::manifest::Manifest;
use super::parts::{Part, distinct};
use super::reason::Place;
use super::staged::Staged;
use super::store;
use crate::listing::{FileDigests, is_folder};

/// The search for one key's result.
pub(super) struct Fetch<'a> {
    pub context: &'a Context<'a>,
    pub remote: &'a Remote<'a>,
    pub key: &'a str,
    pub outputs: &'a FileSet,
    /// The outputs that the checkout has. Those that are right already are not fetched.
    pub present: &'a FileDigests,
}

impl Fetch<'_> {
    /// `None` if no store has all of it, or it is corrupt, or cannot be unpacked just now.
    pub fn run(&self) -> Option<Staged> {
        let names = store::names(self.key, self.context.root());
        for from in [Place::Local, Place::Remote] {
            for name in &names {
                let path = self.context.home.results().join(name);
                let Some(bytes) = self.read_manifest(from, name, &path) else {
                    continue;
                };

                match self.stage(name, &bytes, from) {
                    Ok(None) => {}
                    Ok(staged) => return staged,
                    Err(_) if self.context.cancel().is_stopped() => return None,
                    Err(error) => self.warn(from, &error, &path),
                }
            }
        }
        None
    }

    fn read_manifest(&self, from: Place, name: &str, path: &Path) -> Option<Vec<u8>> {
        if let Place::Local = from {
            return files::read_if_readable(path);
        }

        let mut bytes = Vec::new();
        let meter = self.context.meter(self.work(), 0);
        let is_found = self.remote.with(self.context.cancel(), |store| {
            let key = store::remote_manifest(&store.prefix, name);
            store.bucket.get(&key, &mut bytes, &meter)
        });
        is_found?.then_some(bytes)
    }

    fn work(&self) -> String {
        format!("restoring {}", self.context.label)
    }

    fn warn(&self, from: Place, error: &io::Error, manifest: &Path) {
        let mut trouble = "cannot be unpacked";
        if is_corruption(error) {
            trouble = "is corrupt";
            files::remove_if_possible(manifest);
        }

        let label = self.context.label;
        let message = format!("the {from} result of {label} {trouble}, and is not used: {error}");
        self.context.events.warn(message);
    }

    /// `None` if a part is gone, as after an eviction.
    fn stage(&self, name: &str, bytes: &[u8], from: Place) -> io::Result<Option<Staged>> {
        let staged = Staged {
            folder: self.context.scratch.unused_path(""),
            manifest: Manifest::decode(bytes, self.key, self.outputs)?,
            from,
        };
        let Manifest {
            outputs,
            links,
            parts,
            ..
        } = &staged.manifest;
        let home = self.context.home;
        let is_wanted = |name: &str| self.present.get(name) != outputs.get(name);

        let mut wanted = Vec::from_iter(parts);
        wanted.retain(|part| part.names().any(|name| is_wanted(name)));
        let mut missing = distinct(wanted.iter().copied());
        missing.retain(|part| !store::local_part(home, part).is_file());

        let downloads = self.context.scratch.unused_path("");
        let has_all = missing.is_empty()
            || matches!(from, Place::Remote) && self.download(&missing, &downloads);
        if !has_all {
            return Ok(None);
        }

        let mut folders = BTreeSet::new();
        for (name, digest) in outputs.iter().filter(|(name, _)| is_wanted(name)) {
            folders.insert(if is_folder(digest) {
                name
            } else {
                parent(name)
            });
        }
        for folder in folders {
            files::create_dir_all(&unpack::lexical_place(&staged.folder, folder)?)?;
        }

        // Build tools trust times. So all get one, which is after that of all that was built before.
        let time = SystemTime::now();
        let meter = self.context.meter(self.work(), 0);
        let unpacked = threads::try_each_on(threads::cores(), &wanted, |part| {
            let is_downloaded = missing.binary_search_by_key(&&part.id, |it| &it.id).is_ok();
            let path = if is_downloaded {
                downloads.join(&part.id)
            } else {
                store::local_part(home, part)
            };

            let file = File::open(&path).at("read", &path)?;
            let unpacked = part.unpack(file, &staged.folder, outputs, is_wanted, time, &meter);
            if is_downloaded && unpacked.as_ref().is_err_and(is_damage) {
                self.delete_remote(part);
            }
            unpacked
        });

        // A store is never given a part that it has. The others may be damaged too, and the gate's run
        // brings them all back.
        if unpacked.as_ref().is_err_and(is_damage) && !meter.cancel.is_stopped() {
            for part in &wanted {
                files::remove_if_possible(&store::local_part(home, part));
            }
        }
        unpacked?;

        // These come last, so that nothing is written through one.
        for (name, target) in links.iter().filter(|(name, _)| is_wanted(name)) {
            let path = unpack::place(&staged.folder, name)?;
            files::symlink(target.as_ref(), &path).at("create the link", &path)?;
        }

        // It has been unpacked, so it serves now even if it cannot be kept.
        if let Place::Local = from {
            store::note_use(home, name, &staged.manifest);
        } else if let Err(error) = store::add(
            self.context,
            &staged.manifest,
            &missing,
            &downloads,
            name,
            bytes,
        ) {
            tracing::debug!("the result is not kept here: {error}");
        }
        files::remove_if_possible(&downloads);
        Ok(Some(staged))
    }

    /// Into `folder`, under their ids. Says whether the remote store has had them all.
    fn download(&self, parts: &[&Part], folder: &Path) -> bool {
        let meter = self.context.meter(self.work(), 0);
        let has_all = AtomicBool::new(true);

        let downloaded = self.remote.with(meter.cancel, |store| {
            files::create_dir_all(folder)?;
            let download = |part: &&Part| {
                let key = store::remote_part(&store.prefix, &part.id);
                let path = folder.join(&part.id);
                let mut file = File::create(&path).at("write", &path)?;
                if !has_all.load(Ordering::Relaxed) || !store.bucket.get(&key, &mut file, &meter)? {
                    has_all.store(false, Ordering::Relaxed);
                }
                Ok(())
            };
            s3::overlapped(parts, |part| part.bytes(), download)
        });
        downloaded.is_some() && has_all.into_inner()
    }

    fn delete_remote(&self, part: &Part) {
        let cancel = self.context.cancel();
        self.remote.with(cancel, |store| {
            if !store.writable || cancel.is_stopped() {
                return Ok(());
            }
            store
                .bucket
                .delete(&store::remote_part(&store.prefix, &part.id), cancel)
        });
    }
}

/// Whether an error is the stored files' fault, and not the host's, such as a full disk.
fn is_corruption(error: &io::Error) -> bool {
    // These come from names in the manifest that collide.
    is_damage(error) || matches!(error.kind(), AlreadyExists | IsADirectory | NotADirectory)
}

/// Whether stored bytes are not what they should be.
fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        Other | InvalidData | InvalidInput | UnexpectedEof
    )
}
