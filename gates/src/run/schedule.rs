//! Which job may start next. It knows nothing of what jobs do.

use super::Options;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Skipped or not selected: it holds nothing up.
    Absent,
    Waiting,
    Running,
    Passed,
    Failed,
}

pub(super) struct Schedule<'a> {
    states: Vec<State>,
    /// Direct and indirect, so that order holds across a job that is absent.
    needs: Vec<&'a [usize]>,
    options: Options,
    /// Each job's cell. Cells take turns, since they share the checkout.
    pub cells: Vec<Option<&'a str>>,
    /// A failure in one cell stops the others too.
    pub fail_fast: bool,
}

impl<'a> Schedule<'a> {
    /// For each job: whether it runs, and what it needs.
    pub fn new(jobs: impl Iterator<Item = (bool, &'a [usize])>, options: Options) -> Self {
        let (states, needs) =
            jobs.map(|(runs, needs)| (if runs { State::Waiting } else { State::Absent }, needs)).unzip();
        Schedule { states, needs, options, cells: Vec::new(), fail_fast: true }
    }

    fn in_other_cells(&self, one: usize, other: usize) -> bool {
        let cell = |job: usize| self.cells.get(job).copied().flatten();
        cell(one).zip(cell(other)).is_some_and(|(one, other)| one != other)
    }

    fn all_in(&self, state: State) -> Vec<usize> {
        (0..self.states.len()).filter(|&job| self.states[job] == state).collect()
    }

    pub fn next(&self) -> Option<usize> {
        let (running, failed) = (self.all_in(State::Running), self.all_in(State::Failed));
        let is_done = |&need: &usize| matches!(self.states[need], State::Absent | State::Passed);
        let is_stopped = |job: usize| {
            !self.options.keep_going && failed.iter().any(|&other| self.fail_fast || !self.in_other_cells(job, other))
        };
        let may_start = |&job: &usize| {
            !is_stopped(job)
                && !running.iter().any(|&other| self.in_other_cells(job, other))
                && self.needs[job].iter().rev().all(is_done)
        };
        self.all_in(State::Waiting)
            .into_iter()
            .find(may_start)
            .filter(|_| self.options.most_at_once.is_none_or(|most| running.len() < most))
    }

    pub fn start(&mut self, job: usize) {
        self.states[job] = State::Running;
    }

    pub fn finish(&mut self, job: usize, passed: bool) {
        self.states[job] = if passed { State::Passed } else { State::Failed };
    }

    pub fn has_started(&self, job: usize) -> bool {
        !matches!(self.states[job], State::Absent | State::Waiting)
    }

    /// The failed job that kept this one from starting.
    pub fn blocker(&self, job: usize) -> Option<usize> {
        self.needs[job].iter().copied().chain(0..self.states.len()).find(|&other| self.states[other] == State::Failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs jobs in waves with a fake executor, in which those in `failing` fail.
    fn waves(jobs: &[(bool, &[usize])], failing: &[usize], options: Options) -> Vec<Vec<usize>> {
        let mut schedule = Schedule::new(jobs.iter().copied(), options);
        let mut waves = Vec::new();
        loop {
            let wave: Vec<usize> = std::iter::from_fn(|| schedule.next().inspect(|&job| schedule.start(job))).collect();
            if wave.is_empty() {
                return waves;
            }
            wave.iter().for_each(|job| schedule.finish(*job, !failing.contains(job)));
            waves.push(wave);
        }
    }

    const FORK: &[(bool, &[usize])] = &[(true, &[]), (true, &[]), (true, &[0]), (true, &[1])];

    #[test]
    fn independent_jobs_start_together_up_to_the_limit() {
        assert_eq!(waves(FORK, &[], Options::default()), [[0, 1], [2, 3]]);
        assert_eq!(waves(FORK, &[], Options { most_at_once: Some(1), ..Options::default() }), [[0], [1], [2], [3]]);
    }

    #[test]
    fn a_failure_stops_everything_or_with_keep_going_only_what_needs_it() {
        assert_eq!(waves(FORK, &[0], Options::default()), [[0, 1]]);
        assert_eq!(waves(FORK, &[0], Options { keep_going: true, ..Options::default() }), [vec![0, 1], vec![3]]);
    }

    #[test]
    fn order_holds_across_a_skipped_job() {
        assert_eq!(waves(&[(true, &[]), (false, &[0]), (true, &[0, 1])], &[], Options::default()), [[0], [2]]);
    }
}
