//! What follows a failed attempt: `retries`, `before-retry` and `allow-failure`.

use gates_config::eval::Scope;
use gates_config::{Action, Step};
use gates_exec::events::{Cause, Outcome, StepKind};
use tracing::debug;

use super::StepRunner;
use crate::test_reports::TestReports;

impl StepRunner<'_> {
    pub(super) fn attempt_with_retries(
        &mut self,
        scope: &Scope,
        step: &Step,
        kind: StepKind,
        tests: &mut TestReports,
    ) -> Result<(), Cause> {
        let mut number = 0;
        let mut retries_left = step.retries;

        loop {
            number += 1;
            let with_captures = self.with_captures(scope);
            let Err(mut cause) = self.attempt(&with_captures, step, kind, number, tests) else {
                return Ok(());
            };

            if self.end_lingering_for_retry(step, &cause) {
                continue;
            }
            if retries_left == 0 {
                return Err(cause);
            }
            if self.must_stop() {
                debug!(
                    "{} retries nothing after a cancel or its timeout",
                    self.label
                );
                return Err(cause);
            }

            retries_left -= 1;
            debug!(
                "{} retries the step at {}, with {retries_left} more to spare: {}",
                self.label, cause.place, cause.reason
            );

            if let Err(failed) = self.run_before_retry(scope, step) {
                // The step's own failure is the one to report, unless the run is ending.
                if self.must_stop() {
                    return Err(failed);
                }

                cause.reason += &format!("; not tried again, since `{}` failed", failed.command);
                return Err(cause);
            }
        }
    }

    fn run_before_retry(&mut self, scope: &Scope, failed: &Step) -> Result<(), Cause> {
        for step in &failed.before_retry {
            self.run_step(scope, step, StepKind::BeforeRetry)?;
        }
        Ok(())
    }

    /// Ends lingering processes that may have blocked a cleanup step, and says whether there were
    /// any. They are spared until such a step fails, since cleanup may want to stop a server
    /// properly.
    fn end_lingering_for_retry(&self, step: &Step, cause: &Cause) -> bool {
        let may_be_blocked = self.mode.is_cleanup()
            && cause.outcome == Outcome::Failed
            && step.allow_failure.is_none();
        if !may_be_blocked || !self.run.lingering.end_own_or_all(&self.label) {
            return false;
        }

        self.run.events.warn(format!(
            "ended what earlier steps had left running, to try `{}` again",
            cause.command
        ));
        true
    }

    /// Turns a failure into a warning if the step's `allow-failure` holds.
    pub(super) fn tolerate_if_allowed(
        &mut self,
        scope: &Scope,
        step: &Step,
        mut cause: Cause,
    ) -> Result<(), Cause> {
        let Some(condition) = &step.allow_failure else {
            return Err(cause);
        };
        if self.must_stop() {
            return Err(cause);
        }

        match scope.holds(condition) {
            Ok(true) => {}
            Ok(false) => return Err(cause),
            Err(error) => {
                cause.reason += &format!("; {}", scope.config.files.describe(&error.problem));
                return Err(cause);
            }
        }

        self.tolerated_a_failure = true;

        // A step that fails gives no report, so it may have left hooks out.
        self.partial |= matches!(step.action, Action::PreCommit(_));

        self.run.events.warn(format!(
            "{}: `{}` failed ({}), which is allowed",
            self.label, cause.command, cause.reason
        ));
        Ok(())
    }
}
