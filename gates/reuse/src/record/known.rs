//! What the records tell those who do not run a gate.

use std::collections::BTreeSet;
use std::path::Path;

use gates_config::plan::Label;
use gates_host::activity::prefixes;

use super::ledger::Ledger;
use super::names;
use super::reason::Reason;
use super::stored::Record;

/// What gates have done in a checkout, by names from its root.
#[derive(Default)]
pub struct KnownFiles {
    /// Nobody has changed them since. A folder, such as a tool's cache, stands for all that it holds.
    pub made: BTreeSet<String>,
    /// Those of `made` that the user may have saved during a run.
    pub doubtful: BTreeSet<String>,
    /// The folders that were not there before a gate ran.
    pub made_folders: BTreeSet<String>,
    pub read: BTreeSet<String>,
    /// Where no read is seen, the files that it may have read.
    pub assumed: BTreeSet<String>,
    /// The folders that a gate has listed. The root's name is empty.
    pub listed: BTreeSet<String>,
}

impl KnownFiles {
    /// Of all gates in all cells. `folder` holds the checkout's records.
    pub fn load(folder: &Path, root: &Path) -> KnownFiles {
        StoredRecords::load(folder).known_files(root)
    }

    fn add_reads(&mut self, record: &Record) {
        for (name, read) in &record.reads {
            if !read.assumed || may_be_found_by_a_wildcard(name) {
                self.read.insert(name.clone());
            } else {
                self.assumed.insert(name.clone());
            }
        }
        self.listed.extend(record.listed.iter().cloned());
    }
}

/// A note in the root or an editor's settings are found only by their names.
fn may_be_found_by_a_wildcard(name: &str) -> bool {
    names::is_code(name) || (name.contains('/') && !prefixes(name).any(names::is_hidden))
}

/// The records of a checkout, as they are on disk.
pub(crate) struct StoredRecords(Ledger);

impl StoredRecords {
    pub fn load(folder: &Path) -> StoredRecords {
        StoredRecords(Ledger::load(folder))
    }

    pub fn known_files(&self, root: &Path) -> KnownFiles {
        let mut known = KnownFiles::default();
        for record in &self.0.records {
            known.add_reads(record);
            known.made.extend(record.kept.iter().cloned());
            known.made_folders.extend(record.folders.iter().cloned());

            for name in record
                .made
                .keys()
                .filter(|name| self.0.is_as_left(root, name))
            {
                known.made.insert(name.clone());
                if record.is_doubtful(name) {
                    known.doubtful.insert(name.clone());
                }
            }
        }
        known
    }

    /// Only `read`, `assumed` and `listed`, and only of one job.
    pub fn read_by(&self, label: &Label) -> KnownFiles {
        let mut known = KnownFiles::default();
        for record in self.0.records.iter().filter(|record| record.is_of(label)) {
            // What it read in an earlier run says nothing about a result from a store.
            if record.must_clean == Some(Reason::Restored) {
                return KnownFiles::default();
            }
            known.add_reads(record);
        }
        known
    }
}
