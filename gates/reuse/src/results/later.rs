//! A stored result holds only a gate's `outputs`. A later gate may need the other files that a run
//! leaves, as ctest needs the whole build folder, and must be no worse off for a short cut.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::GateResult;
use super::observed::Observed;
use crate::record::names::is_within;
use gates_config::GateId;
use gates_config::plan::Label;
use gates_config::plan::commands::planned_commands;
use gates_host::activity::prefixes;
use gates_host::files;

impl GateResult<'_> {
    /// The first gate of this run that may need one of `extras`. `lists_of` gives what a job is
    /// known to read.
    pub(super) fn later_user_of(
        &self,
        extras: &[String],
        lists_of: impl Fn(usize) -> Vec<Observed>,
    ) -> Option<Arc<Label>> {
        if extras.is_empty() {
            return None;
        }

        let reads_one = |list: &Observed| {
            list.is_incomplete
                || list
                    .made
                    .iter()
                    .chain(&list.files)
                    .chain(&list.folders)
                    .any(|name| is_within_any(name, extras))
        };

        let may_need = |index: &usize| {
            // What is read of such a gate's files is not listed, since its key stands for them.
            if self.gate().outputs.is_none() || self.names_one_of(*index, extras) {
                return true;
            }

            let lists = lists_of(*index);
            lists.is_empty() || lists.iter().any(reads_one)
        };

        let user = self.dependents().into_iter().find(may_need)?;
        Some(self.results.plan.jobs[user].label.clone())
    }

    /// Whether the run has a gate after this one.
    pub(super) fn is_followed(&self) -> bool {
        let mut later = self.results.plan.jobs.iter().skip(self.index + 1);
        later.any(|job| job.runs() && job.gate != GateId::Cleanup)
    }

    /// The jobs of this run that need this one, directly or not, and do more than check.
    fn dependents(&self) -> Vec<usize> {
        let plan = self.results.plan;
        let mut reached = BTreeSet::from([self.index]);
        let mut dependents = Vec::new();
        for (index, job) in plan.jobs.iter().enumerate().skip(self.index + 1) {
            if !job.is_apart_from(self.job()) && job.needs.iter().any(|need| reached.contains(need))
            {
                reached.insert(index);
                if job.runs() && job.gate != GateId::Cleanup && !plan.gate(job).only_checks() {
                    dependents.push(index);
                }
            }
        }
        dependents
    }

    /// A command may find nothing there and pass, as `ctest --test-dir build` does, without opening
    /// a file.
    fn names_one_of(&self, index: usize, extras: &[String]) -> bool {
        let plan = self.results.plan;
        let root = self.scope.root();
        let job = &plan.jobs[index];
        let commands = planned_commands(&self.scope.in_cell(job.cell.as_ref()), plan.gate(job));
        let paths = commands
            .iter()
            .flat_map(|command| command.paths().chain([command.dir.clone()]));
        let mut names = paths
            .filter(|path| !root.starts_with(path))
            .map(|path| files::shown(&path, root));
        names.any(|name| {
            is_within_any(&name, extras) || extras.iter().any(|extra| is_within(extra, &name))
        })
    }
}

/// `paths` are sorted.
fn is_within_any(name: &str, paths: &[String]) -> bool {
    prefixes(name).any(|above| {
        paths
            .binary_search_by(|path| path.as_str().cmp(above))
            .is_ok()
    })
}
