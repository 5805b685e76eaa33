//! The loop of a run. Jobs that run side by side each get a thread, which sends back one message
//! with its result.

mod handover;
mod spared;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use gates_config::GateId;
use gates_config::eval::{Captures, Scope};
use gates_config::plan::{Decision, Label, Plan};
use gates_exec::events::{self, Event, Outcome};
use gates_exec::step::{Failure, PreCommitAction};
use gates_host::store::InUse;
use gates_host::{RelPath, files, lock};
use gates_reuse::GateReport;
use gates_reuse::results::Upstream;
use tracing::{Level, debug};

use self::handover::Handover;
use self::spared::Spared;
use super::caches::Caches;
use super::cleanup::journal::PendingCleanup;
use super::gate::{GateRun, JobResult};
use super::scheduler::{Options, Scheduler};
use super::state::Run;
use super::visits::{Checkout, RunState, Visits};
use super::{artifacts, cause, cleanup, report};

pub(super) struct Finished {
    /// For each job that had its turn, by its index in the plan.
    pub gates: BTreeMap<usize, GateReport>,
    pub outcome: Outcome,
    pub artifacts: BTreeMap<usize, BTreeSet<PathBuf>>,
    pub captures: Arc<Captures>,
    pub failed: Vec<Arc<Label>>,
    /// Set if another host has given no verdict.
    pub exit_code: Option<u8>,
    pub is_abandoned: bool,
}

/// What the reports call the failure of a run that is no gate's.
const VERDICT: &str = "[verdict]";

#[derive(Debug, thiserror::Error)]
#[error(
    "{paths} was not made by a gate, so this run gives no verdict. It is not repeated in a clean \
     copy, since {gate} has secrets or uploads and has run already; remove {paths}, or run again"
)]
struct NotRepeated<'a> {
    paths: String,
    gate: &'a Label,
}

/// Runs the gates and `[cleanup]`. An error means that there is no verdict.
pub(super) fn run_all(
    run: &Run,
    plan: &Plan,
    scope: &Scope,
    mut options: Options,
    pre_commit: &PreCommitAction,
    checkout: &dyn Checkout,
) -> io::Result<Finished> {
    if !may_have_nothing_to_do(plan, options) {
        run.open()?;
    }
    let visits = Visits::connect(run, plan, checkout, options)?;

    let mut scope = scope.clone();
    let mut handover = Handover::new(run, plan);
    handover.receive(&mut scope).map_err(io::Error::other)?;

    let _lasting_folders = hold_lasting_folders(run, &scope)?;
    let final_cleanup = register_final_cleanup(run, plan, &scope)?;

    let caches = Caches::new(run, plan, &scope, options);
    if caches
        .results
        .open(options.force, &run.scratch, &run.owner())?
    {
        debug!("the gates run one at a time, to show which of them makes which file");
        options.most_at_once = Some(1);
    }

    let before_setup = if plan.request.handover.keeps_files && final_cleanup.is_some() {
        Some(spared::untracked(run, &scope)?)
    } else {
        None
    };

    let is_parallel = Scheduler::runs_side_by_side(plan, options);
    run.events
        .send(Event::run_started(run.id, plan, is_parallel));

    let mut jobs = JobLoop {
        run,
        plan,
        caches: &caches,
        pre_commit,
        scheduler: Scheduler::new(plan, options),
        scope,
        upstream: Arc::default(),
        reports: BTreeMap::new(),
        changes: 0,
        rests_on_users_build: false,
        ended_in_cells: Vec::new(),
        made_by_setup: BTreeSet::new(),
        before_setup,
        handover,
        visits,
    };
    jobs.run_gates();
    if jobs.outcome().is_failure() {
        // If a gate has failed for want of the state folder, that is no verdict.
        run.open()?;
    }
    if !jobs.rests_on_users_build {
        jobs.report_gates_that_never_started();
    }

    // Sending comes before `[cleanup]`, which may remove what a later CI job needs.
    if jobs.outcome() == Outcome::Passed {
        jobs.handover.send(&jobs.scope, &jobs.reports);
    }
    let cleaned_up = match final_cleanup {
        Some(pending) => jobs.run_final_cleanup(pending),
        None => Ok(()),
    };
    let has_late_leaks = artifacts::withhold_late_leaks(run, jobs.scope.root());
    caches.close(plan, jobs.outcome() == Outcome::Passed);
    cleaned_up?;

    let mut is_abandoned = false;
    let outcome = match jobs.outcome() {
        Outcome::Passed if jobs.handover.has_failed => Outcome::Failed,
        Outcome::Passed if has_late_leaks => {
            jobs.report_failed_verdict("an artifact holds a secret".to_owned());
            Outcome::Failed
        }
        _ if jobs.rests_on_users_build && !run.cancel.is_stopped() => {
            match jobs.gate_that_cannot_run_again() {
                Some(gate) => jobs.report_not_repeated(gate),
                None => is_abandoned = true,
            }
            Outcome::Failed
        }
        other => other,
    };

    Ok(Finished {
        artifacts: jobs.artifacts(),
        failed: jobs.failed(),
        exit_code: jobs.visits.exit_code,
        captures: jobs.scope.values.captures,
        gates: jobs.reports,
        outcome,
        is_abandoned,
    })
}

/// Whether the run could end after it has looked its gates' results up, here and in the checkout.
fn may_have_nothing_to_do(plan: &Plan, options: Options) -> bool {
    let is_plain = plan.sites.is_empty() && !options.force && !options.kind.is_in_snapshot;
    is_plain && plan.running_gates().all(|gate| gate.sources.is_some())
}

/// Makes the folders that last from run to run, and keeps a prune away from them.
fn hold_lasting_folders(run: &Run, scope: &Scope) -> io::Result<Vec<InUse>> {
    let mut held = Vec::new();
    for folder in scope.facts().dirs.values() {
        held.push(InUse::share(folder, &run.cancel)?);
        files::create_dir_all(folder)?;
    }
    Ok(held)
}

/// Journals `[cleanup]`, which is the plan's last job if it runs.
fn register_final_cleanup(
    run: &Run,
    plan: &Plan,
    scope: &Scope,
) -> io::Result<Option<PendingCleanup>> {
    match plan.jobs.last() {
        Some(job) if job.gate == GateId::Cleanup && job.runs() => {
            cleanup::register(run, scope, plan.jobs.len() - 1, job).map(Some)
        }
        _ => Ok(None),
    }
}

/// Only the loop changes this state. A job gets what it needs of it when it starts.
struct JobLoop<'a> {
    run: &'a Run,
    plan: &'a Plan,
    caches: &'a Caches<'a>,
    pre_commit: &'a PreCommitAction<'a>,
    scheduler: Scheduler<'a>,
    /// The run's scope, with the captures so far.
    scope: Scope,
    /// What the jobs that have ended add to the keys of later ones.
    upstream: Arc<Upstream>,
    reports: BTreeMap<usize, GateReport>,
    /// How many jobs have ended that may have changed files.
    changes: usize,
    /// A gate has used a build of the user's, so the run can give no verdict.
    rests_on_users_build: bool,
    /// The jobs in cells that have ended since a job of another cell last started.
    ended_in_cells: Vec<usize>,
    /// Known only if `[cleanup]` is to spare files.
    made_by_setup: BTreeSet<RelPath>,
    /// The untracked files before `[setup]`, likewise.
    before_setup: Option<BTreeSet<RelPath>>,
    handover: Handover<'a>,
    visits: Visits<'a>,
}

/// The one message of a job's thread.
struct JobEnded {
    index: usize,
    /// `JobLoop::changes` when the job started.
    changes_at_start: usize,
    /// An error means that the thread could not start, or panicked.
    result: Result<JobResult, Failure>,
}

impl<'a> JobLoop<'a> {
    fn run_gates(&mut self) {
        let (sender, receiver) = mpsc::channel();
        let mut running = 0;

        thread::scope(|threads| {
            loop {
                // Every job that may start reserves its job slots before the first one works, so
                // that the first leaves the others theirs.
                let mut starting = Vec::new();
                while let Some(index) = self.start_next() {
                    starting.push((index, self.gate_run(index)));
                }

                // Nothing could start beside it, so it needs no thread.
                if running == 0
                    && starting.len() == 1
                    && let Some((index, gate)) = starting.pop()
                {
                    let ended = JobEnded::after_running(gate, index, self.changes);
                    self.record_end(ended, threads);
                    continue;
                }

                for (index, gate) in starting {
                    self.spawn_job(threads, index, gate, &sender);
                    running += 1;
                }
                if running == 0 {
                    if !self.run_visits() {
                        return;
                    }
                    continue;
                }

                self.log_wait(running);

                // Every thread sends once, and stops soon after a cancel or at its deadlines.
                let ended = receiver.recv().expect("the loop holds a sender");
                running -= 1;
                self.record_end(ended, threads);
            }
        });
    }

    fn may_start_more(&self) -> bool {
        !self.run.cancel.is_stopped() && !self.handover.has_failed && !self.rests_on_users_build
    }

    /// Says whether any was ready.
    fn run_visits(&mut self) -> bool {
        if !self.may_start_more() || !self.visits.are_ready(&self.scheduler) {
            return false;
        }

        if self.handover.put_files_in_place(&self.scope) {
            self.visits.note_work_here();
        }
        if self.handover.has_failed {
            return false;
        }

        self.visits.run_ready(&mut RunState {
            scheduler: &mut self.scheduler,
            scope: &mut self.scope,
            reports: &mut self.reports,
            results: &self.caches.results,
        });

        // Artifacts have come back.
        self.changes += 1;
        Arc::make_mut(&mut self.upstream).key_parts.clear();
        true
    }

    fn log_wait(&self, running: usize) {
        if tracing::enabled!(Level::DEBUG)
            && let Some(hindrance) = self.scheduler.hindrance()
        {
            debug!("waiting with {running} running: {hindrance}");
        }
    }

    /// The index of the next job that may start now.
    fn start_next(&mut self) -> Option<usize> {
        if !self.may_start_more()
            || self
                .visits
                .go_before(self.scheduler.peek()?, &self.scheduler)
        {
            return None;
        }

        let job = self.scheduler.start_next()?;
        let label = &self.plan.jobs[job].label;
        if self.plan.jobs[job].gate != GateId::Setup {
            self.handover.put_files_in_place(&self.scope);
            if self.handover.has_failed {
                return None;
            }
        }

        self.note_files_of_waiting_cells(job);
        debug!("{label} starts: its needs have passed, and its resources are free");
        Some(job)
    }

    /// Before `next` starts: it may overwrite files that gates of other cells have left for their
    /// later gates.
    fn note_files_of_waiting_cells(&mut self, next: usize) {
        let jobs = &self.plan.jobs;
        let of_other_cells = |ended: &mut usize| jobs[*ended].is_apart_from(&jobs[next]);

        for ended in self.ended_in_cells.extract_if(.., of_other_cells) {
            let has_later_gates = jobs.iter().enumerate().any(|(index, job)| {
                let is_in_its_cell = job.cell.is_some() && !job.is_apart_from(&jobs[ended]);
                is_in_its_cell && job.runs() && !self.reports.contains_key(&index)
            });

            if has_later_gates {
                let owner = self.run.owner();
                self.caches.results.note_waiting_files(ended, &owner);
            }
        }
    }

    fn gate_run(&self, index: usize) -> GateRun<'a> {
        GateRun::new(
            self.run,
            self.caches,
            self.pre_commit,
            index,
            self.plan,
            self.scope.clone(),
            self.upstream.clone(),
        )
    }

    /// One message is sent for the job, even if its thread cannot start.
    fn spawn_job<'scope>(
        &self,
        threads: &'scope thread::Scope<'scope, '_>,
        index: usize,
        gate: GateRun<'scope>,
        sender: &Sender<JobEnded>,
    ) {
        let changes_at_start = self.changes;
        let own_sender = sender.clone();
        let work = move || JobEnded::after_running(gate, index, changes_at_start).send(&own_sender);

        if let Err(error) = gates_host::thread().spawn_scoped(threads, work) {
            let result = Err(error.into());
            JobEnded {
                index,
                changes_at_start,
                result,
            }
            .send(sender);
        }
    }

    fn record_end<'scope>(&mut self, ended: JobEnded, threads: &'scope thread::Scope<'scope, '_>)
    where
        'a: 'scope,
    {
        let index = ended.index;
        let label = &self.plan.jobs[index].label;
        let result = ended.result.and_then(|finished| {
            if finished.report.outcome.is_ok() {
                self.visits.restore_artifacts_after(index)?;
            }
            if self.plan.jobs[index].gate == GateId::Setup
                && let Some(before) = &self.before_setup
            {
                self.made_by_setup = &spared::untracked(self.run, &self.scope)? - before;
            }
            Ok(finished)
        });
        let finished = result.unwrap_or_else(|failure| {
            let event = Event::gate_not_started(label, Outcome::Failed, failure);
            self.run.events.send(event);
            JobResult::from_outcome(Outcome::Failed)
        });

        if let Some(result) = finished.pending_result {
            self.caches.start_storing(self.plan, index, result, threads);
        }

        let outcome = finished.report.outcome;
        debug!("{label} has ended: {}", outcome.words());
        self.scheduler.finish(index, outcome.is_ok());
        self.visits.note_work_here();
        self.rests_on_users_build |= !finished.report.users_builds.is_empty();
        self.reports.insert(index, finished.report);
        if label.cell.is_some() {
            self.ended_in_cells.push(index);
        }

        if !finished.captures.is_empty() {
            Arc::make_mut(&mut self.scope.values.captures).extend(finished.captures);
        }

        let upstream = Arc::make_mut(&mut self.upstream);
        if let Some(image) = finished.image {
            upstream.images.insert(index, image);
        }

        match finished.unchanged {
            Some(contribution) if ended.changes_at_start == self.changes => {
                upstream.key_parts.insert(index, contribution);
            }
            // Another job may have changed files while this one looked at them.
            Some(_) => {}
            // This job may have changed the files behind any contribution.
            None => {
                self.changes += 1;
                upstream.key_parts.clear();
            }
        }
    }

    fn report_gates_that_never_started(&self) {
        for (index, job) in self.plan.jobs.iter().enumerate() {
            let event = match &job.decision {
                Decision::Skip(reason) => {
                    Event::gate_not_started(&job.label, Outcome::Skipped, reason)
                }
                Decision::Unselected(_) | Decision::Elsewhere(_) => continue,
                _ if job.gate == GateId::Cleanup || self.reports.contains_key(&index) => continue,
                _ => Event::gate_not_started(&job.label, Outcome::NotRun, self.why_not_run(index)),
            };
            self.run.events.send(event);
        }

        for (index, label) in self.visits.never_started() {
            let event = Event::gate_not_started(label, Outcome::NotRun, self.why_not_run(index));
            self.run.events.send(event);
        }
    }

    fn why_not_run(&self, index: usize) -> NotRun {
        match self.scheduler.blocker(index) {
            Some(failed) if !self.run.cancel.is_stopped() => {
                NotRun::AfterFailure(self.plan.jobs[failed].label.clone())
            }
            _ if self.handover.has_failed => NotRun::FilesNotReceived,
            _ if self.run.cancel.is_stopped() => NotRun::Cancelled,
            _ => match self.failed().into_iter().next() {
                Some(failed) => NotRun::AfterFailure(failed),
                None => NotRun::Cancelled,
            },
        }
    }

    fn run_final_cleanup(&mut self, pending: PendingCleanup) -> io::Result<()> {
        let index = self.plan.jobs.len() - 1;
        let status = cleanup::status_of(self.outcome());

        // An error here waits, since it must not cost the cleanup.
        let mut spared = None;
        if self.plan.request.handover.keeps_files && self.outcome() == Outcome::Passed {
            spared = Some(Spared::link_all(self.run, &self.scope, &self.made_by_setup));
        }

        let report = self.gate_run(index).run_as_cleanup(pending, status);
        self.reports.insert(index, report);

        if let Some(spared) = spared {
            spared?.restore(&self.caches.results)?;
        }
        Ok(())
    }

    /// The jobs that have failed, here and elsewhere.
    fn failed(&self) -> Vec<Arc<Label>> {
        let mut failed = self.visits.failed.clone();
        for (&index, report) in &self.reports {
            let job = &self.plan.jobs[index];
            if report.outcome.is_failure() && !job.is_elsewhere() {
                failed.push(job.label.clone());
            }
        }
        failed
    }

    /// The outcome of the jobs that have ended so far. Cleanup must not take a run that gives no
    /// verdict for a pass or a failure.
    fn outcome(&self) -> Outcome {
        if self.rests_on_users_build {
            return Outcome::Cancelled;
        }

        match report::outcome_of_run(&self.reports, self.run.cancel.is_stopped()) {
            Outcome::Passed if !self.visits.failed.is_empty() => Outcome::Failed,
            outcome => outcome,
        }
    }

    fn gate_that_cannot_run_again(&self) -> Option<&'a Label> {
        for (&index, report) in &self.reports {
            let job = &self.plan.jobs[index];
            let has_run = !matches!(report.outcome, Outcome::Skipped | Outcome::Cached);
            if has_run && self.plan.gate(job).must_run_once() {
                return Some(&job.label);
            }
        }
        None
    }

    fn report_not_repeated(&self, gate: &Label) {
        let paths = report::users_builds(&self.reports).join(", ");
        self.report_failed_verdict(format!("{paths} was not made by a gate"));

        let error = NotRepeated { paths, gate }.to_string();
        self.run.events.notice(events::Level::Error, error);
    }

    /// Every gate may have passed, so the reports get a row that says why the run has not.
    fn report_failed_verdict(&self, reason: String) {
        let label = Arc::new(Label::of(VERDICT));

        let event = Event::gate_not_started(&label, Outcome::Failed, reason);
        self.run.events.send(event);
    }

    fn artifacts(&self) -> BTreeMap<usize, BTreeSet<PathBuf>> {
        let archives = lock(&self.run.archives);
        let mut by_job = BTreeMap::new();

        for (&index, report) in &self.reports {
            let own = archives
                .iter()
                .filter(|(job, _)| *job == self.plan.jobs[index].label);
            let named = report
                .artifacts
                .iter()
                .map(|name| self.scope.root().join(name));
            let paths = own.map(|(_, path)| path.clone()).chain(named);
            by_job.insert(index, paths.map(|path| files::normalize(&path)).collect());
        }
        by_job
    }
}

impl JobEnded {
    fn after_running(gate: GateRun, index: usize, changes_at_start: usize) -> JobEnded {
        JobEnded {
            index,
            changes_at_start,
            result: cause::catch_bug(|| Ok(gate.run())),
        }
    }

    fn send(self, sender: &Sender<JobEnded>) {
        sender
            .send(self)
            .expect("the receiver outlives the threads");
    }
}

/// Why a job that was planned to run never had its turn.
#[derive(Debug, thiserror::Error)]
enum NotRun {
    #[error("{0} failed")]
    AfterFailure(Arc<Label>),
    #[error("the files of earlier jobs were not received")]
    FilesNotReceived,
    #[error("{}", cause::CANCELLED)]
    Cancelled,
}
