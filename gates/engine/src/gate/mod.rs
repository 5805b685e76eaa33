//! One job, from its gate's condition to the end of its cleanup.
//!
//! [`GateRun::run`] evaluates the condition, `reuse` looks for an earlier result, and `resources`
//! takes what the steps need. Then the steps run, and after them the cleanup.

mod resources;
mod reuse;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gates_config::Gate;
use gates_config::eval::{Captures, Scope, Status};
use gates_config::plan::{Job, Plan};
use gates_exec::events::{Cause, Event, Level, Outcome, StepKind, Work};
use gates_exec::executor::Executor;
use gates_exec::step::{Failure, PreCommitAction};
use gates_host::{clock, files, lock};
use gates_reuse::GateReport;
use gates_reuse::record::Touch;
use gates_reuse::results::{KeyContribution, PendingResult, Provenance, Started, Upstream};
use tracing::debug;

use super::artifacts;
use super::caches::Caches;
use super::cause;
use super::cleanup::journal::PendingCleanup;
use super::cleanup::{self, CleanupOutcome};
use super::job_slots::Reservation;
use super::state::Run;
use super::steps::StepRunner;
use super::timeout::{Mode, Timeout};

#[derive(Debug, thiserror::Error)]
#[error("nothing matches the artifact `{glob}`")]
struct MissingArtifact {
    glob: String,
}

#[derive(Debug, thiserror::Error)]
#[error("an artifact holds a secret")]
struct SecretInArtifact;

/// What a gate hands back to the run's loop.
pub(super) struct JobResult {
    pub report: GateReport,
    /// The gate's own captures, by their keys.
    pub captures: Captures,
    /// The id of the image that the gate ran in.
    pub image: Option<String>,
    /// What the gate adds to the keys of the gates that need it. Known only if the gate found
    /// nothing changed and touched no file.
    pub unchanged: Option<KeyContribution>,
    /// The gate's result, if it is not in the stores yet.
    pub pending_result: Option<PendingResult>,
}

impl JobResult {
    pub fn from_outcome(outcome: Outcome) -> JobResult {
        JobResult {
            report: GateReport::of(outcome),
            captures: Captures::new(),
            image: None,
            unchanged: None,
            pending_result: None,
        }
    }
}

struct GateOutcome {
    outcome: Outcome,
    /// Why no step ran.
    reason: Option<String>,
    failures: Vec<Cause>,
}

impl GateOutcome {
    fn without_steps(outcome: Outcome, reason: impl fmt::Display) -> GateOutcome {
        GateOutcome {
            outcome,
            reason: Some(reason.to_string()),
            failures: Vec::new(),
        }
    }

    /// The first failure decides, so that cleanup never hides it.
    fn after(failures: Vec<Cause>) -> GateOutcome {
        let outcome = match failures.first() {
            None => Outcome::Passed,
            Some(first) if first.phase == StepKind::Cleanup => Outcome::Failed,
            Some(first) => first.outcome,
        };
        GateOutcome {
            outcome,
            reason: None,
            failures,
        }
    }
}

/// The state of one job, which the thread that runs it owns.
pub(super) struct GateRun<'a> {
    run: &'a Run,
    caches: &'a Caches<'a>,
    plan: &'a Plan,
    /// The job's index in the plan.
    index: usize,
    job: &'a Job,
    /// The run's scope in the job's cell. It lacks the compiler cache's variables, which change no
    /// result.
    scope: Scope,
    upstream: Arc<Upstream>,
    steps: StepRunner<'a>,
    /// For a gate that reads `jobs`.
    job_slots: Option<Reservation<'a>>,

    // The rest is gathered for the `JobResult`.
    image: Option<String>,
    unchanged: Option<KeyContribution>,
    pending_result: Option<PendingResult>,
    provenance: Provenance,
    users_builds: Vec<String>,
    touched: Vec<Touch>,
    artifacts: Vec<String>,
}

impl<'a> GateRun<'a> {
    pub fn new(
        run: &'a Run,
        caches: &'a Caches<'a>,
        pre_commit: &'a PreCommitAction<'a>,
        index: usize,
        plan: &'a Plan,
        scope: Scope,
        upstream: Arc<Upstream>,
    ) -> GateRun<'a> {
        let job = &plan.jobs[index];
        let mut steps = StepRunner::new(run, index, job.label.clone(), Some(pre_commit));
        let scope = scope.in_cell(job.cell.as_ref());
        let job_slots = if scope.config.reads_jobs(job.gate) {
            steps.gate_with_jobs = Some(job.gate);
            Some(run.job_slots.reserve())
        } else {
            None
        };

        GateRun {
            run,
            caches,
            plan,
            index,
            job,
            scope,
            upstream,
            steps,
            job_slots,
            image: None,
            unchanged: None,
            pending_result: None,
            provenance: Provenance::default(),
            users_builds: Vec::new(),
            touched: Vec::new(),
            artifacts: Vec::new(),
        }
    }

    /// Runs the job to its end. Whatever goes wrong, a panic too, is in the result.
    pub fn run(mut self) -> JobResult {
        let started = clock::now();
        let config = self.scope.config.clone();
        let gate = config.gate(self.job.gate);

        let ending = match cause::catch_bug(|| self.run_and_report_artifacts(gate)) {
            Ok(ending) => ending,
            Err(mut failure) => {
                // Work that a cancel stopped fails in its own way.
                if let Err(why) = self.run.cancel.check() {
                    failure = Failure::Stopped(why);
                }

                let cause = self
                    .steps
                    .failure_outside_steps(&self.scope, &gate.span, failure);
                GateOutcome::after(vec![cause])
            }
        };

        JobResult {
            report: self.announce_end(started, ending),
            captures: self.steps.captures,
            image: self.image,
            unchanged: self.unchanged,
            pending_result: self.pending_result,
        }
    }

    /// Runs `[cleanup]`, whose steps are all cleanup steps. `status` is the run's so far.
    pub fn run_as_cleanup(mut self, pending: PendingCleanup, status: Status) -> GateReport {
        let started = clock::now();
        self.announce_start(&self.job.decision);

        let scope = self.scope_with_compiler_cache();
        let outcome = cleanup::run_cleanup(&mut self.steps, &scope, self.job.gate, pending, status);
        let ending = match outcome {
            CleanupOutcome::Ran(failures) => GateOutcome::after(failures),
            CleanupOutcome::RuledOut(condition) => {
                GateOutcome::without_steps(Outcome::Skipped, condition)
            }
            CleanupOutcome::NothingToClean(missing) => {
                GateOutcome::without_steps(Outcome::Skipped, missing)
            }
        };

        self.announce_end(started, ending)
    }

    fn run_and_report_artifacts(&mut self, gate: &Gate) -> Result<GateOutcome, Failure> {
        lock(&self.run.cell_artifacts).note_start(&self.job.label);
        let ending = self.skip_reuse_or_run(gate)?;

        // A gate that was skipped or cached still has its reservation, and others wait for that.
        self.job_slots = None;

        match ending.outcome {
            Outcome::Passed | Outcome::Cached => self.report_artifacts(gate)?,
            // A test's report matters most after a failure. A missing one is no second failure.
            Outcome::Failed | Outcome::TimedOut => {
                if let Err(failure) = self.report_artifacts(gate) {
                    debug!("{} failed, and lacks artifacts: {failure}", self.job.label);
                }
            }
            // The cell's earlier gates may have removed a file that this one would have made again.
            Outcome::Skipped => {
                let none = BTreeSet::new();
                let label = &self.job.label;
                artifacts::check_against_other_cells(self.run, self.plan, label, &none, &none)?;
            }
            _ => {}
        }
        Ok(ending)
    }

    fn skip_reuse_or_run(&mut self, gate: &Gate) -> Result<GateOutcome, Failure> {
        let outside = self.scope_with_compiler_cache().before_gate(gate)?;
        if let Some(condition) = outside.rules_out(gate.when.as_ref())? {
            debug!("{} is skipped: {condition}", self.job.label);
            return Ok(GateOutcome::without_steps(Outcome::Skipped, condition));
        }

        let inside = outside.enter(gate.settings())?;
        let executor = self.executor_for(gate, &inside)?;
        self.reuse_or_run(gate, &inside, executor)
    }

    /// The image is fetched at once, since its id is part of the key.
    fn executor_for(&mut self, gate: &Gate, inside: &Scope) -> Result<Executor, Failure> {
        let mut executor = Executor::for_gate(gate, inside, self.run.id)?;
        if executor.needs_setup() {
            self.image = self.steps.internal_step(Work::Image, inside, |context| {
                executor.fetch_image(context, gate)
            })?;
        }
        Ok(executor)
    }

    /// `outside` is the scope from which the gate is entered.
    fn run_steps_and_cleanup(
        &mut self,
        gate: &Gate,
        outside: &Scope,
        started: &Started,
    ) -> Result<GateOutcome, Failure> {
        let scope = outside.inside(gate)?;
        let timeout = scope.duration(gate.timeout.as_ref())?;
        let pending = self.register_cleanup(gate)?;

        self.steps.mode = Mode::Steps {
            gate_timeout: timeout.map(Timeout::of_gate),
        };
        let mut failures = Vec::new();
        let mut status = Status::Passed;
        if let Err(cause) = self.run_steps(gate, &scope, started) {
            status = cleanup::status_of(cause.outcome);
            failures.push(cause);
        }

        if let Some(pending) = pending {
            let id = self.job.gate;
            let outcome = cleanup::run_cleanup(&mut self.steps, outside, id, pending, status);
            failures.extend(outcome.failures());
        }

        Ok(GateOutcome::after(failures))
    }

    fn run_steps(&mut self, gate: &Gate, scope: &Scope, started: &Started) -> Result<(), Cause> {
        for (index, step) in gate.steps.iter().enumerate() {
            // A cancel is for the step to report.
            if index > 0
                && let Err(error) = started.before_next_step()
                && !self.run.cancel.is_stopped()
            {
                let span = &scope.config.gate(self.job.gate).span;
                return Err(self.steps.failure_outside_steps(scope, span, error.into()));
            }

            self.steps.run_step(scope, step, StepKind::Step)?;
        }
        Ok(())
    }

    fn register_cleanup(&self, gate: &Gate) -> Result<Option<PendingCleanup>, Failure> {
        if gate.cleanup.is_empty() {
            return Ok(None);
        }

        let scope = match &self.steps.gate_lease {
            Some(lease) => &lease.applied_to(&self.scope),
            None => &self.scope,
        };
        let pending = cleanup::register(self.run, scope, self.index, self.job)?;
        Ok(Some(pending))
    }

    fn report_artifacts(&mut self, gate: &Gate) -> Result<(), Failure> {
        let scope = self.steps.with_captures(&self.scope_with_compiler_cache());
        let declared = artifacts::declared(self.run, &scope, gate)?;
        let mut paths = declared.paths;
        paths.extend(artifacts::of_inner_runs(self.run, self.index, scope.root()));

        let leaks = artifacts::withhold_leaks(self.run, scope.root(), &mut paths)?;
        for leak in &leaks {
            let message = format!("an artifact of {} is withheld: {leak}", self.job.label);
            self.run.events.notice(Level::Error, message);
        }

        if !paths.is_empty() {
            let label = &self.job.label;
            self.run.events.span(Some(label), Work::Artifacts, || {
                artifacts::announce(self.run, &scope, label, &paths)
            })?;
            self.artifacts = paths
                .iter()
                .map(|path| files::shown(path, scope.root()))
                .collect();
        }

        if !leaks.is_empty() {
            return Err(Failure::error(SecretInArtifact));
        }

        let label = &self.job.label;
        artifacts::check_against_other_cells(self.run, self.plan, label, &paths, &declared.named)?;

        match declared.unmatched {
            Some(glob) => Err(Failure::error(MissingArtifact { glob })),
            None => Ok(()),
        }
    }

    fn scope_with_compiler_cache(&self) -> Scope {
        self.caches.of(self.job).with_compiler_cache(&self.scope)
    }

    fn announce_start(&self, reason: impl fmt::Display) {
        debug!("{} runs: {reason}", self.job.label);
        self.run.events.send(Event::GateStarted {
            label: self.job.label.clone(),
            reason: reason.to_string(),
        });
    }

    fn announce_end(&mut self, started: Duration, ending: GateOutcome) -> GateReport {
        let exit_code = ending.failures.first().and_then(|cause| cause.exit_code);

        // Such a gate has checked nothing. Its record and its key are still those of a pass.
        let no_tests = self
            .steps
            .has_found_no_test()
            .then_some("it reported no test");
        let (outcome, reason) = match self.job.why_no_step_runs().or(no_tests) {
            Some(why) if ending.outcome.is_ok() => (Outcome::Skipped, Some(why.to_owned())),
            _ => (ending.outcome, ending.reason),
        };
        self.run.events.send(Event::GateFinished {
            label: self.job.label.clone(),
            outcome,
            ms: clock::ms_since(started),
            reason,
            failures: ending.failures,
        });

        GateReport {
            outcome: ending.outcome,
            exit_code,
            partial: self.steps.partial,
            provenance: std::mem::take(&mut self.provenance),
            users_builds: std::mem::take(&mut self.users_builds),
            touched: std::mem::take(&mut self.touched),
            artifacts: std::mem::take(&mut self.artifacts),
        }
    }
}
