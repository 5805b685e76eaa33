//! The loop of a run. It starts a worker for each gate that may run, and the workers send back what they found.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, mpsc};

use super::caches::Caches;
use super::cleanup::journal::PendingCleanup;
use super::gate::{GateRun, WorkerResult};
use super::report::{self, GateReport};
use super::scheduler::{Options, Scheduler, Start};
use super::state::Run;
use super::{cause, cleanup};
use crate::cache::results::Upstream;
use crate::config::GateId;
use crate::eval::Scope;
use crate::events::{Event, Outcome};
use crate::host::{self, files};
use crate::plan::{Decision, Plan};
use crate::step::PreCommitAction;
use crate::store::InUse;

/// Only the loop changes this. A worker gets what it needs of it when it starts.
struct JobLoop<'a> {
    run: &'a Run,
    plan: &'a Plan,
    caches: &'a Caches<'a>,
    pre_commit: &'a PreCommitAction<'a>,
    scheduler: Scheduler<'a>,
    /// The run's, with the captures so far.
    scope: Scope,
    upstream: Arc<Upstream>,
    reports: BTreeMap<usize, GateReport>,
    /// How many gates have ended that may have changed files.
    changes: usize,
}

/// Runs the gates and `[cleanup]`. An error means that none of them started.
pub(super) fn run_all(
    run: &Run,
    plan: &Plan,
    scope: &Scope,
    options: Options,
    pre_commit: &PreCommitAction,
) -> io::Result<BTreeMap<usize, GateReport>> {
    let mut lasting_folders = Vec::new();
    for folder in scope.facts().dirs.values() {
        lasting_folders.push(InUse::share(folder, &run.cancel)?);
        files::create_dir_all(folder)?;
    }
    let mut final_cleanup = None;
    if let Some(job) = plan.jobs.last().filter(|job| job.gate == GateId::Cleanup && job.runs()) {
        final_cleanup = Some(cleanup::register(run, scope, plan.jobs.len() - 1, job)?);
    }
    run.events.send(Event::run_started(run.id, plan, Scheduler::new(plan, options).runs_side_by_side()));

    let caches = Caches::new(run, plan, scope, options);
    let mut jobs = JobLoop {
        run,
        plan,
        caches: &caches,
        pre_commit,
        scheduler: Scheduler::new(plan, options),
        scope: scope.clone(),
        upstream: Arc::default(),
        reports: BTreeMap::new(),
        changes: 0,
    };
    jobs.run_gates();
    jobs.report_gates_that_never_started();
    if let Some(pending) = final_cleanup {
        jobs.run_final_cleanup(pending);
    }
    caches.close(plan.jobs.len());
    Ok(jobs.reports)
}

impl<'a> JobLoop<'a> {
    fn gate_run(&self, index: usize) -> GateRun<'a> {
        let (scope, upstream) = (self.scope.clone(), self.upstream.clone());
        GateRun::new(self.run, self.caches, self.pre_commit, index, &self.plan.jobs[index], scope, upstream)
    }

    fn run_gates(&mut self) {
        let (sender, receiver) = mpsc::channel();
        let mut running = 0;
        std::thread::scope(|threads| {
            loop {
                while let Some(index) = self.start_next() {
                    let (gate, changes, worker_sender) = (self.gate_run(index), self.changes, sender.clone());
                    let work = move || drop(worker_sender.send((index, changes, cause::catch_bug(|| Ok(gate.run())))));
                    if let Err(error) = host::thread().spawn_scoped(threads, work) {
                        let _ = sender.send((index, changes, Err(error.into())));
                    }
                    running += 1;
                }
                if running == 0 {
                    return;
                }
                // Every worker sends once, and stops soon after a cancel or at its deadlines.
                let Ok((index, changes_at_start, result)) = receiver.recv() else { return };
                running -= 1;
                let finished = result.unwrap_or_else(|failure| {
                    self.run.events.send(Event::gate_not_started(
                        &self.plan.jobs[index].label,
                        Outcome::Failed,
                        failure,
                    ));
                    WorkerResult::from_outcome(Outcome::Failed)
                });
                self.record_finished(index, changes_at_start, finished);
            }
        });
    }

    fn start_next(&mut self) -> Option<usize> {
        if self.run.cancel.is_stopped() {
            return None;
        }
        let Start { job, displaced } = self.scheduler.start_next()?;
        if let Some(cell) = displaced {
            self.run.events.warn(format!(
                "the cell {cell} waits for a `once` gate that needs every cell, so {} now works in the same checkout; \
                 keep each cell's files apart, with {{{{ cell }}}} in their paths",
                self.plan.jobs[job].label
            ));
        }
        Some(job)
    }

    fn record_finished(&mut self, index: usize, changes_at_start: usize, finished: WorkerResult) {
        self.scheduler.finish(index, finished.report.outcome.is_ok());
        self.reports.insert(index, finished.report);
        if !finished.captures.is_empty() {
            Arc::make_mut(&mut self.scope.values.captures).extend(finished.captures);
        }
        let upstream = Arc::make_mut(&mut self.upstream);
        if let Some(image) = finished.image {
            upstream.images.insert(index, image);
        }
        match finished.unchanged {
            Some(share) if changes_at_start == self.changes => {
                upstream.shares.insert(index, share);
            }
            Some(_) => {}
            // It may have changed the files behind any gate's share.
            None => {
                self.changes += 1;
                upstream.shares.clear();
            }
        }
    }

    fn report_gates_that_never_started(&self) {
        for (index, job) in self.plan.jobs.iter().enumerate() {
            let event = match (&job.decision, self.scheduler.blocker(index)) {
                (Decision::Skip(reason), _) => Event::gate_not_started(&job.label, Outcome::Skipped, reason),
                (Decision::Unselected(_), _) => continue,
                _ if job.gate == GateId::Cleanup || self.reports.contains_key(&index) => continue,
                (_, Some(failed)) if !self.run.cancel.is_stopped() => Event::gate_not_started(
                    &job.label,
                    Outcome::NotRun,
                    format!("{} failed", self.plan.jobs[failed].label),
                ),
                _ => Event::gate_not_started(&job.label, Outcome::NotRun, cause::CANCELLED),
            };
            self.run.events.send(event);
        }
    }

    fn run_final_cleanup(&mut self, pending: PendingCleanup) {
        let index = self.plan.jobs.len() - 1;
        let so_far = report::outcome_of_run(&self.reports, self.run.cancel.is_stopped());
        let report = self.gate_run(index).run_as_cleanup(pending, cleanup::status_of(so_far));
        self.reports.insert(index, report);
    }
}
