//! Whether a run's outcome is a verdict, or rests on something that a fresh clone would lack.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use gates_host::files;

use super::finish::{EndedRun, Ending};
use crate::mentions::mentions;
use crate::record::apply::{Cleaning, Fate};
use crate::record::foreign::Inspection;
use crate::record::names::{self, file_name, is_within};
use crate::record::reads::was_opened;
use crate::record::reason::Reason;
use crate::record::stored::{PENDING, Read};
use crate::record::{carry, check, users_build};

/// The built files that a run has used, and that were not the gate's to use.
struct ForeignFiles {
    /// The files and folders of the user's own builds. They must stay.
    users_builds: BTreeSet<String>,
    /// What must go before the gate runs again.
    cleaning: Cleaning,
    /// One file to name as the reason.
    example: Option<String>,
}

impl EndedRun<'_, '_> {
    /// Looks for built files among `reads` that are not the gate's to use.
    pub(super) fn judge_foreign_files(
        &mut self,
        reads: &mut BTreeMap<String, Read>,
    ) -> io::Result<()> {
        if self.turn.gate.gate().only_checks() {
            return Ok(());
        }

        let foreign = self.find_foreign_files(reads)?;
        let mut confirmed = Vec::new();
        if let Some(first) = foreign.users_builds.first() {
            let reason = Reason::UsersBuild(first.clone());
            if self.is_confirmed(&foreign.users_builds, &reason, reads) {
                confirmed.extend(foreign.users_builds.iter().cloned());
            }
            self.leave_to_user(foreign.users_builds, reason, reads);
        } else if !foreign.cleaning.files.is_empty() {
            let reason = Reason::UsedStale(foreign.example.unwrap_or_default());
            self.record_mut().must_clean = Some(reason.clone());
            self.findings.again = Some(reason);
            if self.turn.is_verdict() {
                self.turn
                    .apply(self.survey, self.ledger, foreign.cleaning)?;
            }
        }

        if self.turn.gate.kind.is_in_snapshot || self.is_partial() {
            return Ok(());
        }
        users_build::note(&self.turn.gate, &confirmed)
    }

    /// With `--only` and `--skip`, the user answers for the work of the gates that are left out.
    fn is_partial(&self) -> bool {
        let plan = self.turn.gate.records.plan;
        let mut needs = self
            .turn
            .gate
            .needs()
            .into_iter()
            .map(|need| &plan.jobs[need]);
        needs.any(|need| need.is_left_out() && !plan.gate(need).only_checks())
    }

    fn find_foreign_files(&self, reads: &BTreeMap<String, Read>) -> io::Result<ForeignFiles> {
        let gate = &self.turn.gate;
        let inspection = Inspection {
            gate,
            survey: self.survey,
            ledger: self.ledger,
            id: self.turn.id,
            span: &self.span,
            work: &self.work,
            reads,
        };
        let mut products = inspection.foreign_products();
        let mut stale = inspection.stale_files();

        let is_partial = self.is_partial();
        if is_partial {
            products.retain(|name| names::is_object(name) || gate.is_output(name));
            stale.clear();
        }

        let mut cleaner = self.turn.cleaner(self.survey, self.ledger);
        let mut users_builds = BTreeSet::new();
        let mut swept = BTreeSet::new();
        for name in &products {
            if !is_partial && let Some(folder) = inspection.gates_folder_around(name) {
                if swept.insert(folder.clone()) {
                    cleaner.sweep(&folder, |_| Some(Fate::Trash))?;
                }
            } else if gate.kind.is_in_snapshot {
                cleaner.cleaning.files.push((name.into(), Fate::Delete));
            } else {
                users_builds.insert(inspection.place_of(name));
            }
        }

        for id in BTreeSet::from_iter(stale.iter().map(|(id, _)| *id)) {
            for name in self.ledger.records[id].own_files() {
                cleaner.take(id, name, false);
            }
        }

        let first_stale = stale.first().map(|(_, name)| name);
        Ok(ForeignFiles {
            users_builds,
            cleaning: cleaner.cleaning,
            example: products.first().or(first_stale).cloned(),
        })
    }

    /// An IDE may have opened the files. So a build of the user's is remembered only if it is seen
    /// a second time, or the gate's commands and scripts name it.
    fn is_confirmed(
        &self,
        places: &BTreeSet<String>,
        reason: &Reason,
        reads: &BTreeMap<String, Read>,
    ) -> bool {
        if self.turn.cleaned.as_ref() == Some(reason) {
            return true;
        }

        let descriptions = self.turn.gate.descriptions(reads.keys());
        places
            .iter()
            .any(|place| mentions(&descriptions, file_name(place)))
    }

    fn leave_to_user(
        &mut self,
        places: BTreeSet<String>,
        reason: Reason,
        reads: &mut BTreeMap<String, Read>,
    ) {
        for place in &places {
            self.record_mut().forget(place);
            reads.retain(|name, _| !is_within(name, place));
        }

        self.record_mut().must_clean = Some(reason.clone());
        self.findings.caveat = Some(reason);
        if self.turn.is_verdict() && !self.is_partial() {
            self.findings.users_builds = places.into_iter().collect();
        }
    }

    /// Checks that the build tool has done what it was trusted with.
    pub(super) fn judge_changes(&mut self) -> io::Result<()> {
        let unfollowed = self.unfollowed_changes();
        let skipped = self
            .change_skipped_by_a_step()
            .or_else(|| self.change_behind_a_leftover());
        let dead = self.dead_files();
        let fault = self.first_fault(&unfollowed, &dead);
        let must_run_again = fault.is_some() && self.got_past_compiles();

        self.remove(&dead)?;

        let record = &mut self.ledger.records[self.turn.id];
        for name in &unfollowed {
            if let Some(read) = record.reads.get_mut(name) {
                read.digest = PENDING.to_owned();
            }
        }

        if let Some(reason) = fault {
            if !self.turn.replaced.is_empty() {
                record.must_clean = Some(reason.clone());
            }
            if must_run_again {
                self.findings.again.get_or_insert(reason);
            }
        }
        if let Some(name) = skipped {
            // The objects are sound, and a Clean for this reason may carry them over.
            let reason = Reason::Changed(name);
            record.must_clean = Some(reason.clone());
            self.findings.again.get_or_insert(reason);
        }
        Ok(())
    }

    /// Whether `xtask gate` would have cleaned before this run, and has yet to.
    pub(super) fn is_clean_due(&self) -> bool {
        self.turn.unclean.is_some() && self.record().must_clean.is_some()
    }

    fn unfollowed_changes(&self) -> BTreeSet<String> {
        let record = self.record();
        let changed = &self.turn.changed;
        let mut unfollowed =
            check::unfollowed(&self.turn.gate, record, &self.span, &self.work, changed);

        // The Clean that is still to come must see these changes too.
        if self.is_clean_due() {
            for name in changed {
                if record.reads.get(name).is_some_and(|read| !read.compiled) {
                    unfollowed.insert(name.clone());
                }
            }
        }
        unfollowed
    }

    fn change_skipped_by_a_step(&self) -> Option<String> {
        if self.ending == Ending::Stopped {
            return None;
        }

        let has_passed = self.ending == Ending::Passed;
        for name in &self.turn.changed {
            if check::was_skipped_by_a_step(self.record(), &self.span, name, has_passed) {
                return Some(name.clone());
            }
        }
        None
    }

    /// An edit may have rebuilt a generator, which may no longer write all that it did.
    fn change_behind_a_leftover(&self) -> Option<String> {
        if self.turn.is_from_clean || !check::has_regenerated_in_part(self.record(), &self.work) {
            return None;
        }
        self.turn.changed.first().cloned()
    }

    /// The carried objects that the build no longer has a rule for, with their side files.
    fn dead_files(&self) -> Vec<String> {
        if self.ending != Ending::Passed {
            return Vec::new();
        }

        let mut untouched = self.turn.carried.clone();
        untouched.retain(|name| !self.work.files.contains_key(name));
        let objects = check::dead_objects(&self.turn.gate, self.record(), untouched);

        // The other objects still need Ninja's logs, the folder's markers and a shared PDB.
        let mut dead = Vec::from_iter(carry::with_side_files(self.record(), objects));
        dead.retain(|name| {
            !names::is_hidden(name) && !name.ends_with(".pdb") && !name.ends_with(".TAG")
        });
        dead.sort();
        dead
    }

    /// Why the result may differ from that of a run from clean.
    fn first_fault(&self, unfollowed: &BTreeSet<String>, dead: &[String]) -> Option<Reason> {
        if let Some(name) = unfollowed.first() {
            return Some(Reason::NotFollowed(name.clone()));
        }

        // An edit was trusted after a failure, and now something turns out to have no depfile.
        let record = self.record();
        if self.follows_failure
            && record.unrecorded.is_some()
            && let Some(name) = self.turn.changed.first()
        {
            return Some(Reason::NotFollowed(name.clone()));
        }

        for name in &self.turn.replaced {
            if !record.made.contains_key(name) {
                return Some(Reason::Gone(name.clone()));
            }
        }

        let used = dead.iter().find(|name| was_opened(&self.span, name))?;
        Some(Reason::UsedStale(used.clone()))
    }

    /// If not, the build tool has had no chance to follow every change.
    fn got_past_compiles(&self) -> bool {
        match self.ending {
            Ending::Passed => true,
            Ending::Failed => {
                !check::has_failed_early(&self.turn.gate, self.record(), &self.span, &self.work)
            }
            Ending::Stopped => false,
        }
    }

    fn remove(&mut self, names: &[String]) -> io::Result<()> {
        let mut cleaner = self.turn.cleaner(self.survey, self.ledger);
        for name in names {
            cleaner.take(self.turn.id, name, false);
        }

        let cleaning = cleaner.cleaning;
        let removed = Vec::from_iter(cleaning.names());
        self.turn.apply(self.survey, self.ledger, cleaning)?;
        for name in removed {
            self.record_mut().made.remove(&name);
        }
        Ok(())
    }

    /// `xtask run` neither cleans nor runs again. Where `xtask gate` would have, the pass is not
    /// kept, and nor are those of the gates that need this one.
    pub(super) fn judge_unclean_run(&mut self) {
        if self.turn.is_verdict() {
            return;
        }

        // Before a Clean that is due, the build need not have followed every change.
        let again = self.findings.again.take();
        let unclean = self.turn.unclean.take();
        if let Some(reason) = unclean.or(again).or_else(|| self.unclean_need()) {
            self.findings.caveat = Some(reason);
            self.ledger.unclean.insert(self.turn.gate.index);
        }
    }

    fn unclean_need(&self) -> Option<Reason> {
        let gate = &self.turn.gate;
        let need = gate
            .needs()
            .into_iter()
            .find(|need| self.ledger.unclean.contains(need))?;
        let label = &gate.records.plan.jobs[need].label;
        Some(Reason::BuiltOn(format!("the files of {label}")))
    }

    /// Deals with files that the record cannot list, or that another gate may have made.
    pub(super) fn judge_made_files(&mut self) {
        if self.work.has_unusable_name {
            self.findings.caveat = Some(Reason::UnusableName);
            self.record_mut().must_clean = Some(Reason::UnusableName);
        }

        if self.work.files.values().any(|(_, made)| made.contested) {
            let marker = self.turn.gate.records.contest_marker();
            if let Err(error) = files::write_atomic(&marker, b"") {
                self.record_mut().must_clean = Some(Reason::of_error(error));
            }
        }
    }
}
