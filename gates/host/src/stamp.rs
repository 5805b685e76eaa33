//! Knowing that a file is unchanged without reading it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::lock;

/// So that the files of one large folder spread over the cores.
const MOST_IN_A_BATCH: usize = 128;

/// What an entry of a folder is. The order is stored in stamps and hashed into keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Folder,
    Link,
    Other,
}

/// All that a change to a file would change. A tool can set the mtime back, but not the ctime.
///
/// Each system has its own `Stamp::of`.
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
    /// As `of`, for many files, and quickest if they are sorted.
    pub fn of_each<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<io::Result<Stamp>> {
        let paths = Vec::from_iter(paths.into_iter().map(PathBuf::as_path));
        let folders = paths.chunk_by(|one, next| folder_part(one) == folder_part(next));
        let batches = Vec::from_iter(folders.flat_map(|files| files.chunks(MOST_IN_A_BATCH)));

        let stamps = crate::parallel(&batches, |batch| Stamp::of_neighbours(batch));
        stamps.into_iter().flatten().collect()
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Executable)
    }

    /// The form in which a stamp is stored and hashed.
    pub fn bytes(&self) -> [u8; 32] {
        let fields = [
            self.size << 3 | self.kind as u64,
            self.mtime as u64,
            self.ctime as u64,
            self.inode,
        ];

        let mut bytes = [0; 32];
        bytes.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes
    }
}

/// Stamps that several parts of a run share, so that a tree is examined once between two things that
/// can write to it. Whoever writes, or starts a program, must have them forgotten.
///
/// The default remembers none, for a run in which not every writer does that.
#[derive(Default)]
pub struct KnownStamps(Option<Mutex<HashMap<OsString, Option<Stamp>>>>);

impl KnownStamps {
    pub fn remembering() -> KnownStamps {
        KnownStamps(Some(Mutex::default()))
    }

    /// As for git, a file that cannot be looked at counts as missing.
    pub fn of_each<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<Option<Stamp>> {
        let Some(known) = &self.0 else {
            return Stamp::of_each(paths).into_iter().map(Result::ok).collect();
        };
        let mut known = lock(known);

        let mut stamps = Vec::new();
        let mut unknown = Vec::new();
        for (position, path) in paths.into_iter().enumerate() {
            let found = known.get(path.as_os_str());
            if found.is_none() {
                unknown.push((position, path));
            }
            stamps.push(found.copied().flatten());
        }

        known.reserve(unknown.len());
        let taken = Stamp::of_each(unknown.iter().map(|(_, path)| *path));
        for ((position, path), stamp) in unknown.into_iter().zip(taken) {
            stamps[position] = stamp.ok();
            known.insert(path.into(), stamps[position]);
        }
        stamps
    }

    pub fn forget(&self, path: &Path) {
        if let Some(known) = &self.0 {
            lock(known).remove(path.as_os_str());
        }
    }

    pub fn forget_all(&self) {
        if let Some(known) = &self.0 {
            lock(known).clear();
        }
    }
}

/// `Path::parent` would parse each path.
fn folder_part(path: &Path) -> &[u8] {
    let bytes = path.as_os_str().as_encoded_bytes();
    &bytes[..memchr::memrchr(b'/', bytes).unwrap_or(0)]
}
