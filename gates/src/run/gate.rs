//! One gate, from its condition to the end of its cleanup.

use std::time::Duration;

use super::Run;
use super::journal::PendingCleanup;
use super::steps::{Limit, Runner};
use crate::cache::results::Lookup;
use crate::config::Gate;
use crate::eval::{EvalError, Scope, Status};
use crate::events::{Cause, Event, Outcome, StepKind};
use crate::host::file_set::FileSet;
use crate::host::{files, hash};
use crate::plan::Job;
use crate::step::Failure;

/// How a gate ended.
struct Ending {
    outcome: Outcome,
    reason: Option<String>,
    failures: Vec<Cause>,
}

impl Ending {
    fn skipped(reason: String) -> Ending {
        Ending { outcome: Outcome::Skipped, reason: Some(reason), failures: Vec::new() }
    }

    /// The first failure decides, so that cleanup never hides it.
    fn after(failures: Vec<Cause>) -> Ending {
        let outcome = match failures.first() {
            None => Outcome::Passed,
            Some(first) if first.phase == StepKind::Cleanup => Outcome::Failed,
            Some(first) => first.outcome,
        };
        Ending { outcome, reason: None, failures }
    }
}

impl Run<'_> {
    pub(super) fn gate(&self, index: usize, job: &Job) -> Outcome {
        let started = self.session.watch.now();
        let gate = self.scope.config.gate(job.gate);
        let mut runner = Runner::new(self, index, job.label.clone());
        let ending = self.attempt(index, job, &mut runner).and_then(|ending| self.with_artifacts(job, ending));
        let ending =
            ending.unwrap_or_else(|failure| Ending::after(vec![runner.cause_outside_steps(&gate.span, failure)]));
        self.finish(job, started, ending)
    }

    /// `[cleanup]`, whose steps are all cleanup steps.
    pub(super) fn closing_gate(&self, index: usize, job: &Job, debt: PendingCleanup, status: Status) -> Outcome {
        let started = self.session.watch.now();
        self.session.events.send(Event::GateStarted { label: job.label.clone(), reason: job.decision.to_string() });
        let ending = match self.settle(debt, job.gate, status, &mut Runner::new(self, index, job.label.clone())) {
            Ok(failures) => Ending::after(failures),
            Err(reason) => Ending::skipped(reason),
        };
        self.finish(job, started, ending)
    }

    /// The scope inside a gate, or the reason why its condition rules it out.
    pub(super) fn enter(&self, scope: &Scope, gate: &Gate) -> Result<Result<Scope, String>, EvalError> {
        let outside = self.with_captures(scope).before_gate(gate)?;
        match outside.rules_out(gate.when.as_ref())? {
            Some(reason) => Ok(Err(reason.to_string())),
            None => outside.enter(gate.settings()).map(Ok),
        }
    }

    fn attempt(&self, index: usize, job: &Job, runner: &mut Runner) -> Result<Ending, Failure> {
        let gate = self.scope.config.gate(job.gate);
        let mut lease = match self.enter(&self.base_scope().in_cell(job.cell.as_ref()), gate)? {
            Ok(scope) => self.lease(gate, &scope, runner)?,
            Err(reason) => return Ok(Ending::skipped(reason)),
        };
        if let Some((caches, lease)) = self.caches.zip(lease.as_ref()) {
            crate::host::lock(&caches.results.images).insert(job.label.clone(), lease.image.clone());
        }
        // The key is made without the compiler cache's variables, which change no result.
        let keyed = self.with_captures(&self.scope).in_cell(job.cell.as_ref());
        let (reason, key) = match self.consult(job, &keyed, runner)? {
            Some(Lookup::Reuse { reason, .. }) => {
                return Ok(Ending { outcome: Outcome::Cached, reason: Some(reason), failures: Vec::new() });
            }
            Some(Lookup::Run { reason, key }) => (reason, key),
            None => (job.decision.to_string(), None),
        };
        self.session.events.send(Event::GateStarted { label: job.label.clone(), reason });
        self.start_compiler_cache(job, runner);
        let mut scope = self.base_scope().in_cell(job.cell.as_ref()).inside(gate)?;
        self.start_container(lease.as_mut(), gate, &mut scope, runner)?;
        runner.container = scope.environment.container.clone();
        let ending = self.work(index, job, &scope, runner)?;
        drop(lease);
        if let Some(key) = key.filter(|_| ending.outcome == Outcome::Passed && !runner.tolerated) {
            self.record(job, &keyed, &key, runner);
        }
        Ok(ending)
    }

    fn work(&self, index: usize, job: &Job, scope: &Scope, runner: &mut Runner) -> Result<Ending, Failure> {
        let gate = self.scope.config.gate(job.gate);
        let timeout = scope.duration(gate.timeout.as_ref())?;
        let debt = if gate.cleanup.is_empty() { None } else { Some(self.owe(index, job)?) };
        runner.limit =
            timeout.map(|length| Limit { length, deadline: self.session.watch.now() + length, of_gate: true });
        let mut failures = Vec::from_iter(runner.steps(scope, &gate.steps, StepKind::Step).err());
        if let Some(debt) = debt {
            let status = Status::of(failures.first().map_or(Outcome::Passed, |cause| cause.outcome));
            failures.extend(self.settle(debt, job.gate, status, runner).unwrap_or_default());
        }
        Ok(Ending::after(failures))
    }

    fn with_artifacts(&self, job: &Job, ending: Ending) -> Result<Ending, Failure> {
        let (gate, root) = (self.scope.config.gate(job.gate), self.scope.root());
        let key = gate.artifacts.as_ref().and_then(|key| self.scope.on_this_system(key));
        let Some(key) = key.filter(|_| matches!(ending.outcome, Outcome::Passed | Outcome::Cached)) else {
            return Ok(ending);
        };
        let (found, unmatched) =
            FileSet::new(root, &self.base_scope().in_cell(job.cell.as_ref()).before_gate(gate)?.patterns(key)?)?
                .all()?;
        if let Some(glob) = unmatched.first() {
            return Err(Failure::Error(format!("nothing matches the artifact `{glob}`")));
        }
        for (name, stamp) in found.iter().filter(|(_, stamp)| stamp.is_file()) {
            let path = root.join(files::path_from_bytes(name));
            let sha256 = hash::sha256_of_file(&path)?;
            self.session.events.send(Event::Artifact {
                label: job.label.clone(),
                path: files::shown(&path, root),
                size: stamp.size,
                sha256,
            });
        }
        Ok(ending)
    }

    fn finish(&self, job: &Job, started: Duration, ending: Ending) -> Outcome {
        let Ending { outcome, reason, failures } = ending;
        let ms = self.session.watch.ms_since(started);
        self.session.events.send(Event::GateFinished { label: job.label.clone(), outcome, ms, reason, failures });
        outcome
    }
}
