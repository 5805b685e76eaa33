//! When a run counts for a later push, and when an earlier run counts for this one.

use gates_config::Config;
use gates_config::plan::{Plan, Purpose};
use gates_engine::RunReport;
use gates_host::git::{self, Repo};
use gates_reuse::passes::Passes;
use hooks::HookInput;

use super::Invocation;
use crate::error::Error;
use crate::target::{Mode, TargetKind};

impl Invocation<'_> {
    /// The remembered passes of a plan's gates on a tree.
    pub(super) fn passes<'a>(&'a self, plan: &'a Plan, tree: &'a str) -> Result<Passes<'a>, Error> {
        let project = self.project;
        let prefix = project.require_repo("this")?.prefix(&project.root);

        Ok(Passes::new(
            project.home()?,
            plan,
            tree,
            prefix,
            project.engine.owner(),
        ))
    }

    pub(super) fn has_passed_before(&self, plan: &Plan) -> Result<bool, Error> {
        let Some(commit) = self.target.commit() else {
            return Ok(false);
        };
        if self.options.force || self.target.is_lint() {
            return Ok(false);
        }

        Ok(self.passes(plan, &commit.tree)?.cover(&self.target.bases))
    }

    pub(super) fn report_earlier_pass(&self, plan: &Plan) -> Result<(), Error> {
        let target = self.target;
        self.events().info(format!(
            "{target} has passed these gates before, so they do not run again"
        ));

        let logs = self.project.home()?.logs(&self.project.root);
        self.project.engine.report_earlier_pass(plan, logs);
        Ok(())
    }

    /// A pass without all that the gate needs, or by another config, says nothing about the tree.
    pub(super) fn may_remember(&self) -> bool {
        let request = &self.request;
        let is_whole = !request.only
            && request.cells.is_empty()
            && request.skip.is_empty()
            && request.args.is_empty()
            && request.handover.receive.is_none();

        is_whole && !self.project.has_config_override()
    }

    /// Records the run's passes. `passes` took its fingerprints before the run, and `repo` holds
    /// the tree.
    pub(super) fn remember(
        &self,
        passes: &Passes,
        repo: &Repo,
        report: &RunReport,
        hook_input: &HookInput,
    ) {
        let events = self.events();
        match passes.record(repo, &report.gates, &hook_input.bases) {
            Ok(None) => {}
            Ok(Some(reason)) => events.info(format!(
                "this pass is not remembered for a push, since {reason}"
            )),
            Err(error) => events.warn(format!("this result is not remembered: {error}")),
        }
    }

    /// Whether a run of the working tree could spare a later push its run, or must take that away.
    pub(super) fn concerns_a_push(&self, config: &Config) -> bool {
        let is_plain_gate_run = matches!(self.target.kind, TargetKind::WorkingTree)
            && matches!(self.target.mode, Mode::Gates)
            && self.request.purpose == Purpose::Verdict
            && self.target.hook.is_none()
            && !self.project.has_config_override();
        if !is_plain_gate_run {
            return false;
        }

        // Comparing the tree with its commit costs a `git status`, so it is done only where a push
        // will ask.
        config.hooks.is_some()
            || git::top_of(&self.project.root).is_some_and(hooks::install::has_push_hook)
    }
}
