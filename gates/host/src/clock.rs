//! The clock for timeouts and durations. It stands still while Ctrl-Z has the process stopped.

use std::sync::{LazyLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

/// The first reading, moved forward by each pause.
static START: LazyLock<RwLock<Instant>> = LazyLock::new(|| RwLock::new(Instant::now()));

/// The time since the clock was first read.
pub fn now() -> Duration {
    START
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .elapsed()
}

/// The milliseconds since an earlier reading of [`now`].
pub fn ms_since(earlier: Duration) -> u64 {
    now().saturating_sub(earlier).as_millis() as u64
}

/// Runs `pause` with the clock stopped. Readers wait, so that none sees the time before it is
/// corrected. The debug log reads the clock too, so `pause` must not log.
pub(crate) fn stopped_during(pause: impl FnOnce()) {
    let mut start = START.write().unwrap_or_else(PoisonError::into_inner);
    let before = Instant::now();
    pause();
    *start += before.elapsed();
}
