//! Which job may start next. The scheduler knows what jobs need and which resources they use, and
//! nothing of what they do.
//!
//! The resources are the places for gates side by side, and the checkout. A cell holds the checkout
//! from the start of its first gate to the end of its last, since the next cell would overwrite its
//! files.

use std::collections::{BTreeMap, BTreeSet};

use gates_config::GateId;
use gates_config::plan::{Job, Plan};
use gates_reuse::results::RunKind;

/// How a plan is to be run.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// After a failure, still run the gates that do not need the failed one.
    pub keep_going: bool,
    /// How many gates may run side by side.
    pub most_at_once: Option<usize>,
    /// No gate runs beside one with a `pre-commit` step, so that whatever changes meanwhile is
    /// the hooks' work.
    pub hooks_run_alone: bool,
    /// Ignore remembered results.
    pub force: bool,
    /// What the run's results depend on beside its plan.
    pub kind: RunKind,
}

#[derive(Clone, Copy, PartialEq)]
enum JobState {
    Waiting,
    Started,
    Ended {
        has_passed: bool,
    },
    /// The job will not start, since the job with this index failed.
    Blocked(usize),
}

/// A cell's slug. A job without one uses the checkout beside any cell.
type CellSlug<'a> = Option<&'a str>;

/// What the scheduler knows of one job.
struct Entry<'a> {
    cell: CellSlug<'a>,
    /// Jobs of several cells may need it.
    is_shared: bool,
    runs_alone: bool,
    /// `visits` runs it, so it takes no resource here.
    is_elsewhere: bool,
    state: JobState,
    /// How many jobs it still waits for: those that it needs, and those of earlier turns.
    awaited: usize,
    needed_by: Vec<usize>,
    /// The jobs of later turns, which wait for this one to end, however it ends.
    followed_by: Vec<usize>,
}

#[derive(Default)]
struct Resources<'a> {
    running: usize,
    /// The job that runs lets no other start.
    is_held_alone: bool,
    /// The cell that holds the checkout.
    checkout: CellSlug<'a>,
    /// For each cell, how many jobs are running or may still start.
    unfinished: BTreeMap<CellSlug<'a>, usize>,
}

pub(super) struct Scheduler<'a> {
    options: Options,
    /// A failure in one cell stops the others too.
    fail_fast: bool,
    /// By the job's index in the plan.
    entries: BTreeMap<usize, Entry<'a>>,
    /// For each cell, the jobs whose needs have passed.
    ready: BTreeMap<CellSlug<'a>, BTreeSet<usize>>,
    resources: Resources<'a>,
}

/// Why no further job can start just now.
#[derive(Debug, thiserror::Error)]
pub(super) enum Hindrance<'a> {
    #[error("the running job must run alone")]
    RunningAlone,
    #[error("at most {0} may run at once")]
    MostAtOnce(usize),
    #[error("no other job has its needs met")]
    NoneReady,
    #[error("the cell {0} holds the checkout")]
    CheckoutHeld(&'a str),
    #[error("the next job must run alone")]
    NextRunsAlone,
}

impl<'a> Scheduler<'a> {
    /// Schedules the jobs that run, apart from `[cleanup]`.
    pub fn new(plan: &'a Plan, options: Options) -> Scheduler<'a> {
        Scheduler::with_places(plan, options, Job::is_elsewhere)
    }

    fn with_places(
        plan: &'a Plan,
        options: Options,
        is_elsewhere: fn(&Job) -> bool,
    ) -> Scheduler<'a> {
        let matrix = plan.config.matrix.as_ref();
        let mut scheduler = Scheduler {
            options,
            fail_fast: matrix.and_then(|matrix| matrix.fail_fast).unwrap_or(true),
            entries: BTreeMap::new(),
            ready: BTreeMap::new(),
            resources: Resources::default(),
        };

        let mut edges = Vec::new();
        for (index, job) in plan.jobs.iter().enumerate() {
            if !job.runs_anywhere() || job.gate == GateId::Cleanup {
                continue;
            }

            let cell = job.checkout_cell.as_ref().map(|cell| cell.slug.as_str());
            let needs = plan.running_needs(job);
            let gate = plan.gate(job);
            // What a task writes must not be taken for the work of a gate beside it.
            let runs_alone = gate.is_task
                || gate.is_interactive()
                || (options.hooks_run_alone && gate.runs_pre_commit());
            let entry = Entry {
                cell,
                is_shared: cell.is_none() || gate.partition.is_some(),
                runs_alone,
                is_elsewhere: is_elsewhere(job),
                state: JobState::Waiting,
                awaited: needs.len(),
                needed_by: Vec::new(),
                followed_by: Vec::new(),
            };

            if !entry.is_elsewhere {
                *scheduler.resources.unfinished.entry(cell).or_default() += 1;
            }
            scheduler.entries.insert(index, entry);

            edges.extend(needs.into_iter().map(|need| (need, index)));
        }

        for (need, index) in edges {
            scheduler.entry(need).needed_by.push(index);
        }
        scheduler.order_turns(plan);

        for (&index, entry) in &scheduler.entries {
            if entry.awaited == 0 && !entry.is_elsewhere {
                scheduler.ready.entry(entry.cell).or_default().insert(index);
            }
        }
        scheduler
    }

    /// Makes each job wait for those of earlier turns.
    fn order_turns(&mut self, plan: &Plan) {
        let jobs = Vec::from_iter(self.entries.keys().copied());

        for &later in jobs.iter().filter(|&&job| plan.jobs[job].turn > 0) {
            for &earlier in &jobs {
                if plan.jobs[later].follows(&plan.jobs[earlier]) {
                    self.entry(earlier).followed_by.push(later);
                    self.entry(later).awaited += 1;
                }
            }
        }
    }

    fn entry(&mut self, job: usize) -> &mut Entry<'a> {
        self.entries
            .get_mut(&job)
            .expect("only jobs that run are scheduled or needed")
    }

    fn first_ready(&self, cell: CellSlug<'a>) -> Option<usize> {
        self.ready.get(&cell)?.first().copied()
    }

    fn first_ready_anywhere(&self) -> Option<usize> {
        self.ready
            .values()
            .filter_map(BTreeSet::first)
            .min()
            .copied()
    }

    /// Takes the resources for the first job that may start now.
    pub fn start_next(&mut self) -> Option<usize> {
        let job = self.choose().ok()?;

        let entry = self.entry(job);
        entry.state = JobState::Started;
        let cell = entry.cell;
        self.resources.is_held_alone = entry.runs_alone;

        self.ready.entry(cell).or_default().remove(&job);
        self.resources.running += 1;
        if cell.is_some() {
            self.resources.checkout = cell;
        }
        Some(job)
    }

    /// The job that `start_next` would start.
    pub fn peek(&self) -> Option<usize> {
        self.choose().ok()
    }

    /// What keeps the next job from starting, for the debug log.
    pub fn hindrance(&self) -> Option<Hindrance<'a>> {
        self.choose().err()
    }

    /// Picks the first job in the plan's order that may start now.
    fn choose(&self) -> Result<usize, Hindrance<'a>> {
        let running = self.resources.running;
        if self.resources.is_held_alone {
            return Err(Hindrance::RunningAlone);
        }
        if let Some(most) = self.options.most_at_once
            && running >= most
        {
            return Err(Hindrance::MostAtOnce(most));
        }

        let mut next = self.first_ready_anywhere().ok_or(Hindrance::NoneReady)?;
        if let Some(holder) = self.resources.checkout {
            let without_cell = self.first_ready(None).into_iter();
            match without_cell.chain(self.first_ready(Some(holder))).min() {
                Some(job) => next = job,
                // Nothing runs that could let the holder go on, so waiting would never end.
                None if running == 0 => {}
                None => return Err(Hindrance::CheckoutHeld(holder)),
            }
        }

        if running > 0 && self.entries[&next].runs_alone {
            return Err(Hindrance::NextRunsAlone);
        }
        Ok(next)
    }

    /// Frees a job's resources. The jobs that need it become ready, or are blocked if it failed.
    pub fn finish(&mut self, job: usize, passed: bool) {
        self.resources.running -= 1;
        self.resources.is_held_alone = false;
        self.end(job, passed);
    }

    /// As `finish`, for a job of another host. It may have been blocked while it was under way.
    pub fn finish_elsewhere(&mut self, job: usize, passed: bool) {
        if !self.is_blocked(job) {
            self.end(job, passed);
        }
    }

    fn end(&mut self, job: usize, has_passed: bool) {
        self.entry(job).state = JobState::Ended { has_passed };
        self.retire(job);

        if !has_passed {
            return self.block_after(job);
        }

        for next in self.entry(job).needed_by.clone() {
            self.end_one_wait(next);
        }
    }

    /// Notes that one of the jobs that `job` waits for is out of its way.
    fn end_one_wait(&mut self, job: usize) {
        let entry = self.entry(job);
        entry.awaited -= 1;

        if entry.awaited == 0 && entry.state == JobState::Waiting && !entry.is_elsewhere {
            let cell = entry.cell;
            self.ready.entry(cell).or_default().insert(job);
        }
    }

    /// Notes that a job has ended or will never start. A cell's last job frees the checkout.
    fn retire(&mut self, job: usize) {
        let Entry {
            cell, is_elsewhere, ..
        } = *self.entry(job);
        if !is_elsewhere {
            let unfinished = self.resources.unfinished.entry(cell).or_default();
            *unfinished -= 1;

            if *unfinished == 0 && self.resources.checkout == cell {
                self.resources.checkout = None;
            }
        }

        for next in std::mem::take(&mut self.entry(job).followed_by) {
            self.end_one_wait(next);
        }
    }

    /// Blocks the jobs that need a failed one, and without `keep_going` all that it does not spare.
    pub fn block_after(&mut self, failed: usize) {
        // A job that is skipped here can still fail on a host, which blocks only gates there.
        let Some(entry) = self.entries.get(&failed) else {
            return;
        };

        let mut blocked = entry.needed_by.clone();
        if !self.options.keep_going {
            let spared = self.spared_by(failed);
            blocked.extend(self.entries.keys().filter(|job| !spared.contains(job)));
        }

        while let Some(job) = blocked.pop() {
            let entry = self.entry(job);
            if entry.state != JobState::Waiting {
                continue;
            }

            entry.state = JobState::Blocked(failed);
            blocked.extend(&entry.needed_by);

            let cell = entry.cell;
            self.ready.entry(cell).or_default().remove(&job);
            self.retire(job);
        }
    }

    /// Without `fail-fast`, a cell's failure spares the other cells, and the gates with
    /// fewer axes that those need.
    fn spared_by(&self, failed: usize) -> BTreeSet<usize> {
        let mut spared = BTreeSet::new();
        let failed_cell = self.entries[&failed].cell;
        if self.fail_fast || failed_cell.is_none() {
            return spared;
        }

        // Backwards, since a job comes after those that it needs.
        for (&job, entry) in self.entries.iter().rev() {
            let is_in_other_cell = entry.cell.is_some() && entry.cell != failed_cell;
            let is_needed = entry.needed_by.iter().any(|later| spared.contains(later));
            if is_in_other_cell || (entry.is_shared && is_needed) {
                spared.insert(job);
            }
        }
        spared
    }

    /// The failed job that kept this one from starting.
    pub fn blocker(&self, job: usize) -> Option<usize> {
        match self.entries.get(&job)?.state {
            JobState::Blocked(failed) => Some(failed),
            JobState::Waiting | JobState::Started | JobState::Ended { .. } => None,
        }
    }

    pub fn is_blocked(&self, job: usize) -> bool {
        self.blocker(job).is_some()
    }

    /// `None` while the job may still run.
    pub fn has_passed(&self, job: usize) -> Option<bool> {
        match self.entries.get(&job)?.state {
            JobState::Ended { has_passed } => Some(has_passed),
            JobState::Blocked(_) => Some(false),
            JobState::Waiting | JobState::Started => None,
        }
    }

    /// Whether two jobs would run at the same time on some host, if all passed.
    pub fn runs_side_by_side(plan: &Plan, options: Options) -> bool {
        if plan.sites.len() > 1 {
            return true;
        }

        let mut trial = Scheduler::with_places(plan, options, |_| false);
        while let Some(only) = trial.start_next() {
            if trial.start_next().is_some() {
                return true;
            }
            trial.finish(only, true);
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use gates_config::eval::testing;
    use gates_config::plan::Request;

    use super::*;

    fn plan(config: &str) -> Plan {
        let draft = Plan::draft(
            testing::config(config),
            testing::facts(),
            &Default::default(),
            &Request::default(),
        );
        draft.unwrap().preview().unwrap()
    }

    /// Starts all that can start, lets all of that end, and repeats.
    fn waves(config: &str, failing: &[&str], options: Options) -> Vec<String> {
        let plan = plan(config);
        let mut scheduler = Scheduler::new(&plan, options);
        let mut waves = Vec::new();
        loop {
            let started = Vec::from_iter(std::iter::from_fn(|| scheduler.start_next()));
            if started.is_empty() {
                return waves;
            }

            let mut names = Vec::new();
            for job in started {
                let label = plan.jobs[job].label.to_string();
                scheduler.finish(job, !failing.contains(&label.as_str()));
                names.push(label);
            }

            waves.push(names.join(", "));
        }
    }

    const FORK: &str = "gate = [
        { name = 'a', needs = [] }, { name = 'b', needs = [] },
        { name = 'a2', needs = ['a'] }, { name = 'b2', needs = ['b'] },
    ]";
    const CELLS: &str = "matrix.axes.n = [1, 2]\ngate = [{ name = 'build' }, { name = 'pack' }]";

    #[test]
    fn independent_jobs_start_together_up_to_the_limit() {
        assert_eq!(waves(FORK, &[], Options::default()), ["a, b", "a2, b2"]);
        assert_eq!(
            waves(
                FORK,
                &[],
                Options {
                    most_at_once: Some(1),
                    ..Options::default()
                }
            ),
            ["a", "b", "a2", "b2"]
        );
    }

    #[test]
    fn a_failure_stops_everything_or_with_keep_going_only_what_needs_it() {
        assert_eq!(waves(FORK, &["a"], Options::default()), ["a, b"]);
        assert_eq!(
            waves(
                FORK,
                &["a"],
                Options {
                    keep_going: true,
                    ..Options::default()
                }
            ),
            ["a, b", "b2"]
        );
    }

    #[test]
    fn order_holds_across_a_skipped_job() {
        let config = "gate = [{ name = 'a' }, { name = 'b', when = 'false' }, \
                      { name = 'c', needs = ['b'] }]";
        assert_eq!(waves(config, &[], Options::default()), ["a", "c"]);
    }

    #[test]
    fn cells_take_turns_and_a_failed_one_frees_the_checkout() {
        assert_eq!(
            waves(CELLS, &[], Options::default()),
            ["build (1)", "pack (1)", "build (2)", "pack (2)"]
        );
        assert_eq!(
            waves(CELLS, &["build (1)"], Options::default()),
            ["build (1)"]
        );
        let go_on = format!("matrix.fail-fast = false\n{CELLS}");
        assert_eq!(
            waves(&go_on, &["build (1)"], Options::default()),
            ["build (1)", "build (2)", "pack (2)"]
        );
    }

    #[test]
    fn a_failed_cell_spares_a_once_gate_that_the_others_need() {
        let gates = "{ name = 'build', needs = [] }, { name = 'lint', once = true, needs = [] }, \
                     { name = 'pack' }";
        let config = format!("matrix = {{ axes.n = [1, 2], fail-fast = false }}\ngate = [{gates}]");
        let order = waves(
            &config,
            &["build (1)"],
            Options {
                most_at_once: Some(1),
                ..Options::default()
            },
        );
        assert_eq!(order.last().unwrap(), "pack (2)");
    }

    #[test]
    fn a_cell_keeps_the_checkout_while_it_waits_for_a_once_gate() {
        let plan = plan(
            "matrix.axes.n = [1, 2]
            gate = [{ name = 'lint', once = true, needs = [] }, { name = 'build', needs = [] }, \
                    { name = 'pack' }]",
        );
        let mut scheduler = Scheduler::new(&plan, Options::default());
        let lint = scheduler.start_next().unwrap();
        let build = scheduler.start_next().unwrap();
        scheduler.finish(build, true);
        assert!(scheduler.start_next().is_none());

        scheduler.finish(lint, true);
        assert_eq!(
            plan.jobs[scheduler.start_next().unwrap()].label.to_string(),
            "pack (1)"
        );
    }

    #[test]
    fn a_once_gate_between_a_cells_gates_displaces_the_cell() {
        let config = "matrix.axes.n = [1, 2]\ngate = [{ name = 'build' }, \
                      { name = 'merge', once = true }, { name = 'pack' }]";
        assert_eq!(
            waves(config, &[], Options::default()),
            ["build (1)", "build (2)", "merge", "pack (2)", "pack (1)"]
        );
    }

    #[test]
    fn only_jobs_that_can_overlap_count_as_side_by_side() {
        assert!(Scheduler::runs_side_by_side(
            &plan(FORK),
            Options::default()
        ));
        assert!(!Scheduler::runs_side_by_side(
            &plan(CELLS),
            Options::default()
        ));
    }

    #[test]
    fn the_scheduler_says_why_no_further_job_starts() {
        let cases = [
            (FORK, None, "no other job has its needs met"),
            (FORK, Some(1), "at most 1 may run at once"),
            (CELLS, None, "the cell 1 holds the checkout"),
        ];

        for (config, most_at_once, expected) in cases {
            let plan = plan(config);
            let options = Options {
                most_at_once,
                ..Options::default()
            };
            let mut scheduler = Scheduler::new(&plan, options);
            while scheduler.start_next().is_some() {}

            assert_eq!(scheduler.hindrance().unwrap().to_string(), expected);
        }
    }
}
