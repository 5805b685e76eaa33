//! Running the scheduled hooks in order.

use gates_exec::step::{Failure, StepReport};

use super::hook::{Hook, Runner};
use super::hook_run::HookRun;
use super::native;
use super::result::HookResult;
use super::schedule::{Schedule, Scheduled};

impl HookRun<'_> {
    pub(super) fn execute(&mut self, schedule: &Schedule) -> Result<StepReport, Failure> {
        let mut failed = Vec::new();
        let mut partial = schedule.partial;
        let mut tags_are_current = false;

        // Consecutive native hooks form one group. Any other hook is a group of its own.
        'groups: for group in schedule
            .entries
            .chunk_by(|a, b| a.is_native() && b.is_native())
        {
            if let Scheduled::Skipped(name) = &group[0] {
                self.report_not_run(name, "skipped");
                continue;
            }

            let hooks: Vec<&Hook> = group.iter().filter_map(Scheduled::hook).collect();
            let results = if group[0].is_native() {
                // A stat cache must be opened before the stamps that it stores are taken.
                let cache = self.open_cache(&native::group::cache_key(&hooks));
                self.identify_files()?;
                self.run_native(&hooks, cache)?
            } else {
                if !tags_are_current {
                    self.identify_files()?;
                }
                vec![self.run_single(hooks[0])?]
            };

            tags_are_current = true;

            for (hook, result) in hooks.into_iter().zip(results) {
                let Some(result) = result else {
                    self.report_not_run(hook.name(), "no files");
                    continue;
                };

                self.report(hook, &result);
                partial |= result.partial;
                if result.changed {
                    tags_are_current = false;
                }

                if result.failed {
                    failed.push(hook.keys.id.as_str());
                    if self.stops_after(hook) {
                        break 'groups;
                    }
                }
            }
        }

        if !failed.is_empty() {
            return Err(Failure::Error(format!(
                "these hooks failed: {}",
                failed.join(", ")
            )));
        }

        Ok(StepReport {
            partial,
            ..StepReport::default()
        })
    }

    fn identify_files(&mut self) -> Result<(), Failure> {
        self.tree
            .identify(&self.checked.files, self.config)
            .map_err(Failure::Error)
    }

    /// Runs a hook that is not native. `None` when it has no files.
    fn run_single(&mut self, hook: &Hook) -> Result<Option<HookResult>, Failure> {
        let files = self.tree.select(&hook.keys).map_err(Failure::Error)?;
        if files.is_empty() && !hook.always_runs() {
            return Ok(None);
        }

        match &hook.runner {
            Runner::Meta(meta) => self.run_meta(hook, *meta, &files).map(Some),
            Runner::External(clone) => self.run_external(hook, clone.as_deref(), files).map(Some),
            Runner::Native(_) => Ok(None),
        }
    }
}
