//! What was opened under a folder while it was being watched.

use std::collections::BTreeSet;

/// What a `Watch` has seen, all by paths from the watched root.
#[derive(Default)]
pub struct Opened {
    pub files: BTreeSet<String>,
    /// Those of `files` that were opened without the right to write, at least once.
    pub read_only: BTreeSet<String>,
    pub folders: BTreeSet<String>,
}
