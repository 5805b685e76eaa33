//! One attempt at a step: its lease, its events, its action and its capture.

use super::StepRunner;
use crate::actions;
use crate::attempt::{Attempt, AttemptResult};
use crate::cause;
use crate::gpus::{Lease, LeaseRequest};
use crate::state::Run;
use crate::test_reports::TestReports;
use gates_config::Step;
use gates_config::eval::{Capture, Container, EmptyValue, Scope};
use gates_exec::events::{Cause, Event, Outcome, StepId, StepKind};
use gates_exec::step::ContainerCommands;
use gates_exec::step::{Context, Failure, StepReport, captured_text};
use gates_host::cancel::{CancelToken, Stop};
use gates_host::{clock, files};

impl StepRunner<'_> {
    /// The wait counts towards the gate's timeout, and not towards the step's.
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

        let (cancel, timeout) = self.mode.token(self.run, None);
        let container = scope
            .environment
            .container
            .as_ref()
            .map(|container| container.name.as_str());
        let request = LeaseRequest {
            run: self.run,
            label: &self.label,
            container,
            cancel: &cancel,
            is_for_a_step: true,
        };
        match Lease::take(request, scope, count) {
            Ok(lease) => Ok(Some(lease)),
            Err(failure) => Err(Cause {
                phase,
                command: scope.describe(step).command,
                ..self.cause(scope, &step.span, failure, timeout)
            }),
        }
    }

    pub(super) fn attempt(
        &mut self,
        outside: &Scope,
        step: &Step,
        phase: StepKind,
        attempt: u32,
        tests: &mut TestReports,
    ) -> Result<(), Cause> {
        let mut lease = self.lease_for(outside, step, phase)?;
        let outside = &lease
            .as_ref()
            .map_or_else(|| outside.clone(), |lease| lease.applied_to(outside));
        let entered = outside.enter(step.settings());
        let (step_timeout, scope) =
            match entered.and_then(|scope| Ok((scope.duration(step.timeout.as_ref())?, scope))) {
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
            return Err(Cause {
                phase,
                command,
                ..self.cause(&scope, &step.span, why.into(), timeout)
            });
        }

        let _made_folders = if self.mode.is_cleanup() {
            Some(MadeFolders::up_to(&scope, self.run))
        } else {
            None
        };

        let started = clock::now();
        self.attempts += 1;
        let id = StepId {
            label: self.label.clone(),
            step: self.attempts,
        };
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

        let AttemptResult {
            result,
            captured,
            tail,
            scan,
            peak_memory,
        } = self.perform(&scope, step, id.clone(), cancel, lease.as_mut(), tests);
        drop(lease);
        let result = result.and_then(|report| self.take_report(&scope, step, report, captured));
        let warnings = scan.warnings();
        let failed = result.err().map(|failure| {
            let excerpt = Box::new(scan.into_excerpt(&tail));
            let mut cause = Cause {
                phase,
                command,
                excerpt,
                ..self.cause(&scope, &step.span, failure, timeout)
            };
            cause::add_output(&mut cause, &tail);
            cause
        });
        self.log_end(failed.as_ref(), &tail);
        self.run.events.send(Event::StepFinished {
            id,
            outcome: failed
                .as_ref()
                .map_or(Outcome::Passed, |cause| cause.outcome),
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

        let attempt = Attempt {
            captures_output: step.capture.is_some(),
            is_interactive: step.is_interactive,
            own_container: container.as_ref(),
            ..Attempt::new(self.run, id, scope, self.log(), cancel)
        };
        let container_may_be_down = self.last_attempt_failed || self.mode.is_cleanup();
        let lease = own_lease
            .filter(|lease| lease.holds_host_gpus())
            .or(self.gate_lease.as_mut());
        let ended = attempt.perform(|context| {
            if container_may_be_down && let Some(container) = &scope.environment.container {
                container.revive(context)?;
            }

            let context = &mut Context {
                env: context.env.clone(),
                ..*context
            };
            let _wrappers = self
                .launcher
                .as_ref()
                .and_then(|launcher| launcher.put_wrappers_on_path(context));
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
        self.run
            .journal
            .register_container(&self.label, &container)?;
        Ok(Some(container))
    }

    fn take_report(
        &mut self,
        scope: &Scope,
        step: &Step,
        report: StepReport,
        output: Vec<u8>,
    ) -> Result<(), Failure> {
        // What was typed is in no key.
        self.partial |= report.partial || step.is_interactive;
        let Some(name) = &step.capture else {
            return Ok(());
        };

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
            self.log_cause(cause);
        }
    }
}

/// If a step's output repeats an argument, a variable or a folder in which a value came out empty, as that of
/// `echo work/{{ git.tag }}` does, `rm` must refuse the capture too.
fn empty_value_in_output(
    output: &str,
    scope: &Scope,
    mut given: Vec<(String, EmptyValue)>,
) -> Option<EmptyValue> {
    given.extend(
        scope
            .environment
            .empty_in_dir
            .clone()
            .map(|value| (files::slashed(scope.dir()), value)),
    );
    for name in &scope.environment.declared {
        if let (Some(text), Some(value)) = (
            scope.env().text(name),
            scope.environment.empty_in_variable(name),
        ) {
            given.push((text.to_owned(), value));
        }
    }

    let is_repeated = |text: &str| match text.trim().trim_start_matches("./").trim_end_matches('/')
    {
        "" => output.ends_with('/') || output.contains("//"),
        text => output.contains(text),
    };

    given
        .into_iter()
        .find(|(text, _)| is_repeated(text))
        .map(|(_, value)| value)
}

/// A cleanup step runs even where its folder was never made, or the checkout has been deleted. The folder
/// is made in its real place, so that relative paths keep their meaning, and goes again if it stays empty.
struct MadeFolders(Vec<std::path::PathBuf>);

impl MadeFolders {
    fn up_to(scope: &Scope, run: &Run) -> MadeFolders {
        let missing = scope
            .dir()
            .ancestors()
            .take_while(|folder| folder.symlink_metadata().is_err());
        let made = MadeFolders(missing.map(ToOwned::to_owned).collect());
        if !made.0.is_empty() && files::create_dir_all(scope.dir()).is_ok() {
            let dir = files::slashed(scope.dir());
            run.events.warn(format!(
                "{dir} does not exist, so this cleanup step runs in an empty folder"
            ));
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
