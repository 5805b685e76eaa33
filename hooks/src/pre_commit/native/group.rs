//! Native hooks that follow one another form a group, which reads each file once for all of them.
//!
//! Each hook sees the content as the fixers before it have left it, so the result is that of
//! running the hooks in turn. Nothing is written until all files are checked, since `fail_fast`
//! decides how many fixers count. A file that needs fixing is then read and fixed again.
//!
//! In this file, a hook's index is its position in the group.

use std::io;

use gates_exec::step::Failure;
use gates_host::files::At;
use gates_host::git::{self, Repo};
use gates_host::store::StatCache;
use tracing::debug;

use super::check::{Check, FileCheck};
use super::content::FileContent;
use super::file_check::FileChecker;
use super::finding::FileFinding;
use super::verdicts::CleanVerdicts;
use super::whitespace::Fix;
use crate::pre_commit::hook::{Hook, Runner};
use crate::pre_commit::hook_run::HookRun;
use crate::pre_commit::result::{Finding, HookResult, LARGEST_DIFFED_FILE};
use crate::pre_commit::tree::TreeFile;

/// Files are fixed this many at a time, which bounds the memory that their diffs take.
const FIX_CHUNK_FILES: usize = 256;

#[derive(Debug, thiserror::Error)]
#[error("{file} changed while it was being checked, so it was not fixed")]
struct ChangedMeanwhile {
    file: String,
}

/// Consecutive native hooks of one step.
pub(crate) struct Group<'a> {
    run: &'a HookRun<'a>,
    hooks: &'a [&'a Hook],
    is_merging: bool,
}

/// What the hooks have found in one file.
struct FileOutcome {
    /// The indices of the hooks whose filters select the file.
    selected_by: Vec<u16>,
    /// The hooks that are known to find the file clean as it is on disk.
    verdicts: CleanVerdicts,
    /// Whether `verdicts` holds more than the cache did.
    has_new_verdicts: bool,
    /// Each finding, after the index of its hook.
    findings: Vec<(usize, FileFinding)>,
    /// The index of the first hook that has a fix for the file.
    first_fixer: Option<usize>,
}

/// What one hook has found in all files.
#[derive(Default)]
struct HookOutcome<'a> {
    /// The files that the hook's filters select.
    files: Vec<&'a TreeFile>,
    result: HookResult,
}

impl HookOutcome<'_> {
    fn counts_as_run(&self, hook: &Hook) -> bool {
        !self.files.is_empty() || hook.always_runs()
    }
}

/// What all hooks have found in all files.
struct GroupOutcome<'a> {
    /// One for each hook.
    hooks: Vec<HookOutcome<'a>>,
    /// Each file that has a fix, with the index of the first hook that has one.
    fixable: Vec<(&'a TreeFile, usize)>,
}

/// What one hook has changed in one file.
struct HookDiff {
    hook: usize,
    /// `None` for a file that is too large to diff.
    patch: Option<String>,
}

impl<'a> Group<'a> {
    /// The files of the run's tree must have been identified.
    pub(crate) fn new(run: &'a HookRun<'a>, hooks: &'a [&'a Hook]) -> Group<'a> {
        Group {
            run,
            hooks,
            is_merging: run.tree.repo.as_ref().is_some_and(Repo::is_merging),
        }
    }

    /// Checks and fixes the files. Returns a result for each hook, or `None` for one without files.
    pub(crate) fn run(
        &self,
        cache: StatCache<CleanVerdicts>,
    ) -> Result<Vec<Option<HookResult>>, Failure> {
        let mut outcome = self.check_files(cache)?;

        for (hook, outcome) in self.hooks.iter().zip(&mut outcome.hooks) {
            if let Runner::Native(Check::Repository(check)) = &hook.runner
                && outcome.counts_as_run(hook)
            {
                outcome.result = self.run.repository_check(check, &outcome.files)?;
            }
        }

        self.fix_files(&mut outcome)?;

        let mut results = Vec::new();
        for (hook, outcome) in self.hooks.iter().zip(outcome.hooks) {
            if outcome.counts_as_run(hook) {
                results.push(Some(outcome.result));
            } else {
                results.push(None);
            }
        }
        Ok(results)
    }

    /// Runs the checks of content on all files, and saves the new verdicts. Writes no fix.
    fn check_files(
        &self,
        mut cache: StatCache<CleanVerdicts>,
    ) -> Result<GroupOutcome<'a>, Failure> {
        let files = &self.run.tree.files;
        let outcomes = gates_host::parallel(files, |file| self.check_file(file, &cache));
        self.run.context.cancel().check()?;

        let mut hooks: Vec<HookOutcome> =
            self.hooks.iter().map(|_| HookOutcome::default()).collect();
        let mut fixable = Vec::new();
        for (file, outcome) in files.iter().zip(outcomes) {
            let outcome = outcome?;

            for index in outcome.selected_by {
                hooks[usize::from(index)].files.push(file);
            }
            for (index, FileFinding { line, message }) in outcome.findings {
                let file = file.name.clone();
                hooks[index].result.fail(Finding {
                    file,
                    line,
                    message,
                });
            }

            if let Some(first_fixer) = outcome.first_fixer {
                fixable.push((file, first_fixer));
            }
            if outcome.has_new_verdicts
                && let Some(stamp) = &file.stamp
            {
                cache.set(&file.entry.path, stamp, &outcome.verdicts);
            }
        }
        cache.save();

        debug!(
            "{} native hooks from {} on have shared one read of each file; {} files have a fix",
            self.hooks.len(),
            self.hooks[0].id(),
            fixable.len(),
        );
        Ok(GroupOutcome { hooks, fixable })
    }

    fn check_file(
        &self,
        file: &TreeFile,
        cache: &StatCache<CleanVerdicts>,
    ) -> io::Result<FileOutcome> {
        let cached = match &file.stamp {
            Some(stamp) => cache.get(&file.entry.path, stamp),
            None => None,
        };

        let mut file_run = FileRun::new(self, file, cached.unwrap_or(CleanVerdicts::NONE));
        file_run.run_hooks(self.hooks.len())?;
        Ok(file_run.outcome)
    }

    /// Writes the fixes, and adds their diffs to the results of the hooks.
    fn fix_files(&self, outcome: &mut GroupOutcome) -> io::Result<()> {
        let hook_count = self.count_hooks_that_may_fix(&outcome.hooks);
        outcome
            .fixable
            .retain(|&(_, first_fixer)| first_fixer < hook_count);

        for chunk in outcome.fixable.chunks(FIX_CHUNK_FILES) {
            for diffs in gates_host::parallel(chunk, |(file, _)| self.fix_file(file, hook_count)) {
                for diff in diffs? {
                    let result = &mut outcome.hooks[diff.hook].result;
                    result.changed = true;

                    if let Some(patch) = &diff.patch
                        && result.has_room_for_a_diff()
                    {
                        result.diff += patch;
                    }
                }
            }
        }
        Ok(())
    }

    /// All hooks, unless one has failed under `fail_fast`: the hooks after it must change no file.
    fn count_hooks_that_may_fix(&self, outcomes: &[HookOutcome]) -> usize {
        for (index, hook) in self.hooks.iter().enumerate() {
            if outcomes[index].result.failed && self.run.fails_fast(hook) {
                return index + 1;
            }
        }
        self.hooks.len()
    }

    /// Writes a file as the first `hook_count` hooks leave it.
    fn fix_file(&self, file: &TreeFile, hook_count: usize) -> io::Result<Vec<HookDiff>> {
        let mut file_run = FileRun::new(self, file, CleanVerdicts::NONE);
        file_run.wants_diffs = true;
        file_run.run_hooks(hook_count)?;

        let scratch = &self.run.context.scratch;
        if let Some(content) = &file_run.content
            && let Some(stamp) = &file.stamp
            && scratch.replace_if_unchanged(&file.path, stamp, content.reader(0)?)?
        {
            return Ok(file_run.diffs);
        }

        let file = file.name.clone();
        Err(io::Error::other(ChangedMeanwhile { file }))
    }

    /// The check that a hook makes on the content of a file that it selects. `None` if the hook has
    /// no reason to read the file.
    fn content_check(&self, hook: &'a Hook, file: &TreeFile) -> Option<&'a FileCheck> {
        let Runner::Native(Check::File(check)) = &hook.runner else {
            return None;
        };
        if !hook.passes_filenames() {
            return None;
        }

        let is_needed = match check {
            FileCheck::MergeConflict { assume_in_merge } => *assume_in_merge || self.is_merging,
            FileCheck::ShebangIsExecutable => !file.is_executable_in_git(),
            _ => true,
        };
        if is_needed { Some(check) } else { None }
    }
}

/// One file on its way through the hooks of a group. The file on disk is left as it is.
struct FileRun<'a> {
    group: &'a Group<'a>,
    file: &'a TreeFile,
    /// As the hooks so far have left it. `None` until a hook needs it.
    content: Option<FileContent>,
    outcome: FileOutcome,
    wants_diffs: bool,
    /// One for each fix, if `wants_diffs` is set.
    diffs: Vec<HookDiff>,
}

impl<'a> FileRun<'a> {
    fn new(group: &'a Group<'a>, file: &'a TreeFile, cached: CleanVerdicts) -> FileRun<'a> {
        FileRun {
            group,
            file,
            content: None,
            outcome: FileOutcome {
                selected_by: Vec::with_capacity(group.hooks.len()),
                verdicts: cached,
                has_new_verdicts: false,
                findings: Vec::new(),
                first_fixer: None,
            },
            wants_diffs: false,
            diffs: Vec::new(),
        }
    }

    /// Runs the first `hook_count` hooks of the group.
    fn run_hooks(&mut self, hook_count: usize) -> io::Result<()> {
        let group = self.group;
        let cancel = group.run.context.cancel();

        for (index, hook) in group.hooks[..hook_count].iter().enumerate() {
            cancel.check()?;
            if !self
                .file
                .is_selected_by(&hook.keys)
                .map_err(io::Error::other)?
            {
                continue;
            }
            self.outcome.selected_by.push(index as u16);

            if self.is_as_on_disk() && self.outcome.verdicts.contains(index) {
                continue;
            }

            if let Some(check) = group.content_check(hook, self.file)
                && let Some(stamp) = &self.file.stamp
                && stamp.is_file()
            {
                self.run_check(index, check, stamp.size)?;
            }
        }
        Ok(())
    }

    /// Verdicts describe the file on disk, so they neither count nor are recorded after a fix.
    fn is_as_on_disk(&self) -> bool {
        self.outcome.first_fixer.is_none()
    }

    /// Runs the check of the hook at `index`. `size` is that of the file on disk.
    fn run_check(&mut self, index: usize, check: &FileCheck, size: u64) -> io::Result<()> {
        let run = self.group.run;
        let cancel = run.context.cancel();
        let path = &self.file.path;

        let mut content = match self.content.take() {
            Some(content) => content,
            None => FileContent::open(path, size, cancel).at("read", path)?,
        };
        let mut checker = FileChecker {
            file: self.file,
            content: &content,
            repo: run.tree.repo.as_ref(),
            cancel,
            asked_git: false,
        };
        let result = checker.run(check).at("check", path)?;

        if result.findings.is_empty() && self.is_as_on_disk() && !checker.asked_git {
            self.outcome.verdicts.insert(index);
            self.outcome.has_new_verdicts = true;
        }
        for finding in result.findings {
            self.outcome.findings.push((index, finding));
        }

        if let Some(fix) = &result.fix {
            content = self.apply_fix(index, fix, &content).at("fix", path)?;
        }
        self.content = Some(content);
        Ok(())
    }

    /// Returns the content with the fix of the hook at `index`.
    fn apply_fix(
        &mut self,
        index: usize,
        fix: &Fix,
        content: &FileContent,
    ) -> io::Result<FileContent> {
        let scratch = self.group.run.context.scratch.path();
        let fixed = content.rewritten(scratch, |out| fix.apply(content, out))?;

        self.outcome.first_fixer.get_or_insert(index);
        if self.wants_diffs {
            self.diffs.push(HookDiff {
                hook: index,
                patch: patch(self.file, content, &fixed),
            });
        }
        Ok(fixed)
    }
}

/// `None` for a file that is too large to diff.
fn patch(file: &TreeFile, before: &FileContent, after: &FileContent) -> Option<String> {
    match (before, after) {
        (FileContent::Small(before), FileContent::Small(after))
            if before.len() as u64 <= LARGEST_DIFFED_FILE =>
        {
            Some(git::patch(&file.name, before, after))
        }
        _ => None,
    }
}
