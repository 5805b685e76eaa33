//! Counting the different warnings. Only the lines around that word are read.

use std::collections::HashSet;

use memchr::{memchr, memmem, memrchr};

use super::selection::identity;
use crate::events::Warnings;
use crate::step::diagnostics::Scanner;
use crate::step::lines::Lines;

/// Reading more would hold up the step that prints them.
pub(super) const MOST_WARNINGS_READ: usize = 10_000;

#[derive(Default)]
pub(super) struct WarningCount {
    /// Has the start of a line that the next bytes go on with.
    reader: Lines,
    scanner: Scanner,
    /// A header's warning comes again for each file that includes the header.
    identities: HashSet<u64>,
    read: usize,
}

impl WarningCount {
    pub fn push(&mut self, mut bytes: &[u8]) {
        let finder = memmem::Finder::new(b"arning");

        while !bytes.is_empty() && self.read < MOST_WARNINGS_READ {
            if !self.reader.is_inside_line() && !self.scanner.is_waiting() {
                // A last line without an end may yet become a warning.
                let word = finder.find(bytes).unwrap_or(bytes.len());
                bytes = &bytes[memrchr(b'\n', &bytes[..word]).map_or(0, |at| at + 1)..];
            }

            let end = memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
            for line in self.reader.push(&bytes[..end]) {
                self.read_line(&line);
            }
            bytes = &bytes[end..];
        }
    }

    fn read_line(&mut self, line: &str) {
        if let Some(warning) = self.scanner.line(line).filter(|it| !it.is_error) {
            self.read += 1;
            self.identities.insert(identity(&warning));
        }
    }

    pub fn total(&self) -> Warnings {
        Warnings {
            count: self.identities.len(),
            are_more: self.read >= MOST_WARNINGS_READ,
        }
    }
}
