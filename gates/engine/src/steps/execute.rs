//! One attempt at a step: its lease, its events, its action and its capture.

use std::time::Duration;

use gates_config::Step;
use gates_config::eval::{EvalError, Scope};
use gates_exec::events::{Cause, Event, Outcome, StepId, StepKind};
use gates_exec::step::{Context, Failure, StepReport};
use gates_host::cancel::CancelToken;
use gates_host::clock;

use super::StepRunner;
use super::missing_folders::MissingFolders;
use crate::attempt::{Attempt, AttemptResult};
use crate::gpus::{Holder, Lease, LeaseRequest};
use crate::test_reports::TestReports;
use crate::timeout::Timeout;
use crate::{actions, cause};

/// A step whose keys have been evaluated.
struct EnteredStep {
    scope: Scope,
    timeout: Option<Duration>,
}

/// An attempt whose start has been reported.
struct StartedAttempt {
    id: StepId,
    phase: StepKind,
    command: String,
    /// On the `clock`.
    since: Duration,
    timeout: Option<Timeout>,
}

impl StepRunner<'_> {
    /// Makes one attempt. `number` counts from 1, and `outside` is the scope around the step.
    pub(super) fn attempt(
        &mut self,
        outside: &Scope,
        step: &Step,
        phase: StepKind,
        number: u32,
        tests: &mut TestReports,
    ) -> Result<(), Cause> {
        let mut lease = self.lease_for(outside, step, phase)?;
        let outside = match &lease {
            Some(lease) => &lease.applied_to(outside),
            None => outside,
        };

        let EnteredStep { scope, timeout } = match enter(outside, step) {
            Ok(entered) => entered,
            Err(error) => return self.could_not_evaluate(outside, step, phase, error),
        };
        let description = scope.describe(step);
        if let Some(error) = description.errors.into_iter().find(|error| error.pending) {
            return self.could_not_evaluate(&scope, step, phase, error);
        }

        let command = description.command;
        let limit = self.limit(timeout);
        if self.must_stop() {
            return Err(Cause {
                phase,
                command,
                ..self.cause_of_stop(&scope, step, &limit)
            });
        }

        let _missing_folders = if self.mode.is_cleanup() {
            Some(MissingFolders::create(scope.dir(), &self.run.events))
        } else {
            None
        };

        let started = StartedAttempt {
            id: self.next_step_id(),
            phase,
            command,
            since: clock::now(),
            timeout: limit.timeout,
        };
        self.announce_start(&started, step, description.name, number);

        let id = started.id.clone();
        let ended = self.perform(&scope, step, id, limit.cancel, lease.as_mut(), tests);
        drop(lease);
        self.note_job_usage(&scope, step, &started, &ended);
        self.conclude(&scope, step, started, ended)
    }

    /// Waits for the step's own GPUs. The wait counts towards the gate's timeout, and not towards
    /// the step's.
    fn lease_for(
        &mut self,
        scope: &Scope,
        step: &Step,
        phase: StepKind,
    ) -> Result<Option<Lease>, Cause> {
        let count = match scope.gpu_count(step.gpus.as_ref()) {
            Ok(Some(count)) => count,
            Ok(None) => return Ok(None),
            Err(error) => return Err(self.failure_outside_steps(scope, &step.span, error.into())),
        };

        let limit = self.limit(None);
        let request = LeaseRequest {
            run: self.run,
            label: &self.label,
            executor: &self.executor,
            cancel: &limit.cancel,
            holder: Holder::Step,
        };

        match Lease::take(request, scope, count) {
            Ok(lease) => Ok(Some(lease)),
            Err(failure) => Err(Cause {
                phase,
                command: scope.describe(step).command,
                ..self.cause(scope, &step.span, failure, limit.timeout)
            }),
        }
    }

    fn next_step_id(&mut self) -> StepId {
        self.attempts += 1;
        StepId {
            label: self.label.clone(),
            step: self.attempts,
        }
    }

    fn announce_start(
        &mut self,
        started: &StartedAttempt,
        step: &Step,
        name: Option<String>,
        number: u32,
    ) {
        self.log().line(&format!("$ {}", started.command));
        self.run.events.send(Event::StepStarted {
            id: started.id.clone(),
            phase: started.phase,
            attempt: number,
            name,
            command: started.command.clone(),
            interactive: step.is_interactive,
        });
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
        let log = self.log();
        let attempt = Attempt {
            executor: &self.executor,
            captures_output: step.capture.is_some(),
            is_interactive: step.is_interactive,

            ..Attempt::new(self.run, id, scope, log, cancel)
        };

        // A lease inside the gate's has no claim file, so the gate's lease tracks the processes.
        let lease = own_lease
            .filter(|lease| lease.holds_host_gpus())
            .or(self.gate_lease.as_mut());

        let ended = attempt.perform(|context| {
            if self.last_attempt_failed || self.mode.is_cleanup() {
                self.executor.revive(context)?;
            }

            let context = &mut Context {
                env: context.env.clone(),
                ..*context
            };
            if let Some(launcher) = &self.launcher {
                launcher.put_on_path(context);
            }
            let _wrappers = match &self.launcher {
                Some(launcher) if self.wraps_compilers => launcher.put_wrappers_on_path(context),
                _ => None,
            };

            let act = || {
                actions::perform(
                    context,
                    self.run,
                    &self.executor,
                    &step.action,
                    self.pre_commit,
                )
            };
            let result = match &step.tests {
                Some(globs) => tests.around(context, globs, act),
                None => act(),
            };

            if let Some(lease) = lease {
                lease.track_processes(context, &self.executor);
            }
            if result.is_ok() {
                self.run.lingering.note(&self.label, context.owner);
            }
            result
        });

        self.last_attempt_failed = ended.result.is_err();

        ended
    }

    /// A step that does not read `jobs`, such as a large test, says nothing of how many fit.
    fn note_job_usage(
        &mut self,
        scope: &Scope,
        step: &Step,
        started: &StartedAttempt,
        ended: &AttemptResult<StepReport>,
    ) {
        let (Some(gate), Some(peak)) = (self.gate_with_jobs, ended.peak_memory) else {
            return;
        };
        let config = &scope.config;
        if !config
            .template_uses_of(config.gate(gate), [step])
            .contains("jobs")
        {
            return;
        }

        // One job may be several processes at once, as under `nvcc --threads`.
        let jobs = scope.facts().jobs.max(1) as u64;
        let usage = self.job_usage.get_or_insert_default();
        usage.bytes = usage.bytes.max(ended.largest_process).max(peak / jobs);
        usage.ms += clock::ms_since(started.since) * jobs;
    }

    /// Keeps what the attempt captured, and reports how it ended.
    fn conclude(
        &mut self,
        scope: &Scope,
        step: &Step,
        started: StartedAttempt,
        ended: AttemptResult<StepReport>,
    ) -> Result<(), Cause> {
        let warnings = ended.scan.warnings();
        let result = ended.result.and_then(|report| {
            let ran_tests = ended.scan.ctest.check(scope.env());
            ran_tests.map_err(Failure::error)?;
            self.take_report(scope, step, report, &ended.captured)
        });

        let result = result.map_err(|failure| {
            let mut cause = self.cause(scope, &step.span, failure, started.timeout);
            cause.phase = started.phase;
            cause.command = started.command;
            *cause.excerpt = ended.scan.into_excerpt();
            cause::add_output(&mut cause, &ended.tail, self.jobs_in_use(scope));
            cause::add_hint(&mut cause, scope, step);
            cause
        });

        let failed = result.as_ref().err();
        self.log_end(failed, &ended.tail);

        let (outcome, exit_code) = match failed {
            Some(cause) => (cause.outcome, cause.exit_code),
            None => (Outcome::Passed, Some(0)),
        };
        self.run.events.send(Event::StepFinished {
            id: started.id,
            outcome,
            ms: clock::ms_since(started.since),
            exit_code,
            reason: failed.map(|cause| cause.reason.clone()),
            excerpt: failed.map(|cause| cause.excerpt.clone()),
            warnings,
            peak_memory: ended.peak_memory,
        });
        result
    }

    /// The value of `jobs`, if it has any effect on these steps.
    fn jobs_in_use(&self, scope: &Scope) -> Option<usize> {
        let config = &scope.config;
        let gate = config
            .gate_ids()
            .find(|&id| config.name_of(id) == self.label.gate);

        let is_used = gate.map_or(config.may_use("jobs"), |id| config.reads_jobs(id));
        is_used.then_some(scope.facts().jobs)
    }

    fn take_report(
        &mut self,
        scope: &Scope,
        step: &Step,
        report: StepReport,
        output: &[u8],
    ) -> Result<(), Failure> {
        // What the user typed in an interactive step is in no key.
        self.partial |= report.partial || step.is_interactive;

        match &step.capture {
            Some(name) => self.capture_output(scope, name, output, report),
            None => Ok(()),
        }
    }

    fn log_end(&mut self, failed: Option<&Cause>, tail: &[u8]) {
        let has_open_line = tail.last().is_some_and(|&byte| byte != b'\n');
        if has_open_line {
            self.log().line("");
        }
        if let Some(cause) = failed {
            self.log_cause(cause);
        }
    }
}

fn enter(outside: &Scope, step: &Step) -> Result<EnteredStep, EvalError> {
    let scope = outside.enter(step.settings())?;
    let timeout = scope.duration(step.timeout.as_ref())?;
    Ok(EnteredStep { scope, timeout })
}
