//! Noticing a gate that rewrites one of its inputs in every run, which would restart it for ever.
//!
//! Nothing tells who wrote a file, and under a server every save comes during a run. But a gate
//! writes its file at the same moment of each run, and not while it is at rest.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

const MOST_RESTARTS: u32 = 3;
const MOST_RESTARTS_FOR_A_USERS_FILE: u32 = 20;
/// A run may seem at rest while a daemon writes for it.
const MOST_RESTARTS_AT_REST: u32 = 100;

/// Two moments are alike if they differ by this much, or by a quarter.
const SAME_MOMENT: Duration = Duration::from_secs(1);

/// When a file has changed.
#[derive(Clone, Copy)]
pub struct Moment {
    pub since_start: Duration,
    pub is_at_rest: bool,
}

/// The runs in a row in which a file has changed at the same moment.
#[derive(Default)]
struct Streak {
    since_start: Duration,
    runs: u32,
    /// The last of those, in which the run may have written it.
    busy_runs: u32,
}

impl Streak {
    fn is_too_long(&self, is_users_file: bool) -> bool {
        let limit = if is_users_file {
            MOST_RESTARTS_FOR_A_USERS_FILE
        } else {
            MOST_RESTARTS
        };
        self.busy_runs > limit || self.runs > MOST_RESTARTS_AT_REST
    }

    fn is_continued_at(&self, since_start: Duration) -> bool {
        self.since_start.abs_diff(since_start) <= SAME_MOMENT.max(since_start / 4)
    }
}

#[derive(Default)]
pub struct Rewrites {
    streaks: HashMap<PathBuf, Streak>,
    in_this_run: HashSet<PathBuf>,
    /// They were saved between runs, or while a run was at rest.
    users_files: HashSet<PathBuf>,
    /// After each file's last change during a run.
    sizes: HashMap<PathBuf, u64>,
}

impl Rewrites {
    pub fn note_saved_between_runs(&mut self, paths: &[PathBuf]) {
        for path in paths {
            self.streaks.remove(path);
            self.users_files.insert(path.clone());
        }
    }

    /// Whether a change may have been no more than an addition. Ask once for each change.
    pub fn may_have_grown(&mut self, path: &Path, size: u64) -> bool {
        let before = self.sizes.insert(path.to_owned(), size);
        before.is_none_or(|before| size > before)
    }

    /// Notes a change during a run, and says whether it may still be the user's.
    pub fn may_be_the_users(&mut self, path: &Path, moment: Moment) -> bool {
        let streak = self.streaks.entry(path.to_owned()).or_default();
        if self.in_this_run.insert(path.to_owned()) {
            let is_output = streak.is_too_long(self.users_files.contains(path));
            if !is_output && !streak.is_continued_at(moment.since_start) {
                *streak = Streak::default();
            }

            streak.since_start = moment.since_start;
            streak.runs += 1;
            streak.busy_runs += 1;
        }

        if moment.is_at_rest {
            streak.busy_runs = 0;
            self.users_files.insert(path.to_owned());
        }
        !streak.is_too_long(self.users_files.contains(path))
    }

    /// Ends the streaks of the files that did not change in this run. A run that was cut short ends
    /// none, since it may not have come to the step that writes the file.
    pub fn end_run(&mut self, was_whole: bool) {
        let changed = std::mem::take(&mut self.in_this_run);
        if was_whole {
            self.streaks.retain(|path, _| changed.contains(path));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 200 runs, in each of which a file changes after the next of these seconds.
    fn restarts(seconds: &[u64], is_at_rest: bool) -> usize {
        let mut rewrites = Rewrites::default();
        let mut restarts = 0;
        for &seconds in seconds.iter().cycle().take(200) {
            let moment = Moment {
                since_start: Duration::from_secs(seconds),
                is_at_rest,
            };
            restarts += usize::from(rewrites.may_be_the_users("a".as_ref(), moment));
            rewrites.end_run(false);
        }
        restarts
    }

    #[test]
    fn only_changes_at_one_moment_of_each_run_are_taken_for_its_own() {
        assert_eq!(restarts(&[0, 1], false), 3);
        assert_eq!(restarts(&[60, 70], false), 3);
        assert_eq!(restarts(&[5, 5, 5, 5, 30], false), 3);
        assert_eq!(restarts(&[5, 5, 9], false), 200);
        assert_eq!(restarts(&[5], true), 100);
    }
}
