//! Whether a request that failed is tried again, and when.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Whether a failure is worth another try.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    /// Another try would fare no better.
    Never,
    /// Looking up the name, or connecting, took too long.
    SlowToConnect,
    /// The connection was made, and then nothing moved.
    Stalled,
    /// With the pause that the server has asked for.
    Transient(Option<Duration>),
}

/// `None` to give up after `tries`. A read gives up soon, since the build can do without it.
pub(super) fn pause_before_next(retry: Retry, tries: u32, is_write: bool) -> Option<Duration> {
    let (most_tries, asked) = match (retry, is_write) {
        (Retry::Never, _) | (Retry::SlowToConnect | Retry::Stalled, false) => return None,
        (Retry::Stalled, true) => (3, None),
        (Retry::Transient(_), false) => (3, None),
        (Retry::SlowToConnect, true) => (5, None),
        (Retry::Transient(asked), true) => (7, asked),
    };

    if tries >= most_tries {
        return None;
    }

    // Partly random, so that the cells of a matrix do not all come back at once.
    let half = FIRST_PAUSE * (1 << (tries - 1)) / 2;
    let pause = half + half * u32::from(crate::random() as u8) / 255;

    let at_least = asked.unwrap_or(Duration::ZERO);
    Some(pause.max(at_least).min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(retry: Retry, is_write: bool) -> Vec<u128> {
        (1..)
            .map_while(|tries| pause_before_next(retry, tries, is_write))
            .map(|pause| pause.as_millis())
            .collect()
    }

    #[test]
    fn a_write_backs_off_for_seconds_and_a_read_gives_up_within_one() {
        let write = pauses(Retry::Transient(None), true);
        assert!(
            write.is_sorted() && (6300..=12_600).contains(&write.iter().sum::<u128>()),
            "{write:?}"
        );
        assert!(
            pauses(Retry::Transient(Some(LONGEST_PAUSE)), false)
                .iter()
                .sum::<u128>()
                <= 600
        );
        assert_eq!(
            (
                pauses(Retry::SlowToConnect, true).len(),
                pauses(Retry::SlowToConnect, false).len()
            ),
            (4, 0)
        );
        assert_eq!(
            pauses(Retry::Transient(Some(Duration::from_secs(3600))), true)[0],
            30_000
        );
    }
}
