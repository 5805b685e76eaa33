//! The artifacts that have come back from a snapshot to a checkout. They are no input of the next run.

use std::path::Path;

use gates_host::RelPath;
use gates_host::stamp::Stamp;
use gates_host::store::{Home, Passed, StatCache};

pub(super) struct Returned(StatCache<Passed>);

impl Returned {
    pub fn load(home: &Home, root: &Path) -> Returned {
        let mut stamps = StatCache::open(&home.checkout(root).join("returned-artifacts"));

        // These files are always new when they are noted.
        stamps.stamps_taken_after(i64::MAX);
        Returned(stamps)
    }

    /// Whether the file is an artifact that nobody has changed since.
    pub fn has(&self, top: &Path, path: &RelPath) -> bool {
        Stamp::of(&path.under(top)).is_ok_and(|stamp| self.0.get(path, &stamp).is_some())
    }

    pub fn add(&mut self, path: &RelPath, stamp: &Stamp) {
        self.0.set(path, stamp, &Passed);
    }

    pub fn save(&mut self) {
        self.0.save();
    }
}
