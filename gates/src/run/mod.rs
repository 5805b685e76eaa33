//! A run: one loop owns its state, and workers run the gates.

mod cause;
mod checkout_lock;
mod cleanup;
mod container;
mod gate;
mod guardian;
mod journal;
mod logs;
mod recover;
mod reuse;
mod scheduler;
mod steps;
mod supervisor;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

pub use checkout_lock::CheckoutLock;
pub use guardian::{GUARDIAN_COMMAND, guard};
pub use logs::{GateLog, last_logs};
pub use recover::{Recovered, Scope as RecoveryScope, recover};
pub use reuse::predict_cache_hits;

use self::journal::{Journal, PendingCleanup};
pub use self::scheduler::Options;
use self::scheduler::Scheduler;
use self::supervisor::Supervisor;
use crate::cache::results::Results;
use crate::cache::{CompilerCache, Remote};
use crate::config::GateId;
use crate::eval::{Captures, Scope, Status};
use crate::events::{Event, Events, Outcome};
use crate::host::files::{self, At};
use crate::plan::{Decision, Label, Plan};
use crate::step::{Context, Failure, PreCommitAction, Session};
use crate::store::InUse;

/// The version of the event stream.
const EVENTS_VERSION: u32 = 1;

/// What the workers of one run share.
struct Run<'a> {
    session: &'a Session,
    journal: &'a Journal,
    scope: Scope,
    captures: Mutex<Captures>,
    /// None in a recovery, and in a task.
    caches: Option<&'a Caches<'a>>,
}

struct Caches<'a> {
    remote: &'a Remote,
    results: Results<'a>,
    /// Set when the first gate that could compile starts.
    compiler: OnceLock<Option<CompilerCache>>,
    force: bool,
}

pub struct Finished {
    pub exit_code: u8,
    /// For each job of the plan that had its turn.
    pub outcomes: BTreeMap<usize, Outcome>,
}

/// Runs a plan. An error means that the host is not ready, and nothing ran.
pub fn run(
    plan: &Plan,
    hold: &CheckoutLock,
    options: Options,
    pre_commit: PreCommitAction,
    events: &Events,
) -> io::Result<Finished> {
    let remote = Remote::new(&plan.scope, events);
    let results = Results::new(&hold.home, plan, Some(&remote));
    let caches = Caches { remote: &remote, results, compiler: OnceLock::new(), force: options.force };
    let (outcomes, session) = guarded(&plan.scope, hold, events, Some((&caches, pre_commit)), |run, supervisor| {
        let _in_use = plan
            .scope
            .facts()
            .dirs
            .values()
            .map(|folder| InUse::share(folder).and_then(|held| files::create_dir_all(folder).map(|()| held)))
            .collect::<io::Result<Vec<_>>>()?;
        let outcomes = run.all_jobs(plan, run.begin(plan, options)?, supervisor, options);
        caches.results.save_hashes();
        if let Some(Some(cache)) = caches.compiler.get() {
            supervisor.run(run.session, || {
                run.stop_compiler_cache(cache, &remote, &mut run.own_runner(plan.jobs.len(), "[cache]"))
            });
        }
        Ok(outcomes)
    })?;
    let (outcome, exit_code) = verdict(&outcomes, session.watch.cancelled());
    events.send(Event::RunFinished {
        outcome,
        exit_code,
        ms: session.watch.ms_since(Default::default()),
        logs: session.logs.clone(),
    });
    Ok(Finished { exit_code, outcomes })
}

/// Does work that prepares the host, such as an install, under the same guardian as a run. Returns the
/// exit code if it was cancelled.
pub fn task(
    scope: &Scope,
    hold: &CheckoutLock,
    events: &Events,
    work: &(dyn Fn(&Context) -> Result<(), Failure> + Sync),
) -> io::Result<Option<u8>> {
    let (result, session) = guarded(scope, hold, events, None, |run, supervisor| {
        Ok(supervisor.run(run.session, || {
            run.own_runner(0, "[tools]").own_work(
                &run.scope.with_env().unwrap_or_else(|_| run.scope.clone()),
                false,
                work,
            )
        }))
    })?;
    match (session.watch.cancelled(), result) {
        (Some(signal), _) => Ok(Some(128 + signal)),
        (None, Some(Ok(()))) => Ok(None),
        (None, failed) => Err(io::Error::other(format!(
            "the install failed: {}",
            failed.and_then(|result| result.err()?.message()).unwrap_or_default()
        ))),
    }
}

/// Runs `work` with a journal, a guardian and `tmp`, and leaves nothing behind.
fn guarded<T>(
    scope: &Scope,
    hold: &CheckoutLock,
    events: &Events,
    gates: Option<(&Caches, PreCommitAction)>,
    work: impl FnOnce(&Run, &mut Supervisor) -> io::Result<T>,
) -> io::Result<(T, Session)> {
    let home = &hold.home;
    events.add_secrets(scope.secret_bytes());
    let (mut supervisor, mut session) = Supervisor::start(hold.run, home, logs::new_folder(hold), events)?;
    let (caches, pre_commit) = gates.unzip();
    session.pre_commit = pre_commit;
    let journal = Arc::new(Journal::create(hold, &session).map_err(|error| home.unusable(error))?);
    let ledger = journal.clone();
    session.journal_container = Some(Box::new(move |label, container| ledger.owe_container(label, container)));

    let mut scope = scope.clone();
    scope.phase = crate::eval::Phase::Running { tmp: session.tmp.clone() };
    checkout_lock::announce(hold.run, &mut scope.environment.variables);
    let run = Run { session: &session, journal: &journal, scope, captures: Mutex::default(), caches };
    let made = files::create_private_dir(&session.tmp).at("create", &session.tmp).map_err(|error| home.unusable(error));
    let result = made.and_then(|()| work(&run, &mut supervisor));
    match journal.is_guarded() {
        // Ending processes takes time, in which signals must still be heard.
        true => std::thread::scope(|threads| {
            let worker = supervisor.spawn(threads, 0, || cleanup::leave(&session, &journal));
            logs::prune(hold);
            supervisor.wait(&session);
            worker.join();
        }),
        false => {
            cleanup::leave(&session, &journal);
            logs::prune(hold);
        }
    }
    session.journal_container = None;
    Ok((result?, session))
}

/// A failure that came first stands, unless the cancel cut a gate short.
fn verdict(outcomes: &BTreeMap<usize, Outcome>, signal: Option<u8>) -> (Outcome, u8) {
    let failed = outcomes.values().any(|outcome| outcome.is_failure());
    match signal {
        Some(signal) if !failed || outcomes.values().any(|&outcome| outcome == Outcome::Cancelled) => {
            (Outcome::Cancelled, 128 + signal)
        }
        _ if failed => (Outcome::Failed, 1),
        _ => (Outcome::Passed, 0),
    }
}

impl Run<'_> {
    fn own_runner(&self, index: usize, name: &str) -> steps::Runner<'_> {
        steps::Runner::new(self, index, Arc::new(Label { gate: name.to_owned(), cell: None }))
    }

    /// Journals `[cleanup]` if there is one.
    fn begin(&self, plan: &Plan, options: Options) -> io::Result<Option<PendingCleanup>> {
        let Session { id, events, .. } = self.session;
        let closing = plan.jobs.iter().enumerate().find(|(_, job)| job.gate == GateId::Cleanup && job.runs());
        let debt = closing.map(|(index, job)| self.owe(index, job)).transpose()?;
        events.send(Event::RunStarted {
            version: EVENTS_VERSION,
            run: id.to_string(),
            root: files::slashed(self.scope.root()),
            gates: plan.jobs.iter().filter(|job| job.is_selected()).map(|job| job.label.clone()).collect(),
            side_by_side: Scheduler::new(plan, options).runs_side_by_side(),
        });
        Ok(debt)
    }

    fn all_jobs(
        &self,
        plan: &Plan,
        debt: Option<PendingCleanup>,
        supervisor: &mut Supervisor,
        options: Options,
    ) -> BTreeMap<usize, Outcome> {
        let jobs = &plan.jobs[..plan.jobs.len() - usize::from(plan.config.cleanup.is_some())];
        let mut schedule = Scheduler::new(plan, options);
        let mut outcomes = BTreeMap::new();
        std::thread::scope(|threads| {
            let mut running = BTreeMap::new();
            loop {
                while self.session.watch.cancelled().is_none()
                    && let Some(scheduler::Start { job: index, displaced }) = schedule.start_next()
                {
                    if let Some(cell) = displaced {
                        self.session
                            .events
                            .warn(format!("the cell {cell} gives up the checkout to {}", jobs[index].label));
                    }
                    running.insert(index, supervisor.spawn(threads, index, move || self.gate(index, &jobs[index])));
                }
                if running.is_empty() {
                    break;
                }
                let index = supervisor.wait(self.session);
                let outcome = running.remove(&index).and_then(supervisor::Worker::join).unwrap_or(Outcome::Failed);
                schedule.finish(index, outcome.is_ok());
                outcomes.insert(index, outcome);
            }
        });
        for (index, job) in plan.jobs.iter().enumerate() {
            let (outcome, reason) = match &job.decision {
                Decision::Skip(reason) => (Outcome::Skipped, reason.to_string()),
                Decision::Run { .. } if index < jobs.len() && !outcomes.contains_key(&index) => {
                    match schedule.blocker(index) {
                        Some(failed) if self.session.watch.cancelled().is_none() => {
                            (Outcome::NotRun, format!("{} failed", jobs[failed].label))
                        }
                        _ => (Outcome::NotRun, "the run was cancelled".to_owned()),
                    }
                }
                _ => continue,
            };
            self.session.events.send(Event::GateFinished {
                label: job.label.clone(),
                outcome,
                ms: 0,
                reason: Some(reason),
                failures: Vec::new(),
            });
        }
        if let Some(debt) = debt {
            let status = Status::of(verdict(&outcomes, self.session.watch.cancelled()).0);
            let (index, job) = (jobs.len(), &plan.jobs[jobs.len()]);
            outcomes.insert(
                index,
                supervisor.run(self.session, || self.closing_gate(index, job, debt, status)).unwrap_or(Outcome::Failed),
            );
        }
        outcomes
    }
}

impl Status {
    fn of(outcome: Outcome) -> Status {
        match outcome {
            Outcome::Cancelled => Status::Cancelled,
            outcome if outcome.is_ok() => Status::Passed,
            _ => Status::Failed,
        }
    }
}
