//! What a commit would hold: which files it changes, whether the working tree has them, and staging more.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;

use super::program::records;
use super::reader::Listing;
use super::{Backend, Entry, Index, LINK, Repo, SUBMODULE};
use crate::files;
use crate::stamp::{Kind, Stamp};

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
        let committed = |entry: &&Entry| !entry.unmerged;
        let mut old: HashMap<_, _> = before
            .iter()
            .filter(committed)
            .map(|entry| (&entry.path, entry))
            .collect();
        let is_changed = |entry: &&Entry| {
            !old.remove(&entry.path)
                .is_some_and(|old| old.has_same_content(entry))
        };

        let entries = after
            .iter()
            .filter(committed)
            .filter(is_changed)
            .cloned()
            .collect();
        IndexChanges {
            entries,
            removed: old.into_values().cloned().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.removed.is_empty()
    }

    pub fn has(&self, path: &[u8]) -> bool {
        self.entries
            .iter()
            .chain(&self.removed)
            .any(|entry| entry.path == path)
    }
}

impl Repo {
    /// The paths in the index that a commit lacks, or has with other content or another mode, each with the commit's entry.
    pub fn staged_since(
        &self,
        commit: Option<&str>,
        index: &Index,
    ) -> io::Result<HashMap<Vec<u8>, Option<Entry>>> {
        let listing = commit
            .map(|commit| self.reader().list(commit, &index.folder_ids))
            .transpose()?;
        let Listing {
            entries,
            mut known_folders,
        } = listing.unwrap_or_default();
        let before: HashMap<_, _> = entries.iter().map(|entry| (&entry.path, entry)).collect();
        known_folders.sort();
        let mut staged = HashMap::new();
        for entry in &index.entries {
            // No known folder lies in another, so only the last one that sorts before a path can hold it.
            let earlier =
                &known_folders[..known_folders.partition_point(|folder| *folder < entry.path)];
            if earlier
                .last()
                .is_some_and(|folder| entry.path.starts_with(folder))
            {
                continue;
            }

            let old = before.get(&entry.path).copied();
            if old.is_none_or(|old| !old.has_same_content(entry)) {
                staged.insert(entry.path.clone(), old.cloned());
            }
        }
        Ok(staged)
    }

    /// The files that the next commit changes. Of a merge, those that had conflicts or differ from both sides.
    pub fn files_to_commit(&self, index: &Index) -> io::Result<HashSet<Vec<u8>>> {
        let mut paths: HashSet<_> = self
            .staged_since(self.resolve("HEAD")?.as_deref(), index)?
            .into_keys()
            .collect();
        let read = |name: &str| std::fs::read(self.git_dir.join(name));
        if let (Ok(heads), Ok(message)) = (read("MERGE_HEAD"), read("MERGE_MSG")) {
            for head in String::from_utf8_lossy(&heads).lines() {
                let unlike_that_side = self.staged_since(Some(head), index)?;
                paths.retain(|path| unlike_that_side.contains_key(path));
            }

            // Git lists the conflicts there, each after a tab.
            let lines = message
                .split(|&byte| byte == b'\n')
                .map(|line| line.strip_prefix(b"#").unwrap_or(line));
            paths
                .extend(lines.filter_map(|line| {
                    Some(line.strip_prefix(b"\t")?.trim_ascii_end().to_owned())
                }));
        }

        // Before a commit, these can only be files that were announced with `git add -N`.
        for announced in index.entries.iter().filter(|entry| entry.unmerged) {
            paths.remove(&announced.path);
        }
        Ok(paths)
    }

    /// The paths in the index that git takes for files of `commit` which have moved, edited or not.
    pub fn renamed_since(&self, commit: &str) -> io::Result<HashSet<Vec<u8>>> {
        if let Backend::Library(library) = &self.backend {
            return library.renamed_since(commit, self.index_file.as_deref());
        }

        let listed = self.program()?.run(&[
            "diff-index",
            "--cached",
            "-M",
            "--diff-filter=R",
            "--name-only",
            "-z",
            commit,
        ])?;
        Ok(records(&listed).map(<[u8]>::to_vec).collect())
    }

    /// Whether the working tree has an entry's very bytes. It starts no process, and so says no where git converts them.
    pub fn holds_as_stored(&self, entry: &Entry) -> bool {
        let path = self.top.join(files::path_from_bytes(&entry.path));
        let Ok(stamp) = Stamp::of(&path) else {
            return false;
        };

        let has_its_mode = (stamp.kind == Kind::Executable) == (entry.mode & 0o100 != 0);
        stamp.is_file()
            && !matches!(entry.mode, LINK | SUBMODULE)
            && (has_its_mode || !self.trusts_modes())
            && git2::Oid::hash_file(git2::ObjectType::Blob, &path)
                .is_ok_and(|id| id.to_string() == entry.id())
    }

    /// An entry's content as a checkout writes it, through filters and line-end rules.
    pub fn checked_out_form(&self, entry: &Entry) -> io::Result<Vec<u8>> {
        let Ok(git) = self.program() else {
            return Ok(self.blob(&entry.id())?.unwrap_or_default());
        };

        let path = files::path_from_bytes(&entry.path);
        let id = entry.id();
        git.run(&[
            OsStr::new("cat-file"),
            "--filters".as_ref(),
            "--path".as_ref(),
            path.as_ref(),
            id.as_ref(),
        ])
    }

    /// The objects of the entries must be in the repository.
    pub fn stage(&self, changes: &IndexChanges) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }

        let line = |mode: u32, entry: &Entry| {
            [
                format!("{mode:o} {}\t", entry.id()).as_bytes(),
                &entry.path,
                b"\0",
            ]
            .concat()
        };

        let mut lines = Vec::from_iter(changes.removed.iter().flat_map(|entry| line(0, entry)));
        lines.extend(
            changes
                .entries
                .iter()
                .flat_map(|entry| line(entry.mode, entry)),
        );
        self.program()?
            .run_with_input(&["update-index", "-z", "--index-info"], lines)
            .map(drop)
    }

    /// Has git read tracked files again, and stage them as they are.
    pub fn reread(&self, paths: &[&[u8]]) -> io::Result<()> {
        self.program()?
            .run_with_input(&["update-index", "-z", "--stdin"], paths.join(&0))
            .map(drop)
    }

    pub fn has_program(&self) -> bool {
        self.program().is_ok()
    }

    /// Stages a file or a folder as the working tree has it.
    pub fn add(&self, path: &[u8]) -> io::Result<()> {
        let path = files::path_from_bytes(path);
        let is_one_file = self.top.join(&path).is_file();
        let mode = if is_one_file { "--force" } else { "--all" };
        self.program()?
            .run(&[
                OsStr::new("add"),
                mode.as_ref(),
                "--".as_ref(),
                path.as_ref(),
            ])
            .map(drop)
    }
}

/// Both changes to `base`, unless they touch the same lines.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let [base, ours, theirs] = [base, ours, theirs].map(|content| {
        let mut input = git2::MergeFileInput::new();
        input.content(content);
        input
    });
    let merged = git2::merge_file(&base, &ours, &theirs, None).ok()?;
    merged
        .is_automergeable()
        .then(|| merged.content().to_owned())
}
