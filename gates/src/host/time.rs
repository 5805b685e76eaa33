//! The calendar, as far as a run needs it.

use std::time::{Duration, SystemTime};

pub(crate) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Months count from 1. One that does not exist has no days.
pub fn days_in(year: u64, month: u64) -> u64 {
    match month {
        2 => 28 + u64::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    }
}

/// `YYYY-MM-DD` in UTC.
pub(crate) fn utc_date(since_epoch: Duration) -> String {
    let (mut year, mut month, mut days) = (1970, 1, since_epoch.as_secs() / 86_400);
    while days >= days_in(year, month) {
        days -= days_in(year, month);
        (year, month) = (year + month / 12, month % 12 + 1);
    }
    format!("{year:04}-{month:02}-{:02}", days + 1)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_cross_leap_days_and_years() {
        for (seconds, date) in [
            (0, "1970-01-01"),
            (951_782_400, "2000-02-29"),
            (1_735_689_599, "2024-12-31"),
            (4_107_542_400, "2100-03-01"),
        ] {
            assert_eq!(utc_date(Duration::from_secs(seconds)), date);
        }
    }
}
