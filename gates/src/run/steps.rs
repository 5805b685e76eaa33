//! The steps of one gate: conditions, items, retries, and each attempt's output and processes.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::Run;
use super::cause::{last_lines, with_likely_reason};
use crate::actions;
use crate::config::{Step, limits};
use crate::eval::Scope;
use crate::events::{Cause, Event, Outcome, StepId, StepKind};
use crate::host::{Os, files, lock};
use crate::plan::Label;
use crate::step::{Context, Failure, Log, OutputPipe, Stop};

/// A timeout that is running.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub length: Duration,
    pub deadline: Duration,
    pub of_gate: bool,
}

struct Terms {
    deadline: Option<Duration>,
    protected: bool,
    capture: bool,
}

struct Watched<T> {
    result: Result<T, Failure>,
    stop: Option<Stop>,
    captured: Vec<u8>,
    tail: Vec<u8>,
}

pub(super) struct Runner<'a> {
    pub run: &'a Run<'a>,
    label: Arc<Label>,
    index: usize,
    log: Option<Arc<Log>>,
    attempts: u32,
    /// The gate's timeout, while its steps run.
    pub limit: Option<Limit>,
    /// While cleanup runs: the timeout of a step that states none.
    pub cleanup_timeout: Option<Duration>,
    /// A step failed, and was allowed to.
    pub tolerated: bool,
    /// What the gate's cleanup needs of its steps' scope.
    pub cell: Option<Arc<crate::config::Cell>>,
    pub container: Option<Arc<crate::eval::Container>>,
}

impl Run<'_> {
    pub(super) fn capture(&self, name: &str, value: crate::eval::Capture) {
        self.journal.captured(name, &value);
        lock(&self.captures).insert(name.to_owned(), value);
    }

    pub(super) fn with_captures(&self, scope: &Scope) -> Scope {
        let mut scope = scope.clone();
        scope.values.captures = Arc::new(lock(&self.captures).clone());
        scope
    }
}

impl<'a> Runner<'a> {
    pub fn new(run: &'a Run<'a>, index: usize, label: Arc<Label>) -> Runner<'a> {
        let cell = run.scope.config.cells.iter().find(|cell| Some(&cell.slug) == label.cell.as_ref()).cloned();
        Runner {
            cell,
            container: None,
            run,
            label,
            index,
            log: None,
            attempts: 0,
            limit: None,
            cleanup_timeout: None,
            tolerated: false,
        }
    }

    pub fn log(&mut self) -> Arc<Log> {
        let session = self.run.session;
        let create = || Log::create(&super::logs::file(&session.logs, self.index), &self.label, &session.events);
        self.log.get_or_insert_with(create).clone()
    }

    /// Runs steps until one fails.
    pub fn steps(&mut self, scope: &Scope, steps: &[Step], phase: StepKind) -> Result<(), Cause> {
        for step in steps {
            for item in self.items(scope, step, phase)? {
                self.item(&item, step, phase)?;
            }
        }
        Ok(())
    }

    /// One scope for each time that the step is to run.
    pub fn items(&mut self, scope: &Scope, step: &Step, phase: StepKind) -> Result<Vec<Scope>, Cause> {
        let scope = self.run.with_captures(scope);
        if !scope.asks_each_item(step) && !self.is_wanted(&scope, step, phase)? {
            return Ok(Vec::new());
        }
        scope.for_each(step).or_else(|fault| self.could_not_evaluate(&scope, step, phase, fault).map(|()| Vec::new()))
    }

    fn is_wanted(&mut self, scope: &Scope, step: &Step, phase: StepKind) -> Result<bool, Cause> {
        match scope.rules_out(step.when.as_ref()) {
            Ok(None) => return Ok(true),
            Ok(Some(reason)) => self.skip(scope, step, phase, reason.to_string()),
            Err(fault) => self.could_not_evaluate(scope, step, phase, fault)?,
        }
        Ok(false)
    }

    fn skip(&mut self, scope: &Scope, step: &Step, phase: StepKind, reason: String) {
        let command = scope.describe(step).command;
        self.log().line(&format!("skipped ({reason}): {command}"));
        self.run.session.events.send(Event::StepSkipped { label: self.label.clone(), phase, command, reason });
    }

    /// A cleanup step whose capture never happened has nothing to clean up. Anything else is a failure.
    fn could_not_evaluate(
        &mut self,
        scope: &Scope,
        step: &Step,
        phase: StepKind,
        fault: crate::eval::EvalError,
    ) -> Result<(), Cause> {
        if fault.pending && self.cleanup_timeout.is_some() {
            self.skip(scope, step, phase, fault.problem.message);
            return Ok(());
        }
        let cause = self.cause_outside_steps(&step.span, fault.into());
        Err(Cause { phase, command: scope.describe(step).command, ..cause })
    }

    pub fn item(&mut self, scope: &Scope, step: &Step, phase: StepKind) -> Result<(), Cause> {
        if scope.asks_each_item(step) && !self.is_wanted(scope, step, phase)? {
            return Ok(());
        }
        let mut attempt = 1;
        let cause = loop {
            let Err(cause) = self.attempt(&self.run.with_captures(scope), step, phase, attempt) else { return Ok(()) };
            if self.must_stop().is_some() {
                return Err(cause);
            }
            if attempt > step.retries {
                break cause;
            }
            attempt += 1;
            if let Err(failed) = self.steps(scope, &step.before_retry, StepKind::BeforeRetry) {
                // The step's own failure is the one to report, unless the run is ending.
                if self.must_stop().is_some() {
                    return Err(failed);
                }
                break Cause {
                    reason: format!("{}; not tried again, since `{}` failed", cause.reason, failed.command),
                    ..cause
                };
            }
        };
        match step.allow_failure.as_ref().map(|condition| scope.holds(condition)) {
            Some(Ok(true)) => {
                self.tolerated = true;
                self.run
                    .session
                    .events
                    .warn(format!("{}: `{}` failed ({}), which is allowed", self.label, cause.command, cause.reason));
                Ok(())
            }
            Some(Err(fault)) => Err(Cause {
                reason: format!("{}; {}", cause.reason, scope.config.source.describe(&fault.problem)),
                ..cause
            }),
            Some(Ok(false)) | None => Err(cause),
        }
    }

    /// What rules out any further attempt, whatever `retries` and `allow-failure` say.
    fn must_stop(&self) -> Option<Stop> {
        let watch = &self.run.session.watch;
        match self.limit {
            _ if self.cleanup_timeout.is_some() => None,
            _ if watch.cancelled().is_some() => Some(Stop::Cancelled),
            Some(limit) if watch.now() >= limit.deadline => Some(Stop::TimedOut),
            _ => None,
        }
    }

    fn attempt(&mut self, outside: &Scope, step: &Step, phase: StepKind, attempt: u32) -> Result<(), Cause> {
        let prepared =
            outside.enter(step.settings()).and_then(|scope| Ok((scope.duration(step.timeout.as_ref())?, scope)));
        let (timeout, scope) = match prepared {
            Ok(prepared) => prepared,
            Err(fault) => return self.could_not_evaluate(outside, step, phase, fault),
        };
        let description = scope.describe(step);
        if let Some(fault) = description.errors.into_iter().find(|error| error.pending) {
            return self.could_not_evaluate(&scope, step, phase, fault);
        }
        let command = description.command;
        if let Some(stop) = self.must_stop() {
            let cause = self.cause(&step.span, Failure::Stopped, Some(stop), self.limit);
            return Err(Cause { phase, command, ..cause });
        }
        let _folder = self.cleanup_timeout.map(|_| super::cleanup::ensure_folder(self.run.session, &scope));
        let session = self.run.session;
        let started = session.watch.now();
        let own =
            timeout.or(self.cleanup_timeout).map(|length| Limit { length, deadline: started + length, of_gate: false });
        let limit = own.into_iter().chain(self.limit).min_by_key(|limit| limit.deadline);
        self.attempts += 1;
        let id = StepId { label: self.label.clone(), step: self.attempts };
        let log = self.log();
        log.line(&format!("$ {command}"));
        session.events.send(Event::StepStarted {
            id: id.clone(),
            phase,
            attempt,
            name: description.name,
            command: command.clone(),
        });

        let terms = Terms {
            deadline: limit.map(|limit| limit.deadline),
            protected: self.cleanup_timeout.is_some(),
            capture: step.capture.is_some(),
        };
        let Watched { result, stop, captured, tail } =
            (self.watched(&scope, &id, terms, |context| actions::perform(context, &step.action))).unwrap_or_else(
                |error| Watched { result: Err(error.into()), stop: None, captured: Vec::new(), tail: Vec::new() },
            );
        let result = result.and_then(|()| {
            step.capture.as_ref().map_or(Ok(()), |name| {
                captured_text(captured).map(|value| self.run.capture(&scope.capture_key(name), value.into()))
            })
        });
        let result = result.map_err(|failure| Cause {
            phase,
            command,
            last_lines: last_lines(&tail),
            ..self.cause(&step.span, failure, stop, limit)
        });
        let result = result.map_err(with_likely_reason);
        let cause = result.as_ref().err();
        let line_break = if tail.last().is_some_and(|&byte| byte != b'\n') { "\n" } else { "" };
        match cause {
            Some(cause) => log.line(&format!("{line_break}{}: {}", cause.outcome.words(), cause.reason)),
            None if !line_break.is_empty() => log.line(""),
            None => {}
        }
        session.events.send(Event::StepFinished {
            id,
            outcome: cause.map_or(Outcome::Passed, |cause| cause.outcome),
            ms: session.watch.ms_since(started),
            exit_code: cause.map_or(Some(0), |cause| cause.exit_code),
            reason: cause.map(|cause| cause.reason.clone()),
        });
        result
    }

    /// Gives `work` a context of its own: a leash, a process tree and the gate's log.
    fn watched<T>(
        &mut self,
        scope: &Scope,
        id: &StepId,
        terms: Terms,
        work: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> io::Result<Watched<T>> {
        let session = self.run.session;
        self.run.journal.guard(&session.home)?;
        let leash = session.watch.leash(&session.processes, terms.deadline, terms.protected)?;
        let shown = OutputPipe::shown(id.clone(), self.log(), session.events.clone())?;
        let kept = terms.capture.then(OutputPipe::kept).transpose()?;
        let mut env = scope.step_env();
        // A child that trusts an inherited PWD would name the wrong folder.
        if env.get("PWD").is_none_or(|old| old != scope.dir().as_os_str()) {
            env.set("PWD", files::slashed(scope.dir()));
        }
        // MSVC shares one server for debug files among all builds, and it would end with the step that started it.
        if Os::HERE == Os::Windows {
            env.set("_MSPDBSRV_ENDPOINT_", format!("xtask-{:016x}", leash.id));
        }
        let stdout = &kept.as_ref().unwrap_or(&shown).pipe;
        let context = Context { session, label: &self.label, scope, env, leash: &leash, stdout, stderr: &shown.pipe };
        // A bug of ours in one step must not cost the cleanup.
        let result = catch_unwind(AssertUnwindSafe(|| work(&context)))
            .unwrap_or_else(|_| Err(Failure::Error("xtask itself failed in this step; please report it".to_owned())));
        let stop = leash.release();
        let result = if stop.is_some() { Err(Failure::Stopped) } else { result };
        if result.is_err() {
            super::cleanup::report_survivors(session, &leash.tree.end());
            scope
                .environment
                .container
                .iter()
                .for_each(|container| container.end_processes(Some(leash.id), scope.env()));
        }
        Ok(Watched { result, stop, captured: kept.map(OutputPipe::close).unwrap_or_default(), tail: shown.close() })
    }

    /// Work of the runner's own, such as an install. Its output is that of step 0.
    pub fn own_work<T>(
        &mut self,
        scope: &Scope,
        protected: bool,
        work: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let id = StepId { label: self.label.clone(), step: 0 };
        // What a cancel cannot stop must stop by itself.
        let deadline = protected.then(|| self.run.session.watch.now() + Duration::from_secs(3600));
        self.watched(scope, &id, Terms { deadline, protected, capture: false }, work)?.result
    }
}

fn captured_text(bytes: Vec<u8>) -> Result<String, Failure> {
    let refuse = |reason: &str| {
        Failure::Error(format!("the output cannot be captured: {reason}; redirect it to a file instead"))
    };
    if bytes.len() > limits::VALUE_BYTES {
        return Err(refuse(&format!("it is above the limit of {} bytes", limits::VALUE_BYTES)));
    }
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| refuse("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
}
