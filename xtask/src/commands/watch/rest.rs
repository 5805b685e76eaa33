//! Telling whether a run is at rest, as a server is that waits for requests. A file that changes
//! then was changed by the user.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use gates_host::process::WriteCount;

pub const BETWEEN_LOOKS: Duration = Duration::from_millis(80);
/// A write is heard of a little after it was made.
const DELAY_OF_AN_EVENT: Duration = Duration::from_millis(60);
/// Enough to span the longest time that anybody asks about.
const LOOKS_KEPT: usize = 64;

/// The last looks at what a run has written, oldest first.
#[derive(Default)]
pub struct Rest {
    looks: VecDeque<(Instant, Option<WriteCount>)>,
}

impl Rest {
    pub fn note(&mut self, count: Option<WriteCount>) {
        if self.looks.len() == LOOKS_KEPT {
            self.looks.pop_front();
        }
        self.looks.push_back((Instant::now(), count));
    }

    /// Whether the run wrote nothing from before an event that came at `heard` to the last look.
    pub fn has_lasted_since(&self, heard: Instant) -> bool {
        self.looks_around(heard)
            .is_some_and(|(then, now)| now.shows_no_write_since(then))
    }

    /// Whether it has rewritten no file in that time, though it may have added to its log.
    pub fn rules_out_a_rewrite(&self, heard: Instant) -> bool {
        self.looks_around(heard)
            .is_some_and(|(then, now)| now.shows_no_rewrite_since(then))
    }

    fn looks_around(&self, heard: Instant) -> Option<(&WriteCount, &WriteCount)> {
        let mut newest_first = self.looks.iter().rev();
        let (_, then) = newest_first.find(|(at, _)| *at + DELAY_OF_AN_EVENT <= heard)?;
        let (_, now) = self.looks.back()?;

        then.as_ref().zip(now.as_ref())
    }
}
