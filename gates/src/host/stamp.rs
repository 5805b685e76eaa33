//! Knowing that a file is unchanged without reading it.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{self, At};
use super::{hash, sys};

const MAGIC: &[u8] = b"xtask-stamps 1\n";
const SECOND: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Folder,
    Link,
    Other,
}

/// All that a change to a file would change. A tool can set the mtime back, but not the ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub kind: Kind,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub mtime: i64,
    pub ctime: i64,
    pub inode: u64,
}

impl Stamp {
    /// Does not follow a link.
    pub fn of(path: &Path) -> io::Result<Stamp> {
        sys::files::stamp(path)
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Executable)
    }

    pub fn bytes(&self) -> [u8; 32] {
        let fields = [self.size << 3 | self.kind as u64, self.mtime as u64, self.ctime as u64, self.inode];
        std::array::from_fn(|index| fields[index / 8].to_le_bytes()[index % 8])
    }
}

pub type Digest = [u8; 32];
/// Each file's stamp and value, by its name.
type Entries = HashMap<Vec<u8>, ([u8; 32], Digest)>;

/// Remembers 32 bytes for each file, for as long as the file keeps its stamp.
pub struct Memory {
    path: PathBuf,
    entries: Entries,
    /// The file system's own clock when this was opened.
    opened: i64,
    changed: bool,
}

impl Memory {
    /// Open it before taking the stamps that it is to keep. A missing or damaged file is an empty memory.
    pub fn open(path: &Path) -> Memory {
        let bytes = std::fs::read(path).unwrap_or_default();
        Memory {
            path: path.to_owned(),
            entries: decode(&bytes).unwrap_or_default(),
            opened: sys::files::file_clock(),
            changed: false,
        }
    }

    /// As if it had been opened just now.
    pub fn renew(&mut self) {
        self.opened = sys::files::file_clock();
    }

    pub fn get(&self, name: &[u8], stamp: &Stamp) -> Option<Digest> {
        self.entries.get(name).filter(|(known, _)| *known == stamp.bytes()).map(|(_, value)| *value)
    }

    pub fn set(&mut self, name: &[u8], stamp: &Stamp, value: Digest) {
        // A file as new as this memory could change again within one tick of the clock, unseen. Some
        // file systems tick every 2 s.
        let tick = if stamp.mtime % SECOND == 0 && stamp.ctime % SECOND == 0 { 2 * SECOND } else { 0 };
        if stamp.ctime.max(stamp.mtime).saturating_add(tick) < self.opened {
            self.changed |=
                self.entries.insert(name.to_owned(), (stamp.bytes(), value)) != Some((stamp.bytes(), value));
        }
    }

    /// Losing this costs only time, so a failure is not reported.
    pub fn save(&mut self) {
        if !std::mem::take(&mut self.changed) {
            return;
        }
        let mut bytes = MAGIC.to_vec();
        for (name, (stamp, value)) in &self.entries {
            [&(name.len() as u32).to_le_bytes()[..], name, stamp, value]
                .iter()
                .for_each(|part| bytes.extend_from_slice(part));
        }
        bytes.extend(hash::digest(&bytes));
        let _ = files::write_atomic(&self.path, &bytes);
    }

    /// The content hash of each file, read on all cores where it is not remembered. A link's content is
    /// its target's name.
    pub fn hashes(&mut self, base: &Path, found: &[(&[u8], Stamp)]) -> io::Result<Vec<Digest>> {
        let mut known: Vec<Option<Digest>> = found.iter().map(|(name, stamp)| self.get(name, stamp)).collect();
        let unknown: Vec<usize> = (0..found.len()).filter(|&index| known[index].is_none()).collect();
        let read = |&index: &usize| {
            let (name, stamp) = found[index];
            let path = base.join(files::path_from_bytes(name));
            match stamp.kind {
                Kind::Link => path.read_link().map(|target| hash::digest(files::slashed(&target).as_bytes())),
                Kind::File | Kind::Executable => File::open(&path).and_then(hash::digest_of),
                Kind::Folder | Kind::Other => Ok(Digest::default()),
            }
            .at("read", &path)
        };
        for (index, digest) in unknown.iter().zip(super::parallel(&unknown, read)) {
            let digest = *known[*index].insert(digest?);
            self.set(found[*index].0, &found[*index].1, digest);
        }
        Ok(known.into_iter().flatten().collect())
    }
}

fn decode(bytes: &[u8]) -> Option<Entries> {
    let (body, checksum) = bytes.split_last_chunk::<32>()?;
    let mut rest = body.strip_prefix(MAGIC).filter(|_| hash::digest(body) == *checksum)?;
    let mut entries = HashMap::with_capacity(rest.len() / 100);
    while let Some((length, tail)) = rest.split_first_chunk() {
        let (name, tail) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let (stamp, tail) = tail.split_first_chunk()?;
        let (value, tail) = tail.split_first_chunk()?;
        entries.insert(name.to_owned(), (*stamp, *value));
        rest = tail;
    }
    Some(entries)
}
