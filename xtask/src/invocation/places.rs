//! Running the gates: in the working tree, for the index, and in a snapshot.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use gates_engine::{Options, RunReport};
use gates_exec::events::Work;
use gates_exec::step::PreCommitAction;
use gates_host::git::Repo;
use gates_host::lock;
use gates_reuse::clean_tree::{self, Stamps};
use gates_reuse::results::RunKind;
use hooks::snapshot::{self, HookSteps};
use hooks::{HookInput, pre_commit};
use tracing::debug;

use super::index_watch::IndexWatch;
use super::{Adjust, CheckOutcome, Invocation, Ready};
use crate::error::Error;
use crate::exit_code;
use crate::target::{TargetKind, hook_files_digest};

/// Is called in a snapshot after each `pre-commit` step, with the snapshot's repository.
type AfterHooks<'a> = &'a (dyn Fn(&Repo) -> io::Result<()> + Sync);

/// Whether the run's passes may be remembered for a push. The engine then observes more.
#[derive(Clone, Copy, PartialEq)]
enum Remember {
    Passes,
    Nothing,
}

impl Invocation<'_> {
    pub(super) fn check_target(&self, ready: Ready, adjust: Adjust) -> Result<CheckOutcome, Error> {
        if let TargetKind::Staged = self.target.kind {
            return self.check_index(ready, adjust);
        }

        let mut hook_input = self.target.hook_input(self.project)?;
        adjust(&mut hook_input);

        let report = match ready.snapshot {
            Some(folder) => self.in_snapshot(ready, folder, &hook_input, &|_| Ok(()))?,
            None => self.in_working_tree(ready, &hook_input)?,
        };
        Ok(CheckOutcome::Done(self.conclude(ready.plan, &report)))
    }

    fn check_index(&self, ready: Ready, adjust: Adjust) -> Result<CheckOutcome, Error> {
        let plan = ready.plan;
        let mut index = IndexWatch::read(self.project.require_repo("--staged")?)?;
        let mut hook_input = HookInput {
            hook: self.target.hook,
            ..index.hook_input()?
        };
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
        if has_passed && lock(&index).is_outdated(&ready.lock.root, &report)? {
            return Ok(CheckOutcome::Outdated);
        }
        Ok(CheckOutcome::Done(self.conclude(plan, &report)))
    }

    /// If the working tree holds just HEAD from start to end, the run counts for that commit.
    fn in_working_tree(&self, ready: Ready, hook_input: &HookInput) -> Result<RunReport, Error> {
        let plan = ready.plan;
        let hooks: &PreCommitAction = &|context, keys| pre_commit::run(context, keys, hook_input);

        let head = if self.concerns_a_push(&plan.config) {
            self.head_tree()
        } else {
            None
        };
        let Some((repo, tree)) = head else {
            return self.run_gates(ready, hook_input, Remember::Nothing, hooks);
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

        let remember = if stamps.is_some() {
            Remember::Passes
        } else {
            Remember::Nothing
        };
        let report = self.run_gates(ready, hook_input, remember, hooks)?;

        // A hook that fixes a file fails and leaves the tree changed, so a clean start is enough.
        if report.exit_code == exit_code::FAILED && (stamps.is_some() || holds_just(repo, &tree)) {
            passes.record_failures(&report.gates)?;
        }

        if let Some(stamps) = stamps {
            if let Some(path) = stamps.first_change(&ready.lock.root, &report.gates) {
                debug!(
                    "no pass is remembered, since {} changed during the run",
                    path.display()
                );
            } else if holds_just(repo, &tree) {
                self.remember(&passes, repo, &report, hook_input);
            }
        }
        Ok(report)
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

    fn in_snapshot(
        &self,
        ready: Ready,
        folder: &Path,
        hook_input: &HookInput,
        after_hooks: AfterHooks,
    ) -> Result<RunReport, Error> {
        let plan = ready.plan;
        let repo = self.project.require_repo("a snapshot")?;
        let (copy, tree) = self.prepare_snapshot(repo, folder, ready)?;

        let counts_for_a_push = self.target.commit().is_some()
            && !self.project.has_config_override()
            && !self.target.is_lint();
        let passes = self.passes(plan, &tree)?;
        let mut remember = Remember::Nothing;
        if counts_for_a_push {
            passes.take_fingerprints();
            remember = Remember::Passes;
        }

        let mut hook_steps = None;
        if plan.running_gates().any(|gate| gate.runs_pre_commit()) {
            hook_steps = Some(HookSteps::new(repo, &copy, self.target.content())?);
        }

        let report = self.run_gates(ready, hook_input, remember, &|context, keys| {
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
        if report
            .gates
            .values()
            .any(|gate| gate.provenance.doubt.is_some())
        {
            debug!("the snapshot may hold stale files, and is emptied before its next use");
            snapshot::invalidate(folder)?;
        }

        if counts_for_a_push {
            passes.record_failures(&report.gates)?;
            if self.may_remember()
                && clean_tree::has_wanted_submodules(&copy, plan.config.checkout)?
            {
                self.remember(&passes, &copy, &report, hook_input);
            }
        }
        Ok(report)
    }

    /// Makes `folder` hold the target. Returns the repository there, and the id of its tree.
    fn prepare_snapshot(
        &self,
        repo: &Repo,
        folder: &Path,
        ready: Ready,
    ) -> Result<(Repo, String), Error> {
        let events = self.events();
        let (head, tree) = match self.target.commit() {
            Some(commit) => (Some(commit.id.clone()), commit.tree.clone()),
            None => (repo.resolve("HEAD")?, repo.staged_tree()?),
        };

        let what = match self.target.commit() {
            Some(_) => self.target.to_string(),
            None => "the index".to_owned(),
        };
        events.info(format!(
            "checking {what} in a snapshot, apart from your files"
        ));

        if self.options.force {
            snapshot::invalidate(folder)?;
        }

        let content = self.target.content();
        let copy = events.span(None, Work::Snapshot, || {
            snapshot::prepare(
                repo,
                folder,
                content,
                head.as_deref(),
                &tree,
                ready.plan,
                events,
            )
        })?;
        Ok((copy, tree))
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

        let report = self
            .project
            .engine
            .run(ready.plan, ready.lock, options, hooks)?;
        Ok(report)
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
