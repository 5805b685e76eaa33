//! What a run on several machines needs of the records.

use std::collections::HashMap;
use std::io;

use gates_host::process::Owner;
use gates_host::scratch::Scratch;
use gates_host::stamp::Stamp;

use super::apply::{Cleaning, Fate};
use super::cleaning::Cleaner;
use super::records::Records;
use super::stored::stamp_id;

impl Records<'_> {
    /// Removes what gates have left here that now run only on other machines, or the gates that need
    /// them could pass on an old build.
    pub fn clean_for_gates_elsewhere(
        &self,
        is_in_snapshot: bool,
        scratch: &Scratch,
        owner: &Owner,
    ) -> io::Result<()> {
        let labels = self.plan.needs_in_other_places();
        if labels.is_empty() {
            return Ok(());
        }

        self.with_checkout(owner, |survey, ledger| {
            let mut cleaner = Cleaner::new(self, survey, ledger, is_in_snapshot);
            for (id, record) in ledger.records.iter().enumerate() {
                if !labels.iter().any(|label| record.is_of(label)) {
                    continue;
                }

                // One that has changed since may be an artifact, which has arrived in its place.
                for name in record.own_files() {
                    if ledger.is_as_left(self.root(), name) {
                        cleaner.take(id, name, false);
                    }
                }
            }

            let cleaning = cleaner.cleaning;
            self.apply(survey, cleaning, scratch, owner)
        })
    }

    /// For artifacts that a gate elsewhere has brought in an earlier run, and makes no more.
    pub fn discard(&self, names: &[String], scratch: &Scratch, owner: &Owner) -> io::Result<()> {
        self.with_checkout(owner, |survey, _| {
            let mut cleaning = Cleaning::default();
            for name in names
                .iter()
                .filter(|name| !survey.tracked().contains(*name))
            {
                cleaning.files.push((name.into(), Fate::Trash));
            }
            self.apply(survey, cleaning, scratch, owner)
        })
    }

    /// A new link changes a file's stamp, which must not look like a change by hand. `before` has the
    /// stamps that files had until they were linked.
    pub fn note_linked(&self, before: &HashMap<String, Stamp>) -> io::Result<()> {
        let mut ledger = self.ledger();
        for id in 0..ledger.records.len() {
            let mut has_changed = false;
            for (name, made) in &mut ledger.records[id].made {
                if let Some(old) = before.get(name).filter(|old| stamp_id(old) == made.stamp)
                    && let Ok(new) = Stamp::of(&self.root().join(name))
                    && (new.inode, new.mtime, new.size) == (old.inode, old.mtime, old.size)
                {
                    made.stamp = stamp_id(&new);
                    has_changed = true;
                }
            }

            if has_changed {
                ledger.save(id)?;
            }
        }
        Ok(())
    }
}
