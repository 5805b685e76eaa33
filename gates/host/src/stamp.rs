//! Knowing that a file is unchanged without reading it.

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
