//! One entry of the index, or of a tree.

use crate::stamp::{Kind, Stamp};
use crate::{Os, RelPath, hash};

/// The mode of a symbolic link.
pub const LINK: u32 = 0o120000;
/// The mode of a submodule.
pub const SUBMODULE: u32 = 0o160000;

/// A file, a link or a submodule as git records it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// From the top of the working tree.
    pub path: RelPath,
    pub mode: u32,
    pub(super) id: Id,
    /// Git was told not to look at the file: a sparse checkout, or `--assume-unchanged`.
    pub unwatched: bool,
    /// Unmerged, or added with `git add -N`.
    pub unmerged: bool,
    /// Known only for an index that xtask can read by itself.
    pub seen: Option<Seen>,
}

/// A file's stamp when git last looked at it. Git cuts the size and the inode to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seen {
    pub size: u32,
    pub mtime: i64,
    pub ctime: i64,
    pub inode: u32,
}

impl Seen {
    pub fn has_size_and_time_of(&self, stamp: &Stamp) -> bool {
        self.size == stamp.size as u32 && self.mtime == stamp.mtime
    }

    pub fn matches(&self, stamp: &Stamp) -> bool {
        // Git for Windows notes when a file was created, and no inode.
        let is_same_file = Os::HERE == Os::Windows
            || self.ctime == stamp.ctime && self.inode == stamp.inode as u32;
        is_same_file && self.has_size_and_time_of(stamp)
    }
}

/// Hex is made only on request, since most ids of a large index are never looked at.
#[derive(Clone, Debug)]
pub(super) enum Id {
    Sha1([u8; 20]),
    Text(String),
}

impl Default for Id {
    fn default() -> Id {
        Id::Text(String::new())
    }
}

impl Entry {
    /// The object's id, in hex.
    pub fn id(&self) -> String {
        match &self.id {
            Id::Sha1(id) => hash::hex(id),
            Id::Text(id) => id.clone(),
        }
    }

    pub fn is_file(&self) -> bool {
        !matches!(self.mode, LINK | SUBMODULE)
    }

    /// Whether a stamp shows by itself that the file is as this entry has it. It does not for a file
    /// that is as new as the index, which could have changed again within one tick of the clock.
    pub fn is_as_seen(&self, stamp: &Stamp, index_mtime: i64) -> bool {
        self.seen
            .is_some_and(|seen| seen.matches(stamp) && seen.mtime < index_mtime)
    }

    /// Whether the file is executable if and only if the entry is.
    pub(super) fn has_mode_of(&self, stamp: &Stamp) -> bool {
        (stamp.kind == Kind::Executable) == (self.mode & 0o100 != 0)
    }

    /// The same object, with the same mode.
    pub fn has_same_content(&self, other: &Entry) -> bool {
        let has_same_id = match (&self.id, &other.id) {
            (Id::Sha1(own), Id::Sha1(other)) => own == other,
            _ => self.id() == other.id(),
        };
        self.mode == other.mode && has_same_id
    }

    /// Reads `<words>\t<path>`, as `ls-files` and `ls-tree` print it, and also returns the words.
    /// The mode is the word at `mode_column`, and the id is the third in both.
    pub(super) fn parse(record: &[u8], mode_column: usize) -> Option<(Entry, Vec<&str>)> {
        let tab = memchr::memchr(b'\t', record)?;
        let words: Vec<&str> = str::from_utf8(&record[..tab]).ok()?.split(' ').collect();

        let entry = Entry {
            path: RelPath::from(&record[tab + 1..]),
            mode: u32::from_str_radix(words.get(mode_column)?, 8).ok()?,
            id: Id::Text((*words.get(2)?).to_owned()),
            ..Entry::default()
        };
        Some((entry, words))
    }
}
