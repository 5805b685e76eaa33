//! Running the gates: in the working tree, for the index, and in a snapshot.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use gates_engine::{Options, RunReport};
use gates_exec::events::Work;
use gates_exec::step::PreCommitAction;
use gates_host::git::Repo;
use gates_host::stamp::KnownStamps;
use gates_host::{files, lock};
use gates_reuse::results::RunKind;
use hooks::snapshot::{self, Content, HookSteps, WorkingTree};
use hooks::{HookInput, pre_commit};
use tracing::debug;

use super::index_watch::IndexWatch;
use super::passes::Remember;
use super::users_build::limit_to_tracked_files;
use super::{Adjust, CheckOutcome, CheckoutForHosts, Invocation, Ready};
use crate::error::Error;
use crate::exit_code;
use crate::target::{TargetKind, hook_files_digest};

/// Is called in a snapshot after each `pre-commit` step, with the snapshot's repository.
type AfterHooks<'a> = &'a (dyn Fn(&Repo) -> io::Result<()> + Sync);

impl Invocation<'_> {
    pub(super) fn check_target(&self, ready: Ready, adjust: Adjust) -> Result<CheckOutcome, Error> {
        if ready.snapshot.is_none()
            && let Some(builds) = self.known_users_builds(&ready.lock.home, ready.plan)
        {
            return Ok(CheckOutcome::RestsOn(builds));
        }
        if let TargetKind::Staged = self.target.kind {
            return self.check_index(ready, adjust);
        }

        let mut hook_input = self.target.hook_input(self.project)?;
        adjust(&mut hook_input);
        if !ready.users_builds.is_empty()
            && let Some(repo) = self.project.repo()?
        {
            limit_to_tracked_files(&mut hook_input, repo)?;
        }

        let report = match ready.snapshot {
            Some(folder) => self.in_snapshot(ready, folder, &hook_input, &|_| Ok(()))?,
            None => self.in_working_tree(ready, &hook_input)?,
        };
        Ok(self.conclude(ready.plan, report))
    }

    fn check_index(&self, ready: Ready, adjust: Adjust) -> Result<CheckOutcome, Error> {
        let plan = ready.plan;
        let mut index = IndexWatch::read(self.project.require_repo("--staged")?)?;
        let mut hook_input = HookInput {
            hook: self.target.hook,
            ..index.hook_input()?
        };
        if plan.only_checks() {
            hook_input.known_stamps = KnownStamps::remembering();
        }
        adjust(&mut hook_input);

        if ready.snapshot.is_none() && !index.can_run_in_place(plan, &hook_input)? {
            debug!("the working tree differs from the index, so that is checked in a snapshot");
            return Ok(CheckOutcome::NeedsSnapshot);
        }

        let index = Mutex::new(index);
        let report = match ready.snapshot {
            Some(folder) => self.in_snapshot(ready, folder, &hook_input, &|copy| {
                lock(&index).after_hooks(plan, &hook_input, Some(copy))
            })?,
            None => self.run_gates(ready, &hook_input, Remember::Nothing, &|context, keys| {
                let report = pre_commit::run(context, keys, &hook_input)?;
                lock(&index).after_hooks(plan, &hook_input, None)?;
                Ok(report)
            })?,
        };

        let has_passed = report.exit_code == exit_code::PASSED;
        let known = &hook_input.known_stamps;
        if has_passed && lock(&index).is_outdated(&ready.lock.root, &report, known)? {
            return Ok(CheckOutcome::Outdated);
        }
        Ok(self.conclude(plan, report))
    }

    fn in_working_tree(&self, ready: Ready, hook_input: &HookInput) -> Result<RunReport, Error> {
        let hooks: &PreCommitAction = &|context, keys| pre_commit::run(context, keys, hook_input);

        let passes = self.start_passes_in_working_tree(ready.plan)?;
        let report = self.run_gates(ready, hook_input, passes.remember(), hooks)?;
        if report.users_builds().is_empty() {
            self.finish_passes(passes, ready, &report, hook_input)?;
        }
        Ok(report)
    }

    fn in_snapshot(
        &self,
        ready: Ready,
        folder: &Path,
        hook_input: &HookInput,
        after_hooks: AfterHooks,
    ) -> Result<RunReport, Error> {
        let plan = ready.plan;
        let checkout = self.working_tree(&ready.lock.home, ready.users_builds)?;
        let copy = self.events().span(None, Work::Snapshot, || {
            self.prepare_snapshot(&checkout, folder, ready, &hook_input.known_stamps)
        })?;

        let content = self.content(ready.users_builds);
        let passes = self.start_passes_in_snapshot(plan, &copy, content)?;

        let mut hook_steps = None;
        if plan.running_gates().any(|gate| gate.runs_pre_commit()) {
            let repo = self.project.require_repo("a `pre-commit` step")?;
            hook_steps = Some(HookSteps::new(
                repo,
                &copy,
                content,
                &hook_input.known_stamps,
            )?);
        }

        let started = files::file_clock();
        let report = self.run_gates(ready, hook_input, passes.remember(), &|context, keys| {
            let report = match &hook_steps {
                Some(steps) => steps.run(context, || pre_commit::run(context, keys, hook_input))?,
                None => pre_commit::run(context, keys, hook_input)?,
            };
            after_hooks(&copy)?;
            Ok(report)
        })?;

        if let Some(steps) = hook_steps {
            steps.finish()?;
        }

        // The user asked for a run in place, and expects its artifacts there.
        if !ready.users_builds.is_empty() && !checkout.owner.cancel.is_stopped() {
            let artifacts = report.artifacts.values().flatten().cloned().collect();
            snapshot::return_artifacts(&checkout, &copy, &artifacts, started)?;
        }

        self.finish_passes(passes, ready, &report, hook_input)?;
        Ok(report)
    }

    /// Makes `folder` hold the target, and returns the repository there.
    fn prepare_snapshot(
        &self,
        checkout: &WorkingTree,
        folder: &Path,
        ready: Ready,
        known: &KnownStamps,
    ) -> Result<Repo, Error> {
        if self.content(ready.users_builds) == Content::WorkingTree {
            return Ok(snapshot::prepare_working_tree(checkout, folder)?);
        }

        let repo = self.project.require_repo("a snapshot")?;
        let events = self.events();
        if ready.users_builds.is_empty() {
            let what = match self.target.commit() {
                Some(_) => self.target.to_string(),
                None => "the index".to_owned(),
            };
            events.info(format!(
                "checking {what} in a snapshot, apart from your files"
            ));
        }

        let plan = ready.plan;
        Ok(match self.target.commit() {
            Some(commit) => {
                snapshot::prepare_commit(repo, folder, &commit.id, &commit.tree, plan, events)?
            }
            None => snapshot::prepare_index(repo, folder, plan, known, events)?,
        })
    }

    fn run_gates(
        &self,
        ready: Ready,
        hook_input: &HookInput,
        remember: Remember,
        hooks: &PreCommitAction,
    ) -> Result<RunReport, Error> {
        let is_in_snapshot = ready.snapshot.is_some();
        let options = Options {
            kind: RunKind {
                hook_files: hook_files_digest(self.project, &ready.plan.config, hook_input)?,
                keeps_passes: remember == Remember::Passes,
                is_in_snapshot,
                ..self.options.kind
            },
            hooks_run_alone: is_in_snapshot || hook_input.accepts_staged_fixes,
            ..self.options
        };

        let mut checkout = CheckoutForHosts::new(self.project, &ready.lock.root, &ready.lock.home);
        if matches!(self.target.kind, TargetKind::WorkingTree) {
            checkout.users_builds = ready.users_builds;
        } else {
            checkout = checkout.of_its_index();
        }

        let engine = self.project.engine;
        Ok(engine.run(ready.plan, ready.lock, options, hooks, &checkout)?)
    }
}
