//! Registering a gate's cleanup, and running it. A live run and a recovery use the same code.

pub(super) mod guardian;
pub(super) mod journal;
pub(super) mod record;
pub(super) mod recovery;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use self::journal::PendingCleanup;
use super::attempt::Mode;
use super::cause;
use super::state::Run;
use super::steps::StepRunner;
use gates_config::eval::{EvalError, FalseCondition, Phase, Scope, Status};
use gates_config::plan::Job;
use gates_config::{GateId, VISIBLE_DEVICES};
use gates_exec::events::{Cause, Outcome, StepKind};

/// For a cleanup step that states none: cleanup that hangs would hold the checkout for good.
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

pub(super) fn status_of(outcome: Outcome) -> Status {
    match outcome {
        Outcome::Cancelled => Status::Cancelled,
        outcome if outcome.is_ok() => Status::Passed,
        _ => Status::Failed,
    }
}

/// Writes a gate's cleanup to the journal. The work that needs it may start only when this has passed.
pub(super) fn register(
    run: &Run,
    scope: &Scope,
    index: usize,
    job: &Job,
) -> io::Result<PendingCleanup> {
    run.guardian.ensure_started()?;
    let config = &scope.config;

    // A recovery may run from another shell, where `rm -rf $OUT` would mean another folder.
    let used = config.uses_of(config.gate(job.gate), config.cleanup_steps(job.gate));
    let mut variables = BTreeMap::new();
    for name in used
        .iter()
        .filter_map(|name| name.strip_prefix("env.")?.split('.').next())
        .chain(["PATH"])
    {
        variables.insert(
            name.to_owned(),
            scope.env().text(name).unwrap_or_default().to_owned(),
        );
    }

    if scope.environment.leased_gpus.is_some() {
        variables.insert(
            VISIBLE_DEVICES.to_owned(),
            scope
                .env()
                .text(VISIBLE_DEVICES)
                .unwrap_or_default()
                .to_owned(),
        );
    }

    run.journal
        .register_steps(scope, index, &job.label, variables)
        .map_err(|error| {
            io::Error::other(format!(
                "the cleanup of {} cannot be journalled: {}",
                job.label,
                run.home.unusable(error)
            ))
        })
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
            CleanupOutcome::Ran(vec![steps.failure_outside_steps(
                &outside,
                span,
                error.into(),
            )])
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

    // A gate's own condition was asked when it started, and is not asked again.
    if id == GateId::Cleanup
        && let Some(condition) = before.rules_out(gate.when.as_ref())?
    {
        return Ok(CleanupOutcome::RuledOut(condition));
    }

    let scope = before.enter(gate.settings())?;
    if id == GateId::Cleanup
        && let Ok(Some(default_timeout)) = scope.duration(gate.timeout.as_ref())
    {
        steps.mode = Mode::Cleanup { default_timeout };
    }

    let mut failures = Vec::new();
    for (number, step) in outside.config.cleanup_steps(id).enumerate() {
        // Every step runs, whatever happened to the one before.
        let ran = cause::catch_bug(|| {
            let items = steps
                .items(&scope, step, StepKind::Cleanup)
                .unwrap_or_else(|cause| {
                    failures.push(cause);
                    Vec::new()
                });
            for (item, scope) in items.iter().enumerate() {
                if !pending.done.contains(&(number, item)) {
                    failures.extend(steps.run_item(scope, step, StepKind::Cleanup).err());
                    steps.run.journal.step_done(pending, number, item);
                }
            }
            Ok(())
        });
        if let Err(bug) = ran {
            failures.push(steps.failure_outside_steps(&scope, &step.span, bug));
        }
    }

    Ok(CleanupOutcome::Ran(failures))
}
