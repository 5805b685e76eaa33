//! The steps of one gate: conditions, items, retries and captures.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::attempt::{Attempt, AttemptResult, Mode, Timeout};
use super::gpus::{Lease, LeaseRequest};
use super::state::Run;
use super::test_reports::TestReports;
use super::{cause, logs};
use crate::actions;
use crate::cache::Launcher;
use crate::config::{Action, Gate, Span, Step};
use crate::eval::{Capture, Captures, Container, EmptyValue, EvalError, Scope};
use crate::events::{Cause, Event, Outcome, StepId, StepKind, Work};
use crate::host::cancel::{CancelToken, Stop};
use crate::host::{clock, files};
use crate::plan::Label;
use crate::step::{Context, Failure, Log, PreCommitAction, StepReport, captured_text};

/// For the runner's own work that a cancel does not stop.
const OWN_CLEANUP_TIMEOUT: Duration = Duration::from_secs(120);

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
        StepRunner::new(run, log_number, Arc::new(Label { gate: name.to_owned(), cell: None }), None)
    }

    fn log(&mut self) -> Arc<Log> {
        let create = || Log::create(&logs::file(&self.run.logs, self.log_number), &self.label, &self.run.events);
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
        let named = |name: &str| Some((name.to_owned(), self.captures.get(&scope.capture_key(name))?.clone()));
        gate.capture_names().filter_map(named).collect()
    }

    pub fn name_container(&self, scope: &Scope) -> Result<Container, Failure> {
        Container::with_new_name(scope, self.run.id)
            .map_err(|missing| Failure::CannotStart(format!("this needs {missing}")))
    }

    /// Runs steps until one fails.
    pub fn run_steps(&mut self, scope: &Scope, steps: &[Step], kind: StepKind) -> Result<(), Cause> {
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
    pub fn items(&mut self, scope: &Scope, step: &Step, kind: StepKind) -> Result<Vec<Scope>, Cause> {
        let scope = self.with_captures(scope);
        if !scope.when_depends_on_item(step) && !self.is_wanted(&scope, step, kind)? {
            return Ok(Vec::new());
        }
        scope.for_each(step).or_else(|error| self.could_not_evaluate(&scope, step, kind, error).map(|()| Vec::new()))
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
        let (command, reason) = (scope.describe(step).command, reason.to_string());
        self.log().line(&format!("skipped ({reason}): {command}"));
        self.run.events.send(Event::StepSkipped { label: self.label.clone(), phase, command, reason });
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
        Err(Cause { phase, command: scope.describe(step).command, ..cause })
    }

    /// Logs a failure that no step's own output would show.
    pub fn failure_outside_steps(&mut self, scope: &Scope, span: &Span, failure: Failure) -> Cause {
        let cause = self.cause(scope, span, failure, None);
        self.log().line(&format!("{}: {}", cause.outcome.words(), cause.reason));
        cause
    }

    fn cause(&self, scope: &Scope, span: &Span, failure: Failure, timeout: Option<Timeout>) -> Cause {
        let kind = if self.mode.is_cleanup() { StepKind::Cleanup } else { StepKind::Step };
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
            self.run.events.send(Event::Tests { label: self.label.clone(), results: tests.results() });
        }
        let Err(mut cause) = result else { return Ok(()) };
        let Some(allowed) = &step.allow_failure else { return Err(cause) };
        if self.must_stop() {
            return Err(cause);
        }
        match scope.holds(allowed) {
            Ok(true) => {
                self.tolerated_a_failure = true;
                // A step that fails gives no report, so it may have left hooks out.
                self.partial |= matches!(step.action, Action::PreCommit(_));
                let Cause { command, reason, .. } = cause;
                self.run.events.warn(format!("{}: `{command}` failed ({reason}), which is allowed", self.label));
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
        let (mut attempt, mut retries_left) = (1, step.retries);
        loop {
            let Err(mut cause) = self.attempt(&self.with_captures(scope), step, kind, attempt, tests) else {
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
        let may_be_blocked = self.mode.is_cleanup() && cause.outcome == Outcome::Failed && step.allow_failure.is_none();
        let has_ended_any = may_be_blocked && self.run.leftovers.end_nearest(&self.label);
        if has_ended_any {
            let command = &cause.command;
            self.run.events.warn(format!("ended what earlier steps had left running, to try `{command}` again"));
        }
        has_ended_any
    }

    /// A cancel and the gate's timeout rule out any further attempt, whatever `retries` and `allow-failure` say.
    fn must_stop(&self) -> bool {
        !self.mode.is_cleanup() && self.mode.token(self.run, None).0.is_stopped()
    }

    /// The wait counts towards the gate's timeout, and not towards the step's.
    fn lease_for(&mut self, scope: &Scope, step: &Step, phase: StepKind) -> Result<Option<Lease>, Cause> {
        let count = match scope.gpu_count(step.gpus.as_ref()) {
            Ok(Some(count)) => count,
            Ok(None) => return Ok(None),
            Err(error) => return Err(self.failure_outside_steps(scope, &step.span, error.into())),
        };
        let (cancel, timeout) = self.mode.token(self.run, None);
        let container = scope.environment.container.as_ref().map(|container| container.name.as_str());
        let request =
            LeaseRequest { run: self.run, label: &self.label, container, cancel: &cancel, is_for_a_step: true };
        match Lease::take(request, scope, count) {
            Ok(lease) => Ok(Some(lease)),
            Err(failure) => Err(Cause {
                phase,
                command: scope.describe(step).command,
                ..self.cause(scope, &step.span, failure, timeout)
            }),
        }
    }

    fn attempt(
        &mut self,
        outside: &Scope,
        step: &Step,
        phase: StepKind,
        attempt: u32,
        tests: &mut TestReports,
    ) -> Result<(), Cause> {
        let mut lease = self.lease_for(outside, step, phase)?;
        let outside = &lease.as_ref().map_or_else(|| outside.clone(), |lease| lease.applied_to(outside));
        let entered = outside.enter(step.settings());
        let (step_timeout, scope) = match entered.and_then(|scope| Ok((scope.duration(step.timeout.as_ref())?, scope)))
        {
            Ok(prepared) => prepared,
            Err(error) => return self.could_not_evaluate(outside, step, phase, error),
        };
        let description = scope.describe(step);
        if let Some(error) = description.errors.into_iter().find(|error| error.pending) {
            return self.could_not_evaluate(&scope, step, phase, error);
        }
        let command = description.command;
        let (cancel, timeout) = self.mode.token(self.run, step_timeout);
        if self.must_stop() {
            let why = cancel.check().err().unwrap_or(Stop::Cancelled);
            return Err(Cause { phase, command, ..self.cause(&scope, &step.span, why.into(), timeout) });
        }
        let _made_folders = if self.mode.is_cleanup() { Some(MadeFolders::up_to(&scope, self.run)) } else { None };

        let started = clock::now();
        self.attempts += 1;
        let id = StepId { label: self.label.clone(), step: self.attempts };
        self.log().line(&format!("$ {command}"));
        let name = description.name;
        self.run.events.send(Event::StepStarted {
            id: id.clone(),
            phase,
            attempt,
            name,
            command: command.clone(),
            interactive: step.is_interactive,
        });

        let AttemptResult { result, captured, tail, scan, peak_memory } =
            self.perform(&scope, step, id.clone(), cancel, lease.as_mut(), tests);
        drop(lease);
        let result = result.and_then(|report| self.take_report(&scope, step, report, captured));
        let warnings = scan.warnings();
        let failed = result.err().map(|failure| {
            let excerpt = Box::new(scan.into_excerpt(&tail));
            let mut cause = Cause { phase, command, excerpt, ..self.cause(&scope, &step.span, failure, timeout) };
            cause::add_output(&mut cause, &tail);
            cause
        });
        self.log_end(failed.as_ref(), &tail);
        self.run.events.send(Event::StepFinished {
            id,
            outcome: failed.as_ref().map_or(Outcome::Passed, |cause| cause.outcome),
            ms: clock::ms_since(started),
            exit_code: failed.as_ref().map_or(Some(0), |cause| cause.exit_code),
            reason: failed.as_ref().map(|cause| cause.reason.clone()),
            excerpt: failed.as_ref().map(|cause| cause.excerpt.clone()),
            warnings,
            peak_memory,
        });
        failed.map_or(Ok(()), Err)
    }

    fn perform(
        &mut self,
        scope: &Scope,
        step: &Step,
        id: StepId,
        cancel: CancelToken,
        own_lease: Option<&mut Lease>,
        tests: &mut TestReports,
    ) -> AttemptResult<StepReport> {
        let container = match self.container_for(scope, step) {
            Ok(container) => container,
            Err(failure) => return AttemptResult::not_started(failure),
        };
        let (captures_output, own_container) = (step.capture.is_some(), container.as_ref());
        let attempt = Attempt {
            run: self.run,
            id,
            scope,
            log: self.log(),
            cancel,
            captures_output,
            is_interactive: step.is_interactive,
            own_container,
        };
        let container_may_be_down = self.last_attempt_failed || self.mode.is_cleanup();
        let lease = own_lease.filter(|lease| lease.holds_host_gpus()).or(self.gate_lease.as_mut());
        let ended = attempt.perform(|context| {
            if container_may_be_down && let Some(container) = &scope.environment.container {
                container.revive(context)?;
            }
            let context = &mut Context { env: context.env.clone(), ..*context };
            let _wrappers = self.launcher.as_ref().and_then(|launcher| launcher.put_wrappers_on_path(context));
            let act = || actions::perform(context, &step.action, self.pre_commit);
            let result = match &step.tests {
                Some(globs) => tests.around(context, globs, act),
                None => act(),
            };
            if let Some(lease) = lease {
                lease.track_leftovers(context);
            }
            let report = result?;
            self.run.leftovers.note(&self.label, context.owner);
            Ok(report)
        });
        self.last_attempt_failed = ended.result.is_err();
        if let Some(container) = &container {
            self.run.remove_container(container, scope.env());
        }
        ended
    }

    /// A container that an action creates is in the journal before it exists.
    fn container_for(&self, scope: &Scope, step: &Step) -> Result<Option<Container>, Failure> {
        if !step.action.creates_container() {
            return Ok(None);
        }
        let container = self.name_container(scope)?;
        self.run.journal.register_container(&self.label, &container)?;
        Ok(Some(container))
    }

    fn take_report(&mut self, scope: &Scope, step: &Step, report: StepReport, output: Vec<u8>) -> Result<(), Failure> {
        // What was typed is in no key.
        self.partial |= report.partial || step.is_interactive;
        let Some(name) = &step.capture else { return Ok(()) };
        let text = captured_text(&output)?.trim().to_owned();
        let empty_value = empty_value_in_output(&text, scope, report.args_with_empty_value);
        self.keep_capture(scope, name, Capture { text, empty_value });
        Ok(())
    }

    fn log_end(&mut self, failed: Option<&Cause>, tail: &[u8]) {
        if tail.last().is_some_and(|&byte| byte != b'\n') {
            self.log().line("");
        }
        if let Some(cause) = failed {
            self.log().line(&format!("{}: {}", cause.outcome.words(), cause.reason));
        }
    }

    /// Work of the runner's own, such as an install. Its output is that of step 0.
    pub fn internal_step<T>(
        &mut self,
        what: Work,
        scope: &Scope,
        work: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.run_internal(what, scope, self.run.cancel.clone(), work)
    }

    /// As `internal_step`, but a cancel does not stop it.
    pub fn internal_step_ignoring_cancel<T>(
        &mut self,
        what: Work,
        scope: &Scope,
        work: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.run_internal(what, scope, CancelToken::default().with_timeout(OWN_CLEANUP_TIMEOUT), work)
    }

    fn run_internal<T>(
        &mut self,
        what: Work,
        scope: &Scope,
        cancel: CancelToken,
        work: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let id = StepId { label: self.label.clone(), step: 0 };
        let attempt = Attempt {
            run: self.run,
            id,
            scope,
            log: self.log(),
            cancel,
            captures_output: false,
            is_interactive: false,
            own_container: None,
        };
        self.run.events.span(Some(&self.label), what, || attempt.perform(work).result)
    }
}

/// If a step's output repeats an argument, a variable or a folder in which a value came out empty, as that of
/// `echo work/{{ git.tag }}` does, `rm` must refuse the capture too.
fn empty_value_in_output(output: &str, scope: &Scope, mut given: Vec<(String, EmptyValue)>) -> Option<EmptyValue> {
    given.extend(scope.environment.empty_in_dir.clone().map(|value| (files::slashed(scope.dir()), value)));
    for name in &scope.environment.declared {
        if let (Some(text), Some(value)) = (scope.env().text(name), scope.environment.empty_in_variable(name)) {
            given.push((text.to_owned(), value));
        }
    }
    let is_repeated = |text: &str| match text.trim().trim_start_matches("./").trim_end_matches('/') {
        "" => output.ends_with('/') || output.contains("//"),
        text => output.contains(text),
    };
    given.into_iter().find(|(text, _)| is_repeated(text)).map(|(_, value)| value)
}

/// A cleanup step runs even where its folder was never made, or the checkout has been deleted. The folder
/// is made in its real place, so that relative paths keep their meaning, and goes again if it stays empty.
struct MadeFolders(Vec<std::path::PathBuf>);

impl MadeFolders {
    fn up_to(scope: &Scope, run: &Run) -> MadeFolders {
        let missing = scope.dir().ancestors().take_while(|folder| folder.symlink_metadata().is_err());
        let made = MadeFolders(missing.map(ToOwned::to_owned).collect());
        if !made.0.is_empty() && files::create_dir_all(scope.dir()).is_ok() {
            let dir = files::slashed(scope.dir());
            run.events.warn(format!("{dir} does not exist, so this cleanup step runs in an empty folder"));
        }
        made
    }
}

impl Drop for MadeFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = std::fs::remove_dir(folder);
        }
    }
}
