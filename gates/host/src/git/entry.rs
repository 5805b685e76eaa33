//! One entry of the index, or of a tree.

use crate::{RelPath, hash};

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
    /// The size and the mtime that git last saw, where known.
    pub seen: Option<(u32, i64)>,
}

/// Hex is made only on request, since most ids of a large index are never looked at.
#[derive(Clone, Debug)]
pub(super) enum Id {
    Short([u8; 20]),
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
            Id::Short(id) => hash::hex(id),
            Id::Text(id) => id.clone(),
        }
    }

    /// The same object, with the same mode.
    pub fn has_same_content(&self, other: &Entry) -> bool {
        let has_same_id = match (&self.id, &other.id) {
            (Id::Short(own), Id::Short(other)) => own == other,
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
