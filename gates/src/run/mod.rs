//! A run: one loop owns its state, and workers run the gates.

mod cleanup;
mod gate;
mod guardian;
mod hold;
mod journal;
mod logs;
mod recover;
mod schedule;
mod steps;
mod supervisor;

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

pub use guardian::{GUARDIAN_COMMAND, guard};
pub use hold::Hold;
pub use logs::{GateLog, last_logs};
pub use recover::{Recovered, Scope as RecoveryScope, recover};

use self::journal::{Debt, Journal};
use self::schedule::Schedule;
use self::supervisor::Supervisor;
use crate::config::GateId;
use crate::host::files::{self, At};
use crate::plan::{Captures, Decision, Plan, Scope, Status};
use crate::step::{Event, Events, Outcome, PreCommitAction, Session};

/// The version of the event stream.
const EVENTS_VERSION: u32 = 1;

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// After a failure, still run the gates that do not need the failed one.
    pub keep_going: bool,
    /// How many gates may run side by side.
    pub most_at_once: Option<usize>,
    /// Ignore remembered results.
    pub force: bool,
}

/// What the workers of one run share.
struct Run<'a> {
    session: &'a Session,
    journal: &'a Journal,
    scope: Scope,
    captures: Mutex<Captures>,
}

pub struct Finished {
    pub exit_code: u8,
    /// For each job of the plan that had its turn.
    pub outcomes: BTreeMap<usize, Outcome>,
}

/// Runs a plan. An error means that the host is not ready, and nothing ran.
pub fn run(
    plan: &Plan,
    hold: &Hold,
    options: Options,
    pre_commit: PreCommitAction,
    events: &Events,
) -> io::Result<Finished> {
    let home = &hold.home;
    events.add_secrets(plan.scope.secret_bytes());
    let (mut supervisor, mut session) = Supervisor::start(hold.run, home, logs::new_folder(hold), events)?;
    session.pre_commit = Some(pre_commit);
    let journal = Journal::create(hold, &session).map_err(|error| home.unusable(error))?;
    let guardian = guardian::start(&journal, home).inspect_err(|_| journal.close())?;
    let mut scope = plan.scope.clone();
    scope.update_facts(|facts| facts.tmp = Some(session.tmp.clone()));
    hold::announce(hold.run, &mut scope.env);
    let run = Run { session: &session, journal: &journal, scope, captures: Mutex::default() };
    let outcomes = run.begin(plan, options).map(|debt| run.all_jobs(plan, debt, &mut supervisor, options));
    supervisor.run(&session, || cleanup::leave(&session, &journal));
    guardian.dismiss();
    logs::prune(hold);

    let outcomes = outcomes?;
    let (outcome, exit_code) = verdict(&outcomes, session.watch.cancelled());
    events.send(Event::RunFinished {
        outcome,
        exit_code,
        ms: session.watch.ms_since(Default::default()),
        logs: session.logs.clone(),
    });
    Ok(Finished { exit_code, outcomes })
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
    /// Makes `tmp`, and journals `[cleanup]` if there is one.
    fn begin(&self, plan: &Plan, options: Options) -> io::Result<Option<Debt>> {
        let Session { id, home, tmp, events, .. } = self.session;
        files::create_private_dir(tmp).at("create", tmp).map_err(|error| home.unusable(error))?;
        let closing = plan.jobs.iter().enumerate().find(|(_, job)| job.gate == GateId::Cleanup && job.runs());
        let debt = closing.map(|(index, job)| self.owe(index, job)).transpose()?;
        events.send(Event::RunStarted {
            version: EVENTS_VERSION,
            run: id.to_string(),
            root: files::slashed(&self.scope.facts.root),
            gates: plan.jobs.iter().filter(|job| job.is_selected()).map(|job| job.label.clone()).collect(),
            side_by_side: options.most_at_once != Some(1) && plan.has_side_by_side_jobs(),
        });
        Ok(debt)
    }

    fn all_jobs(
        &self,
        plan: &Plan,
        debt: Option<Debt>,
        supervisor: &mut Supervisor,
        options: Options,
    ) -> BTreeMap<usize, Outcome> {
        let jobs = &plan.jobs[..plan.jobs.len() - usize::from(plan.config.cleanup.is_some())];
        let mut schedule = Schedule::new(jobs.iter().map(|job| (job.runs(), job.needs.as_slice())), options);
        let mut outcomes = BTreeMap::new();
        std::thread::scope(|threads| {
            let mut running = BTreeMap::new();
            loop {
                while let Some(index) = schedule.next().filter(|_| self.session.watch.cancelled().is_none()) {
                    schedule.start(index);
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
                Decision::Skip(reason) => (Outcome::Skipped, reason.clone()),
                Decision::Run(_) if index < jobs.len() && !schedule.has_started(index) => match schedule.blocker(index)
                {
                    Some(failed) if self.session.watch.cancelled().is_none() => {
                        (Outcome::NotRun, format!("{} failed", jobs[failed].label))
                    }
                    _ => (Outcome::NotRun, "the run was cancelled".to_owned()),
                },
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
