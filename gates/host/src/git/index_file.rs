//! Reading the index file, as gitformat-index(5) defines it.
//!
//! libgit2 checks every path and a checksum that git itself does not, which takes longer than all else
//! in a run with nothing to do.

use std::collections::HashMap;
use std::path::Path;

use super::entry::{Entry, Id};
use crate::files;

const ID_BYTES: usize = 20;
/// Ten numbers, the id and the flags.
const FIXED_BYTES: usize = 40 + ID_BYTES + 2;
const EXTENDED: u16 = 0x4000;
const ASSUME_VALID: u16 = 0x8000;
const STAGE: u16 = 0x3000;
const NAME_LENGTH: u16 = 0xfff;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;

/// The id of the tree that a folder's entries would make. A key ends in `/`, and is empty for the top.
pub(super) type FolderIds = HashMap<Vec<u8>, [u8; ID_BYTES]>;

#[derive(Default)]
pub struct Index {
    /// Sorted by path.
    pub entries: Vec<Entry>,
    /// Git keeps these for the folders in which nothing has been staged since it last wrote a tree.
    pub(super) folder_ids: FolderIds,
}

impl From<Vec<Entry>> for Index {
    fn from(entries: Vec<Entry>) -> Index {
        Index {
            entries,
            folder_ids: FolderIds::new(),
        }
    }
}

/// `None` for what only git can read: a split or sparse index, SHA-256, or damage.
pub fn read(path: &Path) -> Option<Index> {
    match std::fs::read(path) {
        Err(error) if files::is_missing(&error) => Some(Index::default()),
        other => parse(&other.ok()?),
    }
}

fn take<'a, const N: usize>(rest: &mut &'a [u8]) -> Option<&'a [u8; N]> {
    rest.split_off(..N)?.first_chunk()
}

fn number(rest: &mut &[u8]) -> Option<u32> {
    take(rest).copied().map(u32::from_be_bytes)
}

/// Seven bits a byte, with one added for each byte that follows.
fn short_number(rest: &mut &[u8]) -> Option<usize> {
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
        let inside = std::str::from_utf8(up_to(&mut rest, b'\n')?)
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

        above.push((path, inside));
    }
    Some(ids)
}

fn parse(bytes: &[u8]) -> Option<Index> {
    let mut rest = bytes.strip_prefix(b"DIRC")?;
    let version = number(&mut rest).filter(|version| (2..=4).contains(version))?;
    let count = number(&mut rest)?;
    let mut entries: Vec<Entry> =
        Vec::with_capacity((count as usize).min(rest.len() / FIXED_BYTES));
    for _ in 0..count {
        let start = rest.len();
        let numbers = take::<40>(&mut rest)?.as_chunks().0;
        let [seconds, nanoseconds, mode, size] =
            [2, 3, 6, 9].map(|at| u32::from_be_bytes(numbers[at]));
        let id = *take(&mut rest)?;
        let flags = u16::from_be_bytes(*take(&mut rest)?);
        let more = if flags & EXTENDED == 0 {
            0
        } else {
            u16::from_be_bytes(*take(&mut rest)?)
        };

        // Version 4 gives a name as how much to cut from the one before, and what to add.
        let before = entries.last().map_or(&[][..], |entry| &entry.path);
        let kept = if version == 4 {
            before.len().checked_sub(short_number(&mut rest)?)?
        } else {
            0
        };

        let path = [&before[..kept], rest.split_off(..memchr::memchr(0, rest)?)?].concat();
        rest.split_off(
            ..if version == 4 {
                1
            } else {
                8 - (start - rest.len()) % 8
            },
        )?;
        let leaves = |part: &[u8]| matches!(part, b"" | b"..");
        if path.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH)
            || path.split(|&byte| byte == b'/').any(leaves)
        {
            return None;
        }

        entries.push(Entry {
            path,
            mode,
            id: Id::Short(id),
            unwatched: flags & ASSUME_VALID != 0 || more & SKIP_WORKTREE != 0,
            unmerged: flags & STAGE != 0 || more & INTENT_TO_ADD != 0,
            seen: Some((
                size,
                i64::from(seconds) * 1_000_000_000 + i64::from(nanoseconds),
            )),
        });
    }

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
                let ctime = git2::IndexTime::new(1, 2);
                let mtime = git2::IndexTime::new(3, 4);
                let id = "ab".repeat(20).parse().unwrap();
                let flags_extended = if version == 2 { 0 } else { flags_extended };
                let path = path.into();
                let dev = 5;
                let ino = 6;
                let uid = 7;
                let gid = 8;
                let flags = if flags_extended == 0 { 0 } else { EXTENDED };
                let entry = git2::IndexEntry {
                    ctime,
                    mtime,
                    dev,
                    ino,
                    mode: 0o100755,
                    uid,
                    gid,
                    file_size: 9,
                    id,
                    flags,
                    flags_extended,
                    path,
                };
                index.add(&entry).unwrap();
            }

            index.write().unwrap();
            let entries = read(&file).unwrap().entries;
            assert!(
                entries
                    .iter()
                    .map(|entry| entry.path.clone())
                    .eq(index.iter().map(|entry| entry.path))
            );

            let [.., skipped, last] = &entries[..] else {
                panic!()
            };

            assert_eq!(
                (last.mode, last.seen, last.id()),
                (0o100755, Some((9, 3_000_000_004)), "ab".repeat(20))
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
