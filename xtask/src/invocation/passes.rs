//! When a run counts for a later push, and when an earlier run counts for this one.

use gates_config::Config;
use gates_config::plan::{Plan, Purpose};
use gates_engine::RunReport;
use gates_host::git::{self, Repo};
use gates_reuse::clean_tree::{self, Stamps};
use gates_reuse::passes::Passes;
use hooks::HookInput;
use tracing::debug;

use super::{Invocation, Ready};
use crate::error::Error;
use crate::exit_code;
use crate::target::{Mode, TargetKind};

/// Whether the run's passes may be remembered for a push. The engine then observes more.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remember {
    Passes,
    Nothing,
}

/// What was noted before a run, so that its passes and failures can be recorded afterwards.
pub(super) enum PendingPasses<'a> {
    None,
    InWorkingTree {
        repo: &'a Repo,
        tree: String,
        passes: Passes<'a>,
        stamps: Option<Stamps>,
    },
    InSnapshot {
        copy: &'a Repo,
        passes: Passes<'a>,
    },
}

impl PendingPasses<'_> {
    pub(super) fn remember(&self) -> Remember {
        match self {
            PendingPasses::None | PendingPasses::InWorkingTree { stamps: None, .. } => {
                Remember::Nothing
            }
            _ => Remember::Passes,
        }
    }
}

impl Invocation<'_> {
    /// If the working tree holds just HEAD from start to end, the run counts for that commit.
    pub(super) fn start_passes_in_working_tree<'a>(
        &'a self,
        plan: &'a Plan,
    ) -> Result<PendingPasses<'a>, Error> {
        if !self.concerns_a_push(&plan.config) {
            return Ok(PendingPasses::None);
        }
        let Some((repo, tree)) = self.head_tree() else {
            return Ok(PendingPasses::None);
        };

        let passes = self.passes(plan, &tree)?;
        passes.take_fingerprints();

        let mut stamps = None;
        if self.may_remember() && !passes.cover(&[]) {
            // The stamps come first, so that no change can fall between them and the comparison.
            let taken = Stamps::take(repo)?;
            if holds_just(repo, &tree)
                && clean_tree::has_wanted_submodules(repo, plan.config.checkout)?
            {
                stamps = Some(taken);
            }
        }
        Ok(PendingPasses::InWorkingTree {
            repo,
            tree,
            passes,
            stamps,
        })
    }

    /// `copy` is the snapshot's repository, and holds `tree`.
    pub(super) fn start_passes_in_snapshot<'a>(
        &'a self,
        plan: &'a Plan,
        copy: &'a Repo,
        tree: &str,
    ) -> Result<PendingPasses<'a>, Error> {
        let counts_for_a_push = self.target.commit().is_some()
            && !self.project.has_config_override()
            && !self.target.is_lint();
        if !counts_for_a_push {
            return Ok(PendingPasses::None);
        }

        let passes = self.passes(plan, tree)?;
        passes.take_fingerprints();
        Ok(PendingPasses::InSnapshot { copy, passes })
    }

    /// Records what passed and what failed in the run.
    pub(super) fn finish_passes(
        &self,
        pending: PendingPasses,
        ready: Ready,
        report: &RunReport,
        hook_input: &HookInput,
    ) -> Result<(), Error> {
        match pending {
            PendingPasses::None => {}
            PendingPasses::InWorkingTree {
                repo,
                tree,
                passes,
                stamps,
            } => {
                // A hook that fixes a file fails and leaves the tree changed, so a clean start is
                // enough.
                if report.exit_code == exit_code::FAILED
                    && (stamps.is_some() || holds_just(repo, &tree))
                {
                    passes.record_failures(&report.gates)?;
                }

                if let Some(stamps) = stamps {
                    if let Some(path) = stamps.first_change(&ready.lock.root, &report.gates) {
                        debug!(
                            "no pass is remembered, since {} changed during the run",
                            path.display()
                        );
                    } else if holds_just(repo, &tree) {
                        self.remember(&passes, repo, report, hook_input);
                    }
                }
            }
            PendingPasses::InSnapshot { copy, passes } => {
                passes.record_failures(&report.gates)?;
                if self.may_remember()
                    && clean_tree::has_wanted_submodules(copy, ready.plan.config.checkout)?
                {
                    self.remember(&passes, copy, report, hook_input);
                }
            }
        }
        Ok(())
    }

    /// The repository, and the tree of its HEAD. Gates also run without them.
    fn head_tree(&self) -> Option<(&Repo, String)> {
        let found = self
            .project
            .require_repo("a push")
            .and_then(|repo| Ok((repo, repo.tree_of("HEAD")?)));
        found
            .inspect_err(|error| debug!("no pass can be remembered: {error}"))
            .ok()
    }

    /// The remembered passes of a plan's gates on a tree.
    fn passes<'a>(&'a self, plan: &'a Plan, tree: &str) -> Result<Passes<'a>, Error> {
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
    fn may_remember(&self) -> bool {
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
    fn remember(&self, passes: &Passes, repo: &Repo, report: &RunReport, hook_input: &HookInput) {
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

/// Whether the index and the working tree hold exactly `tree`. If git cannot tell, they do not.
fn holds_just(repo: &Repo, tree: &str) -> bool {
    match clean_tree::committed_tree(repo) {
        Ok(Some(committed)) => committed == tree,
        Ok(None) => {
            debug!("the run does not count for a push, since there are uncommitted changes");
            false
        }
        Err(error) => {
            debug!("the run does not count for a push: {error}");
            false
        }
    }
}
