//! The time of day, and durations in words.

use std::time::{Duration, SystemTime};

/// The time since 1970, and zero on a machine whose clock is set before that.
pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Now, in UTC, in a `strftime` format.
pub fn utc_now(format: &str) -> String {
    jiff::Timestamp::now().strftime(format).to_string()
}

/// A duration as people say it: `80ms`, `4.2s`, `3m05s`, `1h10m`.
pub fn human(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
