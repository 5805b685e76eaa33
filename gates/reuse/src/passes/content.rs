//! What a run checked: a tree of git's, and how the working tree differed from it.
//!
//! A file that differed is known by a hash of its bytes on disk, and a commit's file by the bytes
//! that a checkout would write. So nothing is written to the repository, and a filter or a rule for
//! line ends cannot make two different files look alike.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use gates_host::env::Env;
use gates_host::git::{self, Entry, Repo};
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{Os, RelPath, files, hash, letter_case};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::look::{Look, is_on_disk};
use crate::clean_tree::is_filled_submodule;

const FILE: u32 = 0o100644;
const EXECUTABLE: u32 = 0o100755;

/// A larger file would have to be held in memory to be compared with a commit's.
const LARGEST_FILE: u64 = 256 << 20;
/// Untracked files are hashed up to this many bytes in all, the smallest first.
const MOST_UNTRACKED_BYTES: u64 = 32 << 20;
/// With more changes, as in a sparse checkout, a run is not worth remembering.
const MOST_CHANGES: usize = 20_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// `None` before the first commit.
    pub(super) base: Option<String>,
    /// By their paths from the top.
    pub(super) changes: BTreeMap<String, Change>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Change {
    /// A commit must lack the file.
    Removed,
    /// A commit must have this version.
    Edited(Version),
    /// New in the index. A commit has this version, or lacks the file.
    Added(Version),
    /// As `Added`, but the index lacked the file.
    Untracked(Version),
    /// No commit is known to hold what was there.
    Unknown,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    pub mode: u32,
    /// Of a file's bytes or a link's text. For a submodule, its commit.
    pub digest: String,
}

impl Change {
    pub(super) fn version(&self) -> Option<&Version> {
        match self {
            Change::Edited(version) | Change::Added(version) | Change::Untracked(version) => {
                Some(version)
            }
            Change::Removed | Change::Unknown => None,
        }
    }

    pub(super) fn is_new(&self) -> bool {
        matches!(self, Change::Added(_) | Change::Untracked(_))
    }
}

impl Content {
    pub fn of_tree(tree: &str) -> Content {
        Content {
            base: Some(tree.to_owned()),
            changes: BTreeMap::new(),
        }
    }

    /// Call this after `look` was taken, so that its stamps show any change that falls between.
    /// `None` if the working tree cannot be told in a few changes.
    pub fn of(look: &Look, repo: &Repo, env: &Env, owner: &Owner) -> io::Result<Option<Content>> {
        let mut base = match &look.head_tree {
            Some(tree) => repo.tree_by_path(tree)?,
            None => HashMap::new(),
        };
        let edited: HashSet<RelPath> = repo.edited()?.into_iter().collect();
        let disk = Disk::of(repo, env, owner);

        let mut content = Content {
            base: look.head_tree.clone(),
            changes: BTreeMap::new(),
        };
        for (entry, stamp) in look.index.iter().zip(look.stamps.iter()) {
            let old = base.remove(&entry.path);
            let stamp = stamp.filter(|_| is_on_disk(entry, stamp));
            let is_edited = entry.unwatched || entry.unmerged || edited.contains(&entry.path);
            if let Some(change) = disk.change(entry, old.as_ref(), stamp, is_edited)? {
                content.insert(&entry.path, change);
            }
        }
        for path in base.keys() {
            content.insert(path, Change::Removed);
        }
        content.add_untracked(look, &disk);

        // With core.ignorecase, git does not see that `Src` has become `src`.
        let is_spelt_alike =
            letter_case::all_match(&repo.top, look.tracked().map(|file| &file.path));
        if !is_spelt_alike || content.changes.len() > MOST_CHANGES {
            debug!("the working tree is too unlike HEAD for a run to be remembered");
            return Ok(None);
        }
        Ok(Some(content))
    }

    fn insert(&mut self, path: &RelPath, change: Change) {
        match path.to_str() {
            Some(name) => self.changes.insert(name.to_owned(), change),
            None => self.changes.insert(path.to_string(), Change::Unknown),
        };
    }

    /// A file that is left out here only makes a commit that has it differ.
    fn add_untracked(&mut self, look: &Look, disk: &Disk) {
        let mut candidates: Vec<(&str, Stamp)> = look
            .untracked
            .iter()
            .filter_map(|entry| Some((entry.path.to_str()?, entry.stamp?)))
            .collect();
        candidates.sort_by_key(|(_, stamp)| stamp.size);

        let mut bytes = 0;
        for (name, stamp) in candidates.into_iter().take(MOST_CHANGES / 4) {
            bytes += stamp.size;
            if bytes > MOST_UNTRACKED_BYTES {
                break;
            }
            if let Some(version) = disk.version(&name.into(), stamp, FILE) {
                let change = Change::Untracked(version);
                self.changes.entry(name.to_owned()).or_insert(change);
            }
        }
    }

    /// For a copy of a working tree, whose own index may have files that the user's lacks.
    pub fn track_only(&mut self, index: &[Entry]) {
        let entries = index.iter().filter(|entry| !entry.unmerged);
        let tracked: HashSet<&[u8]> = entries.map(|entry| entry.path.as_bytes()).collect();

        for (name, change) in &mut self.changes {
            if let Change::Added(version) = change
                && !tracked.contains(name.as_bytes())
            {
                *change = Change::Untracked(version.clone());
            }
        }
    }

    /// The files that are otherwise in `later`.
    pub(super) fn changed_in(&self, later: &Content) -> Vec<String> {
        let names = self.changes.keys().chain(later.changes.keys());
        names
            .filter(|name| self.version_of(name) != later.version_of(name))
            .cloned()
            .collect()
    }

    /// `None` if the file is as in the base, and `Some(None)` if it is gone or unknown.
    fn version_of(&self, name: &str) -> Option<Option<&Version>> {
        self.changes.get(name).map(Change::version)
    }

    /// Whether a commit that holds this content could have the file, or a file in the folder.
    pub(super) fn may_commit(&self, name: &str) -> bool {
        let folder = format!("{name}/");
        let mut inside = self
            .changes
            .range(folder.clone()..)
            .take_while(|(path, _)| path.starts_with(&folder));
        self.changes.get(name).is_some_and(Change::is_new) || inside.any(|(_, new)| new.is_new())
    }
}

/// Reads a working tree's files as versions.
struct Disk<'a> {
    repo: &'a Repo,
    env: &'a Env,
    owner: &'a Owner,
    has_links: bool,
}

impl<'a> Disk<'a> {
    fn of(repo: &'a Repo, env: &'a Env, owner: &'a Owner) -> Disk<'a> {
        Disk {
            repo,
            env,
            owner,
            has_links: repo.has_links(),
        }
    }

    /// How an entry of the index is on disk, unless it is as `old`, the base's.
    fn change(
        &self,
        entry: &Entry,
        old: Option<&Entry>,
        stamp: Option<Stamp>,
        is_edited: bool,
    ) -> io::Result<Option<Change>> {
        let Some(stamp) = stamp else {
            return Ok(old.map(|_| Change::Removed));
        };

        if entry.mode == git::SUBMODULE {
            let Some(digest) = self.commit_of_submodule(entry)? else {
                return Ok(Some(Change::Unknown));
            };
            let mode = entry.mode;
            let is_old = old.is_some_and(|old| old.mode == mode && old.id() == digest);
            return Ok((!is_old).then_some(Change::Edited(Version { mode, digest })));
        }

        let has_its_mode = self.mode(stamp, entry.mode) == entry.mode;
        if !is_edited && has_its_mode && old.is_some_and(|old| old.has_same_content(entry)) {
            return Ok(None);
        }

        Ok(Some(match self.version(&entry.path, stamp, entry.mode) {
            None => Change::Unknown,
            Some(version) if old.is_some() => Change::Edited(version),
            Some(version) if entry.unmerged => Change::Untracked(version),
            Some(version) => Change::Added(version),
        }))
    }

    /// A gate runs what is executable on disk, whatever `core.fileMode` lets git see.
    fn mode(&self, stamp: Stamp, in_index: u32) -> u32 {
        match stamp.kind {
            Kind::Link => git::LINK,
            _ if in_index == git::LINK && !self.has_links => git::LINK,
            _ if in_index == EXECUTABLE && Os::HERE != Os::Linux => EXECUTABLE,
            Kind::Executable if Os::HERE == Os::Linux => EXECUTABLE,
            _ => FILE,
        }
    }

    /// `None` for what cannot be read, or is too large.
    fn version(&self, path: &RelPath, stamp: Stamp, mode_in_index: u32) -> Option<Version> {
        let path = path.under(&self.repo.top);
        let digest = if stamp.kind == Kind::Link {
            hash::digest(files::slashed(&path.read_link().ok()?).as_bytes())
        } else if stamp.is_file() && stamp.size <= LARGEST_FILE {
            hash::digest_of_file(&path, &self.owner.cancel).ok()?
        } else {
            return None;
        };

        Some(Version {
            mode: self.mode(stamp, mode_in_index),
            digest: hash::hex(digest),
        })
    }

    /// The commit that a submodule holds. `None` if its tracked files differ from that.
    fn commit_of_submodule(&self, entry: &Entry) -> io::Result<Option<String>> {
        let top = &self.repo.top;
        if !is_filled_submodule(entry, top) {
            return Ok(Some(entry.id()));
        }
        let Some(repo) = Repo::discover(&entry.path.under(top), self.env, self.owner)? else {
            return Ok(None);
        };

        let mut look = Look::take(&repo, self.env, self.owner)?;
        look.untracked.clear();
        match Content::of(&look, &repo, self.env, self.owner)? {
            Some(content) if content.changes.is_empty() => repo.resolve("HEAD"),
            _ => Ok(None),
        }
    }
}
