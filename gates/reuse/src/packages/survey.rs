//! One look at the host's folders: what was found, and what shows that it is out of date.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use gates_host::cancel::CancelToken;
use gates_host::stamp::Stamp;
use gates_host::{files, hash};

use crate::listing::FileHashes;

/// Folders and files with the stamps that they had, or `None` if they were missing.
#[derive(Default)]
pub(super) struct Witnesses(Vec<(PathBuf, Option<Stamp>)>);

impl Witnesses {
    pub fn are_unchanged(&self) -> bool {
        self.0
            .iter()
            .all(|(path, stamp)| Stamp::of_target(path).ok() == *stamp)
    }
}

pub(super) struct Entry {
    pub name: String,
    pub path: PathBuf,
    /// False for a link to a folder.
    pub is_folder: bool,
}

/// Gathers names and files for a digest. No path goes into that, since another machine may keep the
/// same packages elsewhere.
pub(super) struct Survey<'a> {
    pub hashes: &'a FileHashes,
    pub cancel: &'a CancelToken,
    started: i64,
    witnesses: Witnesses,
    names: BTreeSet<String>,
    /// What each of `files` is called in the digest.
    labels: Vec<String>,
    files: Vec<(PathBuf, Stamp)>,
}

impl<'a> Survey<'a> {
    pub fn new(hashes: &'a FileHashes, cancel: &'a CancelToken) -> Survey<'a> {
        Survey {
            hashes,
            cancel,
            started: files::file_clock(),
            witnesses: Witnesses::default(),
            names: BTreeSet::new(),
            labels: Vec::new(),
            files: Vec::new(),
        }
    }

    /// Makes the survey out of date once `path` changes. Returns whether it exists.
    pub fn watch(&mut self, path: &Path) -> bool {
        let stamp = Stamp::of_target(path).ok();
        self.witnesses.0.push((path.to_owned(), stamp));
        stamp.is_some()
    }

    /// The entries of a folder, which is watched from now on.
    pub fn list(&mut self, folder: &Path) -> Vec<Entry> {
        if self.watch(folder) {
            entries(folder)
        } else {
            Vec::new()
        }
    }

    pub fn add_name(&mut self, name: String) {
        self.names.insert(name);
    }

    pub fn add_file(&mut self, label: String, path: PathBuf, stamp: Stamp) {
        self.labels.push(label);
        self.files.push((path, stamp));
    }

    /// Returns whether there is such a file.
    pub fn add_file_if_present(&mut self, label: &str, path: PathBuf) -> bool {
        match Stamp::of_target(&path) {
            Ok(stamp) if stamp.is_file() => {
                self.add_file(label.to_owned(), path, stamp);
                true
            }
            _ => false,
        }
    }

    /// A digest of all that was added since the last one.
    pub fn take_digest(&mut self) -> io::Result<String> {
        let files = std::mem::take(&mut self.files);
        let samples = self.hashes.samples_of(&files, self.started, self.cancel)?;

        let mut parts = Vec::from_iter(self.labels.drain(..).zip(samples));
        let names = std::mem::take(&mut self.names);
        parts.extend(
            names
                .into_iter()
                .map(|name| (name, hash::Digest::default())),
        );
        parts.sort_unstable();
        parts.dedup();

        // Hashing in one piece is several times as fast.
        let mut bytes = Vec::new();
        for (label, sample) in parts {
            bytes.extend_from_slice(label.as_bytes());
            bytes.push(0);
            bytes.extend_from_slice(&sample);
        }
        Ok(hash::short(&bytes))
    }

    pub fn into_witnesses(self) -> Witnesses {
        self.witnesses
    }
}

/// In no order. A folder that cannot be listed has none.
pub(super) fn entries(folder: &Path) -> Vec<Entry> {
    let listed = match fs::read_dir(folder) {
        Ok(listed) => listed,
        Err(error) => {
            tracing::trace!("nothing is installed in {}: {error}", folder.display());
            return Vec::new();
        }
    };

    listed
        .flatten()
        .map(|entry| Entry {
            name: entry.file_name().to_string_lossy().into_owned(),
            path: entry.path(),
            is_folder: entry.file_type().is_ok_and(|kind| kind.is_dir()),
        })
        .collect()
}
