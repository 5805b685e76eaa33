//! Registering a gate's cleanup, and running it. A live run and a recovery use the same code.
//!
//! `journal` writes down what is pending, in the format of `record`. If the run dies, its
//! `guardian` or a later run starts a `recovery`, for which `pending` replays the records.

pub(super) mod guardian;
pub(super) mod journal;
mod pending;
pub(super) mod record;
pub(super) mod recovery;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use gates_config::eval::{EvalError, FalseCondition, Phase, Scope, Status};
use gates_config::plan::{Job, Label};
use gates_config::{GateId, Step, VISIBLE_DEVICES};
use gates_exec::events::{Cause, Outcome, StepKind, is_credentials_name};
use tracing::debug;

use self::journal::PendingCleanup;
use super::cause;
use super::state::Run;
use super::steps::StepRunner;
use super::timeout::Mode;

#[derive(Debug, thiserror::Error)]
#[error("the cleanup of {label} cannot be journalled: {cause}")]
struct NotJournalled {
    label: Arc<Label>,
    cause: io::Error,
}

/// For a cleanup step that states no timeout: cleanup that hangs would hold the checkout for good.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) enum CleanupOutcome {
    /// With the failures, if any.
    Ran(Vec<Cause>),
    /// The `when` of `[cleanup]` is false.
    RuledOut(FalseCondition),
    /// The gate's own keys need a capture that never happened.
    NothingToClean(EvalError),
}

impl CleanupOutcome {
    pub fn failures(self) -> Vec<Cause> {
        match self {
            CleanupOutcome::Ran(failures) => failures,
            CleanupOutcome::RuledOut(_) | CleanupOutcome::NothingToClean(_) => Vec::new(),
        }
    }
}

/// What cleanup steps see as `status` after this outcome.
pub(super) fn status_of(outcome: Outcome) -> Status {
    match outcome {
        Outcome::Cancelled => Status::Cancelled,
        outcome if outcome.is_ok() => Status::Passed,
        _ => Status::Failed,
    }
}

/// Writes a gate's cleanup to the journal. The gate's steps may start only once this has passed.
pub(super) fn register(
    run: &Run,
    scope: &Scope,
    index: usize,
    job: &Job,
) -> io::Result<PendingCleanup> {
    run.guardian.ensure_started()?;

    let variables = variables_to_journal(scope, job.gate);
    let pending = run
        .journal
        .register_steps(scope, index, &job.label, variables)
        .map_err(|error| {
            io::Error::other(NotJournalled {
                label: job.label.clone(),
                cause: run.home.unusable(error),
            })
        })?;

    debug!("the cleanup of {} is in the journal", job.label);
    Ok(pending)
}

/// The inherited variables that a gate's cleanup depends on. A recovery may run from another
/// shell, where `rm -rf $OUT` would mean another folder.
fn variables_to_journal(scope: &Scope, id: GateId) -> BTreeMap<String, String> {
    let config = &scope.config;
    let used = config.uses_of(config.gate(id), config.cleanup_steps(id));

    let mut names: Vec<&str> = used
        .iter()
        .filter_map(|name| name.strip_prefix("env.")?.split('.').next())
        .collect();
    let in_scripts = scope.variables_in_scripts(config.cleanup_steps(id));
    names.extend(
        in_scripts
            .into_iter()
            .filter(|name| !is_credentials_name(name)),
    );
    names.push("PATH");
    if scope.environment.leased_gpus.is_some() {
        names.push(VISIBLE_DEVICES);
    }

    let mut variables = BTreeMap::new();
    for name in names {
        // The journal's format has an empty value for an unset variable.
        let value = scope.env().text(name).unwrap_or_default();
        variables.insert(name.to_owned(), value.to_owned());
    }
    variables
}

/// Runs the steps that are left. `outside` is the scope from which the gate was entered.
pub(super) fn run_cleanup(
    steps: &mut StepRunner,
    outside: &Scope,
    id: GateId,
    pending: PendingCleanup,
    status: Status,
) -> CleanupOutcome {
    let run = steps.run;
    run.journal.cleanup_started(&pending, status);
    steps.mode = Mode::Cleanup {
        default_timeout: DEFAULT_TIMEOUT,
    };

    let mut outside = steps.with_captures(outside);
    outside.phase = Phase::Cleanup {
        tmp: run.scratch.path().to_owned(),
        status,
    };

    let outcome = match enter_and_run(steps, &outside, id, &pending) {
        Ok(outcome) => outcome,
        Err(error) if error.pending => CleanupOutcome::NothingToClean(error),
        Err(error) => {
            let span = &outside.config.gate(id).span;
            let cause = steps.failure_outside_steps(&outside, span, error.into());
            CleanupOutcome::Ran(vec![cause])
        }
    };

    run.journal.cleanup_finished(pending);
    outcome
}

fn enter_and_run(
    steps: &mut StepRunner,
    outside: &Scope,
    id: GateId,
    pending: &PendingCleanup,
) -> Result<CleanupOutcome, EvalError> {
    let gate = outside.config.gate(id);
    let before = outside.before_gate(gate)?;

    // A gate's own condition was evaluated when it started, and is not evaluated again.
    if id == GateId::Cleanup
        && let Some(condition) = before.rules_out(gate.when.as_ref())?
    {
        return Ok(CleanupOutcome::RuledOut(condition));
    }

    let scope = before.enter(gate.settings())?;

    // A `timeout` that cannot be evaluated must not cost the cleanup, so the default stays.
    if id == GateId::Cleanup
        && let Ok(Some(default_timeout)) = scope.duration(gate.timeout.as_ref())
    {
        steps.mode = Mode::Cleanup { default_timeout };
    }

    // Every step runs, whatever happened to the one before.
    let mut failures = Vec::new();
    for (number, step) in outside.config.cleanup_steps(id).enumerate() {
        let ran = cause::catch_bug(|| {
            run_items(steps, &scope, step, number, pending, &mut failures);
            Ok(())
        });
        if let Err(bug) = ran {
            failures.push(steps.failure_outside_steps(&scope, &step.span, bug));
        }
    }

    Ok(CleanupOutcome::Ran(failures))
}

/// Runs a cleanup step for each of its items that no earlier process has finished.
fn run_items(
    steps: &mut StepRunner,
    scope: &Scope,
    step: &Step,
    number: usize,
    pending: &PendingCleanup,
    failures: &mut Vec<Cause>,
) {
    let items = match steps.items(scope, step, StepKind::Cleanup) {
        Ok(items) => items,
        Err(cause) => return failures.push(cause),
    };

    for (item, scope) in items.iter().enumerate() {
        if pending.done.contains(&(number, item)) {
            debug!("item {item} of cleanup step {number} ran before the run died");
            continue;
        }

        if let Err(cause) = steps.run_item(scope, step, StepKind::Cleanup) {
            failures.push(cause);
        }
        steps.run.journal.step_done(pending, number, item);
    }
}
