//! Hooks that are programs.

use std::io::{self, Write};
use std::path::PathBuf;

use gates_exec::step::Failure;
use gates_host::Os;
use gates_host::files::At;
use gates_host::process::Exit;
use gates_host::stamp::Stamp;
use gates_host::store::{InstallDir, Passed, StatCache};

use super::batch;
use super::command::Prepared;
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
    pub(super) fn run_external(
        &mut self,
        hook: &Hook,
        clone: Option<&InstallDir>,
        mut files: Vec<usize>,
    ) -> Result<HookResult, Failure> {
        let prepared = self.prepare(hook, clone, &files)?;
        let mut cache = self.clang_format_cache(hook, &prepared)?;
        let baseline = if let Some(cache) = &cache {
            self.restamp(&files);
            files.retain(|&index| self.needs_check(index, cache));
            if files.is_empty() {
                return Ok(HookResult::default());
            }

            // clang-format changes only the files that it is given; any other hook may change any.
            self.baseline(&files)?
        } else {
            let all_files: Vec<usize> = (0..self.tree.files.len()).collect();
            self.baseline(&all_files)?
        };

        let stamps_before: Vec<Option<Stamp>> = files
            .iter()
            .map(|&index| self.tree.files[index].stamp)
            .collect();
        let runs = self.run_batches(&prepared, &files);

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

    fn needs_check(&self, index: usize, cache: &StatCache<Passed>) -> bool {
        let file = &self.tree.files[index];
        file.stamp
            .is_some_and(|stamp| cache.get(&file.entry.path, &stamp).is_none())
    }

    /// Records a pass for each of `files` that the hook left as it was.
    fn cache_unchanged(
        &self,
        cache: &mut StatCache<Passed>,
        files: &[usize],
        stamps_before: &[Option<Stamp>],
    ) {
        for (&index, before) in files.iter().zip(stamps_before) {
            let file = &self.tree.files[index];
            if let Some(stamp) = before
                && file.stamp == *before
            {
                cache.set(&file.entry.path, stamp, &Passed);
            }
        }
    }

    /// Runs the command on the files, in as many processes as they need. The results are in the files' order.
    fn run_batches(&self, prepared: &Prepared, files: &[usize]) -> Vec<Result<BatchRun, Failure>> {
        let command = &prepared.command;
        let names: Vec<PathBuf> = if prepared.takes_files {
            files
                .iter()
                .map(|&index| self.tree.argument(&self.tree.files[index]))
                .collect()
        } else {
            Vec::new()
        };

        let args_cost: usize = command.args.iter().map(|arg| batch::cost(arg)).sum();
        let fixed_cost = batch::cost(command.program.as_ref()) + args_cost;
        let room = batch::limit(Os::HERE, &command.program).saturating_sub(fixed_cost);
        let serial = prepared.serial || self.context.env.get("PRE_COMMIT_NO_CONCURRENCY").is_some();
        let jobs = if serial { 1 } else { gates_host::cores() };
        let batches = batch::split(&names, room, jobs);
        gates_host::parallel_on(jobs, &batches, |batch| {
            let (exit, output) = self.context.collect(&command.clone().args(*batch))?;
            Ok(BatchRun {
                file_count: batch.len(),
                exit,
                output,
            })
        })
    }

    fn append_to_log_file(&self, hook: &Hook, output: &str) -> io::Result<()> {
        let name = hook.keys.log_file.as_deref().unwrap_or_default();
        if name.is_empty() {
            return Ok(());
        }

        let path = self.tree.base.join(name);
        let masked = self.context.events.secrets().mask_text(output);
        let mut file = std::fs::File::options()
            .append(true)
            .create(true)
            .open(&path)
            .at("write", &path)?;
        file.write_all(masked.as_bytes()).at("write", &path)
    }
}
