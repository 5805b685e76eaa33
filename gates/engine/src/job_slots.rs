//! Dividing `jobs` among the gates that run side by side.
//!
//! A gate keeps its slots to its end, since no build tool takes a new number in mid-run. It takes
//! them only when it is sure to run, so a gate that turns out to be cached costs others nothing.

use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use gates_host::cancel::{CancelToken, Stop, TICK};
use gates_host::{clock, lock};
use gates_toolchain::Capacity;

/// How long a gate waits to hear whether another will run. The other may be pulling an image.
const PATIENCE: Duration = Duration::from_secs(1);

/// The run's `jobs`, and who has or wants some of them.
pub(super) struct JobSlots {
    patience: Duration,
    /// Measured once, since later the gates' own compiles would count as memory in use.
    host: OnceLock<Capacity>,
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    /// Slots that gates hold.
    taken: usize,
    /// The memory that is set aside for those.
    taken_bytes: u64,
    /// Gates that have started, and may still turn out to be skipped or cached.
    undecided: usize,
    /// Gates that will run, and have no slots yet.
    waiting: usize,
}

impl Counts {
    /// How many jobs of this size can still start. One always can, if nothing else runs.
    fn free(&self, total: Capacity, bytes_per_job: u64) -> usize {
        let left = Capacity {
            cores: total.cores.saturating_sub(self.taken),
            memory: total.memory.map(|all| all.saturating_sub(self.taken_bytes)),
        };
        left.fits(bytes_per_job).max(usize::from(self.taken == 0))
    }

    fn must_wait(&self, free: usize, patient_until: Duration) -> bool {
        free == 0 || (self.undecided > 0 && clock::now() < patient_until)
    }
}

/// One gate's interest in slots, and later the slots themselves. Dropping it gives them back.
pub(super) struct Reservation<'a> {
    slots: &'a JobSlots,
    /// `None` while the gate is undecided.
    jobs: Option<usize>,
    bytes: u64,
}

impl Default for JobSlots {
    fn default() -> JobSlots {
        JobSlots {
            patience: PATIENCE,
            host: OnceLock::new(),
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
            bytes: 0,
        }
    }

    pub fn host(&self) -> Capacity {
        *self.host.get_or_init(Capacity::of_host)
    }
}

impl Reservation<'_> {
    /// Takes an even part of the slots that are free out of `total`, or waits until some are.
    pub fn take(
        &mut self,
        total: Capacity,
        bytes_per_job: u64,
        cancel: &CancelToken,
        on_wait: impl FnOnce(),
    ) -> Result<usize, Stop> {
        let slots = self.slots;
        let mut counts = lock(&slots.counts);
        counts.undecided -= 1;
        counts.waiting += 1;
        slots.changed.notify_all();

        if counts.free(total, bytes_per_job) == 0 {
            on_wait();
        }

        let deadline = clock::now() + slots.patience;
        while !cancel.is_stopped() && counts.must_wait(counts.free(total, bytes_per_job), deadline)
        {
            let woken = slots.changed.wait_timeout(counts, TICK);
            (counts, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }

        let free = counts.free(total, bytes_per_job);
        let jobs = free.div_ceil(counts.waiting + counts.undecided);
        counts.waiting -= 1;
        counts.taken += jobs;
        self.jobs = Some(jobs);
        self.bytes = bytes_per_job.saturating_mul(jobs as u64);
        counts.taken_bytes += self.bytes;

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
        counts.taken_bytes -= self.bytes;

        self.slots.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EIGHT: Capacity = Capacity {
        cores: 8,
        memory: None,
    };

    #[test]
    fn gates_with_jobs_of_different_sizes_share_the_memory() {
        let total = Capacity {
            memory: Some(20),
            ..EIGHT
        };
        let slots = JobSlots::default();
        let take = |bytes_per_job| {
            let mut reservation = slots.reserve();
            let jobs = reservation.take(total, bytes_per_job, &CancelToken::default(), || {});
            (jobs.unwrap(), reservation)
        };

        assert_eq!(take(99).0, 1);
        let (jobs, heavy) = take(8);
        assert_eq!((jobs, take(1).0), (2, 4));
        drop(heavy);
        assert_eq!(take(1).0, 8);
    }

    #[test]
    fn a_gate_that_does_not_run_leaves_its_slots_to_the_others() {
        let slots = JobSlots {
            patience: Duration::from_secs(3600),
            ..JobSlots::default()
        };
        let mut running = slots.reserve();
        let cached = slots.reserve();
        std::thread::scope(|threads| {
            let taken = threads.spawn(|| running.take(EIGHT, 1, &CancelToken::default(), || {}));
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
            all.each_mut().map(|reservation| reservation
                .take(EIGHT, 1, &CancelToken::default(), || {})
                .unwrap()),
            [3, 3, 2]
        );
    }
}
