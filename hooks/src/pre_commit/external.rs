//! Hooks that are programs.

use std::io::Write;
use std::path::PathBuf;

use gates::host::files::At;
use gates::host::stamp::Stamp;
use gates::host::{self, Os};
use gates::step::Failure;
use gates::store::{InstallDir, Passed, StatCache};

use super::batch;
use super::command::Prepared;
use super::hook::Hook;
use super::hook_run::HookRun;
use super::result::HookResult;

impl HookRun<'_> {
    pub(super) fn run_external(
        &mut self,
        hook: &Hook,
        clone: Option<&InstallDir>,
        mut files: Vec<usize>,
    ) -> Result<HookResult, Failure> {
        let prepared = self.prepare(hook, clone, files.is_empty())?;
        let mut cache = self.clang_format_cache(hook, &prepared, &files)?;
        if let Some(cache) = &cache {
            self.restamp(&files);
            files.retain(|&index| {
                self.tree.files[index]
                    .stamp
                    .is_some_and(|stamp| cache.get(&self.tree.files[index].entry.path, &stamp).is_none())
            });
            if files.is_empty() {
                return Ok(HookResult::default());
            }
        }
        // clang-format changes only the files that it is given; any other hook may change any.
        let before =
            self.baseline(if cache.is_some() { files.clone() } else { (0..self.tree.files.len()).collect() })?;
        let stamps: Vec<Option<Stamp>> = files.iter().map(|&index| self.tree.files[index].stamp).collect();
        let names: Vec<PathBuf> = files
            .iter()
            .filter(|_| prepared.takes_files)
            .map(|&index| self.tree.argument(&self.tree.files[index]))
            .collect();
        let Prepared { command, serial, .. } = &prepared;
        let fixed: usize =
            command.args.iter().map(|word| batch::cost(word)).sum::<usize>() + batch::cost(command.program.as_ref());
        let jobs =
            if *serial || self.context.env.get("PRE_COMMIT_NO_CONCURRENCY").is_some() { 1 } else { host::cores() };
        let batches = batch::split(&names, batch::limit(Os::HERE, &command.program).saturating_sub(fixed), jobs);
        let runs = host::parallel_on(jobs, &batches, |batch| self.context.collect(&command.clone().args(*batch)));

        let mut result = self.changes(before)?;
        let mut done = 0;
        for (batch, run) in batches.iter().zip(runs) {
            let (exit, output) = run?;
            result.output += &String::from_utf8_lossy(&output);
            if !exit.success() {
                (result.failed, result.exit) = (true, Some(exit));
            } else if let Some(cache) = cache.as_mut().filter(|_| output.is_empty()) {
                for (&index, stamp) in files.iter().zip(&stamps).skip(done).take(batch.len()) {
                    let file = &self.tree.files[index];
                    stamp.filter(|_| file.stamp == *stamp).inspect(|stamp| cache.set(&file.entry.path, stamp, &Passed));
                }
            }
            done += batch.len();
        }
        cache.iter_mut().for_each(StatCache::save);
        result.parse_findings(&self.tree);
        if let Some(log) = hook
            .keys
            .log_file
            .as_ref()
            .filter(|log| !log.is_empty() && (result.failed || hook.keys.verbose == Some(true)))
        {
            let path = self.tree.base.join(log);
            let masked = self.context.events.secrets().mask_text(&result.output);
            std::fs::File::options()
                .append(true)
                .create(true)
                .open(&path)
                .and_then(|mut file| file.write_all(masked.as_bytes()))
                .at("write", &path)?;
        }
        Ok(result)
    }
}
