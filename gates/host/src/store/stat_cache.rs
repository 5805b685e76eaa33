//! Remembering something about a file for as long as the file is unchanged.

use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::cancel::CancelToken;
use crate::files::{self, At};
use crate::hash::{self, Digest};
use crate::stamp::{Kind, Stamp};

const MAGIC: &[u8] = b"xtask-stamps 1\n";
/// A stamp and a value.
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
        format!("{:<32}", self.to_string())
            .as_bytes()
            .try_into()
            .ok()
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
pub struct StatCache<T> {
    path: PathBuf,
    /// The file as it was read. Building a map of it would cost more than all the lookups.
    stored: Vec<u8>,
    /// Where each name lies in it, in sorted order. The stamp and the value follow the name.
    names: Vec<Range<usize>>,
    added: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The file system's own clock when this was opened.
    opened: i64,
    changed: bool,
    value: PhantomData<T>,
}

impl<T: Cached> StatCache<T> {
    /// Open it before taking the stamps that it is to keep. A missing or damaged file is an empty cache.
    pub fn open(path: &Path) -> StatCache<T> {
        let stored = std::fs::read(path).unwrap_or_default();
        StatCache {
            path: path.to_owned(),
            names: names_in(&stored).unwrap_or_default(),
            stored,
            added: BTreeMap::new(),
            opened: files::file_clock(),
            changed: false,
            value: PhantomData,
        }
    }

    /// For a cache that stays open: the stamps that follow were taken after this reading of `file_clock`.
    pub fn stamps_taken_after(&mut self, time: i64) {
        self.opened = time;
    }

    fn name_at(&self, place: &Range<usize>) -> &[u8] {
        &self.stored[place.clone()]
    }

    fn record_after(&self, name: &Range<usize>) -> &[u8] {
        &self.stored[name.end..name.end + RECORD_BYTES]
    }

    pub fn get(&self, name: &[u8], stamp: &Stamp) -> Option<T> {
        self.get_near(&mut 0, name, stamp)
    }

    /// `next` is where the name is likely to be. For sorted names that saves the search.
    fn get_near(&self, next: &mut usize, name: &[u8], stamp: &Stamp) -> Option<T> {
        let record = match self.added.get(name) {
            Some(record) => record,
            None => {
                let index = match self.names.get(*next) {
                    Some(guess) if self.name_at(guess) == name => *next,
                    _ => self
                        .names
                        .binary_search_by(|other| self.name_at(other).cmp(name))
                        .ok()?,
                };

                *next = index + 1;
                self.record_after(&self.names[index])
            }
        };

        let value = record.strip_prefix(&stamp.bytes())?;
        T::from_bytes(value.try_into().ok()?)
    }

    pub fn set(&mut self, name: &[u8], stamp: &Stamp, value: &T) {
        // A file as new as this cache could change again within one tick of the clock, unseen. Some file
        // systems tick every 2 s.
        let tick = if stamp.mtime % SECOND == 0 && stamp.ctime % SECOND == 0 {
            2 * SECOND
        } else {
            0
        };

        let is_old_enough = stamp.ctime.max(stamp.mtime).saturating_add(tick) < self.opened;
        if is_old_enough && let Some(value) = value.to_bytes() {
            self.added
                .insert(name.to_owned(), [stamp.bytes(), value].concat());
            self.changed = true;
        }
    }

    /// Losing this costs only time, so a failure is not reported.
    pub fn save(&mut self) {
        if !self.changed {
            return;
        }

        self.changed = false;
        let stored = self
            .names
            .iter()
            .map(|name| (self.name_at(name), self.record_after(name)));
        let added = self
            .added
            .iter()
            .map(|(name, record)| (&name[..], &record[..]));
        let records: BTreeMap<_, _> = stored.chain(added).collect();
        let mut bytes = MAGIC.to_vec();
        for (name, record) in records {
            bytes.extend_from_slice(&(name.len() as u32).to_le_bytes());
            bytes.extend_from_slice(name);
            bytes.extend_from_slice(record);
        }

        bytes.extend(hash::digest(&bytes));
        let _ = files::write_atomic(&self.path, &bytes);
    }
}

impl StatCache<Digest> {
    /// The content hash of each file. Those that are not in the cache are read on all cores.
    pub fn hashes(
        &mut self,
        base: &Path,
        found: &[(&[u8], Stamp)],
        cancel: &CancelToken,
    ) -> io::Result<Vec<Digest>> {
        let mut digests = Vec::with_capacity(found.len());
        let mut unknown = Vec::new();
        let mut next = 0;
        for (index, (name, stamp)) in found.iter().enumerate() {
            let known = self.get_near(&mut next, name, stamp);
            if known.is_none() {
                unknown.push(index);
            }

            digests.push(known.unwrap_or_default());
        }

        let read = crate::parallel(&unknown, |&index| {
            let (name, stamp) = found[index];
            content_hash(&base.join(files::path_from_bytes(name)), stamp.kind, cancel)
        });
        for (index, digest) in unknown.into_iter().zip(read) {
            let (name, stamp) = &found[index];
            digests[index] = digest?;
            self.set(name, stamp, &digests[index]);
        }
        Ok(digests)
    }
}

/// A link's content is its target's name.
fn content_hash(path: &Path, kind: Kind, cancel: &CancelToken) -> io::Result<Digest> {
    cancel.check()?;
    match kind {
        Kind::Link => Ok(hash::digest(
            files::slashed(&path.read_link().at("read", path)?).as_bytes(),
        )),
        Kind::File | Kind::Executable => hash::digest_of_file(path, cancel),
        Kind::Folder | Kind::Other => Ok(Digest::default()),
    }
}

fn names_in(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
    let (body, checksum) = bytes.split_last_chunk::<32>()?;
    if !body.starts_with(MAGIC) || hash::digest(body) != *checksum {
        return None;
    }

    let mut names = Vec::new();
    let mut at = MAGIC.len();
    while let Some(length) = body.get(at..)?.first_chunk() {
        let end = at + 4 + u32::from_le_bytes(*length) as usize;
        names.push(at + 4..end);
        at = end + RECORD_BYTES;
    }
    Some(names)
}
