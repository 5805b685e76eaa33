//! The index, trees, and what differs between them.

use std::collections::HashMap;
use std::io;

use super::{Repo, fields, index_file, line};
use crate::host::files::{self, At};
use crate::host::hash;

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
    pub unsettled: bool,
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

    /// Reads `<words>\t<path>`, as `ls-files` and `ls-tree` print it.
    fn parse(record: &[u8], mode: usize, id: usize) -> Option<(Entry, Vec<&str>)> {
        let (words, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let words: Vec<&str> = std::str::from_utf8(words).ok()?.split(' ').collect();
        let (mode, id) = (u32::from_str_radix(words.get(mode)?, 8).ok()?, Id::Text((*words.get(id)?).to_owned()));
        Some((Entry { path: path[1..].to_owned(), mode, id, ..Entry::default() }, words))
    }
}

impl Repo {
    fn index_path(&self) -> std::path::PathBuf {
        self.index_file.clone().unwrap_or_else(|| self.git_dir.join("index"))
    }

    fn library_index(&self, repo: &git2::Repository) -> Result<git2::Index, git2::Error> {
        self.index_file.as_deref().map_or_else(|| repo.index(), git2::Index::open)
    }

    /// One entry for each path, sorted.
    pub fn index(&self) -> io::Result<Vec<Entry>> {
        let mut entries = match index_file::read(&self.index_path()) {
            Some(entries) => entries,
            None => {
                let listed = self.git(["ls-files", "-z", "--stage", "-v"], b"")?;
                let entry = |(entry, words): (Entry, Vec<&str>)| Entry {
                    unwatched: !matches!(words[0], "H" | "M"),
                    unsettled: words.get(3) != Some(&"0"),
                    ..entry
                };
                fields(&listed).filter_map(|record| Entry::parse(record, 1, 2)).map(entry).collect()
            }
        };
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(entries)
    }

    /// Every file, link and submodule of a commit or a tree.
    pub fn tree_entries(&self, id: &str) -> io::Result<Vec<Entry>> {
        fn collect(
            repo: &git2::Repository,
            tree: &git2::Tree,
            prefix: &[u8],
            out: &mut Vec<Entry>,
        ) -> Result<(), git2::Error> {
            for found in tree {
                let path = [prefix, found.name_bytes()].concat();
                match found.kind() {
                    Some(git2::ObjectType::Tree) => {
                        collect(repo, &repo.find_tree(found.id())?, &[&path[..], b"/"].concat(), out)?
                    }
                    _ => out.push(Entry {
                        path,
                        mode: found.filemode() as u32,
                        id: Id::Short(found.id().as_bytes().try_into().unwrap_or_default()),
                        ..Entry::default()
                    }),
                }
            }
            Ok(())
        }
        let mut entries = Vec::new();
        if self.library(|repo| collect(repo, &repo.revparse_single(id)?.peel_to_tree()?, b"", &mut entries)).is_some() {
            return Ok(entries);
        }
        Ok(fields(&self.git(["ls-tree", "-r", "-z", "--full-tree", id], b"")?)
            .filter_map(|record| Some(Entry::parse(record, 0, 2)?.0))
            .collect())
    }

    pub fn tree_by_path(&self, id: &str) -> io::Result<HashMap<Vec<u8>, Entry>> {
        Ok(self.tree_entries(id)?.into_iter().map(|entry| (entry.path.clone(), entry)).collect())
    }

    /// The paths whose content or mode in the working tree is not the index's, and the untracked ones
    /// that are not ignored. An untracked folder counts as one path.
    pub fn unstaged(&self) -> io::Result<Vec<Vec<u8>>> {
        // libgit2 runs no filters and knows no sparse checkout, so it is only for a host without git.
        if self.has_program() {
            let listed = self.git(
                ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=none"],
                b"",
            )?;
            return Ok(fields(&listed)
                .filter(|record| record.len() > 3 && record[1] != b' ')
                .map(|record| record[3..].to_owned())
                .collect());
        }
        self.library_only(|repo| {
            let diff = repo.diff_index_to_workdir(
                Some(&self.library_index(repo)?),
                Some(git2::DiffOptions::new().include_untracked(true)),
            )?;
            Ok(diff.deltas().filter_map(|delta| delta.new_file().path_bytes().map(<[u8]>::to_vec)).collect())
        })
    }

    /// Whether the working tree holds exactly the index. When git may not be looking, the answer is no.
    pub fn equals_index(&self, index: &[Entry]) -> io::Result<bool> {
        Ok(!index.iter().any(|entry| entry.unwatched || entry.unsettled) && self.unstaged()?.is_empty())
    }

    /// The paths in the index that a commit lacks, or has with other content or another mode.
    pub fn staged_since(&self, commit: Option<&str>, index: &[Entry]) -> io::Result<Vec<Vec<u8>>> {
        let before = commit.map(|commit| self.tree_by_path(commit)).transpose()?.unwrap_or_default();
        let differs =
            |entry: &&Entry| before.get(&entry.path).is_none_or(|old| old.mode != entry.mode || old.id() != entry.id());
        Ok(index.iter().filter(differs).map(|entry| entry.path.clone()).collect())
    }

    /// Stores the index as a tree, and leaves the index file as it is.
    pub fn staged_tree(&self) -> io::Result<String> {
        let plain = !self.index()?.iter().any(|entry| entry.unsettled);
        if let Some(id) = self.library(|repo| self.library_index(repo)?.write_tree_to(repo)).filter(|_| plain) {
            return Ok(id.to_string());
        }
        // `git write-tree` rewrites the index that it reads, so it gets a copy.
        let folder = tempfile::tempdir()?;
        let (index, copy) = (self.index_path(), folder.path().join("index"));
        match std::fs::copy(&index, &copy) {
            Err(error) if files::is_missing(&error) => {}
            other => drop(other.at("read", &index)?),
        }
        let written = self.run(
            self.command()?.env("GIT_INDEX_FILE", &copy).args(["-c", "core.splitIndex=false"]),
            ["write-tree"],
            b"",
        )?;
        written.and_then(line).ok_or_else(|| io::Error::other("git wrote no tree for the index"))
    }

    /// The value of a git attribute for each path: `set`, `unset`, `unspecified` or its text.
    pub fn attribute(&self, name: &str, paths: &[&[u8]]) -> io::Result<Vec<String>> {
        let found = self.library(|repo| {
            let value = |path: &&[u8]| {
                let raw =
                    repo.get_attr_bytes(&files::path_from_bytes(path), name, git2::AttrCheckFlags::FILE_THEN_INDEX)?;
                Ok(match git2::AttrValue::from_bytes(raw) {
                    git2::AttrValue::True => "set",
                    git2::AttrValue::False => "unset",
                    git2::AttrValue::String(text) => text,
                    git2::AttrValue::Bytes(_) | git2::AttrValue::Unspecified => "unspecified",
                }
                .to_owned())
            };
            paths.iter().map(value).collect()
        });
        match found {
            Some(found) => Ok(found),
            None => {
                let listed = self.git(["check-attr", "-z", "--stdin", name], &paths.join(&0))?;
                Ok(listed
                    .split(|&byte| byte == 0)
                    .skip(2)
                    .step_by(3)
                    .map(|value| String::from_utf8_lossy(value).into_owned())
                    .collect())
            }
        }
    }

    /// Whether git turns this file's CRLF into LF when it stores it.
    pub fn stores_lf(&self, entry: &Entry) -> io::Result<bool> {
        let value = |name| self.attribute(name, &[&entry.path]).map(|values| values.concat());
        let automatic = match value("text")?.as_str() {
            "unset" => return Ok(false),
            "set" => return Ok(true),
            "auto" => true,
            _ if matches!(value("eol")?.as_str(), "lf" | "crlf") => return Ok(true),
            _ => self
                .setting("core.autocrlf")?
                .is_some_and(|value| !["false", "no", "off", "0"].contains(&&*value.to_lowercase())),
        };
        // Left to itself, git keeps the CRLF of a file that it has already stored so.
        Ok(automatic && memchr::memmem::find(&self.blob(&entry.id())?.unwrap_or_default(), b"\r\n").is_none())
    }
}
