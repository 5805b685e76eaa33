//! Native hooks that follow one another share one read of each file.
//!
//! Each sees the content as the fixers before it left it, so the result is that of running them in turn.
//! Nothing is written until all files are checked, since `fail_fast` decides how many fixers count.

use std::io;

use gates_exec::step::Failure;
use gates_host::files::At;
use gates_host::git;
use gates_host::store::{Cached, StatCache};

use super::check::{Check, FileCheck};
use super::content::FileContent;
use super::file_check::{CheckResult, FileChecker};
use super::finding::Problem;
use super::whitespace;
use crate::pre_commit::changes::LARGEST_DIFFED_FILE;
use crate::pre_commit::hook::{Hook, Runner};
use crate::pre_commit::hook_run::HookRun;
use crate::pre_commit::result::{HookResult, Violation};
use crate::pre_commit::tree::{TrackedFile, Tree};

/// Files are fixed this many at a time, which bounds the memory that their diffs take.
const FIX_CHUNK_FILES: usize = 256;

/// A bit for each hook of a group, set if it passed the file. Hooks beyond the last bit are never cached.
#[derive(Clone, Copy, Default)]
pub struct CleanHooks([u8; 32]);

impl Cached for CleanHooks {
    fn to_bytes(&self) -> Option<[u8; 32]> {
        Some(self.0)
    }

    fn from_bytes(bytes: [u8; 32]) -> Option<CleanHooks> {
        Some(CleanHooks(bytes))
    }
}

impl CleanHooks {
    fn has(&self, index: usize) -> bool {
        self.0
            .get(index / 8)
            .is_some_and(|byte| byte >> (index % 8) & 1 == 1)
    }

    fn set(&mut self, index: usize) {
        if let Some(byte) = self.0.get_mut(index / 8) {
            *byte |= 1 << (index % 8);
        }
    }
}

/// What the hooks of a group found in one file. Hooks are named by their index in the group.
#[derive(Default)]
struct FileOutcome {
    selected_by: Vec<u16>,
    /// The hooks that are known to pass it as it is on disk.
    clean: CleanHooks,
    cache_changed: bool,
    problems: Vec<(usize, Problem)>,
    /// The first hook that fixed it.
    first_fix: Option<usize>,
}

/// What one hook changed in one file.
struct HookDiff {
    hook: usize,
    patch: String,
}

struct Pass<'a> {
    run: &'a HookRun<'a>,
    hooks: &'a [&'a Hook],
    merging: bool,
}

impl HookRun<'_> {
    /// A result for each hook, or `None` for one that has no files.
    pub(in crate::pre_commit) fn run_native(
        &self,
        hooks: &[&Hook],
        mut cache: StatCache<CleanHooks>,
    ) -> Result<Vec<Option<HookResult>>, Failure> {
        let pass = Pass {
            run: self,
            hooks,
            merging: self.tree.repo.as_ref().is_some_and(git::Repo::is_merging),
        };
        let outcomes = gates_host::parallel(&self.tree.files, |file| pass.check_file(file, &cache));
        self.context.cancel().check()?;

        let mut results: Vec<HookResult> = hooks.iter().map(|_| HookResult::default()).collect();
        let mut selected: Vec<Vec<&TrackedFile>> = vec![Vec::new(); hooks.len()];
        let mut to_fix = Vec::new();
        for (file, outcome) in self.tree.files.iter().zip(outcomes) {
            let outcome = outcome?;
            for index in outcome.selected_by {
                selected[usize::from(index)].push(file);
            }

            for (index, Problem { line, message }) in outcome.problems {
                results[index].fail(Violation {
                    file: file.name.clone(),
                    line,
                    message,
                });
            }

            if let Some(first_fix) = outcome.first_fix {
                to_fix.push((file, first_fix));
            }

            if outcome.cache_changed
                && let Some(stamp) = &file.stamp
            {
                cache.set(&file.entry.path, stamp, &outcome.clean);
            }
        }

        cache.save();

        let runs = |index: usize| !selected[index].is_empty() || hooks[index].always_runs();
        for (index, hook) in hooks.iter().enumerate() {
            if let Runner::Native(Check::Repository(check)) = &hook.runner
                && runs(index)
            {
                results[index] = self.repository_check(check, &selected[index])?;
            }
        }

        // With `fail_fast`, the hooks after the first failure must change no file.
        let stops_at =
            (0..hooks.len()).find(|&index| results[index].failed && self.stops_after(hooks[index]));
        let count = stops_at.map_or(hooks.len(), |index| index + 1);
        let to_fix: Vec<&TrackedFile> = to_fix
            .into_iter()
            .filter(|(_, first_fix)| *first_fix < count)
            .map(|(file, _)| file)
            .collect();
        pass.fix_files(&to_fix, &mut results[..count])?;

        let results = results.into_iter().enumerate();
        Ok(results
            .map(|(index, result)| if runs(index) { Some(result) } else { None })
            .collect())
    }
}

impl Pass<'_> {
    fn check_file(
        &self,
        file: &TrackedFile,
        cache: &StatCache<CleanHooks>,
    ) -> io::Result<FileOutcome> {
        let cached = file
            .stamp
            .and_then(|stamp| cache.get(&file.entry.path, &stamp))
            .unwrap_or_default();
        let (outcome, _) = self.run_hooks(file, cached, self.hooks.len(), None)?;
        Ok(outcome)
    }

    /// The check that a hook makes on the content of a file that it selects. `None` if there is nothing to read for.
    fn content_check<'h>(&self, hook: &'h Hook, file: &TrackedFile) -> Option<&'h FileCheck> {
        let Runner::Native(Check::File(check)) = &hook.runner else {
            return None;
        };
        if !hook.passes_filenames() {
            return None;
        }

        match check {
            FileCheck::MergeConflict {
                assume_in_merge: false,
            } if !self.merging => None,
            FileCheck::ShebangIsExecutable if file.is_executable_in_git() => None,
            _ => Some(check),
        }
    }

    /// Runs the first `count` hooks on a file without writing it, and adds each fix to `diffs`.
    /// The content is returned as they left it, if any hook read it.
    fn run_hooks(
        &self,
        file: &TrackedFile,
        cached: CleanHooks,
        count: usize,
        mut diffs: Option<&mut Vec<HookDiff>>,
    ) -> io::Result<(FileOutcome, Option<FileContent>)> {
        let cancel = self.run.context.cancel();
        let repo = self.run.tree.repo.as_ref();
        let mut outcome = FileOutcome {
            clean: cached,
            selected_by: Vec::with_capacity(count),
            ..FileOutcome::default()
        };
        let mut content: Option<FileContent> = None;
        for (index, hook) in self.hooks[..count].iter().enumerate() {
            cancel.check()?;
            if !Tree::selects(&hook.keys, file).map_err(io::Error::other)? {
                continue;
            }

            outcome.selected_by.push(index as u16);

            // The cache describes the file on disk, so it is of no use once a fixer has changed the content.
            let is_as_on_disk = outcome.first_fix.is_none();
            if is_as_on_disk && cached.has(index) {
                continue;
            }
            let Some(check) = self.content_check(hook, file) else {
                continue;
            };
            let Some(stamp) = file.stamp.filter(|stamp| stamp.is_file()) else {
                continue;
            };

            let current = match &mut content {
                Some(current) => current,
                None => content.insert(
                    FileContent::open(&file.path, stamp.size, cancel).at("read", &file.path)?,
                ),
            };

            let mut checker = FileChecker {
                file,
                content: current,
                repo,
                cancel,
                asked_git: false,
            };
            let mut result = checker.run(check).at("check", &file.path)?;

            // A binary file with a text file's extension is left alone. The Python hook would corrupt it.
            if result.fix.is_some() && current.has_nul_byte()? {
                result = CheckResult::default();
            }

            if result.problems.is_empty() && is_as_on_disk && !checker.asked_git {
                outcome.clean.set(index);
                outcome.cache_changed = true;
            }

            for problem in result.problems {
                outcome.problems.push((index, problem));
            }

            if let Some(fix) = result.fix {
                let scratch = self.run.context.scratch.path();
                let fixed =
                    current.rewritten(scratch, |out| whitespace::apply(current, &fix, out))?;
                if let Some(diffs) = &mut diffs {
                    diffs.push(HookDiff {
                        hook: index,
                        patch: patch(file, current, &fixed),
                    });
                }

                outcome.first_fix.get_or_insert(index);
                *current = fixed;
            }
        }
        Ok((outcome, content))
    }

    /// Writes the fixes of the hooks that `results` is for, and adds their diffs to it.
    fn fix_files(&self, files: &[&TrackedFile], results: &mut [HookResult]) -> io::Result<()> {
        let count = results.len();
        for chunk in files.chunks(FIX_CHUNK_FILES) {
            for diffs in gates_host::parallel(chunk, |file| self.fix_file(file, count)) {
                for diff in diffs? {
                    let result = &mut results[diff.hook];
                    result.changed = true;
                    if result.has_room_for_a_diff() {
                        result.diff += &diff.patch;
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes a file as the first `count` hooks leave it.
    fn fix_file(&self, file: &TrackedFile, count: usize) -> io::Result<Vec<HookDiff>> {
        let mut diffs = Vec::new();
        let (_, content) = self.run_hooks(file, CleanHooks::default(), count, Some(&mut diffs))?;
        if let (Some(content), Some(stamp)) = (content, file.stamp)
            && self.run.context.scratch.replace_if_unchanged(
                &file.path,
                &stamp,
                content.reader(0)?,
            )?
        {
            return Ok(diffs);
        }

        Err(io::Error::other(format!(
            "{} changed while it was being checked, so it was not fixed",
            file.name
        )))
    }
}

/// Empty for a file that is too large to diff.
fn patch(file: &TrackedFile, before: &FileContent, after: &FileContent) -> String {
    match (before, after) {
        (FileContent::Small(before), FileContent::Small(after))
            if before.len() as u64 <= LARGEST_DIFFED_FILE =>
        {
            git::patch(&file.name, before, after)
        }
        _ => String::new(),
    }
}

/// Everything but the files that the results of a group of hooks depend on.
pub fn cache_key(hooks: &[&Hook]) -> String {
    hooks
        .iter()
        .map(|hook| {
            serde_json::json!([hook.keys.id, hook.keys.entry, hook.keys.args()]).to_string()
        })
        .collect()
}
