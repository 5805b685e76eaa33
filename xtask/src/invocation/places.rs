//! Running the gates: in the working tree, for the index, and in a snapshot.

use std::path::Path;
use std::sync::Mutex;

use gates_config::PreCommit;
use gates_engine::{Options, RunReport};
use gates_exec::events::Work;
use gates_exec::step::{Context, PreCommitAction};
use gates_host::git;
use gates_reuse::clean_tree::{self, Stamps};
use gates_reuse::results::RunKind;
use hooks::snapshot::{self, HookSteps};
use hooks::{Checked, pre_commit};

use super::index_watch::IndexWatch;
use super::{Attempt, Invocation, Ready};
use crate::error::Error;
use crate::target::TargetKind;

impl Invocation<'_> {
    pub(super) fn check_index(
        &self,
        ready: Ready,
        adjust: &dyn Fn(&mut Checked),
    ) -> Result<Attempt<RunReport>, Error> {
        let mut staged = IndexWatch::read(self.project.require_repo("--staged")?)?;
        let mut checked = Checked {
            hook: self.target.hook,
            ..staged.checked()?
        };
        adjust(&mut checked);
        if ready.snapshot.is_none() && !staged.can_run_in_place(ready.plan, &checked)? {
            return Ok(Attempt::NeedsSnapshot);
        }

        let staged = Mutex::new(staged);
        let after_hooks = |snapshot: Option<&git::Repo>| {
            gates_host::lock(&staged).after_hooks(ready.plan, &checked, snapshot)
        };

        let report = match ready.snapshot {
            Some(folder) => {
                self.in_snapshot(ready, folder, &checked, &|copy| after_hooks(Some(copy)))?
            }
            None => self.run_gates(ready, &checked, false, &|context, keys| {
                let report = pre_commit::run(context, keys, &checked)?;
                after_hooks(None)?;
                Ok(report)
            })?,
        };

        let is_outdated = report.exit_code == 0
            && gates_host::lock(&staged).is_outdated(&ready.lock.root, &report)?;
        Ok(if is_outdated {
            Attempt::Outdated
        } else {
            Attempt::Done(report)
        })
    }

    pub(super) fn in_place(&self, ready: Ready, checked: &Checked) -> Result<RunReport, Error> {
        let Ready { plan, lock, .. } = ready;
        let hooks = |context: &Context, keys: &PreCommit| pre_commit::run(context, keys, checked);
        let repo = if self.concerns_a_push(&plan.config) {
            self.project.repo().ok().flatten()
        } else {
            None
        };

        let Some((repo, Ok(tree))) = repo.map(|repo| (repo, repo.tree_of("HEAD"))) else {
            return self.run_gates(ready, checked, false, &hooks);
        };
        let is_clean =
            || clean_tree::committed_tree(repo).is_ok_and(|clean| clean.as_ref() == Some(&tree));

        let passes = self.passes(plan, &tree)?;
        passes.take_fingerprints();
        let mut stamps = None;
        if self.may_remember() && !passes.cover(&[]) {
            // First, so that no change can fall between the two.
            let taken = Stamps::take(repo)?;
            if is_clean() && clean_tree::has_wanted_submodules(repo, plan.config.checkout)? {
                stamps = Some(taken);
            }
        }

        let report = self.run_gates(ready, checked, stamps.is_some(), &hooks)?;

        // A hook that fixes a file fails, and leaves the tree changed.
        if report.exit_code == 1 && (stamps.is_some() || is_clean()) {
            passes.record_failures(&report.gates)?;
        }

        if let Some(stamps) = stamps
            && stamps.first_change(&lock.root, &report.gates).is_none()
            && is_clean()
        {
            self.remember(&passes, repo, &report, checked);
        }
        Ok(report)
    }

    pub(super) fn in_snapshot(
        &self,
        ready: Ready,
        folder: &Path,
        checked: &Checked,
        after_hooks: &(dyn Fn(&git::Repo) -> std::io::Result<()> + Sync),
    ) -> Result<RunReport, Error> {
        let plan = ready.plan;
        let repo = self.project.require_repo("a snapshot")?;
        let events = self.events();
        let checkout = plan.config.checkout;
        let (head, tree) = match &self.target.kind {
            TargetKind::Commit { id, tree, .. } => (Some(id.clone()), tree.clone()),
            TargetKind::Staged | TargetKind::WorkingTree => {
                (repo.resolve("HEAD")?, repo.staged_tree()?)
            }
        };

        let content = self.target.content();
        let what = if content == snapshot::Content::Index {
            "the index".to_owned()
        } else {
            self.target.describe()
        };

        events.info(format!(
            "checking {what} in a snapshot, apart from your files"
        ));
        if self.options.force {
            snapshot::distrust(folder)?;
        }

        let copy = events.span(None, Work::Snapshot, || {
            snapshot::prepare(repo, folder, content, head.as_deref(), &tree, plan, events)
        })?;
        let is_commit = matches!(self.target.kind, TargetKind::Commit { .. })
            && !self.project.has_config_override()
            && !self.target.is_lint();
        let passes = self.passes(plan, &tree)?;
        if is_commit {
            passes.take_fingerprints();
        }

        let has_hooks = plan.running_gates().any(|gate| gate.runs_pre_commit());
        let hook_steps = has_hooks
            .then(|| HookSteps::new(repo, &copy, content))
            .transpose()?;
        let report = self.run_gates(ready, checked, is_commit, &|context, keys| {
            let run = || pre_commit::run(context, keys, checked);
            let report = hook_steps
                .as_ref()
                .map_or_else(run, |steps| steps.run(context, run))?;
            after_hooks(&copy)?;
            Ok(report)
        })?;
        hook_steps.map(HookSteps::finish).transpose()?;
        if report
            .gates
            .values()
            .any(|gate| gate.provenance.doubt.is_some())
        {
            snapshot::distrust(folder)?;
        }

        if is_commit {
            passes.record_failures(&report.gates)?;
        }
        if is_commit && self.may_remember() && clean_tree::has_wanted_submodules(&copy, checkout)? {
            self.remember(&passes, &copy, &report, checked);
        }
        Ok(report)
    }

    fn run_gates(
        &self,
        ready: Ready,
        checked: &Checked,
        keeps_passes: bool,
        hooks: &PreCommitAction,
    ) -> Result<RunReport, Error> {
        let Ready {
            plan,
            lock,
            snapshot,
        } = ready;
        let hook_files = self
            .target
            .hook_files(self.project, &plan.config, checked)?;
        let kind = RunKind {
            hook_files,
            keeps_passes,
            is_in_snapshot: snapshot.is_some(),
        };
        let hooks_run_alone = snapshot.is_some() || checked.accepts_staged_fixes;
        Ok(self.project.engine.run(
            plan,
            lock,
            Options {
                kind,
                hooks_run_alone,
                ..self.options
            },
            hooks,
        )?)
    }
}
