//! A Clean: taking away what the gate has made, and starting its record anew.

use std::collections::HashSet;
use std::io;

use gates_host::survey::Survey;

use super::Turn;
use super::times::GeneratedInput;
use crate::record::carry::{self, CarriedObject};
use crate::record::decide::Observation;
use crate::record::displaced::displaced;
use crate::record::ledger::Ledger;
use crate::record::observe::observe;
use crate::record::reason::Reason;
use crate::record::stored::{PENDING, Record};

/// A record whose files a Clean takes: the gate's own, or one that it displaces.
struct OldRecord {
    id: usize,
    /// Its files and folders that are not in the gate's way.
    spared: HashSet<String>,
    seen: Observation,
}

/// What the gate starts with after a Clean.
struct NewStart {
    record: Record,
    objects: Vec<CarriedObject>,
    /// The objects, with their side files and Ninja's logs.
    files: HashSet<String>,
}

impl Turn<'_> {
    pub(super) fn clean(
        &mut self,
        survey: &mut Survey,
        ledger: &mut Ledger,
        seen: Observation,
        reason: Reason,
        may_carry: bool,
    ) -> io::Result<()> {
        let olds = self.old_records(survey, ledger, seen);
        let mut start = self.new_start(ledger, &olds, may_carry);

        // Several records may have written to one of Ninja's logs, so each spares all that stays.
        let mut cleaner = self.cleaner(survey, ledger);
        for old in &olds {
            cleaner.take_all(&self.gate, old.id, &old.seen, &(&old.spared | &start.files))?;
        }
        let cleaning = cleaner.cleaning;

        let first_object = start.objects.first().map(|object| object.name.clone());
        let first_file = cleaning.names().next().or(first_object);
        if let Some(name) = first_file {
            let reason = self.explain(reason, ledger, &olds);
            if !self.is_verdict() {
                // `xtask run` builds on what is there, and notes that the Clean is due.
                self.trust_edits(&olds[0].seen);
                self.unclean = Some(Reason::BuiltOn(name));
                ledger.records[self.id].must_clean = Some(reason);
                return ledger.save(self.id);
            }
            self.cleaned = Some(reason);
        }

        if self.is_verdict() {
            for old in &olds {
                // A cache that cleaning spares goes by times too, as the user's Python bytecode
                // does. One that is kept may be older than the last run.
                let record = &ledger.records[old.id];
                let since = if record.kept.is_empty() {
                    record.started
                } else {
                    0
                };
                self.touch_old_edits(ledger, old.id, &old.seen, since);
            }
            self.apply(survey, ledger, cleaning)?;
        }

        for old in olds {
            self.retire(ledger, old, &mut start.record)?;
        }
        self.note_carried(start.objects, &start.record);

        self.is_from_clean = true;
        ledger.records[self.id] = start.record;
        ledger.save(self.id)
    }

    /// The gate's own comes first.
    fn old_records(&self, survey: &Survey, ledger: &Ledger, seen: Observation) -> Vec<OldRecord> {
        let mut olds = vec![OldRecord {
            id: self.id,
            spared: HashSet::new(),
            seen,
        }];
        for (id, spared) in displaced(&self.gate, ledger, self.id) {
            // What cannot be observed has no digests, so nothing of it is carried over.
            let seen = observe(&self.gate, survey, ledger, id, &self.visible).unwrap_or_default();
            olds.push(OldRecord { id, spared, seen });
        }
        olds
    }

    fn new_start(&self, ledger: &Ledger, olds: &[OldRecord], may_carry: bool) -> NewStart {
        let own = &ledger.records[self.id];
        let mut start = NewStart {
            record: Record {
                gate: own.gate.clone(),
                cell: own.cell.clone(),
                recipe: own.recipe.clone(),
                steps: own.steps.clone(),
                compilers: self.gate.fingerprint.compilers(),
                ..Record::default()
            },
            objects: Vec::new(),
            files: HashSet::new(),
        };

        for old in olds {
            let record = &ledger.records[old.id];
            let mut objects = Vec::new();
            if may_carry && !old.seen.digests.is_empty() {
                objects = carry::objects_to_carry(&self.gate, record, &old.seen);
                objects.retain(|object| !old.spared.contains(&object.name));
            }

            let files =
                carry::with_side_files(record, objects.iter().map(|object| object.name.clone()));
            carry::copy_made(record, &old.seen, &files, &mut start.record);
            carry::copy_reads(record, &old.seen, &objects, &mut start.record);
            start.objects.extend(objects);
            start.files.extend(files);
        }
        start
    }

    /// A gate without a record is cleaned for the way in which its recipe differs from the last.
    fn explain(&self, reason: Reason, ledger: &Ledger, olds: &[OldRecord]) -> Reason {
        if reason != Reason::NoRecord {
            return reason;
        }

        let others = olds[1..].iter().map(|old| &ledger.records[old.id]);
        let with_recipe = others.filter(|other| !other.recipe.is_empty());
        let Some(last) = with_recipe.max_by_key(|other| other.ended) else {
            return reason;
        };

        let own = &ledger.records[self.id];
        for input in own.recipe.keys().chain(last.recipe.keys()) {
            if own.recipe.get(input) != last.recipe.get(input) {
                return Reason::Changed(input.clone());
            }
        }
        reason
    }

    /// Leaves an old record with only what was spared. Its other folders and caches go to `next`.
    fn retire(&mut self, ledger: &mut Ledger, old: OldRecord, next: &mut Record) -> io::Result<()> {
        self.digests.extend(old.seen.digests);

        let record = &mut ledger.records[old.id];
        record
            .folders
            .retain(|folder| self.gate.root().join(folder).is_dir());
        for folder in &record.folders {
            if !old.spared.contains(folder) {
                next.folders.insert(folder.clone());
            }
        }
        next.kept.append(&mut record.kept);
        record.doubtful.retain(|top| old.spared.contains(top));
        record.made.retain(|name, _| old.spared.contains(name));

        if old.id != self.id {
            record.must_clean = Some(Reason::NoRecord);
            ledger.save(old.id)?;
        }
        Ok(())
    }

    /// Notes what must be checked during and after the run, because these objects stay.
    fn note_carried(&mut self, objects: Vec<CarriedObject>, next: &Record) {
        if objects.is_empty() {
            return;
        }

        for (name, read) in &next.reads {
            if read.digest == PENDING {
                self.changed.insert(name.clone());
            }
        }

        let mut noted = HashSet::new();
        for object in objects {
            for name in object.inputs {
                if next.reads[&name].time.is_some() && noted.insert(name.clone()) {
                    self.generated.push(GeneratedInput {
                        name,
                        object: object.name.clone(),
                    });
                }
            }
            self.carried.push(object.name);
        }
    }
}
