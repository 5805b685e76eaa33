//! Reading the index file, as gitformat-index(5) defines it.
//!
//! libgit2 checks every path and a checksum that git itself does not, which takes longer than all
//! else in a run with nothing to do.

use std::collections::HashMap;
use std::path::Path;

use super::entry::{Entry, Id, Seen};
use crate::files;
use crate::stamp::Stamp;

const ID_BYTES: usize = 20;
/// Ten numbers, the id and the flags.
const FIXED_BYTES: usize = 40 + ID_BYTES + 2;
const EXTENDED: u16 = 0x4000;
const ASSUME_VALID: u16 = 0x8000;
const STAGE: u16 = 0x3000;
const NAME_LENGTH: u16 = 0xfff;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;

/// The id of the tree that a folder's entries would make. A key ends in `/`, or is empty for the
/// top.
pub(super) type FolderIds = HashMap<Vec<u8>, [u8; ID_BYTES]>;

/// The entries of the index, or of a tree that is compared as if it were staged.
#[derive(Default)]
pub struct Index {
    /// Sorted by path.
    pub entries: Vec<Entry>,
    /// That of the index file, or of an older one. 0 if it is unknown.
    pub mtime: i64,
    /// Git keeps these for the folders in which nothing was staged since it last wrote a tree.
    pub(super) folder_ids: FolderIds,
}

impl Index {
    /// What the git program lists has no stamps, and does not show a `git add -N`.
    pub fn is_known_in_full(&self) -> bool {
        self.entries.iter().all(|entry| entry.seen.is_some())
    }
}

impl From<Vec<Entry>> for Index {
    fn from(entries: Vec<Entry>) -> Index {
        Index {
            entries,
            mtime: 0,
            folder_ids: FolderIds::new(),
        }
    }
}

/// `None` for what only git can read: a split or sparse index, SHA-256, or a damaged file.
pub(super) fn read(path: &Path) -> Option<Index> {
    let mtime = Stamp::of(path).map_or(0, |stamp| stamp.mtime);
    let index = match std::fs::read(path) {
        Ok(bytes) => parse(&bytes).map(|index| Index { mtime, ..index }),
        Err(error) if files::is_missing(&error) => Some(Index::default()),
        Err(_) => None,
    };

    if index.is_none() {
        tracing::debug!("only the git program can read {}", path.display());
    }
    index
}

fn take<'a, const N: usize>(rest: &mut &'a [u8]) -> Option<&'a [u8; N]> {
    rest.split_off(..N)?.first_chunk()
}

fn number(rest: &mut &[u8]) -> Option<u32> {
    take(rest).copied().map(u32::from_be_bytes)
}

/// Seven bits a byte, with one added for each byte that follows.
fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let [byte] = *take(rest)?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte < 0x80 {
            return Some(value);
        }

        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

/// What comes before `end`, which is passed over too.
fn up_to<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    rest.split_off(..=memchr::memchr(end, rest)?)?
        .strip_suffix(&[end])
}

/// The `TREE` extension: each folder, followed by those inside it.
fn parse_folder_ids(mut rest: &[u8]) -> Option<FolderIds> {
    let mut ids = FolderIds::new();

    // The folders above the next one, each with how many of its own are still to come.
    let mut above: Vec<(Vec<u8>, usize)> = Vec::new();
    while !rest.is_empty() {
        let name = up_to(&mut rest, 0)?;
        let has_id = !up_to(&mut rest, b' ')?.starts_with(b"-");
        let subfolders = str::from_utf8(up_to(&mut rest, b'\n')?)
            .ok()?
            .parse()
            .ok()?;

        while above.pop_if(|(_, to_come)| *to_come == 0).is_some() {}
        let mut path = Vec::new();
        if let Some((parent, to_come)) = above.last_mut() {
            *to_come -= 1;
            path = [parent, name, b"/"].concat();
        }

        if has_id {
            ids.insert(path.clone(), *take(&mut rest)?);
        }

        above.push((path, subfolders));
    }
    Some(ids)
}

fn parse(bytes: &[u8]) -> Option<Index> {
    let mut rest = bytes.strip_prefix(b"DIRC")?;
    let version = number(&mut rest).filter(|version| (2..=4).contains(version))?;
    let count = number(&mut rest)?;

    // A damaged count must not make this reserve more than the file could hold.
    let mut entries: Vec<Entry> =
        Vec::with_capacity((count as usize).min(rest.len() / FIXED_BYTES));
    for _ in 0..count {
        let previous_path = entries
            .last()
            .map_or(&[][..], |entry| entry.path.as_bytes());
        let entry = parse_entry(&mut rest, version, previous_path)?;
        entries.push(entry);
    }

    // The extensions lie between the entries and the checksum.
    let mut index = Index::from(entries);
    while rest.len() != ID_BYTES {
        // A reader may pass over an extension only if its name starts with a capital.
        let name = take::<4>(&mut rest).filter(|name| name[0].is_ascii_uppercase())?;
        let length = number(&mut rest)?;
        let extension = rest.split_off(..length as usize)?;
        if name == b"TREE" {
            index.folder_ids = parse_folder_ids(extension)?;
        }
    }
    Some(index)
}

fn parse_entry(rest: &mut &[u8], version: u32, previous_path: &[u8]) -> Option<Entry> {
    let length_at_start = rest.len();
    let numbers = take::<40>(rest)?.as_chunks().0;
    let mode = u32::from_be_bytes(numbers[6]);
    let seen = Seen {
        ctime: nanoseconds(numbers[0], numbers[1]),
        mtime: nanoseconds(numbers[2], numbers[3]),
        inode: u32::from_be_bytes(numbers[5]),
        size: u32::from_be_bytes(numbers[9]),
    };

    let id = *take(rest)?;
    let flags = u16::from_be_bytes(*take(rest)?);
    let extended_flags = if flags & EXTENDED == 0 {
        0
    } else {
        u16::from_be_bytes(*take(rest)?)
    };

    let path = if version == 4 {
        // The path is given as how much to cut from the previous one, and what to add.
        let kept = previous_path.len().checked_sub(varint(rest)?)?;
        [&previous_path[..kept], up_to(rest, 0)?].concat()
    } else {
        // One to eight NULs pad the entry to a multiple of eight bytes.
        let path = rest.split_off(..memchr::memchr(0, rest)?)?;
        rest.split_off(..8 - (length_at_start - rest.len()) % 8)?;
        path.to_vec()
    };

    let has_stated_length = path.len().min(NAME_LENGTH.into()) == usize::from(flags & NAME_LENGTH);
    if !has_stated_length || may_leave_the_top(&path) {
        return None;
    }

    Some(Entry {
        path: path.into(),
        mode,
        id: Id::Sha1(id),
        unwatched: flags & ASSUME_VALID != 0 || extended_flags & SKIP_WORKTREE != 0,
        unmerged: flags & STAGE != 0 || extended_flags & INTENT_TO_ADD != 0,
        seen: Some(seen),
    })
}

fn nanoseconds(seconds: [u8; 4], rest: [u8; 4]) -> i64 {
    i64::from(u32::from_be_bytes(seconds)) * 1_000_000_000 + i64::from(u32::from_be_bytes(rest))
}

fn may_leave_the_top(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/')
        .any(|part| matches!(part, b"" | b".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_reads_as_libgit2_wrote_it_and_no_damage_panics() {
        for version in 2..=4 {
            let folder = tempfile::tempdir().unwrap();
            let file = folder.path().join("index");
            let long = format!("b/{}", "é".repeat(100));
            let mut index = git2::Index::open(&file).unwrap();
            index.set_version(version).unwrap();
            for (path, flags_extended) in [
                ("a", 0),
                ("b/123456789", 0),
                (&long, SKIP_WORKTREE),
                ("c", INTENT_TO_ADD),
            ] {
                let flags_extended = if version == 2 { 0 } else { flags_extended };
                let entry = git2::IndexEntry {
                    ctime: git2::IndexTime::new(1, 2),
                    mtime: git2::IndexTime::new(3, 4),
                    dev: 5,
                    ino: 6,
                    mode: 0o100755,
                    uid: 7,
                    gid: 8,
                    file_size: 9,
                    id: "ab".repeat(20).parse().unwrap(),
                    flags: if flags_extended == 0 { 0 } else { EXTENDED },
                    flags_extended,
                    path: path.into(),
                };
                index.add(&entry).unwrap();
            }

            index.write().unwrap();
            let entries = read(&file).unwrap().entries;
            assert!(
                entries
                    .iter()
                    .map(|entry| entry.path.as_bytes())
                    .eq(index.iter().map(|entry| entry.path))
            );

            let [.., skipped, last] = &entries[..] else {
                panic!()
            };

            let seen = Seen {
                size: 9,
                mtime: 3_000_000_004,
                ctime: 1_000_000_002,
                inode: 6,
            };
            assert_eq!(
                (last.mode, last.seen, last.id()),
                (0o100755, Some(seen), "ab".repeat(20))
            );
            assert_eq!(
                [skipped.unwatched, last.unmerged, last.unwatched],
                [version > 2, version > 2, false]
            );

            let bytes = std::fs::read(&file).unwrap();
            for at in 0..bytes.len() {
                assert!(parse(&bytes[..at]).is_none());
                for byte in [0, 0x7f, 0xff] {
                    assert!(
                        parse(&[&bytes[..at], &[byte], &bytes[at + 1..]].concat())
                            .is_none_or(|read| read.entries.len() <= 4)
                    );
                }
            }
        }
    }

    #[test]
    fn a_folder_has_its_trees_id_until_something_in_it_is_staged() {
        let folder = tempfile::tempdir().unwrap();
        let repo = git2::Repository::init(folder.path()).unwrap();
        let mut index = repo.index().unwrap();
        let stage = |index: &mut git2::Index, name: &str| {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, name).unwrap();
            index.add_path(Path::new(name)).unwrap();
        };

        for name in ["a/b/c/1", "a/d/2", "e/3"] {
            stage(&mut index, name);
        }

        let tree = repo.find_tree(index.write_tree().unwrap()).unwrap();
        stage(&mut index, "a/d/4");
        index.write().unwrap();

        let id = |name: &str| {
            tree.get_path(Path::new(name))
                .unwrap()
                .id()
                .as_bytes()
                .try_into()
                .unwrap()
        };

        let expected =
            FolderIds::from(["a/b/", "a/b/c/", "e/"].map(|name| (name.into(), id(name))));
        assert_eq!(read(index.path().unwrap()).unwrap().folder_ids, expected);
    }
}
