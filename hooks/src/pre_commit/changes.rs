//! Noticing what a program changed. A hook that rewrites a file fails, whatever its exit code, unless it
//! stages the file for the commit that is being made.

use std::collections::{HashMap, HashSet};
use std::io;

use gates_host::git::IndexChanges;
use gates_host::hash::Digest;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::StatCache;
use gates_host::{RelPath, git, hash};

use super::hook_run::HookRun;
use super::result::{HookResult, Violation};
use super::tree::TrackedFile;
use crate::Files;

/// Copies are kept only to show a diff, and git has the old content of every file that the user has not edited.
const MAX_COPIED_BYTES: u64 = 32 << 20;
pub const LARGEST_DIFFED_FILE: u64 = 2 << 20;

/// The state of the files before a hook runs.
pub struct Baseline {
    files: Vec<FileBefore>,
    index: Option<Stamp>,
}

/// What a hook has done to the index.
#[derive(Default)]
struct Staging {
    /// The paths that it holds as the working tree does, or no longer holds.
    settled: HashSet<RelPath>,
    /// Those whose entry has changed, and now differs from the working tree.
    unsettled: Vec<String>,
}

struct FileBefore {
    /// In `Tree::files`.
    index: usize,
    stamp: Stamp,
    digest: Digest,
    /// The content, if git may not have it.
    copy: Option<Vec<u8>>,
}

impl HookRun<'_> {
    pub(super) fn restamp(&mut self, files: &[usize]) {
        let stamps =
            gates_host::parallel(files, |&index| Stamp::of(&self.tree.files[index].path).ok());
        for (&index, stamp) in files.iter().zip(stamps) {
            self.tree.files[index].stamp = stamp;
        }
    }

    pub(super) fn baseline(&mut self, files: &[usize]) -> io::Result<Baseline> {
        let top = self
            .tree
            .repo
            .as_ref()
            .map_or(&self.tree.base, |repo| &repo.top)
            .clone();
        let mut cache = StatCache::open(&self.context.home.hashes(&top));
        self.restamp(files);
        let mut indices = Vec::new();
        let mut stamped: Vec<(&RelPath, Stamp)> = Vec::new();
        for &index in files {
            let file = &self.tree.files[index];
            if let Some(stamp) = file.stamp
                && stamp.kind != Kind::Folder
                && !matches!(&self.checked.files, Files::Message(message) if *message == file.path)
            {
                indices.push(index);
                stamped.push((&file.entry.path, stamp));
            }
        }

        let digests = cache.hashes(&top, &stamped, self.context.cancel())?;
        cache.save();

        let mut before = Vec::new();
        let mut copied_bytes = 0;
        for ((index, (_, stamp)), digest) in indices.into_iter().zip(stamped).zip(digests) {
            let file = &self.tree.files[index];
            let may_be_edited = file.entry.seen != Some((stamp.size as u32, stamp.mtime));
            let can_be_diffed = stamp.is_file() && stamp.size <= LARGEST_DIFFED_FILE;
            let mut copy = None;
            if may_be_edited && can_be_diffed && copied_bytes < MAX_COPIED_BYTES {
                copied_bytes += stamp.size;
                copy = std::fs::read(&file.path).ok();
            }

            before.push(FileBefore {
                index,
                stamp,
                digest,
                copy,
            });
        }

        Ok(Baseline {
            files: before,
            index: self.stamp_of_index(),
        })
    }

    fn stamp_of_index(&self) -> Option<Stamp> {
        Stamp::of(&self.tree.repo.as_ref()?.index_path()).ok()
    }

    /// Also gives the files their new entries.
    fn staging_since(&mut self, baseline: &Baseline) -> io::Result<Staging> {
        let mut staging = Staging::default();
        let Some(repo) = &self.tree.repo else {
            return Ok(staging);
        };
        if !self.checked.accepts_staged_fixes || self.stamp_of_index() == baseline.index {
            return Ok(staging);
        }

        let edited: HashSet<RelPath> = HashSet::from_iter(repo.edited()?);
        let before = Vec::from_iter(self.tree.files.iter().map(|file| file.entry.clone()));
        let changed = IndexChanges::between(&before, &repo.index()?).entries;
        let mut changed: HashMap<_, _> = changed
            .into_iter()
            .map(|entry| (entry.path.clone(), entry))
            .collect();
        for file in &mut self.tree.files {
            let new_entry = changed.remove(&file.entry.path);
            if !edited.contains(&file.entry.path) {
                staging.settled.insert(file.entry.path.clone());
            } else if new_entry.is_some() {
                staging.unsettled.push(file.name.clone());
            }

            if let Some(entry) = new_entry {
                file.entry = entry;
            }
        }
        Ok(staging)
    }

    /// A result with a finding for each file that differs from the baseline.
    pub(super) fn changes_since(&mut self, baseline: Baseline) -> io::Result<HookResult> {
        let indices: Vec<usize> = baseline.files.iter().map(|before| before.index).collect();
        self.restamp(&indices);
        let mut result = HookResult::default();
        let staging = self.staging_since(&baseline)?;
        for file in staging.unsettled {
            result.fail(Violation {
                file,
                line: None,
                message: "the hook changed it in the index".to_owned(),
            });
        }

        for before in baseline.files {
            let file = &self.tree.files[before.index];
            if staging.settled.contains(&file.entry.path) {
                result.changed |= file.stamp != Some(before.stamp);
                continue;
            }

            let Some(message) = self.describe_change(file, &before)? else {
                continue;
            };

            let can_be_diffed = file.stamp.is_some_and(|new| {
                new.is_file() && new.size.max(before.stamp.size) <= LARGEST_DIFFED_FILE
            });
            let mut line = None;
            if can_be_diffed
                && result.has_room_for_a_diff()
                && let Some(old) = self.old_content(file, before)
            {
                let new = std::fs::read(&file.path)?;
                let common_prefix = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
                line = Some(gates_host::bytes::line_at(&old, common_prefix));
                result.diff += &git::patch(&file.name, &old, &new);
            }

            result.fail(Violation {
                file: file.name.clone(),
                line,
                message: message.to_owned(),
            });
            result.changed = true;
        }
        Ok(result)
    }

    /// `None` if the file is unchanged, or was rewritten with the same content.
    fn describe_change(
        &self,
        file: &TrackedFile,
        before: &FileBefore,
    ) -> io::Result<Option<&'static str>> {
        let Some(new) = file.stamp else {
            return Ok(Some("removed by the hook"));
        };
        if new == before.stamp {
            return Ok(None);
        }
        if new.kind != before.stamp.kind {
            return Ok(Some("the hook changed its mode or its kind"));
        }

        if new.is_file()
            && new.size == before.stamp.size
            && hash::digest_of_file(&file.path, self.context.cancel())? == before.digest
        {
            return Ok(None);
        }

        Ok(Some("changed by the hook"))
    }

    /// The content before the hook ran, from the copy or else from git. `None` if it does not match the digest.
    fn old_content(&self, file: &TrackedFile, before: FileBefore) -> Option<Vec<u8>> {
        let content = match before.copy {
            Some(copy) => copy,
            None => {
                let blob = self
                    .tree
                    .repo
                    .as_ref()?
                    .blob(&file.entry.id())
                    .ok()
                    .flatten()?;
                if hash::digest(&blob) == before.digest {
                    return Some(blob);
                }

                // Git may have checked the file out with CRLF.
                let lines: Vec<&[u8]> = blob.split(|&byte| byte == b'\n').collect();
                lines.join(&b"\r\n"[..])
            }
        };
        if hash::digest(&content) == before.digest {
            Some(content)
        } else {
            None
        }
    }
}
