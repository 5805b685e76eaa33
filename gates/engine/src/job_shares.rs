//! Sharing `jobs` among the gates that run side by side.
//!
//! A share is a number that a gate keeps to its end, since no build tool takes a new one in mid-run. It is taken
//! only when the gate is sure to run, so that one which turns out to be cached costs the others nothing.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use gates_host::cancel::{CancelToken, Stop, TICK};
use gates_host::{clock, lock};

/// How long a gate waits to hear whether another will run. That one may be pulling an image.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct JobShares {
    patience: Duration,
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    jobs_taken: usize,
    /// Gates that have started, and may still turn out to be skipped or cached.
    undecided: usize,
    waiting: usize,
}

/// One gate's part. Dropping it gives its jobs back.
pub(super) struct JobShare<'a> {
    shares: &'a JobShares,
    /// `None` while the gate is undecided.
    jobs: Option<usize>,
}

impl Default for JobShares {
    fn default() -> JobShares {
        JobShares {
            patience: PATIENCE,
            counts: Mutex::default(),
            changed: Condvar::new(),
        }
    }
}

impl JobShares {
    /// For a gate that reads `jobs`, before it or any gate that starts with it gets to work.
    pub fn announce(&self) -> JobShare<'_> {
        lock(&self.counts).undecided += 1;
        JobShare {
            shares: self,
            jobs: None,
        }
    }
}

impl JobShare<'_> {
    /// An even part of what is free of `total`. If nothing is, it waits.
    pub fn take(
        &mut self,
        total: usize,
        cancel: &CancelToken,
        on_wait: impl FnOnce(),
    ) -> Result<usize, Stop> {
        let JobShares {
            counts,
            changed,
            patience,
        } = self.shares;
        let mut counts = lock(counts);
        counts.undecided -= 1;
        counts.waiting += 1;
        changed.notify_all();
        if counts.jobs_taken == total {
            on_wait();
        }

        let deadline = clock::now() + *patience;
        while !cancel.is_stopped()
            && (counts.jobs_taken == total || (counts.undecided > 0 && clock::now() < deadline))
        {
            counts = changed
                .wait_timeout(counts, TICK)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }

        let jobs = (total - counts.jobs_taken).div_ceil(counts.waiting + counts.undecided);
        counts.waiting -= 1;
        counts.jobs_taken += jobs;
        self.jobs = Some(jobs);
        cancel.check().map(|()| jobs)
    }
}

impl Drop for JobShare<'_> {
    fn drop(&mut self) {
        let mut counts = lock(&self.shares.counts);
        match self.jobs {
            Some(jobs) => counts.jobs_taken -= jobs,
            None => counts.undecided -= 1,
        }

        self.shares.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_that_does_not_run_leaves_its_share_to_the_others() {
        let shares = JobShares {
            patience: Duration::from_secs(3600),
            ..JobShares::default()
        };
        let mut running = shares.announce();
        let cached = shares.announce();
        std::thread::scope(|threads| {
            let taken = threads.spawn(|| running.take(8, &CancelToken::default(), || {}));
            drop(cached);
            assert_eq!(taken.join().unwrap(), Ok(8));
        });
    }

    #[test]
    fn a_share_is_kept_for_a_gate_that_is_slow_to_decide() {
        let shares = JobShares {
            patience: Duration::ZERO,
            ..JobShares::default()
        };
        let mut all = [(); 3].map(|()| shares.announce());
        assert_eq!(
            all.each_mut()
                .map(|share| share.take(8, &CancelToken::default(), || {}).unwrap()),
            [3, 3, 2]
        );
    }
}
