//! Running the hooks that are programs.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use gates_exec::step::Failure;
use gates_host::Os;
use gates_host::files::At;
use gates_host::process::{Command, Exit};
use gates_host::stamp::Stamp;
use gates_host::store::{InstallDir, Passed, StatCache};
use tracing::debug;

use super::batch;
use super::command::HookCommand;
use super::hook::Hook;
use super::hook_run::HookRun;
use super::result::HookResult;

/// One finished process of a hook.
struct BatchRun {
    file_count: usize,
    exit: Exit,
    output: Vec<u8>,
}

impl HookRun<'_> {
    /// Runs a hook's program on the files at these positions of the tree.
    pub(super) fn run_external(
        &mut self,
        hook: &Hook,
        clone: Option<&InstallDir>,
        mut files: Vec<usize>,
    ) -> Result<HookResult, Failure> {
        let mut command = self.command_for(hook, clone, &files)?;
        let mut cache = self.clang_format_cache(hook, &command)?;

        let baseline = if let Some(cache) = &cache {
            self.tree.restamp(&files, &self.hook_input.known_stamps);
            files.retain(|&position| self.needs_check(position, cache));
            debug!(
                "hook {} has {} files without a cached verdict",
                hook.id(),
                files.len()
            );
            if files.is_empty() {
                return Ok(HookResult::default());
            }

            // clang-format changes only the files that it is given.
            self.baseline(&files)?
        } else {
            // Any other program may change any file.
            let all_files: Vec<usize> = (0..self.tree.files.len()).collect();
            self.baseline(&all_files)?
        };

        let stamps_before = self.tree.stamps(&files);
        let runs = self.context.lend_terminal(hook.name(), |has_terminal| {
            command.command.may_prompt = has_terminal;
            self.run_batches(hook, &command, &files)
        });
        let mut result = self.changes_since(baseline)?;

        let mut start = 0;
        for run in runs {
            let run = run?;
            let end = start + run.file_count;

            result.output += &String::from_utf8_lossy(&run.output);
            if !run.exit.success() {
                result.failed = true;
                result.exit = Some(run.exit);
            } else if let Some(cache) = &mut cache
                && run.output.is_empty()
            {
                self.cache_unchanged(cache, &files[start..end], &stamps_before[start..end]);
            }
            start = end;
        }

        if let Some(cache) = &mut cache {
            cache.save();
        }

        result.parse_findings(&self.tree);
        if result.failed || hook.is_verbose() {
            self.append_to_log_file(hook, &result.output)?;
        }
        Ok(result)
    }

    /// Whether the file exists, and has no clean verdict in the cache.
    fn needs_check(&self, position: usize, cache: &StatCache<Passed>) -> bool {
        let file = &self.tree.files[position];
        match &file.stamp {
            Some(stamp) => cache.get(&file.entry.path, stamp).is_none(),
            None => false,
        }
    }

    /// Records a clean verdict for each of `files` that the hook has left as it was.
    fn cache_unchanged(
        &self,
        cache: &mut StatCache<Passed>,
        files: &[usize],
        stamps_before: &[Option<Stamp>],
    ) {
        for (&position, before) in files.iter().zip(stamps_before) {
            let file = &self.tree.files[position];
            if let Some(stamp) = before
                && file.stamp == *before
            {
                cache.set(&file.entry.path, stamp, &Passed);
            }
        }
    }

    /// Runs the command on the files, in as many processes as they need. The results are in the
    /// order of the files.
    fn run_batches(
        &self,
        hook: &Hook,
        hook_command: &HookCommand,
        files: &[usize],
    ) -> Vec<Result<BatchRun, Failure>> {
        let command = &hook_command.command;
        let given_files = if hook_command.takes_files { files } else { &[] };
        let names: Vec<PathBuf> = given_files
            .iter()
            .map(|&position| self.tree.argument(position))
            .collect();

        let is_serial =
            hook_command.serial || self.context.env.get("PRE_COMMIT_NO_CONCURRENCY").is_some();
        let processes = if is_serial { 1 } else { gates_host::cores() };
        let batches = batch::split(&names, room_for_files(command), processes);
        debug!(
            "hook {} runs {} on {} files, in {} batches, at most {processes} at a time",
            hook.id(),
            command.program.display(),
            names.len(),
            batches.len(),
        );

        gates_host::parallel_on(processes, &batches, |batch| {
            let (exit, output) = self.context.collect(&command.clone().args(*batch))?;
            Ok(BatchRun {
                file_count: batch.len(),
                exit,
                output,
            })
        })
    }

    /// Appends the output to the hook's `log_file`, if it has one.
    fn append_to_log_file(&self, hook: &Hook, output: &str) -> io::Result<()> {
        let path = match &hook.keys.log_file {
            Some(name) if !name.is_empty() => self.tree.base.join(name),
            _ => return Ok(()),
        };

        let masked = self.context.events.secrets().mask_text(output);
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(&path)
            .at("write", &path)?;
        file.write_all(masked.as_bytes()).at("write", &path)
    }
}

/// How much of a command line is left after the command's own words.
fn room_for_files(command: &Command) -> usize {
    let args_cost: usize = command.args.iter().map(|arg| batch::cost(arg)).sum();
    let fixed_cost = batch::cost(command.program.as_os_str()) + args_cost;

    batch::limit(Os::HERE, &command.program).saturating_sub(fixed_cost)
}
