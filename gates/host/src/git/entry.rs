//! One entry of the index, or of a tree.

use crate::hash;

pub const LINK: u32 = 0o120000;
pub const SUBMODULE: u32 = 0o160000;

#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// From the top, with `/`.
    pub path: Vec<u8>,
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

    /// Reads `<words>\t<path>`, as `ls-files` and `ls-tree` print it.
    pub(super) fn parse(record: &[u8], mode: usize, id: usize) -> Option<(Entry, Vec<&str>)> {
        let (words, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let words: Vec<&str> = std::str::from_utf8(words).ok()?.split(' ').collect();
        let mode = u32::from_str_radix(words.get(mode)?, 8).ok()?;
        let id = Id::Text((*words.get(id)?).to_owned());
        Some((
            Entry {
                path: path[1..].to_owned(),
                mode,
                id,
                ..Entry::default()
            },
            words,
        ))
    }
}
