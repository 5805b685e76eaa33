//! Files with the hashes of their content.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::host::cancel::CancelToken;
use crate::host::file_set::{Matches, Stamped};
use crate::host::hash::{self, Digest};
use crate::host::lock;
use crate::host::stamp::Kind;
use crate::store::StatCache;

/// For each name, what tells one state of that file from another.
pub type Marks = BTreeMap<String, String>;

pub fn mark(kind: Kind, digest: &Digest) -> String {
    format!("{}{}", kind as u8, &hash::hex(*digest)[..32])
}

pub fn is_folder(mark: &str) -> bool {
    mark.starts_with(&(Kind::Folder as u8).to_string())
}

#[derive(Default)]
pub struct Listing {
    /// Sorted by name.
    pub files: Vec<Stamped>,
    digests: Vec<Digest>,
    /// The globs that match nothing.
    pub unmatched: Vec<String>,
}

impl Listing {
    /// Of the names, kinds and contents.
    pub fn digest(&self) -> String {
        let mut bytes = Vec::with_capacity(self.files.len() * 100);
        for ((name, stamp), digest) in self.files.iter().zip(&self.digests) {
            bytes.extend_from_slice(name);
            bytes.extend_from_slice(&[0, stamp.kind as u8]);
            bytes.extend_from_slice(digest);
        }
        hash::hex(hash::digest(&bytes))
    }

    /// Of the stamps, which show a change even if it has been undone since.
    pub fn digest_of_stamps(&self) -> String {
        hash::short(self.files.iter().map(|(_, stamp)| stamp.bytes()).collect::<Vec<_>>().as_flattened())
    }

    pub fn marks(&self) -> Marks {
        let mut marks = Marks::new();
        for ((name, stamp), digest) in self.files.iter().zip(&self.digests) {
            marks.insert(String::from_utf8_lossy(name).into_owned(), mark(stamp.kind, digest));
        }
        marks
    }
}

/// The content hashes of one checkout, which all its gates share.
pub struct FileHashes {
    root: PathBuf,
    file: PathBuf,
    /// Opened on first use.
    cache: Mutex<Option<StatCache<Digest>>>,
}

impl FileHashes {
    pub fn new(root: &Path, file: PathBuf) -> FileHashes {
        FileHashes { root: root.to_owned(), file, cache: Mutex::default() }
    }

    /// Hashes the files that `find` lists.
    pub fn list(&self, cancel: &CancelToken, find: impl FnOnce() -> io::Result<Matches>) -> io::Result<Listing> {
        let started = crate::host::files::file_clock();
        let Matches { files, unmatched } = find()?;
        let mut cache = lock(&self.cache);
        let cache = cache.get_or_insert_with(|| StatCache::open(&self.file));
        cache.stamps_taken_after(started);
        let named: Vec<_> = files.iter().map(|(name, stamp)| (&name[..], *stamp)).collect();
        Ok(Listing { digests: cache.hashes(&self.root, &named, cancel)?, files, unmatched })
    }

    pub fn save(&self) {
        if let Some(cache) = &mut *lock(&self.cache) {
            cache.save();
        }
    }
}
