//! Noticing what a program changed. A hook that rewrites a file fails, whatever its exit code.

use std::collections::HashMap;
use std::io;

use gates::host::hash::Digest;
use gates::host::stamp::{Kind, Stamp};
use gates::host::{self, git, hash};
use gates::store::StatCache;

use super::hook_run::HookRun;
use super::result::{HookResult, Violation};

/// Copies are kept only to show a diff, and git has the old content of every file that the user has not edited.
const MAX_COPIED_BYTES: u64 = 32 << 20;
pub const LARGEST_DIFFED_FILE: u64 = 2 << 20;

pub struct Baseline {
    files: Vec<(usize, Stamp, Digest)>,
    copies: HashMap<usize, Vec<u8>>,
}

impl HookRun<'_> {
    pub(super) fn restamp(&mut self, files: &[usize]) {
        for (&index, stamp) in
            files.iter().zip(host::parallel(files, |&index| Stamp::of(&self.tree.files[index].path).ok()))
        {
            self.tree.files[index].stamp = stamp;
        }
    }

    pub(super) fn baseline(&mut self, mut files: Vec<usize>) -> io::Result<Baseline> {
        let top = self.tree.repo.as_ref().map_or(&self.tree.base, |repo| &repo.top).clone();
        let mut cache = StatCache::open(&self.context.home.hashes(&top));
        self.restamp(&files);
        files.retain(|&index| self.tree.files[index].stamp.is_some_and(|stamp| stamp.kind != Kind::Folder));
        let found: Vec<(&[u8], Stamp)> = files
            .iter()
            .map(|&index| &self.tree.files[index])
            .filter_map(|file| Some((&file.entry.path[..], file.stamp?)))
            .collect();
        let digests = cache.hashes(&top, &found, self.context.cancel())?;
        cache.save();
        let mut before = Baseline { files: Vec::new(), copies: HashMap::new() };
        let mut copied = 0;
        for ((index, (_, stamp)), digest) in files.into_iter().zip(found).zip(digests) {
            let file = &self.tree.files[index];
            if file.entry.seen != Some((stamp.size as u32, stamp.mtime))
                && stamp.is_file()
                && stamp.size <= LARGEST_DIFFED_FILE
                && copied < MAX_COPIED_BYTES
            {
                copied += stamp.size;
                before.copies.extend(std::fs::read(&file.path).ok().map(|content| (index, content)));
            }
            before.files.push((index, stamp, digest));
        }
        Ok(before)
    }

    pub(super) fn changes(&mut self, mut before: Baseline) -> io::Result<HookResult> {
        self.restamp(&before.files.iter().map(|(index, ..)| *index).collect::<Vec<_>>());
        let mut result = HookResult::default();
        for (index, old, digest) in before.files {
            let file = &self.tree.files[index];
            let message = match file.stamp {
                Some(new) if new == old => continue,
                None => "removed by the hook",
                Some(new) if new.kind != old.kind => "the hook changed its mode or its kind",
                Some(new)
                    if new.is_file()
                        && new.size == old.size
                        && hash::digest_of_file(&file.path, self.context.cancel())? == digest =>
                {
                    continue;
                }
                Some(_) => "changed by the hook",
            };
            let mut line = None;
            if file.stamp.is_some_and(|new| new.is_file() && new.size.max(old.size) <= LARGEST_DIFFED_FILE)
                && result.has_room_for_a_diff()
            {
                let stored = || self.tree.repo.as_ref().and_then(|repo| repo.blob(&file.entry.id()).ok().flatten());
                let as_checked_out = |blob: Vec<u8>| {
                    if hash::digest(&blob) == digest {
                        blob
                    } else {
                        blob.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..])
                    }
                };
                if let Some(old) = before
                    .copies
                    .remove(&index)
                    .or_else(|| stored().map(as_checked_out))
                    .filter(|old| hash::digest(old) == digest)
                {
                    let new = std::fs::read(&file.path)?;
                    let same = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
                    line = Some(host::bytes::line_at(&old, same));
                    result.diff += &git::patch(&file.name, &old, &new);
                }
            }
            result.fail(Violation { file: file.name.clone(), line, message: message.to_owned() });
            result.changed = true;
        }
        Ok(result)
    }
}
