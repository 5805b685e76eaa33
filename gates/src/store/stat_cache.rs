//! Remembering something about a file for as long as the file is unchanged.

use std::collections::BTreeMap;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::host::cancel::CancelToken;
use crate::host::files::{self, At};
use crate::host::hash::{self, Digest};
use crate::host::stamp::{self, Kind, Stamp};

const MAGIC: &[u8] = b"xtask-stamps 1\n";
/// A stamp and a value.
const RECORD_BYTES: usize = 64;
const SECOND: i64 = 1_000_000_000;

/// Remembers 32 bytes for each file, for as long as the file keeps its stamp.
pub struct StatCache {
    path: PathBuf,
    /// The file as it was read. Building a map of it would cost more than all the lookups.
    stored: Vec<u8>,
    /// Where each name lies in it, in sorted order. The stamp and the value follow the name.
    names: Vec<Range<usize>>,
    added: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The file system's own clock when this was opened.
    opened: i64,
    changed: bool,
}

impl StatCache {
    /// Open it before taking the stamps that it is to keep. A missing or damaged file is an empty memory.
    pub fn open(path: &Path) -> StatCache {
        let stored = std::fs::read(path).unwrap_or_default();
        let (names, opened) = (names_in(&stored).unwrap_or_default(), stamp::file_clock());
        StatCache { path: path.to_owned(), stored, names, added: BTreeMap::new(), opened, changed: false }
    }

    /// For a cache that stays open: the stamps that follow were taken after this reading of `file_clock`.
    pub(crate) fn stamps_taken_after(&mut self, time: i64) {
        self.opened = time;
    }

    fn record(&self, name: &Range<usize>) -> (&[u8], &[u8]) {
        (&self.stored[name.clone()], &self.stored[name.end..name.end + RECORD_BYTES])
    }

    pub fn get(&self, name: &[u8], stamp: &Stamp) -> Option<Digest> {
        self.get_near(&mut 0, name, stamp)
    }

    /// `next` is where the name is likely to be. For sorted names that saves the search.
    fn get_near(&self, next: &mut usize, name: &[u8], stamp: &Stamp) -> Option<Digest> {
        let stored = || {
            let guess = Some(*next).filter(|&at| self.names.get(at).is_some_and(|other| self.record(other).0 == name));
            let at = guess.or_else(|| self.names.binary_search_by(|other| self.record(other).0.cmp(name)).ok())?;
            *next = at + 1;
            Some(self.record(&self.names[at]).1)
        };
        self.added.get(name).map(Vec::as_slice).or_else(stored)?.strip_prefix(&stamp.bytes())?.try_into().ok()
    }

    pub fn set(&mut self, name: &[u8], stamp: &Stamp, value: Digest) {
        // A file as new as this memory could change again within one tick of the clock, unseen. Some
        // file systems tick every 2 s.
        let tick = if stamp.mtime % SECOND == 0 && stamp.ctime % SECOND == 0 { 2 * SECOND } else { 0 };
        if stamp.ctime.max(stamp.mtime).saturating_add(tick) < self.opened {
            self.added.insert(name.to_owned(), [stamp.bytes(), value].concat());
            self.changed = true;
        }
    }

    /// Losing this costs only time, so a failure is not reported.
    pub fn save(&mut self) {
        if !std::mem::take(&mut self.changed) {
            return;
        }
        let added = self.added.iter().map(|(name, record)| (&name[..], &record[..]));
        let mut bytes = MAGIC.to_vec();
        for (name, record) in self.names.iter().map(|name| self.record(name)).chain(added).collect::<BTreeMap<_, _>>() {
            [&(name.len() as u32).to_le_bytes()[..], name, record]
                .iter()
                .for_each(|part| bytes.extend_from_slice(part));
        }
        bytes.extend(hash::digest(&bytes));
        let _ = files::write_atomic(&self.path, &bytes);
    }

    /// The content hash of each file, read on all cores where it is not remembered. A link's content is
    /// its target's name.
    pub fn hashes(&mut self, base: &Path, found: &[(&[u8], Stamp)], cancel: &CancelToken) -> io::Result<Vec<Digest>> {
        let mut next = 0;
        let mut known: Vec<Option<Digest>> =
            found.iter().map(|(name, stamp)| self.get_near(&mut next, name, stamp)).collect();
        let unknown: Vec<usize> = (0..found.len()).filter(|&index| known[index].is_none()).collect();
        let read = |&index: &usize| {
            let (name, stamp) = found[index];
            let path = base.join(files::path_from_bytes(name));
            match stamp.kind {
                Kind::Link => Ok(hash::digest(files::slashed(&path.read_link().at("read", &path)?).as_bytes())),
                Kind::File | Kind::Executable => {
                    cancel.check()?;
                    hash::digest_of_file(&path, cancel)
                }
                Kind::Folder | Kind::Other => Ok(Digest::default()),
            }
        };
        for (index, digest) in unknown.iter().zip(crate::host::parallel(&unknown, read)) {
            let digest = *known[*index].insert(digest?);
            self.set(found[*index].0, &found[*index].1, digest);
        }
        Ok(known.into_iter().flatten().collect())
    }
}

fn names_in(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
    let (body, _) = bytes
        .split_last_chunk::<32>()
        .filter(|(body, checksum)| body.starts_with(MAGIC) && hash::digest(body) == **checksum)?;
    let (mut names, mut at) = (Vec::new(), MAGIC.len());
    while let Some(length) = body.get(at..)?.first_chunk() {
        let end = at + 4 + u32::from_le_bytes(*length) as usize;
        names.push(at + 4..end);
        at = end + RECORD_BYTES;
    }
    Some(names)
}
