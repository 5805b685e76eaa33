//! The name of a journal's file. It tells whose the journal is, since Windows lets nobody read a locked file.

use std::fmt;
use std::path::{Path, PathBuf};

use super::home::{Home, key_of};
use crate::process::RunId;
use crate::{files, hash};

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
        let [origin, root, run] = name.strip_suffix(".jsonl")?.split('-').collect::<Vec<_>>()[..]
        else {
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
    pub fn all(home: &Home) -> std::io::Result<Vec<(JournalName, PathBuf)>> {
        let entries = match files::list(&home.journals()) {
            Err(error) if files::is_missing(&error) => Vec::new(),
            other => other?,
        };
        Ok(entries
            .iter()
            .filter_map(|entry| {
                Some((
                    JournalName::parse(entry.file_name().to_str()?)?,
                    entry.path(),
                ))
            })
            .collect())
    }
}

impl fmt::Display for JournalName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}-{}.jsonl", self.origin, self.root, self.run)
    }
}
