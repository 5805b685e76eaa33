//! The engine: it starts runs, and can be told from any thread to stop them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use gates_config::eval::Scope;
use gates_config::plan::{Job, Plan};
use gates_exec::events::{Event, Events, Outcome, Work};
use gates_exec::remote;
use gates_exec::step::{Context, Failure, PreCommitAction};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::process::{Guardian, Owner, Processes, RunId, Watched, WriteCount};
use gates_host::store::{Home, Origin, Sweep};
use gates_host::{clock, lock};
use tracing::debug;

use super::checkout_lock::CheckoutLock;
use super::cleanup::recovery::{Recovered, Recovery, RecoveryScope};
use super::jobs::Finished;
use super::report::{self, RunReport};
use super::scheduler::Options;
use super::state::{Run, Supervision};
use super::steps::StepRunner;
use super::visits::Checkout;
use super::{cause, jobs, logs};

#[derive(Debug, thiserror::Error)]
#[error("the install failed: {0}")]
struct InstallFailed(Failure);

/// Why an engine was cancelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CancelReason {
    /// The signal with this number arrived.
    Signal(u8),
    /// The program that holds the engine asked for it.
    Request,
}

impl CancelReason {
    /// The code with which a cancelled program exits.
    pub fn exit_code(self) -> u8 {
        match self {
            CancelReason::Signal(number) => 128 + number,
            // As for Ctrl-C.
            CancelReason::Request => 130,
        }
    }
}

/// Runs plans: one at a time, and any number in turn. Once cancelled, it starts no more.
///
/// The engine handles no signal and never exits the process: both are up to the program that holds
/// it.
pub struct Engine {
    supervision: Supervision,
    /// Owns the programs that start outside a run: git, and tools that are asked their version.
    queries: Owner,
    cancelled_by: OnceLock<CancelReason>,
}

impl Engine {
    /// `guardian` cleans up if this process dies.
    pub fn new(guardian: Guardian) -> Engine {
        let guardian = Arc::new(guardian);
        let cancel = CancelToken::default();
        let id = RunId::random();
        guardian.add(Watched::Processes(id));

        Engine {
            queries: Owner::new(&Processes::new(id, guardian.clone()), cancel.clone()),
            supervision: Supervision {
                input_is_taken: AtomicBool::new(false),
                events: Events::default(),
                cancel,
                guardian,
                current: Mutex::default(),
            },
            cancelled_by: OnceLock::new(),
        }
    }

    /// The queue through which all runs report.
    pub fn events(&self) -> &Events {
        &self.supervision.events
    }

    /// The owner for work outside a run, which stops when the engine is cancelled.
    pub fn owner(&self) -> &Owner {
        &self.queries
    }

    /// Ends the steps and all other work. Cleanup still runs.
    pub fn cancel(&self, reason: CancelReason) {
        self.cancelled_by.get_or_init(|| reason);
        self.supervision.cancel.cancel();
    }

    /// The reason of the first cancel, if there was one.
    pub fn cancelled_by(&self) -> Option<CancelReason> {
        self.cancelled_by.get().copied()
    }

    fn current_run(&self) -> Option<Arc<Processes>> {
        lock(&self.supervision.current).upgrade()
    }

    /// Whether a run or a recovery is under way, whose cleanup must be waited for.
    pub fn is_running(&self) -> bool {
        self.current_run().is_some()
    }

    /// Kills the steps that are being ended, without waiting for them to end by themselves.
    pub fn skip_grace(&self) {
        if let Some(run) = self.current_run() {
            run.skip_grace();
        }
    }

    /// What the run that is under way has written so far, if that can be told.
    pub fn write_count(&self, folder: &Path) -> Option<WriteCount> {
        self.current_run()?.write_count(folder)
    }

    /// For when standard input is not the user's, as in a git hook. Interactive steps then read from
    /// the terminal, if there is one.
    pub fn ask_on_the_terminal(&self) {
        self.supervision
            .input_is_taken
            .store(true, Ordering::Relaxed);
    }

    /// Suspends this process, the run's processes and their timeouts. Returns once resumed.
    pub fn suspend(&self) {
        match self.current_run() {
            Some(run) => run.suspend(),
            None => Processes::new(RunId::random(), Arc::default()).suspend(),
        }
    }

    /// Runs a plan. A gate's failure is in the report. An error means that the state folder cannot
    /// be used, or that the engine was cancelled before.
    pub fn run(
        &self,
        plan: &Plan,
        lock: &CheckoutLock,
        options: Options,
        pre_commit: &PreCommitAction,
        checkout: &dyn Checkout,
    ) -> io::Result<RunReport> {
        let started = clock::now();
        let _sweep = start_housekeeping(lock);
        let (finished, logs) = self.in_new_run(&plan.scope, lock, |run, scope| {
            let finished = jobs::run_all(run, plan, scope, options, pre_commit, checkout)?;
            Ok((finished, run.logs.clone()))
        })?;

        let exit_code = match (finished.outcome, self.cancelled_by()) {
            (Outcome::Passed, _) => 0,
            (Outcome::Cancelled, Some(reason)) => reason.exit_code(),
            _ => finished.exit_code.unwrap_or(1),
        };

        if finished.is_abandoned {
            self.events().send(Event::RunAbandoned);
        } else {
            self.events().send(Event::RunFinished {
                outcome: report::shown_outcome(plan, &finished.gates, finished.outcome),
                exit_code,
                repeat: command_to_repeat(plan, &finished),
                ms: clock::ms_since(started),
                logs: logs.clone(),
            });
        }

        Ok(RunReport {
            exit_code,
            gates: finished.gates,
            artifacts: finished.artifacts,
            captures: finished.captures,
            failed: finished.failed,
            logs,
            is_abandoned: finished.is_abandoned,
        })
    }

    /// Reports a run that has nothing to do, since an earlier pass covers all its gates.
    pub fn report_earlier_pass(&self, plan: &Plan, logs: PathBuf) {
        let events = self.events();
        events.send(Event::run_started(RunId::random(), plan, false));

        for job in plan.jobs.iter().filter(|job| job.is_selected()) {
            let event = if let Some(reason) = job.why_no_step_runs() {
                Event::gate_not_started(&job.label, Outcome::Skipped, reason)
            } else if job.runs() {
                let reason = "it passed on this content before";
                Event::gate_not_started(&job.label, Outcome::Cached, reason)
            } else {
                Event::gate_not_started(&job.label, Outcome::Skipped, &job.decision)
            };
            events.send(event);
        }

        let has_passed_any = plan.jobs.iter().any(|job| job.is_requested_work());
        events.send(Event::RunFinished {
            outcome: if has_passed_any {
                Outcome::Passed
            } else {
                Outcome::Skipped
            },
            exit_code: 0,
            ms: 0,
            logs,
            repeat: None,
        });
    }

    /// Installs something on the host, with a log and `tmp` of its own, as a step would have.
    pub fn install<T>(
        &self,
        scope: &Scope,
        lock: &CheckoutLock,
        work: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> io::Result<T> {
        self.in_new_run(scope, lock, |run, scope| {
            run.open()?;

            // A mistake in `[env]` is the plan's to report.
            let with_env = scope.with_env().unwrap_or_else(|_| scope.clone());

            let mut steps = StepRunner::for_internal_steps(run, 0, "[tools]");
            let installed = steps.internal_step(Work::Install, &with_env, work);
            installed.map_err(|failure| io::Error::other(InstallFailed(failure)))
        })
    }

    /// Finishes the cleanup that this host's dead runs have left.
    pub fn recover(&self, home: &Home, scope: RecoveryScope, env: &Env) -> io::Result<Recovered> {
        self.recover_for(&gates_host::host_name(), home, scope, env)
    }

    /// As `recover`, for the runs of the host with this name.
    pub fn recover_for(
        &self,
        host: &str,
        home: &Home,
        scope: RecoveryScope,
        env: &Env,
    ) -> io::Result<Recovered> {
        self.recovery(home, env).all(scope, host)
    }

    fn recovery<'a>(&'a self, home: &'a Home, env: &'a Env) -> Recovery<'a> {
        Recovery {
            supervision: &self.supervision,
            home,
            env,
        }
    }

    /// Gives `work` a run, and leaves nothing behind however it ends.
    fn in_new_run<T>(
        &self,
        scope: &Scope,
        lock: &CheckoutLock,
        work: impl FnOnce(&Run, &Scope) -> io::Result<T>,
    ) -> io::Result<T> {
        self.events().add_secrets(&remote::all_secrets(scope));
        let run = Run::start(&self.supervision, lock)?;
        let result = prepare_and_work(&run, scope, work);
        let is_closed = run.finish();

        // Dropping the run unlocks its journal. Its processes keep `is_running` true meanwhile.
        let journal = run.journal.path.clone();
        let _processes = run.processes.clone();
        drop(run);

        if !is_closed {
            // A container could not be removed, or a bug has skipped some cleanup.
            debug!("recovering this very run, since it left cleanup pending");
            let env = scope.inherited_env();
            self.recovery(&lock.home, &env).recover_one(&journal)?;
        }

        logs::prune(lock);
        result
    }
}

/// Notes whose the run's state is, and now and then sweeps the state folder. A run needs neither.
fn start_housekeeping(lock: &CheckoutLock) -> Option<Sweep> {
    if lock.is_held_by_another() {
        return None;
    }

    Origin::note(&lock.home, &lock.origin, &lock.root)
        .and_then(|()| Sweep::start_if_due(&lock.home))
        .inspect_err(|error| debug!("the state folder is not looked after: {error}"))
        .ok()?
}

fn prepare_and_work<T>(
    run: &Run,
    planned: &Scope,
    work: impl FnOnce(&Run, &Scope) -> io::Result<T>,
) -> io::Result<T> {
    // `is_running` holds by now, so a cancel either prevents the run here or waits for its end.
    run.cancel.check()?;

    match cause::catch_bug(|| Ok(work(run, &run.scope_from(planned)))) {
        Ok(result) => result,
        Err(bug) => Err(io::Error::other(bug)),
    }
}

/// After a failure in CI, the command that runs the failed jobs on a developer's machine.
fn command_to_repeat(plan: &Plan, finished: &Finished) -> Option<String> {
    if !finished.outcome.is_failure() || !plan.scope.facts().ci {
        return None;
    }

    let failed: Vec<&Job> = finished
        .gates
        .iter()
        .filter(|(_, gate)| gate.outcome.is_failure())
        .map(|(&index, _)| &plan.jobs[index])
        .collect();
    plan.command_to_repeat(&failed)
}
