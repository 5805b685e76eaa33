//! Noticing a gate that rewrites one of its inputs in every run, which would restart it for ever.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// Nothing tells who wrote a file, and a user may well save one in several runs in a row.
const MOST_RESTARTS: u32 = 3;
const MOST_RESTARTS_FOR_A_USERS_FILE: u32 = 20;

#[derive(Default)]
pub struct Rewrites {
    /// In how many runs in a row each file has changed.
    streaks: HashMap<PathBuf, u32>,
    in_this_run: HashSet<PathBuf>,
    saved_between_runs: HashSet<PathBuf>,
}

impl Rewrites {
    pub fn note_saved_between_runs(&mut self, paths: &[PathBuf]) {
        for path in paths {
            self.streaks.remove(path);
            self.saved_between_runs.insert(path.clone());
        }
    }

    /// Notes a change during a run, and says whether it may still be the user's.
    pub fn may_be_the_users(&mut self, path: &Path) -> bool {
        let streak = self.streaks.entry(path.to_owned()).or_default();
        if self.in_this_run.insert(path.to_owned()) {
            *streak += 1;
        }

        let limit = if self.saved_between_runs.contains(path) {
            MOST_RESTARTS_FOR_A_USERS_FILE
        } else {
            MOST_RESTARTS
        };
        *streak <= limit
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
