//! Stopping long work, on a cancel or at a deadline.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{clock, threads};

/// How often a wait looks at its token.
pub const TICK: Duration = Duration::from_millis(25);

/// Why a token has stopped.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Stop {
    #[error("it was cancelled")]
    Cancelled,
    #[error("it timed out")]
    TimedOut,
}

impl From<Stop> for io::Error {
    fn from(stop: Stop) -> io::Error {
        io::Error::other(stop)
    }
}

/// Tells work whether it must stop. A token stops when it is cancelled, when its deadline passes,
/// or when the token that it was made from stops.
#[derive(Clone, Default)]
pub struct CancelToken(Arc<TokenState>);

#[derive(Default)]
struct TokenState {
    cancelled: AtomicBool,
    /// On the `clock`.
    deadline: Option<Duration>,
    parent: Option<CancelToken>,
}

impl CancelToken {
    /// A token that stops with this one, and at the deadline if there is one.
    pub fn until(&self, deadline: Option<Duration>) -> CancelToken {
        CancelToken(Arc::new(TokenState {
            cancelled: AtomicBool::new(false),
            deadline,
            parent: Some(self.clone()),
        }))
    }

    /// A token that stops with this one, or after `timeout`.
    pub fn with_timeout(&self, timeout: Duration) -> CancelToken {
        self.until(Some(clock::now() + timeout))
    }

    /// Stops this token and those made from it.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
    }

    /// Fails once the token has stopped.
    pub fn check(&self) -> Result<(), Stop> {
        if self.0.cancelled.load(Ordering::SeqCst) {
            return Err(Stop::Cancelled);
        }

        // A cancel counts more than a deadline that passes while the work is being ended.
        if let Some(parent) = &self.0.parent {
            parent.check()?;
        }

        if let Some(deadline) = self.0.deadline
            && clock::now() >= deadline
        {
            return Err(Stop::TimedOut);
        }
        Ok(())
    }

    pub fn is_stopped(&self) -> bool {
        self.check().is_err()
    }

    /// Sleeps, unless the token stops first.
    pub fn sleep(&self, duration: Duration) -> Result<(), Stop> {
        let end = clock::now().saturating_add(duration);
        loop {
            self.check()?;
            match end.checked_sub(clock::now()) {
                Some(left) => std::thread::sleep(left.min(TICK)),
                None => return Ok(()),
            }
        }
    }

    /// A reader that fails once this token has stopped.
    pub fn reader<R: Read>(&self, source: R) -> impl Read + use<R> {
        CancellableReader {
            source,
            token: self.clone(),
        }
    }

    /// Runs work that cannot look at a token, such as a blocking call, on another thread. If this
    /// token stops first, the work is left to end by itself, and its result is dropped.
    pub fn detach<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        self.check()?;

        let task = threads::spawn(work)?;
        loop {
            if let Some(result) = task.join_within(TICK) {
                return Ok(result);
            }
            self.check()?;
        }
    }
}

struct CancellableReader<R> {
    source: R,
    token: CancelToken,
}

impl<R: Read> Read for CancellableReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.token.check()?;
        self.source.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_cancel_reaches_down_and_a_deadline_does_not_reach_up() {
        let run = CancelToken::default();
        let step = run.until(None).until(None);
        let overdue = run.with_timeout(Duration::ZERO);
        assert_eq!(
            [run.check(), step.check(), overdue.check()],
            [Ok(()), Ok(()), Err(Stop::TimedOut)]
        );

        run.cancel();
        assert_eq!(overdue.check(), Err(Stop::Cancelled));
        assert_eq!(step.sleep(Duration::MAX), Err(Stop::Cancelled));
        assert!(io::copy(&mut step.reader(io::repeat(0)), &mut io::sink()).is_err());
    }

    #[test]
    fn detached_work_that_blocks_does_not_hold_up_a_cancel() {
        let token = CancelToken::default();
        assert_eq!(token.detach(|| 7).unwrap(), 7);

        let same = token.clone();
        let (_release, blocked) = mpsc::channel::<()>();
        let work = move || {
            same.cancel();
            blocked.recv()
        };

        assert_eq!(
            token.detach(work).unwrap_err().to_string(),
            "it was cancelled"
        );
    }
}
