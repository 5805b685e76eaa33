//! The index, and how the working tree differs from it.

use super::index_file::FolderIds;
use super::reader::Status;
use super::{Backend, Repo, folders, index_file};
use super::{Entry, Index, SUBMODULE, top_of};
use crate::env::Env;
use crate::process::Owner;
use crate::{files, letter_case};
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

/// The entries of a working tree's index. It opens the repository only where it must.
pub fn tracked(top: &Path, env: &Env, owner: &Owner) -> io::Result<Vec<Entry>> {
    match index_file::read(&folders::git_dir_of(top).join("index")) {
        Some(index) => Ok(index.entries),
        None => Repo::open(top, folders::git_dir_of(top), env, owner)?.index(),
    }
}

/// The paths from `root` of all files that git tracks, in submodules too. None outside a repository.
pub fn tracked_from(root: &Path, env: &Env, owner: &Owner) -> io::Result<HashSet<String>> {
    let mut names = HashSet::new();
    let mut tops = Vec::from_iter(top_of(root).map(Path::to_owned));
    while let Some(top) = tops.pop() {
        for entry in tracked(&top, env, owner)? {
            let path = top.join(files::path_from_bytes(&entry.path));
            if entry.mode == SUBMODULE && path.join(".git").exists() {
                tops.push(path);
            } else {
                names.insert(files::slashed(&files::relative(&path, root)));
            }
        }
    }
    Ok(names)
}

impl Repo {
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

    pub fn tree_by_path(&self, id: &str) -> io::Result<HashMap<Vec<u8>, Entry>> {
        Ok(self
            .tree_entries(id)?
            .into_iter()
            .map(|entry| (entry.path.clone(), entry))
            .collect())
    }

    /// The paths whose content or mode in the working tree is not the index's, and the untracked ones
    /// that are not ignored. An untracked folder counts as one path.
    pub fn unstaged(&self) -> io::Result<Vec<Vec<u8>>> {
        self.status(Status::Everything)
    }

    /// As `unstaged`, without untracked files and submodules.
    pub fn edited(&self) -> io::Result<Vec<Vec<u8>>> {
        self.status(Status::TrackedFiles)
    }

    fn status(&self, what: Status) -> io::Result<Vec<Vec<u8>>> {
        match &self.backend {
            Backend::Both(_, program) | Backend::Program(program) => program.unstaged(what),
            Backend::Library(library) => library.unstaged(self.index_file.as_deref(), what),
        }
    }

    /// From the top, those of submodules included.
    pub fn tracked_files(&self) -> io::Result<HashSet<String>> {
        tracked_from(&self.top, &self.env, &self.owner)
    }

    /// Whether the working tree holds exactly the index. When git may not be looking, the answer is no.
    pub fn equals_index(&self, index: &[Entry]) -> io::Result<bool> {
        if index.iter().any(|entry| entry.unwatched || entry.unmerged)
            || !self.unstaged()?.is_empty()
        {
            return Ok(false);
        }
        // With core.ignorecase, git does not see that `Src` has become `src`.
        Ok(letter_case::all_match(
            &self.top,
            index
                .iter()
                .map(|entry| files::path_from_bytes(&entry.path)),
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
    pub fn attribute(&self, name: &str, paths: &[&[u8]]) -> io::Result<Vec<String>> {
        self.reader().attribute(name, paths)
    }

    /// Whether git turns this file's CRLF into LF when it stores it.
    pub fn stores_lf(&self, entry: &Entry) -> io::Result<bool> {
        let value = |name| {
            self.attribute(name, &[&entry.path])
                .map(|values| values.concat())
        };

        let is_on = |value: String| !["false", "no", "off", "0"].contains(&&*value.to_lowercase());
        let automatic = match value("text")?.as_str() {
            "unset" => return Ok(false),
            "set" => return Ok(true),
            "auto" => true,
            _ if matches!(value("eol")?.as_str(), "lf" | "crlf") => return Ok(true),
            _ => self.setting("core.autocrlf")?.is_some_and(is_on),
        };

        // Left to itself, git keeps the CRLF of a file that it has already stored so.
        Ok(automatic
            && memchr::memmem::find(&self.blob(&entry.id())?.unwrap_or_default(), b"\r\n")
                .is_none())
    }
}
