//! What a commit would hold: which files it changes, whether the working tree has them, and how
//! more are staged.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;

use super::program::{path_list, records};
use super::reader::Listing;
use super::{Backend, Entry, Index, Repo};
use crate::RelPath;
use crate::files::{self, At};
use crate::stamp::Stamp;

/// What tells one list of entries from an earlier one.
#[derive(Default)]
pub struct IndexChanges {
    /// The new and the changed ones.
    pub entries: Vec<Entry>,
    pub removed: Vec<Entry>,
}

impl IndexChanges {
    /// A file that is only announced, with `git add -N`, does not count.
    pub fn between(before: &[Entry], after: &[Entry]) -> IndexChanges {
        let (before, after) = without_common_ends(before, after);
        let mut unmatched: HashMap<&RelPath, &Entry> = before
            .iter()
            .filter(|entry| !entry.unmerged)
            .map(|entry| (&entry.path, entry))
            .collect();

        let mut entries = Vec::new();
        for entry in after.iter().filter(|entry| !entry.unmerged) {
            let old = unmatched.remove(&entry.path);
            if old.is_none_or(|old| !old.has_same_content(entry)) {
                entries.push(entry.clone());
            }
        }

        IndexChanges {
            entries,
            removed: unmatched.into_values().cloned().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.removed.is_empty()
    }

    /// Whether the path is new, changed or removed.
    pub fn has(&self, path: &RelPath) -> bool {
        self.entries
            .iter()
            .chain(&self.removed)
            .any(|entry| entry.path == *path)
    }
}

/// Most lists differ in a few entries or in none, and this spares the others a lookup.
fn without_common_ends<'a>(
    mut one: &'a [Entry],
    mut other: &'a [Entry],
) -> (&'a [Entry], &'a [Entry]) {
    while let ([first, rest @ ..], [other_first, other_rest @ ..]) = (one, other)
        && are_alike(first, other_first)
    {
        one = rest;
        other = other_rest;
    }
    while let ([rest @ .., last], [other_rest @ .., other_last]) = (one, other)
        && are_alike(last, other_last)
    {
        one = rest;
        other = other_rest;
    }
    (one, other)
}

fn are_alike(one: &Entry, other: &Entry) -> bool {
    one.path == other.path && one.unmerged == other.unmerged && one.has_same_content(other)
}

/// `folders` are sorted, and none lies in another. So only the last one that sorts before a path
/// can hold that path.
fn is_in_any(folders: &[Vec<u8>], path: &RelPath) -> bool {
    let path = path.as_bytes();
    let earlier = &folders[..folders.partition_point(|folder| folder.as_slice() < path)];
    earlier
        .last()
        .is_some_and(|folder| path.starts_with(folder))
}

/// The files that had conflicts. Git lists each after a tab in a merge's message.
fn conflicts_in(message: &[u8]) -> Vec<RelPath> {
    let mut paths = Vec::new();
    for line in message.split(|&byte| byte == b'\n') {
        let uncommented = line.strip_prefix(b"#").unwrap_or(line);
        if let Some(path) = uncommented.strip_prefix(b"\t") {
            paths.push(RelPath::from(path.trim_ascii_end()));
        }
    }
    paths
}

/// A record for `git update-index -z --index-info`. Mode 0 removes the entry.
pub(super) fn index_info(mode: u32, entry: &Entry) -> Vec<u8> {
    let words = format!("{mode:o} {}\t", entry.id());
    [words.as_bytes(), entry.path.as_bytes(), b"\0"].concat()
}

impl Repo {
    /// The paths in the index that a commit lacks, or has with other content or another mode, each
    /// with the commit's entry.
    pub fn staged_since(
        &self,
        commit: Option<&str>,
        index: &Index,
    ) -> io::Result<HashMap<RelPath, Option<Entry>>> {
        let mut listing = match commit {
            Some(commit) => self.reader().list(commit, &index.folder_ids)?,
            None => Listing::default(),
        };
        listing.known_folders.sort();
        let before: HashMap<_, _> = listing
            .entries
            .iter()
            .map(|entry| (&entry.path, entry))
            .collect();

        let mut staged = HashMap::new();
        for entry in &index.entries {
            if is_in_any(&listing.known_folders, &entry.path) {
                continue;
            }

            let old = before.get(&entry.path).copied();
            if old.is_none_or(|old| !old.has_same_content(entry)) {
                staged.insert(entry.path.clone(), old.cloned());
            }
        }
        Ok(staged)
    }

    /// The files that the next commit changes. Of a merge, those that had conflicts or differ from
    /// both sides.
    pub fn files_to_commit(&self, index: &Index) -> io::Result<HashSet<RelPath>> {
        let head = self.resolve("HEAD")?;
        let mut paths: HashSet<_> = self
            .staged_since(head.as_deref(), index)?
            .into_keys()
            .collect();

        if let Some(heads) = self.read_state_file("MERGE_HEAD")?
            && let Some(message) = self.read_state_file("MERGE_MSG")?
        {
            for head in String::from_utf8_lossy(&heads).lines() {
                let unlike_that_side = self.staged_since(Some(head), index)?;
                paths.retain(|path| unlike_that_side.contains_key(path));
            }
            paths.extend(conflicts_in(&message));
        }

        // Before a commit, these can only be files that were announced with `git add -N`.
        for announced in index.entries.iter().filter(|entry| entry.unmerged) {
            paths.remove(&announced.path);
        }
        Ok(paths)
    }

    fn read_state_file(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.git_dir.join(name);
        files::if_present(std::fs::read(&path)).at("read", &path)
    }

    /// The paths in the index that git takes for files of `commit` which have moved, edited or not.
    pub fn renamed_since(&self, commit: &str) -> io::Result<HashSet<RelPath>> {
        if let Backend::Library(library) = &self.backend {
            return library.renamed_since(commit, self.index_file.as_deref());
        }

        let args = [
            "diff-index",
            "--cached",
            "-M",
            "--diff-filter=R",
            "--name-only",
            "-z",
            commit,
        ];
        let listed = self.program()?.run(&args)?;
        Ok(records(&listed).map(RelPath::from).collect())
    }

    /// Whether the working tree has an entry's very bytes. This starts no process, and so says no
    /// for a file that git converts.
    pub fn holds_as_stored(&self, entry: &Entry) -> bool {
        let path = entry.path.under(&self.top);
        let Ok(stamp) = Stamp::of(&path) else {
            return false;
        };
        if !stamp.is_file() || !entry.is_file() {
            return false;
        }
        if !entry.has_mode_of(&stamp) && self.trusts_modes() {
            return false;
        }

        git2::Oid::hash_file(git2::ObjectType::Blob, &path)
            .is_ok_and(|id| id.to_string() == entry.id())
    }

    /// An entry's content as git stores it. An entry without an object is empty.
    pub(super) fn stored_form(&self, entry: &Entry) -> io::Result<Vec<u8>> {
        Ok(self.blob(&entry.id())?.unwrap_or_default())
    }

    /// An entry's content as a checkout writes it, through filters and line-end rules.
    pub fn checked_out_form(&self, entry: &Entry) -> io::Result<Vec<u8>> {
        let Ok(git) = self.program() else {
            return self.stored_form(entry);
        };

        git.run(&[
            OsStr::new("cat-file"),
            OsStr::new("--filters"),
            OsStr::new("--path"),
            entry.path.as_path().as_os_str(),
            OsStr::new(&entry.id()),
        ])
    }

    /// Applies changes to the index. The objects of the entries must be in the repository.
    pub fn stage(&self, changes: &IndexChanges) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }

        let mut input = Vec::new();
        for entry in &changes.removed {
            input.extend(index_info(0, entry));
        }
        for entry in &changes.entries {
            input.extend(index_info(entry.mode, entry));
        }

        self.program()?
            .run_with_input(&["update-index", "-z", "--index-info"], input)?;
        Ok(())
    }

    /// Makes a copy's index hold `paths` as they are on disk, where they may be new or gone.
    pub fn reread(&self, paths: &[&RelPath]) -> io::Result<()> {
        // No commit is made from this index, so a lossy change of line ends does no harm.
        let words = "-c core.safecrlf=false update-index --add --remove --replace -z --stdin";
        self.program()?
            .run_with_input(&Vec::from_iter(words.split(' ')), path_list(paths))?;
        Ok(())
    }

    /// Stages a file or a folder as the working tree has it.
    pub fn add(&self, path: &RelPath) -> io::Result<()> {
        let is_one_file = path.under(&self.top).is_file();
        let mode = if is_one_file { "--force" } else { "--all" };

        self.program()?.run(&[
            OsStr::new("add"),
            OsStr::new(mode),
            OsStr::new("--"),
            path.as_path().as_os_str(),
        ])?;
        Ok(())
    }
}
