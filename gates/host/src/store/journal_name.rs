//! The name of a journal's file. The name tells whose the journal is, since Windows lets nobody
//! read a locked file.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use super::home::{Home, key_of};
use crate::process::RunId;
use crate::{files, hash};

/// Displayed, this is the name of the file.
pub struct JournalName {
    /// The key of the user's checkout.
    pub origin: String,
    /// The key of the folder in which the steps ran: the same, or a snapshot's.
    pub root: String,
    pub run: RunId,
}

impl JournalName {
    pub fn new(origin: &Path, root: &Path, run: RunId) -> JournalName {
        JournalName {
            origin: key_of(origin),
            root: key_of(root),
            run,
        }
    }

    pub(super) fn parse(name: &str) -> Option<JournalName> {
        let parts = Vec::from_iter(name.strip_suffix(".jsonl")?.split('-'));
        let [origin, root, run] = parts[..] else {
            return None;
        };

        if !hash::is_hex(origin, 16) || !hash::is_hex(root, 16) {
            return None;
        }

        Some(JournalName {
            origin: origin.to_owned(),
            root: root.to_owned(),
            run: RunId::parse(run)?,
        })
    }

    /// Every journal in the state folder: those of live runs, and those that dead ones have left.
    pub fn all(home: &Home) -> io::Result<Vec<(JournalName, PathBuf)>> {
        let Some(entries) = files::if_present(files::list(&home.journals()))? else {
            return Ok(Vec::new());
        };

        let mut journals = Vec::new();
        for entry in entries {
            if let Some(name) = entry.file_name().to_str().and_then(JournalName::parse) {
                journals.push((name, entry.path()));
            }
        }
        Ok(journals)
    }
}

impl fmt::Display for JournalName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}-{}.jsonl", self.origin, self.root, self.run)
    }
}
