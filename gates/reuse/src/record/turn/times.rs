//! Correcting the times of files, since a build tool goes by those and not by content.

use std::io;

use gates_host::stamp::Stamp;
use gates_host::time;

use super::Turn;
use crate::contents::is_outside;
use crate::record::apply;
use crate::record::decide::Observation;
use crate::record::ledger::Ledger;
use crate::record::stored::stamp_id;

/// A generated file that carried objects were compiled from.
pub(super) struct GeneratedInput {
    pub name: String,
    /// One of those objects.
    pub object: String,
}

impl Turn<'_> {
    /// Gives the present time to each file that has changed after `since`, and looks no newer than
    /// what was built from it.
    pub(super) fn touch_old_edits(
        &mut self,
        ledger: &Ledger,
        id: usize,
        seen: &Observation,
        since: i64,
    ) {
        let ended = ledger.records[id].ended;
        let mut names = Vec::new();
        for edit in &seen.edits {
            let Some(stamp) = edit.stamp else {
                continue;
            };

            let looks_old = stamp.is_file() && stamp.mtime <= ended && stamp.ctime >= since;
            if looks_old && !is_outside(&edit.name) && !ledger.is_made(&edit.name) {
                names.push(edit.name.clone());
            }
        }

        self.touched.extend(apply::touch(self.gate.root(), names));
    }

    pub(super) fn restore_times(&self, ledger: &mut Ledger) -> io::Result<()> {
        for input in &self.generated {
            self.restore_time(ledger, input)?;
        }
        Ok(())
    }

    /// A generated file that has come out the same gets its old time back, so that the carried
    /// objects stay. One that has not must look newer than they do.
    fn restore_time(&self, ledger: &mut Ledger, input: &GeneratedInput) -> io::Result<()> {
        let name = &input.name;
        let path = self.gate.root().join(name);
        let Ok(stamp) = Stamp::of(&path) else {
            return Ok(());
        };
        let Ok(object) = Stamp::of(&self.gate.root().join(&input.object)) else {
            return Ok(());
        };
        if !stamp.is_file() || !ledger.has_left(&input.object, &object) {
            return Ok(());
        }

        let read = &ledger.records[self.id].reads[name];
        let digests = self
            .gate
            .contents
            .digests_of([name], &self.gate.owner.cancel)?;
        let is_same = digests[name] == read.digest;
        let time = match read.time {
            Some(old) if is_same && stamp.mtime > old => old,
            _ if !is_same && stamp.mtime <= object.mtime => time::since_epoch().as_nanos() as i64,
            _ => return Ok(()),
        };

        // The records need the new stamp, or the file would count as changed by hand.
        let owners = Vec::from_iter(ledger.left_by(name, &stamp));
        let after = apply::set_time(&path, time)?;
        for id in owners {
            let made = ledger.records[id].made.entry(name.clone()).or_default();
            made.stamp = stamp_id(&after);
            ledger.save(id)?;
        }
        Ok(())
    }
}
