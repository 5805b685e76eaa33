//! The loop of a run. It starts a worker for each gate that may run, and the workers send back what they found.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, mpsc};

use super::caches::Caches;
use super::cleanup::journal::PendingCleanup;
use super::gate::{GateRun, WorkerResult};
use super::handover::Received;
use super::report;
use super::scheduler::{Options, Scheduler, Start};
use super::state::Run;
use super::steps::StepRunner;
use super::{cause, cleanup, handover};
use gates_config::GateId;
use gates_config::eval::Scope;
use gates_config::plan::{Decision, Label, Plan};
use gates_exec::events::{Event, Outcome, Work};
use gates_exec::step::{Context, Failure, PreCommitAction};
use gates_host::files;
use gates_host::store::InUse;
use gates_reuse::GateReport;
use gates_reuse::results::Upstream;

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
    handover_steps: StepRunner<'a>,
    /// Its files wait for `[setup]`, which in a local run comes before the gates that made them.
    received: Option<Received>,
    received_files: Vec<String>,
    has_handover_failed: bool,
}

/// What the reports call the work of `--receive` and `--send`.
const HANDOVER: &str = "[handover]";

pub(super) struct Finished {
    pub gates: BTreeMap<usize, GateReport>,
    pub outcome: Outcome,
}

/// Runs the gates and `[cleanup]`. An error means that none of them started.
pub(super) fn run_all(
    run: &Run,
    plan: &Plan,
    scope: &Scope,
    options: Options,
    pre_commit: &PreCommitAction,
) -> io::Result<Finished> {
    let mut handover_steps = StepRunner::for_internal_steps(run, plan.jobs.len() + 1, HANDOVER);
    let mut scope = scope.clone();
    let tree = handover::checked_out_tree(plan, &run.owner());
    let mut received = None;
    if let Some(folder) = &plan.handover.receive {
        let receive = |context: &Context| {
            handover::receive(context, folder, plan.handover.expected, tree.as_deref())
        };

        let unpacked = handover_steps.internal_step(Work::Handover, &scope, receive);
        let unpacked =
            received.insert(unpacked.map_err(|failure| io::Error::other(failure.to_string()))?);
        for (key, capture) in &unpacked.captures {
            run.journal.captured(key, capture);
        }

        scope.values.captures = Arc::new(unpacked.captures.clone());
    }

    let scope = &scope;
    let mut lasting_folders = Vec::new();
    for folder in scope.facts().dirs.values() {
        lasting_folders.push(InUse::share(folder, &run.cancel)?);
        files::create_dir_all(folder)?;
    }

    let mut final_cleanup = None;
    if let Some(job) = plan
        .jobs
        .last()
        .filter(|job| job.gate == GateId::Cleanup && job.runs())
    {
        final_cleanup = Some(cleanup::register(run, scope, plan.jobs.len() - 1, job)?);
    }

    run.events.send(Event::run_started(
        run.id,
        plan,
        Scheduler::new(plan, options).runs_side_by_side(),
    ));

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
        handover_steps,
        received,
        received_files: Vec::new(),
        has_handover_failed: false,
    };
    jobs.run_gates();
    jobs.report_gates_that_never_started();

    // Before `[cleanup]`, which may remove what a later gate needs.
    jobs.hand_over(tree);
    if let Some(pending) = final_cleanup {
        jobs.run_final_cleanup(pending);
    }

    caches.close(plan.jobs.len());
    let mut outcome = report::outcome_of_run(&jobs.reports, run.cancel.is_stopped());
    if outcome == Outcome::Passed && jobs.has_handover_failed {
        outcome = Outcome::Failed;
    }

    Ok(Finished {
        gates: jobs.reports,
        outcome,
    })
}

impl<'a> JobLoop<'a> {
    fn gate_run(&self, index: usize) -> GateRun<'a> {
        let scope = self.scope.clone();
        let upstream = self.upstream.clone();
        GateRun::new(
            self.run,
            self.caches,
            self.pre_commit,
            index,
            &self.plan.jobs[index],
            scope,
            upstream,
        )
    }

    fn run_gates(&mut self) {
        let (sender, receiver) = mpsc::channel();
        let mut running = 0;
        std::thread::scope(|threads| {
            loop {
                // All are known before the first one works, so that it leaves them their share of `jobs`.
                let mut starting = Vec::new();
                while let Some(index) = self.start_next() {
                    starting.push((index, self.gate_run(index)));
                }

                for (index, gate) in starting {
                    let changes = self.changes;
                    let worker_sender = sender.clone();
                    let work = move || {
                        drop(worker_sender.send((
                            index,
                            changes,
                            cause::catch_bug(|| Ok(gate.run())),
                        )))
                    };

                    if let Err(error) = gates_host::thread().spawn_scoped(threads, work) {
                        let _ = sender.send((index, changes, Err(error.into())));
                    }
                    running += 1;
                }

                if running == 0 {
                    return;
                }

                // Every worker sends once, and stops soon after a cancel or at its deadlines.
                let Ok((index, changes_at_start, result)) = receiver.recv() else {
                    return;
                };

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
        if self.run.cancel.is_stopped() || self.has_handover_failed {
            return None;
        }

        let Start { job, displaced } = self.scheduler.start_next()?;
        if self.plan.jobs[job].gate != GateId::Setup
            && let Some(received) = self.received.take()
        {
            let put_in_place = |context: &Context| received.put_in_place(context);
            match self
                .handover_steps
                .internal_step(Work::Handover, &self.scope, put_in_place)
            {
                Ok(names) => self.received_files = names,
                Err(failure) => {
                    self.report_failed_handover(failure);
                    return None;
                }
            }
        }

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
        self.scheduler
            .finish(index, finished.report.outcome.is_ok());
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
                (Decision::Skip(reason), _) => {
                    Event::gate_not_started(&job.label, Outcome::Skipped, reason)
                }
                (Decision::Unselected(_), _) => continue,
                _ if job.gate == GateId::Cleanup || self.reports.contains_key(&index) => continue,
                (_, Some(failed)) if !self.run.cancel.is_stopped() => Event::gate_not_started(
                    &job.label,
                    Outcome::NotRun,
                    format!("{} failed", self.plan.jobs[failed].label),
                ),
                _ if self.has_handover_failed => Event::gate_not_started(
                    &job.label,
                    Outcome::NotRun,
                    "the files of earlier jobs were not received",
                ),
                _ => Event::gate_not_started(&job.label, Outcome::NotRun, cause::CANCELLED),
            };
            self.run.events.send(event);
        }
    }

    fn hand_over(&mut self, tree: Option<String>) {
        let so_far = report::outcome_of_run(&self.reports, self.run.cancel.is_stopped());
        let Some(file) = &self.plan.handover.send else {
            return;
        };
        if so_far != Outcome::Passed || self.has_handover_failed {
            return;
        }

        let send = |context: &Context| {
            handover::send(
                context,
                self.plan,
                &self.reports,
                tree,
                &self.received_files,
                file,
            )
        };

        if let Err(failure) = self
            .handover_steps
            .internal_step(Work::Handover, &self.scope, send)
        {
            self.report_failed_handover(failure);
        }
    }

    fn report_failed_handover(&mut self, failure: Failure) {
        let label = Arc::new(Label {
            gate: HANDOVER.to_owned(),
            cell: None,
        });
        self.run
            .events
            .send(Event::gate_not_started(&label, Outcome::Failed, failure));
        self.has_handover_failed = true;
    }

    fn run_final_cleanup(&mut self, pending: PendingCleanup) {
        let index = self.plan.jobs.len() - 1;
        let so_far = report::outcome_of_run(&self.reports, self.run.cancel.is_stopped());
        let report = self
            .gate_run(index)
            .run_as_cleanup(pending, cleanup::status_of(so_far));
        self.reports.insert(index, report);
    }
}
