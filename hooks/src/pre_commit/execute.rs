//! Running the scheduled hooks in order.

use gates_exec::step::{Failure, StepReport};
use tracing::debug;

use super::hook::{Hook, Runner};
use super::hook_run::HookRun;
use super::native;
use super::report::NotRun;
use super::result::HookResult;
use super::schedule::{Schedule, Scheduled};

#[derive(Debug, thiserror::Error)]
#[error("these hooks failed: {}", ids.join(", "))]
struct HooksFailed {
    ids: Vec<String>,
}

impl HookRun<'_> {
    /// Runs and reports each hook, until one fails under `fail_fast`.
    pub(super) fn execute(&mut self, schedule: &Schedule) -> Result<StepReport, Failure> {
        let mut failed = Vec::new();
        let mut partial = schedule.partial;
        let mut tags_are_current = false;

        // Consecutive native hooks form one group. Any other hook is a group of its own.
        let groups = schedule
            .entries
            .chunk_by(|a, b| a.is_native() && b.is_native());
        'groups: for group in groups {
            let hooks: Vec<&Hook> = group.iter().filter_map(Scheduled::hook).collect();
            let results = match &group[0] {
                Scheduled::Skipped { name } => {
                    self.report_not_run(name, NotRun::Skipped);
                    continue;
                }
                first if first.is_native() => self.run_native(&hooks)?,
                Scheduled::Run(hook) => {
                    if !tags_are_current {
                        self.identify_files()?;
                    }
                    vec![self.run_single(hook)?]
                }
            };
            tags_are_current = true;

            for (hook, result) in hooks.into_iter().zip(results) {
                let Some(result) = result else {
                    debug!(
                        "hook {} does not run: its filters select no file",
                        hook.id()
                    );
                    self.report_not_run(hook.name(), NotRun::NoFiles);
                    continue;
                };

                self.report(hook, &result);
                partial |= result.partial;
                if result.changed {
                    tags_are_current = false;
                }

                if result.failed {
                    failed.push(hook.id().to_owned());
                    if self.fails_fast(hook) {
                        debug!("no later hook runs: {} failed under `fail_fast`", hook.id());
                        break 'groups;
                    }
                }
            }
        }

        if !failed.is_empty() {
            return Err(Failure::error(HooksFailed { ids: failed }));
        }

        Ok(StepReport {
            partial,
            ..StepReport::default()
        })
    }

    fn identify_files(&mut self) -> Result<(), Failure> {
        Ok(self.tree.identify(&self.hook_input.files, &self.config)?)
    }

    /// Runs a group of native hooks. A hook that has no files gets `None`.
    fn run_native(&mut self, hooks: &[&Hook]) -> Result<Vec<Option<HookResult>>, Failure> {
        // A stat cache must be opened before the stamps that it stores are taken.
        let cache = self.open_verdict_cache(&native::cache_key(hooks));
        self.identify_files()?;

        let results = native::Group::new(self, hooks).run(cache);

        // These hooks fix only the files that the run checks, which are those with tags.
        for file in self.tree.files.iter().filter(|file| !file.tags.is_empty()) {
            self.hook_input.known_stamps.forget(&file.path);
        }
        results
    }

    /// Runs a hook that is not native. `None` if it has no files.
    fn run_single(&mut self, hook: &Hook) -> Result<Option<HookResult>, Failure> {
        let files = self.tree.select(&hook.keys)?;
        if files.is_empty() && !hook.always_runs() {
            return Ok(None);
        }

        let result = match &hook.runner {
            Runner::Meta(meta) => self.run_meta(hook, *meta, &files)?,
            Runner::External(clone) => self.run_external(hook, clone.as_ref(), files)?,
            Runner::Native(_) => unreachable!("native hooks run in groups"),
        };
        Ok(Some(result))
    }
}
