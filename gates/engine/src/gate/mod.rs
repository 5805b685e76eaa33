//! One gate, from its condition to the end of its cleanup.

mod reuse;

use gates_exec::step::ContainerCommands;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::artifacts::{self, Declared};
use super::attempt::{Mode, Timeout};
use super::caches::Caches;
use super::cause;
use super::cleanup::journal::PendingCleanup;
use super::cleanup::{self, CleanupOutcome};
use super::gpus::{Lease, LeaseRequest};
use super::job_shares::JobShare;
use super::state::Run;
use super::steps::StepRunner;
use gates_config::Gate;
use gates_config::eval::{Captures, Container, Scope, Status};
use gates_config::plan::Job;
use gates_exec::events::{Cause, Event, Outcome, StepKind, Work};
use gates_exec::step::{Failure, PreCommitAction};
use gates_host::{clock, files};
use gates_reuse::GateReport;
use gates_reuse::history::Touch;
use gates_reuse::results::{KeyContribution, Provenance, Upstream};

/// What a gate hands back to the run's loop.
pub(super) struct WorkerResult {
    pub report: GateReport,
    /// Its own, by their keys.
    pub captures: Captures,
    /// The id of its container's image.
    pub image: Option<String>,
    /// If it found nothing changed and touched no file: its share in the keys of the gates that need it.
    pub unchanged: Option<KeyContribution>,
}

impl WorkerResult {
    pub fn from_outcome(outcome: Outcome) -> WorkerResult {
        WorkerResult {
            report: GateReport::of(outcome),
            captures: Captures::new(),
            image: None,
            unchanged: None,
        }
    }
}

struct GateOutcome {
    outcome: Outcome,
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

pub(super) struct GateRun<'a> {
    run: &'a Run,
    caches: &'a Caches<'a>,
    index: usize,
    job: &'a Job,
    /// The run's, in the gate's cell. It lacks the compiler cache's variables, which change no result.
    scope: Scope,
    upstream: Arc<Upstream>,
    steps: StepRunner<'a>,
    /// For a gate that reads `jobs`.
    job_share: Option<JobShare<'a>>,
    image: Option<String>,
    unchanged: Option<KeyContribution>,
    provenance: Provenance,
    touched: Vec<Touch>,
    artifacts: Vec<String>,
}

impl<'a> GateRun<'a> {
    pub fn new(
        run: &'a Run,
        caches: &'a Caches<'a>,
        pre_commit: &'a PreCommitAction<'a>,
        index: usize,
        job: &'a Job,
        scope: Scope,
        upstream: Arc<Upstream>,
    ) -> GateRun<'a> {
        let steps = StepRunner::new(run, index, job.label.clone(), Some(pre_commit));
        let scope = scope.in_cell(job.cell.as_ref());
        let job_share = if scope.config.reads_jobs(job.gate) {
            Some(run.job_shares.announce())
        } else {
            None
        };

        GateRun {
            job_share,
            run,
            caches,
            index,
            job,
            scope,
            upstream,
            steps,
            image: None,
            unchanged: None,
            provenance: Provenance::default(),
            touched: Vec::new(),
            artifacts: Vec::new(),
        }
    }

    pub fn run(mut self) -> WorkerResult {
        let started = clock::now();
        let config = self.scope.config.clone();
        let gate = config.gate(self.job.gate);
        let ending = cause::catch_bug(|| {
            let ending = self.skip_reuse_or_run(gate)?;

            // A gate that was skipped or cached has not said so yet.
            drop(self.job_share.take());
            match ending.outcome {
                Outcome::Passed | Outcome::Cached => self.report_artifacts(gate)?,
                // A test's report matters most then, and what is missing is no second failure.
                Outcome::Failed | Outcome::TimedOut => drop(self.report_artifacts(gate)),
                _ => {}
            }
            Ok(ending)
        });
        let ending = ending.unwrap_or_else(|failure| {
            // Work that a cancel stopped fails in its own way.
            let failure = self
                .run
                .cancel
                .check()
                .map_or_else(Failure::Stopped, |()| failure);
            GateOutcome::after(vec![self.steps.failure_outside_steps(
                &self.scope,
                &gate.span,
                failure,
            )])
        });
        let report = self.announce_end(started, ending);
        WorkerResult {
            report,
            captures: self.steps.captures,
            image: self.image,
            unchanged: self.unchanged,
        }
    }

    /// For `[cleanup]`, whose steps are all cleanup steps.
    pub fn run_as_cleanup(mut self, pending: PendingCleanup, status: Status) -> GateReport {
        let started = clock::now();
        self.announce_start(&self.job.decision);
        let scope = self.caches.of(self.job).with_compiler_cache(&self.scope);
        let ending =
            match cleanup::run_cleanup(&mut self.steps, &scope, self.job.gate, pending, status) {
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

    fn announce_start(&self, reason: impl fmt::Display) {
        self.run.events.send(Event::GateStarted {
            label: self.job.label.clone(),
            reason: reason.to_string(),
        });
    }

    fn announce_end(
        &mut self,
        started: Duration,
        GateOutcome {
            outcome,
            reason,
            failures,
        }: GateOutcome,
    ) -> GateReport {
        let label = self.job.label.clone();
        let ms = clock::ms_since(started);
        let exit_code = failures.first().and_then(|cause| cause.exit_code);
        self.run.events.send(Event::GateFinished {
            label,
            outcome,
            ms,
            reason,
            failures,
        });
        let provenance = std::mem::take(&mut self.provenance);
        let touched = std::mem::take(&mut self.touched);
        GateReport {
            outcome,
            exit_code,
            partial: self.steps.partial,
            provenance,
            touched,
            artifacts: std::mem::take(&mut self.artifacts),
        }
    }

    fn skip_reuse_or_run(&mut self, gate: &Gate) -> Result<GateOutcome, Failure> {
        let outside = self
            .caches
            .of(self.job)
            .with_compiler_cache(&self.scope)
            .before_gate(gate)?;
        if let Some(condition) = outside.rules_out(gate.when.as_ref())? {
            return Ok(GateOutcome::without_steps(Outcome::Skipped, condition));
        }

        let inside = outside.enter(gate.settings())?;
        let mut container = None;
        if let Some(keys) = &gate.container {
            // The image comes first, since its id is part of the key.
            let named = container.insert(self.steps.name_container(&inside)?);
            self.image = Some(
                self.steps
                    .internal_step(Work::Image, &inside, |context| named.image(context, keys))?,
            );
        }

        self.reuse_or_run(gate, container)
    }

    fn run_steps(
        &mut self,
        gate: &Gate,
        container: Option<Container>,
    ) -> Result<GateOutcome, Failure> {
        let caches = self.caches.of(self.job);
        if !gate.only_checks() {
            caches.start_compiler_cache(&mut self.steps);
        }
        if gate.wraps_compilers() {
            self.steps.launcher = caches.launcher();
        }

        let mut outside = caches.with_compiler_cache(&self.scope);
        if let Some(count) = outside.before_gate(gate)?.gpu_count(gate.gpus.as_ref())? {
            let name = container.as_ref().map(|container| container.name.as_str());
            let request = LeaseRequest {
                run: self.run,
                label: &self.job.label,
                container: name,
                cancel: &self.run.cancel,
                is_for_a_step: false,
            };
            outside = self
                .steps
                .gate_lease
                .insert(Lease::take(request, &outside, count)?)
                .applied_to(&outside);
        }

        artifacts::ask_inner_runs(self.run, self.index, &mut outside.environment.variables);
        let (Some(mut container), Some(keys)) = (container, &gate.container) else {
            return self.steps_and_cleanup(gate, &outside);
        };

        self.run.guardian.ensure_started()?;
        self.run
            .journal
            .register_container(&self.job.label, &container)?;
        let ending = self
            .start_container(&mut container, gate, keys, &outside.inside(gate)?)
            .and_then(|()| {
                outside.environment.container = Some(Arc::new(container.clone()));
                self.steps_and_cleanup(gate, &outside)
            });
        if !self.run.remove_container(&container, self.scope.env())
            && let Some(lease) = &mut self.steps.gate_lease
        {
            lease.abandon();
        }
        ending
    }

    fn start_container(
        &mut self,
        container: &mut Container,
        gate: &Gate,
        keys: &gates_config::ContainerKeys,
        scope: &Scope,
    ) -> Result<(), Failure> {
        let (folder, variables) = self.caches.of(self.job).for_container();
        let image = self.image.as_deref().unwrap_or_default();

        // A step's lease comes later, so the container must have every GPU that the step might get.
        let mut gpus = scope.environment.leased_gpus.clone();
        if gpus.is_none() && gate.leases_gpus() {
            gpus = Some(scope.facts().gpus.uuids());
        }

        self.steps.internal_step(Work::Container, scope, |context| {
            container.create(context, keys, image, folder, gpus.as_deref())?;
            container.start(context, variables)?;
            if gate.wraps_compilers() {
                container.wrap_compilers(context)
            } else {
                Ok(())
            }
        })
    }

    fn steps_and_cleanup(&mut self, gate: &Gate, outside: &Scope) -> Result<GateOutcome, Failure> {
        let scope = outside.inside(gate)?;
        let timeout = scope.duration(gate.timeout.as_ref())?;
        let mut pending = None;
        if !gate.cleanup.is_empty() {
            let leased = self
                .steps
                .gate_lease
                .as_ref()
                .map(|lease| lease.applied_to(&self.scope));
            pending = Some(cleanup::register(
                self.run,
                leased.as_ref().unwrap_or(&self.scope),
                self.index,
                self.job,
            )?);
        }

        self.steps.mode = Mode::Steps {
            gate_timeout: timeout.map(Timeout::of_gate),
        };
        let mut failures = Vec::from_iter(
            self.steps
                .run_steps(&scope, &gate.steps, StepKind::Step)
                .err(),
        );
        if let Some(pending) = pending {
            let status = cleanup::status_of(
                failures
                    .first()
                    .map_or(Outcome::Passed, |cause| cause.outcome),
            );
            failures.extend(
                cleanup::run_cleanup(&mut self.steps, outside, self.job.gate, pending, status)
                    .failures(),
            );
        }

        Ok(GateOutcome::after(failures))
    }

    fn report_artifacts(&mut self, gate: &Gate) -> Result<(), Failure> {
        let scope = self
            .steps
            .with_captures(&self.caches.of(self.job).with_compiler_cache(&self.scope));
        let Declared {
            mut paths,
            unmatched,
        } = artifacts::declared(self.run, &scope, gate)?;
        paths.append(&mut artifacts::of_inner_runs(
            self.run,
            self.index,
            scope.root(),
        ));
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

        match unmatched {
            Some(glob) => Err(Failure::Error(format!(
                "nothing matches the artifact `{glob}`"
            ))),
            None => Ok(()),
        }
    }
}
