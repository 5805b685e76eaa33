//! Dividing `jobs` among the gates that run side by side.
//!
//! A gate keeps its slots to its end, since no build tool takes a new number in mid-run. It takes
//! them only when it is sure to run, so a gate that turns out to be cached costs others nothing.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use gates_host::cancel::{CancelToken, Stop, TICK};
use gates_host::{clock, lock};

/// How long a gate waits to hear whether another will run. The other may be pulling an image.
const PATIENCE: Duration = Duration::from_secs(1);

/// The run's `jobs`, and who has or wants some of them.
pub(super) struct JobSlots {
    patience: Duration,
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    /// Slots that gates hold.
    taken: usize,
    /// Gates that have started, and may still turn out to be skipped or cached.
    undecided: usize,
    /// Gates that will run, and have no slots yet.
    waiting: usize,
}

impl Counts {
    fn must_wait(&self, total: usize, patient_until: Duration) -> bool {
        self.taken == total || (self.undecided > 0 && clock::now() < patient_until)
    }
}

/// One gate's interest in slots, and later the slots themselves. Dropping it gives them back.
pub(super) struct Reservation<'a> {
    slots: &'a JobSlots,
    /// `None` while the gate is undecided.
    jobs: Option<usize>,
}

impl Default for JobSlots {
    fn default() -> JobSlots {
        JobSlots {
            patience: PATIENCE,
            counts: Mutex::default(),
            changed: Condvar::new(),
        }
    }
}

impl JobSlots {
    /// For a gate that reads `jobs`. Call it before any gate that starts at the same time works.
    pub fn reserve(&self) -> Reservation<'_> {
        lock(&self.counts).undecided += 1;
        Reservation {
            slots: self,
            jobs: None,
        }
    }
}

impl Reservation<'_> {
    /// Takes an even part of the slots that are free out of `total`, or waits until some are.
    pub fn take(
        &mut self,
        total: usize,
        cancel: &CancelToken,
        on_wait: impl FnOnce(),
    ) -> Result<usize, Stop> {
        let slots = self.slots;
        let mut counts = lock(&slots.counts);
        counts.undecided -= 1;
        counts.waiting += 1;
        slots.changed.notify_all();

        if counts.taken == total {
            on_wait();
        }

        let deadline = clock::now() + slots.patience;
        while !cancel.is_stopped() && counts.must_wait(total, deadline) {
            let woken = slots.changed.wait_timeout(counts, TICK);
            (counts, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }

        let jobs = (total - counts.taken).div_ceil(counts.waiting + counts.undecided);
        counts.waiting -= 1;
        counts.taken += jobs;
        self.jobs = Some(jobs);

        cancel.check()?;
        Ok(jobs)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut counts = lock(&self.slots.counts);
        match self.jobs {
            Some(jobs) => counts.taken -= jobs,
            None => counts.undecided -= 1,
        }

        self.slots.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_that_does_not_run_leaves_its_slots_to_the_others() {
        let slots = JobSlots {
            patience: Duration::from_secs(3600),
            ..JobSlots::default()
        };
        let mut running = slots.reserve();
        let cached = slots.reserve();
        std::thread::scope(|threads| {
            let taken = threads.spawn(|| running.take(8, &CancelToken::default(), || {}));
            drop(cached);
            assert_eq!(taken.join().unwrap(), Ok(8));
        });
    }

    #[test]
    fn slots_are_kept_for_a_gate_that_is_slow_to_decide() {
        let slots = JobSlots {
            patience: Duration::ZERO,
            ..JobSlots::default()
        };
        let mut all = [(); 3].map(|()| slots.reserve());
        assert_eq!(
            all.each_mut()
                .map(|reservation| reservation.take(8, &CancelToken::default(), || {}).unwrap()),
            [3, 3, 2]
        );
    }
}
