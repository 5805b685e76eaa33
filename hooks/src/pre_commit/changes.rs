//! Noticing what a hook's program has changed.
//!
//! A hook that rewrites a file fails, whatever its exit code, unless it stages the file for the
//! commit that is being made.

use std::collections::{HashMap, HashSet};
use std::{fmt, fs, io};

use gates_host::files::{self, At};
use gates_host::git::{self, Entry, IndexChanges};
use gates_host::hash::{self, Digest};
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::StatCache;
use gates_host::{RelPath, bytes};
use tracing::debug;

use super::hook_run::HookRun;
use super::result::{Finding, HookResult, LARGEST_DIFFED_FILE};
use super::tree::TreeFile;
use crate::Files;

/// Bounds the copies in a baseline. They serve only to show a diff, and only edited files need one,
/// since git has the old content of the others.
const MAX_COPIED_BYTES: u64 = 32 << 20;

/// The state of the files before a hook runs.
pub(crate) struct Baseline {
    files: Vec<FileBefore>,
    /// The stamp of git's index file.
    index_stamp: Option<Stamp>,
}

struct FileBefore {
    /// The file's position in `Tree::files`.
    position: usize,
    stamp: Stamp,
    digest: Digest,
    /// The content, if git may not have it.
    copy: Option<Vec<u8>>,
}

/// What a hook has done to git's index.
#[derive(Default)]
struct Staging {
    /// The paths for which the index agrees with the working tree, or has no entry any more.
    fully_staged: HashSet<RelPath>,
    /// The names of the files whose entry has changed, and differs from the working tree.
    differently_staged: Vec<String>,
}

/// What a hook has done to one file.
enum Change {
    Removed,
    ModeOrKind,
    Content,
    IndexEntry,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Change::Removed => "removed by the hook",
            Change::ModeOrKind => "the hook changed its mode or its kind",
            Change::Content => "changed by the hook",
            Change::IndexEntry => "the hook changed it in the index",
        })
    }
}

impl HookRun<'_> {
    /// Records the state of the files at these positions of the tree.
    pub(super) fn baseline(&mut self, positions: &[usize]) -> io::Result<Baseline> {
        // A stat cache must be opened before the stamps that it stores are taken.
        let mut digest_cache = StatCache::open(&self.context.home.hashes(self.tree.top()));
        self.tree.restamp(positions, &self.hook_input.known_stamps);

        let mut watched = Vec::new();
        let mut stamped: Vec<(&RelPath, Stamp)> = Vec::new();
        for &position in positions {
            let file = &self.tree.files[position];
            if let Some(stamp) = file.stamp
                && stamp.kind != Kind::Folder
                && !self.is_commit_message(file)
            {
                watched.push(position);
                stamped.push((&file.entry.path, stamp));
            }
        }

        let digests = digest_cache.hashes(self.tree.top(), &stamped, self.context.cancel())?;
        digest_cache.save();

        let mut files_before = Vec::new();
        let mut copied_bytes = 0;
        for ((position, (_, stamp)), digest) in watched.into_iter().zip(stamped).zip(digests) {
            let file = &self.tree.files[position];
            let seen = file.entry.seen;
            let may_be_edited = !seen.is_some_and(|seen| seen.has_size_and_time_of(&stamp));

            let mut copy = None;
            if may_be_edited && can_be_diffed(&stamp) && copied_bytes < MAX_COPIED_BYTES {
                copied_bytes += stamp.size;
                copy = files::read_if_readable(&file.path);
            }

            files_before.push(FileBefore {
                position,
                stamp,
                digest,
                copy,
            });
        }

        Ok(Baseline {
            files: files_before,
            index_stamp: self.tree.index_stamp(),
        })
    }

    /// Hooks may edit a commit's message without failing.
    fn is_commit_message(&self, file: &TreeFile) -> bool {
        matches!(&self.hook_input.files, Files::Message(path) if *path == file.path)
    }

    /// A result with a finding for each file that differs from the baseline.
    pub(super) fn changes_since(&mut self, baseline: Baseline) -> io::Result<HookResult> {
        let positions: Vec<usize> = baseline.files.iter().map(|file| file.position).collect();
        self.hook_input.known_stamps.forget_all();
        self.tree.restamp(&positions, &self.hook_input.known_stamps);
        let staging = self.reread_index(&baseline)?;

        let mut result = HookResult::default();
        for name in &staging.differently_staged {
            result.fail(Finding::in_file(name, Change::IndexEntry.to_string()));
        }

        for before in baseline.files {
            let file = &self.tree.files[before.position];
            if staging.fully_staged.contains(&file.entry.path) {
                result.changed |= file.stamp != Some(before.stamp);
                continue;
            }

            let Some(change) = self.change_of(file, &before)? else {
                continue;
            };

            let mut finding = Finding::in_file(&file.name, change.to_string());
            finding.line = self.add_diff(&mut result, file, before)?;
            result.fail(finding);
            result.changed = true;
        }
        Ok(result)
    }

    /// Finds what the hook has staged, and gives the tree's files their new entries. Finds nothing
    /// in a run that does not accept staged fixes.
    fn reread_index(&mut self, baseline: &Baseline) -> io::Result<Staging> {
        let mut staging = Staging::default();
        let Some(repo) = &self.tree.repo else {
            return Ok(staging);
        };
        if !self.hook_input.accepts_staged_fixes || self.tree.index_stamp() == baseline.index_stamp
        {
            return Ok(staging);
        }

        debug!("the hook has written git's index, so the fixes that it has staged are accepted");
        let edited: HashSet<RelPath> = repo.edited()?.into_iter().collect();
        let old_entries: Vec<Entry> = self
            .tree
            .files
            .iter()
            .map(|file| file.entry.clone())
            .collect();

        let mut new_entries = HashMap::new();
        for entry in IndexChanges::between(&old_entries, &repo.index()?).entries {
            new_entries.insert(entry.path.clone(), entry);
        }

        for file in &mut self.tree.files {
            let new_entry = new_entries.remove(&file.entry.path);
            if !edited.contains(&file.entry.path) {
                staging.fully_staged.insert(file.entry.path.clone());
            } else if new_entry.is_some() {
                staging.differently_staged.push(file.name.clone());
            }

            if let Some(entry) = new_entry {
                file.entry = entry;
            }
        }
        Ok(staging)
    }

    /// `None` if the file is untouched, or was rewritten with the same content.
    fn change_of(&self, file: &TreeFile, before: &FileBefore) -> io::Result<Option<Change>> {
        let Some(stamp) = file.stamp else {
            return Ok(Some(Change::Removed));
        };
        if stamp == before.stamp {
            return Ok(None);
        }
        if stamp.kind != before.stamp.kind {
            return Ok(Some(Change::ModeOrKind));
        }

        let has_same_content = stamp.is_file()
            && stamp.size == before.stamp.size
            && hash::digest_of_file(&file.path, self.context.cancel())? == before.digest;
        if has_same_content {
            return Ok(None);
        }

        Ok(Some(Change::Content))
    }

    /// Adds a changed file's diff to `result` where that is possible, and then returns the first
    /// line that differs.
    fn add_diff(
        &self,
        result: &mut HookResult,
        file: &TreeFile,
        before: FileBefore,
    ) -> io::Result<Option<usize>> {
        let is_diffable = file.stamp.as_ref().is_some_and(can_be_diffed)
            && before.stamp.size <= LARGEST_DIFFED_FILE;
        if !is_diffable || !result.has_room_for_a_diff() {
            return Ok(None);
        }

        let Some(old) = self.old_content(file, before) else {
            return Ok(None);
        };
        let new = fs::read(&file.path).at("read", &file.path)?;
        result.diff += &git::patch(&file.name, &old, &new);

        let common_prefix = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        Ok(Some(bytes::line_at(&old, common_prefix)))
    }

    /// The content before the hook ran, from the copy or else from git. `None` if neither matches
    /// the baseline's digest.
    fn old_content(&self, file: &TreeFile, before: FileBefore) -> Option<Vec<u8>> {
        if let Some(copy) = before.copy {
            return if_matching(copy, &before.digest);
        }

        let blob = match self.tree.repo.as_ref()?.blob(&file.entry.id()) {
            Ok(blob) => blob?,
            Err(error) => {
                debug!("showing no diff of {}: {error}", file.name);
                return None;
            }
        };
        if hash::digest(&blob) == before.digest {
            return Some(blob);
        }

        // Git may have checked the file out with CRLF.
        let lines: Vec<&[u8]> = blob.split(|&byte| byte == b'\n').collect();
        if_matching(lines.join(b"\r\n".as_slice()), &before.digest)
    }
}

fn can_be_diffed(stamp: &Stamp) -> bool {
    stamp.is_file() && stamp.size <= LARGEST_DIFFED_FILE
}

fn if_matching(content: Vec<u8>, digest: &Digest) -> Option<Vec<u8>> {
    if hash::digest(&content) == *digest {
        Some(content)
    } else {
        None
    }
}
