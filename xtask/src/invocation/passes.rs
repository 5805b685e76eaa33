//! When a run counts for a later push, and when an earlier one counts for it.

use gates_config::Config;
use gates_config::plan::{Plan, Request};
use gates_engine::RunReport;
use gates_host::git;
use gates_reuse::passes::Passes;
use hooks::Checked;

use super::Invocation;
use crate::error::Error;
use crate::target::{TargetKind, Task};

impl Invocation<'_> {
    pub(super) fn has_passed_before(&self, plan: &Plan) -> Result<bool, Error> {
        match &self.target.kind {
            TargetKind::Commit { tree, .. } if !self.options.force && !self.target.is_lint() => {
                Ok(self.passes(plan, tree)?.cover(&self.target.bases))
            }
            _ => Ok(false),
        }
    }

    pub(super) fn passes<'a>(&'a self, plan: &'a Plan, tree: &'a str) -> Result<Passes<'a>, Error> {
        let prefix = self
            .project
            .require_repo("this")?
            .prefix(&self.project.root);
        Ok(Passes::new(
            self.project.home()?,
            plan,
            tree,
            prefix,
            self.project.engine.owner(),
        ))
    }

    /// A pass without what the gate needs, or by another config, says nothing about the tree.
    pub(super) fn may_remember(&self) -> bool {
        let Request {
            only,
            cells,
            skip,
            args,
            handover,
            ..
        } = &self.request;
        let is_whole = !only
            && cells.is_empty()
            && skip.is_empty()
            && args.is_empty()
            && handover.receive.is_none();
        is_whole && !self.project.has_config_override()
    }

    /// `before` has taken its fingerprints before the run. `repo` holds the tree.
    pub(super) fn remember(
        &self,
        before: &Passes,
        repo: &git::Repo,
        report: &RunReport,
        checked: &Checked,
    ) {
        let doubt = if before.is_unchanged() {
            before.record(repo, &report.gates, &checked.bases)
        } else {
            Ok(Some("a tool changed during the run".to_owned()))
        };
        match doubt {
            Ok(None) => {}
            Ok(Some(doubt)) => self.events().info(format!(
                "this pass is not remembered for a push, since {doubt}"
            )),
            Err(error) => self
                .events()
                .warn(format!("this result is not remembered: {error}")),
        }
    }

    /// Whether a run of the working tree could spare a later push its run, or must take that away.
    pub(super) fn concerns_a_push(&self, config: &Config) -> bool {
        if !matches!(self.target.kind, TargetKind::WorkingTree)
            || self.target.hook.is_some()
            || !matches!(self.target.task, Task::Gates)
            || self.project.has_config_override()
        {
            return false;
        }
        // Comparing the tree with its commit costs a `git status`, so it is done only where a push will ask.
        config.hooks.is_some()
            || git::top_of(&self.project.root).is_some_and(hooks::install::has_push_hook)
    }
}
