//! Knowing that a file is unchanged without reading it.

use std::io;
use std::path::Path;

use super::sys;
pub(crate) use super::sys::files::file_clock;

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

    pub(crate) fn of_entry(entry: &std::fs::DirEntry) -> io::Result<Stamp> {
        sys::files::stamp_of_entry(entry)
    }

    pub fn bytes(&self) -> [u8; 32] {
        let fields = [self.size << 3 | self.kind as u64, self.mtime as u64, self.ctime as u64, self.inode];
        let mut bytes = [0; 32];
        bytes.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes
    }
}
