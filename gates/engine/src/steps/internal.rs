//! The runner's own work, which gets a log and a context as a step does.

use std::time::Duration;

use gates_config::eval::Scope;
use gates_exec::events::{StepId, Work};
use gates_exec::step::{Context, Failure};
use gates_host::cancel::CancelToken;

use super::StepRunner;
use crate::attempt::Attempt;

/// For the runner's own work that a cancel does not stop.
const OWN_CLEANUP_TIMEOUT: Duration = Duration::from_secs(120);

impl StepRunner<'_> {
    /// Does work of the runner's own, such as an install, on the host. Its output is step 0's.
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
        let cancel = CancelToken::default().with_timeout(OWN_CLEANUP_TIMEOUT);
        self.run_internal(what, scope, cancel, work)
    }

    fn run_internal<T>(
        &mut self,
        what: Work,
        scope: &Scope,
        cancel: CancelToken,
        work: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.run.open()?;
        let id = StepId {
            label: self.label.clone(),
            step: 0,
        };
        let attempt = Attempt::new(self.run, id, scope, self.log(), cancel);

        self.run
            .events
            .span(Some(&self.label), what, || attempt.perform(work).result)
    }
}
