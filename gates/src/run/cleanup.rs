//! Owing cleanup and paying it. A live run and a recovery use the same code.

use std::time::Duration;

use super::Run;
use super::journal::{Journal, PendingCleanup};
use super::steps::Runner;
use crate::config::GateId;
use crate::eval::{Scope, Status};
use crate::events::{Cause, StepKind};
use crate::host::files;
use crate::plan::Job;
use crate::step::Session;

/// For a cleanup step that states none: cleanup that hangs would hold the checkout for good.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

impl Run<'_> {
    /// Journals a gate's cleanup. The work that needs it may start only when this has passed.
    pub(super) fn owe(&self, index: usize, job: &Job) -> std::io::Result<PendingCleanup> {
        self.journal.guard(&self.session.home)?;
        let config = &self.scope.config;
        // A recovery may run from another shell, where `rm -rf $OUT` would mean another folder.
        let used = config.uses_of(config.gate(job.gate), config.cleanup_steps(job.gate));
        let names = used.iter().filter_map(|name| name.strip_prefix("env.")?.split('.').next()).chain(["PATH"]);
        let env =
            names.map(|name| (name.to_owned(), self.scope.env().text(name).unwrap_or_default().to_owned())).collect();
        self.journal.owe_steps(&self.scope, index, &job.label, env).map_err(|error| {
            std::io::Error::other(format!(
                "the cleanup of {} cannot be journalled: {}",
                job.label,
                self.session.home.unusable(error)
            ))
        })
    }

    /// Runs what is left of a debt, and returns the failures; or the reason why none of it applies.
    pub(super) fn settle(
        &self,
        debt: PendingCleanup,
        id: GateId,
        status: Status,
        runner: &mut Runner,
    ) -> Result<Vec<Cause>, String> {
        self.journal.status(&debt, status);
        let result = self.pay(&debt, id, status, runner);
        self.journal.settled(&debt);
        result
    }

    fn pay(
        &self,
        debt: &PendingCleanup,
        id: GateId,
        status: Status,
        runner: &mut Runner,
    ) -> Result<Vec<Cause>, String> {
        let gate = self.scope.config.gate(id);
        (runner.limit, runner.cleanup_timeout) = (None, Some(DEFAULT_TIMEOUT));
        let mut outside = self.base_scope();
        (outside.phase, outside.values.cell, outside.environment.container) = (
            crate::eval::Phase::Cleanup { tmp: self.session.tmp.clone(), status },
            runner.cell.clone(),
            runner.container.clone(),
        );
        // A gate's own condition was asked when it started, and is not asked again.
        let entered = match id {
            GateId::Cleanup => self.enter(&outside, gate),
            _ => outside.inside(gate).map(Ok),
        };
        let scope = match entered {
            Ok(scope) => scope?,
            Err(error) if error.pending => return Err(error.problem.message),
            Err(fault) => return Ok(vec![runner.cause_outside_steps(&gate.span, fault.into())]),
        };
        if id == GateId::Cleanup {
            runner.cleanup_timeout = scope.duration(gate.timeout.as_ref()).ok().flatten().or(runner.cleanup_timeout);
        }
        let mut failures = Vec::new();
        for (number, step) in self.scope.config.cleanup_steps(id).enumerate() {
            let items =
                runner.items(&scope, step, StepKind::Cleanup).map_err(|cause| failures.push(cause)).unwrap_or_default();
            for (item, scope) in items.iter().enumerate().filter(|(item, _)| !debt.done.contains(&(number, *item))) {
                failures.extend(runner.item(scope, step, StepKind::Cleanup).err());
                self.journal.done(debt, number, item);
            }
        }
        Ok(failures)
    }
}

/// Folders that were made for one cleanup step. They go again if it leaves them empty.
pub(super) struct Borrowed(Vec<std::path::PathBuf>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(std::fs::remove_dir);
    }
}

/// A cleanup step runs even where its folder was never made, or the checkout has been deleted. The
/// folder is made in its real place, so that relative paths keep their meaning.
pub(super) fn ensure_folder(session: &Session, scope: &Scope) -> Borrowed {
    let missing: Vec<_> = scope
        .dir()
        .ancestors()
        .take_while(|folder| folder.symlink_metadata().is_err())
        .map(ToOwned::to_owned)
        .collect();
    if !missing.is_empty() && files::create_dir_all(scope.dir()).is_ok() {
        session.events.warn(format!(
            "{} does not exist, so this cleanup step runs in an empty folder",
            files::slashed(scope.dir())
        ));
    }
    Borrowed(missing)
}

pub(super) fn report_survivors(session: &Session, pids: &[u32]) {
    if !pids.is_empty() {
        session
            .events
            .warn(format!("these processes could not be ended (another user's, or stuck in the kernel): {pids:?}"));
    }
}

/// The end of every run: no process, no `tmp`, no journal.
pub(super) fn leave(session: &Session, journal: &Journal) {
    if journal.is_guarded() {
        report_survivors(session, &session.processes.end_all());
    }
    if let Err(error) = files::remove(&session.tmp) {
        session.events.warn(error.to_string());
    }
    journal.close();
}
