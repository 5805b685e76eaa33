//! What a working tree holds before a run. No file is read, and no ignored folder is entered.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_host::env::Env;
use gates_host::git::{self, Entry, Repo};
use gates_host::ignored::Rules;
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{RelPath, files, hash};

use crate::GateReport;
use crate::clean_tree::{Stamps, is_filled_submodule};

/// An untracked folder with more entries, such as a `.venv`, is treated like an ignored one.
const MOST_ENTRIES: usize = 1000;

const SECOND: i64 = 1_000_000_000;

/// Every path is from the top of the repository.
pub struct Look {
    pub(super) top: PathBuf,
    /// `None` before the first commit.
    pub(super) head_tree: Option<String>,
    pub(super) index: Vec<Entry>,
    /// The index of each filled submodule, at any depth.
    pub(super) in_submodules: Vec<Entry>,
    /// Of `index`, and then of `in_submodules`.
    pub(super) stamps: Stamps,
    pub(super) untracked: Vec<Untracked>,
    started: i64,
}

/// A file or a folder that the index lacks, whether git ignores it or not.
pub(super) struct Untracked {
    pub path: RelPath,
    pub is_folder: bool,
    /// It lies in another untracked folder.
    pub is_nested: bool,
    /// Of a file that `git add` would take.
    pub stamp: Option<Stamp>,
}

impl Look {
    pub fn take(repo: &Repo, env: &Env, owner: &Owner) -> io::Result<Look> {
        let started = files::file_clock();
        let head = repo.resolve("HEAD")?;
        let head_tree = head.map(|head| repo.tree_of(&head)).transpose()?;
        let index = repo.index()?;
        let in_submodules = entries_in_submodules(&repo.top, &index, env, owner)?;

        let entries = index.iter().chain(&in_submodules);
        let stamps = Stamps::of(entries.map(|entry| entry.path.under(&repo.top)).collect());

        let mut look = Look {
            top: repo.top.clone(),
            head_tree,
            index,
            in_submodules,
            stamps,
            untracked: Vec::new(),
            started,
        };
        look.untracked = look.find_untracked(&Rules::at_top(&repo.top, env, owner))?;
        Ok(look)
    }

    /// The tracked files and submodules that are on disk.
    pub(super) fn tracked(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.index.iter().chain(&self.in_submodules);
        entries
            .zip(self.stamps.iter())
            .filter(|(entry, stamp)| is_on_disk(entry, *stamp))
            .map(|(entry, _)| entry)
    }

    fn find_untracked(&self, rules: &Arc<Rules>) -> io::Result<Vec<Untracked>> {
        let mut known: HashSet<&[u8]> = HashSet::with_capacity(self.index.len());
        let mut folders = vec![RelPath::default()];
        for entry in self.tracked() {
            let mut path = entry.path.as_bytes();
            known.insert(path);
            while let Some(end) = memchr::memrchr(b'/', path) {
                path = &path[..end];
                if !known.insert(path) {
                    break;
                }
                folders.push(path.into());
            }
            if entry.mode == git::SUBMODULE {
                folders.push(entry.path.clone());
            }
        }

        let found = gates_host::parallel(&folders, |folder| {
            let mut entries = entries_of(&self.top, folder)?;
            entries.retain(|entry| !known.contains(entry.path.as_bytes()));
            self.with_their_files(entries, folder, rules)
        });

        let mut untracked = Vec::new();
        for entries in found {
            untracked.extend(entries?);
        }
        untracked.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(untracked)
    }

    /// Adds to the untracked entries of a tracked folder all that `git add` would take of them.
    fn with_their_files(
        &self,
        entries: Vec<Untracked>,
        folder: &RelPath,
        rules: &Arc<Rules>,
    ) -> io::Result<Vec<Untracked>> {
        if entries.is_empty() {
            return Ok(entries);
        }
        let path = folder.under(&self.top);
        let Some(around) = rules.down_to(&path) else {
            return Ok(entries);
        };
        let rules = around.inside(&path, |name| path.join(name).exists());

        let mut found = Vec::new();
        for entry in entries {
            found.extend(self.tree_at(entry, &rules));
        }
        Ok(found)
    }

    /// `first`, and what is in it. A folder that is not entered still counts as a whole.
    fn tree_at(&self, first: Untracked, rules: &Arc<Rules>) -> Vec<Untracked> {
        let mut found = Vec::new();
        let mut pending = vec![(first, rules.clone())];

        while let Some((mut entry, rules)) = pending.pop() {
            let path = entry.path.under(&self.top);
            let is_ignored = rules.ignore(&path, entry.is_folder);

            if !is_ignored && !entry.is_folder {
                entry.stamp = Stamp::of(&path).ok();
            } else if !is_ignored && !path.join(".git").exists() {
                let rules = rules.inside(&path, |name| path.join(name).exists());
                for mut inner in entries_of(&self.top, &entry.path).into_iter().flatten() {
                    inner.is_nested = true;
                    pending.push((inner, rules.clone()));
                }
            }

            found.push(entry);
            if found.len() + pending.len() > MOST_ENTRIES {
                found.truncate(1);
                break;
            }
        }
        found
    }

    /// Whether a file is so new that another write could leave its stamp as it is.
    pub(super) fn is_racy(&self) -> bool {
        let untracked = self.untracked.iter().map(|entry| entry.stamp);
        self.stamps.iter().chain(untracked).flatten().any(|stamp| {
            let tick = if stamp.ctime % SECOND == 0 {
                2 * SECOND
            } else {
                0
            };
            stamp.ctime + tick >= self.started
        })
    }

    /// Two looks with one digest saw the same content. `None` where stamps cannot tell.
    pub(super) fn digest(&self) -> Option<String> {
        if self.is_racy() {
            return None;
        }

        let mut bytes = Vec::from_iter(self.head_tree.iter().flat_map(|tree| tree.bytes()));
        let entries = self.index.iter().chain(&self.in_submodules);
        for (entry, stamp) in entries.zip(self.stamps.iter()) {
            bytes.extend_from_slice(entry.path.as_bytes());
            bytes.extend_from_slice(&[0, u8::from(entry.unmerged)]);
            bytes.extend_from_slice(&entry.mode.to_le_bytes());
            bytes.extend_from_slice(&stamp.map_or([0; 32], |stamp| stamp.bytes()));
        }
        for entry in &self.untracked {
            if let Some(stamp) = entry.stamp {
                bytes.extend_from_slice(entry.path.as_bytes());
                bytes.extend_from_slice(&[0, 2]);
                bytes.extend_from_slice(&stamp.bytes());
            }
        }
        Some(hash::short(&bytes))
    }

    /// The untracked files that have changed since. `root` is the project's.
    pub(super) fn changed_untracked(
        &self,
        root: &Path,
        reports: &BTreeMap<usize, GateReport>,
    ) -> Vec<PathBuf> {
        let files = self.untracked.iter().filter(|entry| entry.stamp.is_some());
        let stamps = Stamps::from_iter(files.map(|file| (file.path.under(&self.top), file.stamp)));
        stamps.changes(root, reports)
    }
}

/// A submodule is a folder, and nothing else in the index is.
pub(super) fn is_on_disk(entry: &Entry, stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|stamp| (stamp.kind == Kind::Folder) == (entry.mode == git::SUBMODULE))
}

fn entries_in_submodules(
    top: &Path,
    index: &[Entry],
    env: &Env,
    owner: &Owner,
) -> io::Result<Vec<Entry>> {
    let mut found = Vec::new();
    for submodule in index.iter().filter(|entry| is_filled_submodule(entry, top)) {
        let mut entries = git::tracked(&submodule.path.under(top), env, owner)?;
        for entry in &mut entries {
            entry.path = submodule.path.join(&entry.path);
        }

        found.extend(entries_in_submodules(top, &entries, env, owner)?);
        found.extend(entries);
    }
    Ok(found)
}

/// The entries of one folder, less `.git`.
pub(super) fn entries_of(top: &Path, folder: &RelPath) -> io::Result<Vec<Untracked>> {
    let mut entries = Vec::new();
    for entry in files::list(&folder.under(top))? {
        let name = entry.file_name();
        if name != ".git" {
            entries.push(Untracked {
                path: folder.join(name.as_encoded_bytes()),
                is_folder: entry.file_type().is_ok_and(|kind| kind.is_dir()),
                is_nested: false,
                stamp: None,
            });
        }
    }
    Ok(entries)
}
