//! The steps of one gate: their conditions, their items and their log.

mod captures;
mod execute;
mod internal;
mod missing_folders;
mod retry;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gates_compiler_cache::Launcher;
use gates_config::eval::{Captures, EvalError, Scope};
use gates_config::plan::Label;
use gates_config::{GateId, Span, Step};
use gates_exec::events::{Cause, Event, Outcome, StepKind};
use gates_exec::executor::Executor;
use gates_exec::step::{Failure, Log, PreCommitAction};
use gates_host::cancel::Stop;

use super::gpus::Lease;
use super::state::Run;
use super::test_reports::TestReports;
use super::timeout::{Limit, Mode, Timeout};
use super::{cause, logs};

/// What the steps that read `jobs` have taken.
#[derive(Default)]
pub(super) struct JobUsage {
    /// The most memory for one job.
    pub bytes: u64,
    /// The steps' time multiplied by `jobs`, so that runs with more and with fewer jobs compare.
    pub ms: u64,
}

/// Runs the steps of one job, and holds what lasts from one of them to the next.
pub(super) struct StepRunner<'a> {
    pub run: &'a Run,
    label: Arc<Label>,
    log_number: usize,
    /// Created with its first line.
    log: Option<Arc<Log>>,
    pre_commit: Option<&'a PreCommitAction<'a>>,
    /// How many attempts have started, over all steps.
    attempts: u32,
    last_attempt_failed: bool,

    pub mode: Mode,
    pub executor: Executor,
    pub gate_lease: Option<Lease>,
    /// Set in a gate on the host, once a compiler cache runs.
    pub launcher: Option<Launcher>,
    pub wraps_compilers: bool,
    /// The gate, if it reads `jobs`.
    pub gate_with_jobs: Option<GateId>,
    /// Of its steps that do, if any was measured.
    pub job_usage: Option<JobUsage>,

    /// What these steps have captured, by key.
    pub captures: Captures,
    /// A step has failed, and its `allow-failure` held.
    pub tolerated_a_failure: bool,
    /// See `StepReport::partial`.
    pub partial: bool,
    /// How many steps have run, and how many of those reported no test, as they may.
    steps_run: usize,
    steps_without_tests: usize,
}

impl<'a> StepRunner<'a> {
    pub fn new(
        run: &'a Run,
        log_number: usize,
        label: Arc<Label>,
        pre_commit: Option<&'a PreCommitAction<'a>>,
    ) -> Self {
        StepRunner {
            run,
            label,
            log_number,
            log: None,
            pre_commit,
            attempts: 0,
            last_attempt_failed: false,
            mode: Mode::Steps { gate_timeout: None },
            executor: Executor::Host,
            gate_lease: None,
            launcher: None,
            wraps_compilers: false,
            gate_with_jobs: None,
            job_usage: None,
            captures: Captures::new(),
            tolerated_a_failure: false,
            partial: false,
            steps_run: 0,
            steps_without_tests: 0,
        }
    }

    /// For work that belongs to no gate. `name` stands for one in reports.
    pub fn for_internal_steps(run: &'a Run, log_number: usize, name: &str) -> Self {
        let label = Label::of(name);
        StepRunner::new(run, log_number, Arc::new(label), None)
    }

    /// Before the gate's steps run a second time.
    pub fn forget_earlier_steps(&mut self) {
        self.captures.clear();
        self.tolerated_a_failure = false;
        self.partial = false;
        self.steps_run = 0;
        self.steps_without_tests = 0;
    }

    /// Whether all that the steps did was to look for tests in vain.
    pub fn has_found_no_test(&self) -> bool {
        self.steps_run > 0 && self.steps_run == self.steps_without_tests
    }

    /// Runs a step for each of its items, until one fails.
    pub fn run_step(&mut self, scope: &Scope, step: &Step, kind: StepKind) -> Result<(), Cause> {
        for item in self.items(scope, step, kind)? {
            // An item that is skipped makes no attempt, which would notice a cancel.
            if step.for_each.is_some() && self.must_stop() {
                return Err(self.cause_of_stop(scope, step, &self.limit(None)));
            }

            self.run_item(&item, step, kind)?;
        }
        Ok(())
    }

    /// One scope for each time that the step is to run.
    pub fn items(
        &mut self,
        scope: &Scope,
        step: &Step,
        kind: StepKind,
    ) -> Result<Vec<Scope>, Cause> {
        let scope = self.with_captures(scope);
        if !scope.when_depends_on_item(step) && !self.is_wanted(&scope, step, kind)? {
            return Ok(Vec::new());
        }

        match scope.for_each(step) {
            Ok(items) => Ok(items),
            Err(error) => {
                self.could_not_evaluate(&scope, step, kind, error)?;
                Ok(Vec::new())
            }
        }
    }

    /// Runs a step for one of its items, with all its attempts.
    pub fn run_item(&mut self, scope: &Scope, step: &Step, kind: StepKind) -> Result<(), Cause> {
        if scope.when_depends_on_item(step) && !self.is_wanted(scope, step, kind)? {
            return Ok(());
        }

        let mut tests = TestReports::of(step);
        let result = self.attempt_with_retries(scope, step, kind, &mut tests);
        if kind == StepKind::Step {
            self.steps_run += 1;
            self.steps_without_tests += usize::from(tests.found_none);
        }
        if !tests.is_empty() {
            self.run.events.send(Event::Tests {
                label: self.label.clone(),
                results: tests.results(),
            });
        }

        result.or_else(|cause| self.tolerate_if_allowed(scope, step, cause))
    }

    /// Evaluates the step's `when`, and reports a step that it rules out.
    fn is_wanted(&mut self, scope: &Scope, step: &Step, kind: StepKind) -> Result<bool, Cause> {
        match scope.rules_out(step.when.as_ref()) {
            Ok(None) => return Ok(true),
            Ok(Some(condition)) => self.skip(scope, step, kind, condition),
            Err(error) => self.could_not_evaluate(scope, step, kind, error)?,
        }
        Ok(false)
    }

    fn skip(&mut self, scope: &Scope, step: &Step, phase: StepKind, reason: impl fmt::Display) {
        let command = scope.describe(step).command;
        let reason = reason.to_string();

        self.log().line(&format!("skipped ({reason}): {command}"));
        self.run.events.send(Event::StepSkipped {
            label: self.label.clone(),
            phase,
            command,
            reason,
        });
    }

    /// A cleanup step whose capture never happened has nothing to clean up, and is skipped. Any
    /// other step that cannot be evaluated fails.
    fn could_not_evaluate(
        &mut self,
        scope: &Scope,
        step: &Step,
        phase: StepKind,
        error: EvalError,
    ) -> Result<(), Cause> {
        if error.pending && self.mode.is_cleanup() {
            self.skip(scope, step, phase, error);
            return Ok(());
        }

        let cause = self.failure_outside_steps(scope, &step.span, error.into());
        Err(Cause {
            phase,
            command: scope.describe(step).command,
            ..cause
        })
    }

    /// Logs a failure that no step's own output would show.
    pub fn failure_outside_steps(&mut self, scope: &Scope, span: &Span, failure: Failure) -> Cause {
        let cause = self.cause(scope, span, failure, None);
        self.log_cause(&cause);
        cause
    }

    fn log(&mut self) -> Arc<Log> {
        let log = self.log.get_or_insert_with(|| {
            let path = logs::file(&self.run.logs, self.log_number);
            Log::create(&path, &self.label, &self.run.events)
        });
        log.clone()
    }

    fn log_cause(&mut self, cause: &Cause) {
        let line = format!("{}: {}", cause.outcome.words(), cause.reason);
        self.log().line(&line);
    }

    /// Puts a failure into words. `timeout` is the one that would have stopped the work.
    fn cause(
        &self,
        scope: &Scope,
        span: &Span,
        failure: Failure,
        timeout: Option<Timeout>,
    ) -> Cause {
        let kind = self.mode.step_kind();
        let mut cause = cause::of(failure, &scope.config.files, span, kind);
        if let (Outcome::TimedOut, Some(timeout)) = (cause.outcome, timeout) {
            cause.reason = timeout.to_string();
        }

        // Masking comes first, since it would not recognise a secret whose lines were joined.
        let masked = self.run.events.secrets().mask_text(&cause.reason);
        cause.reason = cause::on_one_line(&masked);
        cause
    }

    /// The cause for a step that does not start, since `must_stop` holds.
    fn cause_of_stop(&self, scope: &Scope, step: &Step, limit: &Limit) -> Cause {
        let why = limit.cancel.check().err().unwrap_or(Stop::Cancelled);
        self.cause(scope, &step.span, why.into(), limit.timeout)
    }

    fn limit(&self, step_timeout: Option<Duration>) -> Limit {
        self.mode.limit(&self.run.cancel, step_timeout)
    }

    /// A cancel and the gate's timeout rule out any further attempt, whatever `retries` and
    /// `allow-failure` say.
    fn must_stop(&self) -> bool {
        !self.mode.is_cleanup() && self.limit(None).cancel.is_stopped()
    }
}
