//! The steps of one gate: conditions, items, retries and captures.

mod execute;
mod internal;

use gates_exec::step::ContainerCommands;
use std::fmt;
use std::sync::Arc;

use super::attempt::{Mode, Timeout};
use super::gpus::Lease;
use super::state::Run;
use super::test_reports::TestReports;
use super::{cause, logs};
use gates_compiler_cache::Launcher;
use gates_config::eval::{Capture, Captures, Container, EvalError, Scope};
use gates_config::plan::Label;
use gates_config::{Action, Gate, Span, Step};
use gates_exec::events::{Cause, Event, Outcome, StepKind};
use gates_exec::step::{Failure, Log, PreCommitAction};
use gates_host::cancel::Stop;

pub(super) struct StepRunner<'a> {
    pub run: &'a Run,
    label: Arc<Label>,
    log_number: usize,
    /// Created with its first line.
    log: Option<Arc<Log>>,
    pre_commit: Option<&'a PreCommitAction<'a>>,
    attempts: u32,
    pub mode: Mode,
    pub gate_lease: Option<Lease>,
    /// In a gate with `wrap-compilers`, once a compiler cache runs.
    pub launcher: Option<Launcher>,
    /// What these steps have captured, by key.
    pub captures: Captures,
    pub tolerated_a_failure: bool,
    last_attempt_failed: bool,
    /// See `StepReport::partial`.
    pub partial: bool,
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
            mode: Mode::Steps { gate_timeout: None },
            gate_lease: None,
            launcher: None,
            captures: Captures::new(),
            tolerated_a_failure: false,
            last_attempt_failed: false,
            partial: false,
        }
    }

    /// For work that belongs to no gate. `name` stands for one in reports.
    pub fn for_internal_steps(run: &'a Run, log_number: usize, name: &str) -> Self {
        StepRunner::new(
            run,
            log_number,
            Arc::new(Label {
                gate: name.to_owned(),
                cell: None,
            }),
            None,
        )
    }

    fn log(&mut self) -> Arc<Log> {
        let create = || {
            Log::create(
                &logs::file(&self.run.logs, self.log_number),
                &self.label,
                &self.run.events,
            )
        };
        self.log.get_or_insert_with(create).clone()
    }

    pub fn with_captures(&self, scope: &Scope) -> Scope {
        let mut scope = scope.clone();
        if !self.captures.is_empty() {
            Arc::make_mut(&mut scope.values.captures).extend(self.captures.clone());
        }
        scope
    }

    pub fn keep_capture(&mut self, scope: &Scope, name: &str, capture: Capture) {
        let key = scope.capture_key(name);
        self.run.journal.captured(&key, &capture);
        self.captures.insert(key, capture);
    }

    /// By their names in the config, as a stored result holds them.
    pub fn captures_by_name(&self, scope: &Scope, gate: &Gate) -> Captures {
        let named = |name: &str| {
            Some((
                name.to_owned(),
                self.captures.get(&scope.capture_key(name))?.clone(),
            ))
        };
        gate.capture_names().filter_map(named).collect()
    }

    pub fn name_container(&self, scope: &Scope) -> Result<Container, Failure> {
        Container::with_new_name(scope, self.run.id)
            .map_err(|missing| Failure::CannotStart(format!("this needs {missing}")))
    }

    /// Runs steps until one fails.
    pub fn run_steps(
        &mut self,
        scope: &Scope,
        steps: &[Step],
        kind: StepKind,
    ) -> Result<(), Cause> {
        for step in steps {
            for item in self.items(scope, step, kind)? {
                // An item that is skipped makes no attempt, which would notice a cancel.
                if step.for_each.is_some() && self.must_stop() {
                    let (cancel, timeout) = self.mode.token(self.run, None);
                    let why = cancel.check().err().unwrap_or(Stop::Cancelled);
                    return Err(self.cause(scope, &step.span, why.into(), timeout));
                }
                self.run_item(&item, step, kind)?;
            }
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

        scope.for_each(step).or_else(|error| {
            self.could_not_evaluate(&scope, step, kind, error)
                .map(|()| Vec::new())
        })
    }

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

    /// A cleanup step whose capture never happened has nothing to clean up. Anything else is a failure.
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

    fn log_cause(&mut self, cause: &Cause) {
        self.log()
            .line(&format!("{}: {}", cause.outcome.words(), cause.reason));
    }

    fn cause(
        &self,
        scope: &Scope,
        span: &Span,
        failure: Failure,
        timeout: Option<Timeout>,
    ) -> Cause {
        let kind = if self.mode.is_cleanup() {
            StepKind::Cleanup
        } else {
            StepKind::Step
        };

        let mut cause = cause::of(failure, &scope.config.source, span, kind);
        if let (Outcome::TimedOut, Some(timeout)) = (cause.outcome, timeout) {
            cause.reason = timeout.to_string();
        }

        // Masked first, since a secret of several lines would no longer be recognised.
        cause.reason = cause::on_one_line(&self.run.events.secrets().mask_text(&cause.reason));
        cause
    }

    pub fn run_item(&mut self, scope: &Scope, step: &Step, kind: StepKind) -> Result<(), Cause> {
        if scope.when_depends_on_item(step) && !self.is_wanted(scope, step, kind)? {
            return Ok(());
        }

        let mut tests = TestReports::default();
        let result = self.attempt_with_retries(scope, step, kind, &mut tests);
        if !tests.is_empty() {
            self.run.events.send(Event::Tests {
                label: self.label.clone(),
                results: tests.results(),
            });
        }

        let Err(mut cause) = result else {
            return Ok(());
        };
        let Some(allowed) = &step.allow_failure else {
            return Err(cause);
        };
        if self.must_stop() {
            return Err(cause);
        }

        match scope.holds(allowed) {
            Ok(true) => {
                self.tolerated_a_failure = true;

                // A step that fails gives no report, so it may have left hooks out.
                self.partial |= matches!(step.action, Action::PreCommit(_));
                let Cause {
                    command, reason, ..
                } = cause;
                self.run.events.warn(format!(
                    "{}: `{command}` failed ({reason}), which is allowed",
                    self.label
                ));
                Ok(())
            }
            Ok(false) => Err(cause),
            Err(error) => {
                cause.reason += &format!("; {}", scope.config.source.describe(&error.problem));
                Err(cause)
            }
        }
    }

    fn attempt_with_retries(
        &mut self,
        scope: &Scope,
        step: &Step,
        kind: StepKind,
        tests: &mut TestReports,
    ) -> Result<(), Cause> {
        let mut attempt = 1;
        let mut retries_left = step.retries;
        loop {
            let Err(mut cause) =
                self.attempt(&self.with_captures(scope), step, kind, attempt, tests)
            else {
                return Ok(());
            };

            if self.end_leftovers_for_retry(step, &cause) {
                attempt += 1;
                continue;
            }

            if retries_left == 0 || self.must_stop() {
                return Err(cause);
            }

            retries_left -= 1;
            attempt += 1;
            if let Err(failed) = self.run_steps(scope, &step.before_retry, StepKind::BeforeRetry) {
                // The step's own failure is the one to report, unless the run is ending.
                if self.must_stop() {
                    return Err(failed);
                }

                cause.reason += &format!("; not tried again, since `{}` failed", failed.command);
                return Err(cause);
            }
        }
    }

    /// Leftovers are ended only when a cleanup step has failed, since cleanup may want to stop a server properly.
    /// Says whether another attempt is worth making.
    fn end_leftovers_for_retry(&self, step: &Step, cause: &Cause) -> bool {
        let may_be_blocked = self.mode.is_cleanup()
            && cause.outcome == Outcome::Failed
            && step.allow_failure.is_none();
        let has_ended_any = may_be_blocked && self.run.leftovers.end_nearest(&self.label);
        if has_ended_any {
            let command = &cause.command;
            self.run.events.warn(format!(
                "ended what earlier steps had left running, to try `{command}` again"
            ));
        }
        has_ended_any
    }

    /// A cancel and the gate's timeout rule out any further attempt, whatever `retries` and `allow-failure` say.
    fn must_stop(&self) -> bool {
        !self.mode.is_cleanup() && self.mode.token(self.run, None).0.is_stopped()
    }
}
