//! The index, and how the working tree differs from it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::index_file::FolderIds;
use super::program::records;
use super::reader::Status;
use super::{Backend, Entry, Index, Repo, SUBMODULE, folders, index_file, top_of};
use crate::env::Env;
use crate::process::Owner;
use crate::stamp::Stamp;
use crate::{RelPath, files, letter_case};

/// Beyond these, `git status` is quicker.
const MOST_FILES_TO_COMPARE: usize = 100;
const MOST_BYTES_TO_COMPARE: u64 = 8 << 20;

/// The entries of a working tree's index. The repository is opened only if it must be.
pub fn tracked(top: &Path, env: &Env, owner: &Owner) -> io::Result<Vec<Entry>> {
    match index_file::read(&folders::git_dir_of(top).join("index")) {
        Some(index) => Ok(index.entries),
        None => Repo::open(top, folders::git_dir_of(top), env, owner)?.index(),
    }
}

/// The paths from `root` of all files that git tracks, in submodules too. Outside a repository
/// there are none.
pub fn tracked_from(root: &Path, env: &Env, owner: &Owner) -> io::Result<HashSet<RelPath>> {
    Ok(tracked_in_order(root, env, owner)?.into_iter().collect())
}

/// The files of one folder mostly follow each other.
fn tracked_in_order(root: &Path, env: &Env, owner: &Owner) -> io::Result<Vec<RelPath>> {
    let mut names = Vec::new();
    let mut tops = Vec::from_iter(top_of(root).map(Path::to_owned));

    while let Some(top) = tops.pop() {
        let is_root = top == root;
        for entry in tracked(&top, env, owner)? {
            if is_root && entry.mode != SUBMODULE {
                names.push(entry.path);
                continue;
            }

            let path = entry.path.under(&top);
            if entry.mode == SUBMODULE && path.join(".git").exists() {
                tops.push(path);
            } else {
                names.push(RelPath::from(&*files::relative(&path, root)));
            }
        }
    }
    Ok(names)
}

impl Repo {
    /// The index file that a commit would be made from.
    pub fn index_path(&self) -> PathBuf {
        self.index_file
            .clone()
            .unwrap_or_else(|| self.git_dir.join("index"))
    }

    /// One entry for each path, sorted.
    pub fn index(&self) -> io::Result<Vec<Entry>> {
        Ok(self.whole_index()?.entries)
    }

    /// As `index`, with what makes `staged_since` quick.
    pub fn whole_index(&self) -> io::Result<Index> {
        let mut index = match index_file::read(&self.index_path()) {
            Some(index) => index,
            None => self.program()?.index()?.into(),
        };

        index.entries.dedup_by(|a, b| a.path == b.path);
        Ok(index)
    }

    /// Every file, link and submodule of a commit or a tree.
    pub fn tree_entries(&self, id: &str) -> io::Result<Vec<Entry>> {
        Ok(self.reader().list(id, &FolderIds::new())?.entries)
    }

    /// As `tree_entries`, for looking paths up.
    pub fn tree_by_path(&self, id: &str) -> io::Result<HashMap<RelPath, Entry>> {
        Ok(self
            .tree_entries(id)?
            .into_iter()
            .map(|entry| (entry.path.clone(), entry))
            .collect())
    }

    /// The paths whose content or mode in the working tree is not the index's, and the untracked
    /// ones that are not ignored. An untracked folder counts as one path.
    pub fn unstaged(&self) -> io::Result<Vec<RelPath>> {
        self.status(Status::Everything)
    }

    /// As `unstaged`, without untracked files and submodules.
    pub fn edited(&self) -> io::Result<Vec<RelPath>> {
        self.status(Status::TrackedFiles)
    }

    /// Whether `edited` would name a file, given the stamp of each entry. Git is asked only if those
    /// and the content of a few files leave a doubt.
    pub fn has_edits(&self, index: &Index, stamps: &[Option<Stamp>]) -> io::Result<bool> {
        if !index.is_known_in_full() {
            return Ok(!self.edited()?.is_empty());
        }

        let trusts_modes = self.trusts_modes();
        let mut doubtful = Vec::new();
        for (entry, stamp) in index.entries.iter().zip(stamps) {
            if entry.unwatched || entry.mode == SUBMODULE {
                continue;
            }
            if entry.unmerged {
                return Ok(true);
            }
            let Some(stamp) = *stamp else {
                return Ok(true);
            };

            let has_other_mode = trusts_modes && !entry.has_mode_of(&stamp);
            if has_other_mode || !entry.is_as_seen(&stamp, index.mtime) {
                doubtful.push((entry, stamp));
            }
        }

        let bytes: u64 = doubtful.iter().map(|(_, stamp)| stamp.size).sum();
        if doubtful.len() <= MOST_FILES_TO_COMPARE && bytes <= MOST_BYTES_TO_COMPARE {
            doubtful.retain(|(entry, _)| !self.holds_as_stored(entry));
            let Some((entry, _)) = doubtful.first() else {
                return Ok(false);
            };
            if self.was_checked_out_as_stored(entry)? {
                return Ok(true);
            }
        }
        Ok(!self.edited()?.is_empty())
    }

    /// Whether the checkout wrote the very bytes that git stores.
    ///
    /// If so, a file with other bytes than the stored ones has been edited. Otherwise git may have
    /// converted it, which shows in the size that it had.
    fn was_checked_out_as_stored(&self, entry: &Entry) -> io::Result<bool> {
        let Some(seen) = entry.seen else {
            return Ok(false);
        };
        if !entry.is_file() || u64::from(seen.size) > MOST_BYTES_TO_COMPARE {
            return Ok(false);
        }

        Ok(self.stored_form(entry)?.len() == seen.size as usize)
    }

    /// Each untracked file that is not ignored. A repository among them counts as one path.
    pub fn untracked(&self) -> io::Result<Vec<RelPath>> {
        let paths = match &self.backend {
            Backend::Both(_, program) | Backend::Program(program) => {
                let listed = program.run(&["ls-files", "-z", "--others", "--exclude-standard"])?;
                records(&listed).map(RelPath::from).collect()
            }
            Backend::Library(library) => library.untracked()?,
        };

        let names = paths.iter().map(RelPath::as_bytes);
        Ok(names
            .map(|name| RelPath::from(name.strip_suffix(b"/").unwrap_or(name)))
            .collect())
    }

    fn status(&self, what: Status) -> io::Result<Vec<RelPath>> {
        match &self.backend {
            Backend::Both(_, program) | Backend::Program(program) => program.unstaged(what),
            Backend::Library(library) => library.unstaged(self.index_file.as_deref(), what),
        }
    }

    /// The paths of all tracked files, those of submodules included.
    pub fn tracked_files(&self) -> io::Result<HashSet<RelPath>> {
        tracked_from(&self.top, &self.env, &self.owner)
    }

    /// As `tracked_files`, in the order of the indexes.
    pub fn tracked_in_order(&self) -> io::Result<Vec<RelPath>> {
        tracked_in_order(&self.top, &self.env, &self.owner)
    }

    /// Whether the working tree holds exactly the index. When git may not be looking, it does not.
    pub fn equals_index(&self, index: &[Entry]) -> io::Result<bool> {
        if let Some(entry) = index.iter().find(|entry| entry.unwatched || entry.unmerged) {
            tracing::debug!(
                "the working tree may differ from the index at {}",
                entry.path
            );
            return Ok(false);
        }
        if let Some(path) = self.unstaged()?.first() {
            tracing::debug!("the working tree differs from the index at {path}");
            return Ok(false);
        }

        // With core.ignorecase, git does not see that `Src` has become `src`.
        Ok(letter_case::all_match(
            &self.top,
            index.iter().map(|entry| &entry.path),
        ))
    }

    /// Stores the index as a tree, and leaves the index file as it is.
    pub fn staged_tree(&self) -> io::Result<String> {
        // libgit2 would store a file that was added with `git add -N` as an empty one.
        let is_plain = !self.index()?.iter().any(|entry| entry.unmerged);
        match &self.backend {
            Backend::Both(library, _) | Backend::Library(library) if is_plain => {
                library.write_tree(self.index_file.as_deref())
            }
            _ => self.program()?.write_tree(&self.index_path()),
        }
    }

    /// The value of a git attribute for each path: `set`, `unset`, `unspecified` or its text.
    pub fn attribute(&self, name: &str, paths: &[&RelPath]) -> io::Result<Vec<String>> {
        self.reader().attribute(name, paths)
    }
}
