//! When a run counts for a later push, and when an earlier run counts for this one.

use gates_config::Config;
use gates_config::plan::{Job, Plan, Purpose};
use gates_engine::RunReport;
use gates_host::git::{self, Repo};
use gates_reuse::passes::{Checked, Content, Look, Passes};
use hooks::{HookInput, snapshot};
use tracing::debug;

use super::{Invocation, Ready};
use crate::error::Error;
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
    /// The run leaves something out, or its passes are on record already. Without the content, the
    /// repository's working tree is looked at only after a gate has failed.
    FailuresOnly(Box<Passes<'a>>, &'a Repo, Option<Content>),
    All(Box<Passes<'a>>, Checked<'a>),
}

impl PendingPasses<'_> {
    pub(super) fn remember(&self) -> Remember {
        match self {
            PendingPasses::All(..) => Remember::Passes,
            PendingPasses::None | PendingPasses::FailuresOnly(..) => Remember::Nothing,
        }
    }
}

impl Invocation<'_> {
    pub(super) fn start_passes_in_working_tree<'a>(
        &'a self,
        plan: &'a Plan,
    ) -> Result<PendingPasses<'a>, Error> {
        if !self.concerns_a_push(&plan.config) || !plan.jobs.iter().any(Job::runs) {
            return Ok(PendingPasses::None);
        }

        // Gates also run without a repository.
        match self.project.require_repo("a push") {
            Ok(repo) => self.start_passes_on_files(plan, repo),
            Err(error) => {
                debug!("no pass can be remembered: {error}");
                Ok(PendingPasses::None)
            }
        }
    }

    /// `copy` is the snapshot's repository. A run of the index counts for no push.
    pub(super) fn start_passes_in_snapshot<'a>(
        &'a self,
        plan: &'a Plan,
        copy: &'a Repo,
        content: snapshot::Content,
    ) -> Result<PendingPasses<'a>, Error> {
        if content == snapshot::Content::WorkingTree {
            return self.start_passes_in_copy(plan, copy);
        }

        let Some(commit) = self.target.commit() else {
            return Ok(PendingPasses::None);
        };
        if self.project.has_config_override() || self.target.is_lint() {
            return Ok(PendingPasses::None);
        }

        let passes = Box::new(self.passes(plan)?);
        passes.take_fingerprints();
        let checked = Checked {
            repo: copy,
            content: Content::of_tree(&commit.tree),
            look: None,
        };
        Ok(PendingPasses::All(passes, checked))
    }

    fn start_passes_in_copy<'a>(
        &'a self,
        plan: &'a Plan,
        copy: &'a Repo,
    ) -> Result<PendingPasses<'a>, Error> {
        let Some(repo) = self.project.repo()? else {
            return Ok(PendingPasses::None);
        };
        if !self.concerns_a_push(&plan.config) {
            return Ok(PendingPasses::None);
        }

        let mut pending = self.start_passes_on_files(plan, copy)?;
        if let PendingPasses::All(_, checked) = &mut pending {
            checked.content.track_only(&repo.index()?);
        }
        Ok(pending)
    }

    /// For a run on the working tree of `repo`, whatever that holds.
    fn start_passes_on_files<'a>(
        &'a self,
        plan: &'a Plan,
        repo: &'a Repo,
    ) -> Result<PendingPasses<'a>, Error> {
        let passes = Box::new(self.passes(plan)?);
        passes.take_fingerprints();
        if !self.may_remember(plan) {
            return Ok(PendingPasses::FailuresOnly(passes, repo, None));
        }

        let Some(look) = self.look_at(plan, repo) else {
            return Ok(PendingPasses::None);
        };
        if let Some(content) = passes.recorded_content(&look) {
            debug!("these gates have passed on what the working tree holds");
            return Ok(PendingPasses::FailuresOnly(passes, repo, Some(content)));
        }

        let Some(content) = self.content_of(plan, repo, &look) else {
            return Ok(PendingPasses::None);
        };
        let look = Some(look);
        Ok(PendingPasses::All(
            passes,
            Checked {
                repo,
                content,
                look,
            },
        ))
    }

    /// If git fails here, the run goes on, and its passes are not remembered.
    fn look_at(&self, plan: &Plan, repo: &Repo) -> Option<Look> {
        Look::take(repo, plan.scope.env(), self.project.engine.owner())
            .inspect_err(|error| debug!("the run does not count for a push: {error}"))
            .ok()
    }

    fn content_of(&self, plan: &Plan, repo: &Repo, look: &Look) -> Option<Content> {
        Content::of(look, repo, plan.scope.env(), self.project.engine.owner())
            .inspect_err(|error| debug!("the run does not count for a push: {error}"))
            .ok()?
    }

    /// Records what passed and what failed in the run.
    pub(super) fn finish_passes(
        &self,
        pending: PendingPasses,
        ready: Ready,
        report: &RunReport,
        hook_input: &HookInput,
    ) -> Result<(), Error> {
        let plan = ready.plan;
        let has_failed = report.gates.values().any(|gate| gate.outcome.is_failure());

        let recorded = match pending {
            PendingPasses::All(passes, checked) if self.may_remember(plan) => {
                passes.record(checked, &report.gates, &hook_input.bases)
            }
            PendingPasses::All(passes, checked) => {
                passes.record_failures(checked.content, &report.gates)
            }
            PendingPasses::FailuresOnly(passes, repo, known) if has_failed => {
                match known.or_else(|| self.content_of(plan, repo, &self.look_at(plan, repo)?)) {
                    Some(content) => passes.record_failures(content, &report.gates),
                    None => Ok(()),
                }
            }
            PendingPasses::FailuresOnly(..) | PendingPasses::None => Ok(()),
        };

        match recorded {
            // An earlier pass would go on standing for this content.
            Err(error) if has_failed => return Err(error.into()),
            Err(error) => self
                .events()
                .warn(format!("this result is not remembered: {error}")),
            Ok(()) => {}
        }
        Ok(())
    }

    fn passes<'a>(&'a self, plan: &'a Plan) -> Result<Passes<'a>, Error> {
        let project = self.project;
        let repo = project.require_repo("this")?;
        let prefix = repo.prefix(&project.root);
        let owner = project.engine.owner();
        let destination = self.target.destination.clone();
        Ok(Passes::new(
            project.home()?,
            plan,
            repo,
            prefix,
            destination,
            owner,
        ))
    }

    /// Whether a remembered pass covers the target's commit. If none does, a note says why.
    pub(super) fn has_passed_before(&self, plan: &Plan) -> Result<bool, Error> {
        let target = self.target;
        let Some(commit) = target.commit() else {
            return Ok(false);
        };
        if self.options.force || target.is_lint() {
            return Ok(false);
        }

        let passes = self.passes(plan)?;
        if !passes.has_gates() && plan.sites.is_empty() {
            return Ok(false);
        }

        let covered = passes.cover(&commit.id, &commit.tree, &target.bases);
        if let Err(reason) = &covered {
            self.events()
                .info(format!("the gates must run, since {reason}"));
        }
        Ok(covered.is_ok())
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
    fn may_remember(&self, plan: &Plan) -> bool {
        let request = &self.request;
        let is_whole = !request.only
            && plan.sites.is_empty()
            && request.cells.is_empty()
            && request.skip.is_empty()
            && request.args.is_empty()
            && request.handover.receive.is_none();

        is_whole && !self.project.has_config_override()
    }

    /// Whether a later push will ask about this run of the working tree: a pass spares the push its
    /// run, and a failure cancels an earlier pass.
    pub(super) fn concerns_a_push(&self, config: &Config) -> bool {
        let is_plain_gate_run = matches!(self.target.kind, TargetKind::WorkingTree)
            && matches!(self.target.mode, Mode::Gates)
            && self.request.purpose == Purpose::Verdict
            && self.target.hook.is_none()
            && !self.project.has_config_override();
        if !is_plain_gate_run {
            return false;
        }

        // Looking at the working tree costs about a `git status`, so it is done only where a push
        // will ask.
        config.hooks.is_some()
            || git::top_of(&self.project.root).is_some_and(hooks::install::has_push_hook)
    }
}
