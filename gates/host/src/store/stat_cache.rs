//! Remembering something about a file for as long as the file is unchanged.

use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tracing::{debug, trace};

use super::format::Format;
use crate::cancel::CancelToken;
use crate::files::{self, At};
use crate::hash::{self, Digest};
use crate::stamp::{Kind, Stamp};
use crate::{RelPath, threads};

/// After the first line come the records in the order of their names, and a checksum of it all. A
/// record is the length of a name, the name, a stamp and a value.
const FORMAT: Format = Format::with_first_line("xtask-stamps", 1);
/// What follows the name in a record: a stamp and a value.
const RECORD_BYTES: usize = 64;
const SECOND: i64 = 1_000_000_000;

/// A value that fits the 32 bytes which the file format has for it.
pub trait Cached: Sized {
    /// `None` when it does not fit, and then it is not kept.
    fn to_bytes(&self) -> Option<[u8; 32]>;
    fn from_bytes(bytes: [u8; 32]) -> Option<Self>;
}

impl Cached for semver::Version {
    fn to_bytes(&self) -> Option<[u8; 32]> {
        let padded = format!("{:<32}", self.to_string());
        padded.as_bytes().try_into().ok()
    }

    fn from_bytes(bytes: [u8; 32]) -> Option<semver::Version> {
        str::from_utf8(&bytes).ok()?.trim_end().parse().ok()
    }
}

impl Cached for Digest {
    fn to_bytes(&self) -> Option<[u8; 32]> {
        Some(*self)
    }

    fn from_bytes(bytes: [u8; 32]) -> Option<Digest> {
        Some(bytes)
    }
}

/// A check of the file has passed. Failures are never kept.
pub struct Passed;

impl Cached for Passed {
    fn to_bytes(&self) -> Option<[u8; 32]> {
        Some([1; 32])
    }

    fn from_bytes(_: [u8; 32]) -> Option<Passed> {
        Some(Passed)
    }
}

/// Keeps a `T` for each file, for as long as the file keeps its stamp.
///
/// An entry's name is a [`RelPath`], or any other bytes that stand for the file and the question.
pub struct StatCache<T> {
    path: PathBuf,
    /// The file as it was read. Building a map of it would cost more than all the lookups.
    stored: Vec<u8>,
    /// Where each name lies in `stored`, in sorted order. The stamp and the value follow the name.
    names: Vec<Range<usize>>,
    added: BTreeMap<Vec<u8>, Vec<u8>>,
    /// A reading of the file system's own clock: at first, that of when the cache was opened.
    stamps_taken_after: i64,
    changed: bool,
    value: PhantomData<T>,
}

impl<T: Cached> StatCache<T> {
    /// Open the cache before taking the stamps that it is to keep. A missing or damaged file is an
    /// empty cache.
    pub fn open(path: &Path) -> StatCache<T> {
        let stored = files::read_if_readable(path).unwrap_or_default();
        let names = names_in(&stored);
        if names.is_none() && !stored.is_empty() {
            debug!(
                "ignoring {}, which is damaged or of another version",
                path.display()
            );
        }

        StatCache {
            path: path.to_owned(),
            names: names.unwrap_or_default(),
            stored,
            added: BTreeMap::new(),
            stamps_taken_after: files::file_clock(),
            changed: false,
            value: PhantomData,
        }
    }

    /// For a cache that stays open: the stamps that follow were taken after this reading of
    /// `file_clock`.
    pub fn stamps_taken_after(&mut self, time: i64) {
        self.stamps_taken_after = time;
    }

    fn name_at(&self, place: &Range<usize>) -> &[u8] {
        &self.stored[place.clone()]
    }

    fn record_after(&self, name: &Range<usize>) -> &[u8] {
        &self.stored[name.end..name.end + RECORD_BYTES]
    }

    /// The value, if it was kept for this very stamp.
    pub fn get(&self, name: &(impl AsRef<[u8]> + ?Sized), stamp: &Stamp) -> Option<T> {
        self.get_near(&mut 0, name.as_ref(), stamp)
    }

    /// `next` is where the name is likely to be. For sorted names that saves the search.
    fn get_near(&self, next: &mut usize, name: &[u8], stamp: &Stamp) -> Option<T> {
        let record = match self.added.get(name) {
            Some(record) => record,
            None => {
                let index = self.index_of(name, *next)?;
                *next = index + 1;
                self.record_after(&self.names[index])
            }
        };

        let value = record.strip_prefix(&stamp.bytes())?;
        T::from_bytes(value.try_into().ok()?)
    }

    fn index_of(&self, name: &[u8], guess: usize) -> Option<usize> {
        if self
            .names
            .get(guess)
            .is_some_and(|place| self.name_at(place) == name)
        {
            return Some(guess);
        }
        self.names
            .binary_search_by(|place| self.name_at(place).cmp(name))
            .ok()
    }

    /// Keeps the value, unless the file is too new for its stamp to be trusted.
    pub fn set(&mut self, name: &(impl AsRef<[u8]> + ?Sized), stamp: &Stamp, value: &T) {
        if self.is_old_enough(stamp)
            && let Some(value) = value.to_bytes()
        {
            let record = [stamp.bytes(), value].concat();
            self.added.insert(name.as_ref().to_owned(), record);
            self.changed = true;
        }
    }

    /// A file as new as its stamp could change again within one tick of the clock, unseen.
    fn is_old_enough(&self, stamp: &Stamp) -> bool {
        // A file system that keeps whole seconds may tick every 2 s.
        let has_whole_seconds = stamp.mtime % SECOND == 0 && stamp.ctime % SECOND == 0;
        let tick = if has_whole_seconds { 2 * SECOND } else { 0 };

        stamp.ctime.max(stamp.mtime).saturating_add(tick) < self.stamps_taken_after
    }

    /// Writes the cache if it has changed. Losing it costs only time, so a failure is no error.
    pub fn save(&mut self) {
        if !self.changed {
            return;
        }

        self.changed = false;
        if let Err(error) = files::write_atomic(&self.path, &self.encode()) {
            debug!("a cache is not saved: {error}");
        }
    }

    fn encode(&self) -> Vec<u8> {
        let stored = self
            .names
            .iter()
            .map(|name| (self.name_at(name), self.record_after(name)));
        let added = self
            .added
            .iter()
            .map(|(name, record)| (&name[..], &record[..]));
        let records: BTreeMap<_, _> = stored.chain(added).collect();

        let mut bytes = FORMAT.header();
        for (name, record) in records {
            bytes.extend_from_slice(&(name.len() as u32).to_le_bytes());
            bytes.extend_from_slice(name);
            bytes.extend_from_slice(record);
        }

        bytes.extend(hash::digest(&bytes));
        bytes
    }
}

impl StatCache<Digest> {
    /// The content hash of each file. Those that are not in the cache are read on all cores.
    pub fn hashes(
        &mut self,
        base: &Path,
        found: &[(&RelPath, Stamp)],
        cancel: &CancelToken,
    ) -> io::Result<Vec<Digest>> {
        let mut digests = Vec::with_capacity(found.len());
        let mut unknown = Vec::new();
        let mut next = 0;

        for (index, (path, stamp)) in found.iter().enumerate() {
            let known = self.get_near(&mut next, path.as_bytes(), stamp);
            if known.is_none() {
                unknown.push(index);
            }

            // The place of an unknown digest is filled in below.
            digests.push(known.unwrap_or_default());
        }

        trace!(
            "hashing {} of {} files, and the cache has the rest",
            unknown.len(),
            found.len()
        );
        let read = threads::parallel(&unknown, |&index| {
            let (path, stamp) = found[index];
            content_hash(&path.under(base), stamp.kind, cancel)
        });

        for (index, digest) in unknown.into_iter().zip(read) {
            let (path, stamp) = found[index];
            digests[index] = digest?;
            self.set(path, &stamp, &digests[index]);
        }
        Ok(digests)
    }
}

/// A link's content is its target's name.
fn content_hash(path: &Path, kind: Kind, cancel: &CancelToken) -> io::Result<Digest> {
    cancel.check()?;
    match kind {
        Kind::Link => {
            let target = path.read_link().at("read", path)?;
            Ok(hash::digest(files::slashed(&target).as_bytes()))
        }
        Kind::File | Kind::Executable => hash::digest_of_file(path, cancel),
        Kind::Folder | Kind::Other => Ok(Digest::default()),
    }
}

/// `None` if the file is damaged, or of another version.
fn names_in(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
    let (content, checksum) = bytes.split_last_chunk::<32>()?;
    let records = FORMAT.body(content).ok()?;
    if hash::digest(content) != *checksum {
        return None;
    }

    let mut names = Vec::new();
    let mut at = content.len() - records.len();
    while let Some(length) = content.get(at..)?.first_chunk() {
        let start = at + length.len();
        let end = start + u32::from_le_bytes(*length) as usize;
        names.push(start..end);
        at = end + RECORD_BYTES;
    }
    Some(names)
}
