//! The engine: it starts runs, and can be told from any thread to stop them.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::checkout_lock::CheckoutLock;
use super::cleanup::recovery::{Recovered, Recovery, RecoveryScope};
use super::report::RunReport;
use super::scheduler::Options;
use super::state::{Run, Supervision};
use super::steps::StepRunner;
use super::{cause, jobs, logs};
use gates_config::eval::Scope;
use gates_config::plan::Plan;
use gates_exec::events::{Event, Events, Outcome, Work};
use gates_exec::remote;
use gates_exec::step::{Context, Failure, PreCommitAction};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::process::{Guardian, Owner, Processes, RunId, Watched};
use gates_host::store::Home;
use gates_host::{clock, lock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CancelReason {
    /// With its number.
    Signal(u8),
    /// By the program that holds the engine.
    Request,
}

impl CancelReason {
    pub fn exit_code(self) -> u8 {
        match self {
            CancelReason::Signal(number) => 128 + number,
            // As for Ctrl-C.
            CancelReason::Request => 130,
        }
    }
}

/// It does one run at a time, and any number in turn. Once it is cancelled it starts no more.
///
/// It handles no signal and never exits the process: both are up to the program that holds it.
pub struct Engine {
    supervision: Supervision,
    /// For the programs that are started outside a run: git, and tools that are asked their version.
    queries: Owner,
    cancelled_by: OnceLock<CancelReason>,
}

impl Engine {
    pub fn new(guardian: Guardian) -> Engine {
        let guardian = Arc::new(guardian);
        let cancel = CancelToken::default();
        let id = RunId::random();
        guardian.add(Watched::Processes(id));
        Engine {
            queries: Owner::new(&Processes::new(id, guardian.clone()), cancel.clone()),
            supervision: Supervision {
                events: Events::default(),
                cancel,
                guardian,
                current: Mutex::default(),
            },
            cancelled_by: OnceLock::new(),
        }
    }

    pub fn events(&self) -> &Events {
        &self.supervision.events
    }

    /// For work outside a run. It stops when the engine is cancelled.
    pub fn owner(&self) -> &Owner {
        &self.queries
    }

    /// Ends the steps and all other work. Cleanup still runs.
    pub fn cancel(&self, reason: CancelReason) {
        self.cancelled_by.get_or_init(|| reason);
        self.supervision.cancel.cancel();
    }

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

    /// Stops this process and the run's, with their timeouts, and returns when this one is resumed.
    pub fn suspend(&self) {
        self.current_run()
            .unwrap_or_else(|| Processes::new(RunId::random(), Arc::default()))
            .suspend();
    }

    /// Runs a plan. A gate's failure is in the report. An error means that the state folder cannot be used, or that
    /// the engine was cancelled before.
    pub fn run(
        &self,
        plan: &Plan,
        lock: &CheckoutLock,
        options: Options,
        pre_commit: &PreCommitAction,
    ) -> io::Result<RunReport> {
        let started = clock::now();
        let (jobs::Finished { gates, outcome }, logs) =
            self.in_new_run(&plan.scope, lock, |run, scope| {
                Ok((
                    jobs::run_all(run, plan, scope, options, pre_commit)?,
                    run.logs.clone(),
                ))
            })?;
        let exit_code = match (outcome, self.cancelled_by()) {
            (Outcome::Cancelled, Some(reason)) => reason.exit_code(),
            _ => u8::from(outcome != Outcome::Passed),
        };

        let mut repeat = None;
        if outcome.is_failure() && plan.scope.facts().ci {
            let failed = gates.iter().filter(|(_, gate)| gate.outcome.is_failure());
            repeat =
                plan.command_to_repeat(&Vec::from_iter(failed.map(|(&job, _)| &plan.jobs[job])));
        }

        self.events().send(Event::RunFinished {
            outcome,
            exit_code,
            ms: clock::ms_since(started),
            logs,
            repeat,
        });
        Ok(RunReport { exit_code, gates })
    }

    /// Reports a run that has nothing to do, since an earlier pass covers all its gates.
    pub fn report_earlier_pass(&self, plan: &Plan, logs: PathBuf) {
        let events = self.events();
        events.send(Event::run_started(RunId::random(), plan, false));
        for job in plan.jobs.iter().filter(|job| job.is_selected()) {
            events.send(if job.runs() {
                Event::gate_not_started(
                    &job.label,
                    Outcome::Cached,
                    "it passed on this content before",
                )
            } else {
                Event::gate_not_started(&job.label, Outcome::Skipped, &job.decision)
            });
        }

        events.send(Event::RunFinished {
            outcome: Outcome::Passed,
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
            // A mistake in `[env]` is the plan's to report.
            let with_env = scope.with_env().unwrap_or_else(|_| scope.clone());
            let installed = StepRunner::for_internal_steps(run, 0, "[tools]").internal_step(
                Work::Install,
                &with_env,
                work,
            );
            installed.map_err(|failure| io::Error::other(format!("the install failed: {failure}")))
        })
    }

    /// Finishes the cleanup that dead runs have left.
    pub fn recover(&self, home: &Home, scope: RecoveryScope, env: &Env) -> io::Result<Recovered> {
        Recovery {
            supervision: &self.supervision,
            home,
            env,
        }
        .all(scope)
    }

    /// Gives `work` a journal and `tmp`, and leaves nothing behind however it ends.
    fn in_new_run<T>(
        &self,
        scope: &Scope,
        lock: &CheckoutLock,
        work: impl FnOnce(&Run, &Scope) -> io::Result<T>,
    ) -> io::Result<T> {
        self.events().add_secrets(&remote::all_secrets(scope));
        let run = Run::start(&self.supervision, lock)?;
        let result = run.create_tmp().and_then(|()| {
            // Asked only now that `is_running` holds, so that a cancel either prevents the run or waits for it.
            self.supervision.cancel.check()?;
            let outcome = cause::catch_bug(|| Ok(work(&run, &run.scope_from(scope))));
            outcome.unwrap_or_else(|bug| Err(io::Error::other(bug.to_string())))
        });
        let journal = run.journal.path.clone();
        let is_closed = run.finish();

        // Keeps `is_running` true until this returns.
        let _processes = run.processes.clone();
        drop(run);
        if !is_closed {
            // A container would not go, or a bug of ours has skipped some cleanup.
            let recovery = Recovery {
                supervision: &self.supervision,
                home: &lock.home,
                env: &scope.inherited_env(),
            };
            recovery.recover_one(&journal)?;
        }

        logs::prune(lock);
        result
    }
}
