//! Knowing that a file is unchanged without reading it.

use std::io;
use std::path::{Path, PathBuf};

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

/// `Path::parent` would parse each path.
fn folder_part(path: &Path) -> &[u8] {
    let bytes = path.as_os_str().as_encoded_bytes();
    &bytes[..memchr::memrchr(b'/', bytes).unwrap_or(0)]
}
