//! Writing into the record what a run has made and read.

use std::collections::{BTreeMap, BTreeSet};
use std::{io, mem};

use gates_host::activity::parent;
use gates_host::stamp::Stamp;
use gates_host::time;

use super::finish::{EndedRun, Ending};
use crate::contents::is_outside;
use crate::listing::{ABSENT, FileDigests};
use crate::record::displaced;
use crate::record::names::{self, file_name, is_within};
use crate::record::reads::{self, is_left_out, opened_in, was_written};
use crate::record::reason::Reason;
use crate::record::stored::{Made, PENDING, Read};

impl EndedRun<'_, '_> {
    pub(super) fn record_made(&mut self) {
        let root = self.turn.gate.root();
        let work = &self.work;
        let record = &mut self.ledger.records[self.turn.id];

        record.made.retain(|name, _| {
            work.files.contains_key(name)
                || !was_written(&self.span, name)
                || root.join(name).symlink_metadata().is_ok()
        });
        record.folders.extend(work.folders.iter().cloned());
        record.doubtful.extend(work.doubtful.iter().cloned());
        record.kept.extend(work.kept.iter().cloned());
        record.kept.retain(|name| root.join(name).exists());

        record.has_failed = self.ending != Ending::Passed;
        record.must_redo = record.has_failed || self.turn.unclean.is_some();
        record.must_sweep |= work.has_unusable_name;

        for (name, (stamp, _)) in &work.files {
            if is_of_a_compile(name) {
                let step = self.span.step_of(name, stamp);
                record.last_compile_step = record.last_compile_step.max(Some(step));
            }
        }

        self.record_files();
        if self.turn.is_from_clean || self.record().ended == 0 {
            self.record_mut().marks = self.values_in_names();
        }
        self.ledger.index_names(self.turn.id);
    }

    fn record_files(&mut self) {
        let last_compile_step = self.record().last_compile_step;
        let ninja_folders = self.ninja_folders();

        for (name, (stamp, made)) in &self.work.files {
            let step = self.span.step_of(name, stamp);
            let is_after_compiles = last_compile_step.is_some_and(|last| step > last);
            // Ninja knows which of its commands have not ended well.
            let is_left_to_ninja = ninja_folders.iter().any(|folder| is_within(name, folder));
            let redo = is_after_compiles || (self.may_be_half_written(name) && !is_left_to_ninja);

            let record = &mut self.ledger.records[self.turn.id];
            record.made.insert(name.clone(), Made { redo, ..*made });
        }
    }

    /// The folders that were configured for Ninja before the last step.
    fn ninja_folders(&self) -> Vec<String> {
        let mut folders = Vec::new();
        for name in self.record().made.keys().chain(self.work.files.keys()) {
            if file_name(name) == "build.ninja" && !self.is_of_last_step(name) {
                folders.push(parent(name).to_owned());
            }
        }
        folders
    }

    fn may_be_half_written(&self, name: &str) -> bool {
        match self.ending {
            Ending::Passed => false,
            Ending::Failed => self.is_of_last_step(name) && !is_of_a_compile(name),
            Ending::Stopped => self.is_of_last_step(name) && !names::is_ninja_log(name),
        }
    }

    fn is_of_last_step(&self, name: &str) -> bool {
        let Some((stamp, _)) = self.work.files.get(name) else {
            return false;
        };
        self.span.step_of(name, stamp) == self.span.last_step()
    }

    /// The gate's values that show in the names of its files, as `debug` does in `build/debug`.
    fn values_in_names(&self) -> BTreeSet<String> {
        let record = self.record();
        let tops = record.tops();

        // The first cell to run makes the folder that all of them put their packages in.
        let mut names = tops.clone();
        for name in record.made.keys() {
            if tops.contains(parent(name)) || self.turn.gate.is_artifact(name) {
                names.insert(name);
            }
        }

        let mut values = self.turn.gate.values();
        values.retain(|value| names.iter().any(|name| displaced::shows(name, value)));
        values
    }

    pub(super) fn record_reads(&mut self, reads: BTreeMap<String, Read>) -> io::Result<()> {
        // With no files left from earlier runs, what those read no longer matters.
        let record = &mut self.ledger.records[self.turn.id];
        if self.span.saw_reads && record.made.is_empty() && record.kept.is_empty() {
            record.reads.clear();
            record.listed.clear();
        }

        for (name, read) in reads {
            self.merge_read(name, read);
        }
        self.record_listed_folders();
        self.record_digests()?;
        self.record_visible_names();

        let record = &mut self.ledger.records[self.turn.id];
        record.unrecorded = reads::first_unrecorded(&self.turn.gate, record);
        record.ended = time::since_epoch().as_nanos() as i64;
        Ok(())
    }

    fn merge_read(&mut self, name: String, read: Read) {
        let is_generated = read.compiled && self.is_generated(&name);
        let steps = opened_in(&self.span, &name);

        let record = &mut self.ledger.records[self.turn.id];
        let known = record.reads.entry(name).or_insert(read.clone());
        known.compiled |= read.compiled;
        known.assumed &= read.assumed;
        if self.turn.is_from_clean {
            known.steps = steps;
        }
        if is_generated {
            // `update_digest` fills in the real time.
            known.time.get_or_insert(0);
        }
    }

    fn is_generated(&self, name: &str) -> bool {
        let mut records = self.ledger.records.iter();
        !is_outside(name)
            && !self.survey.tracked().contains(name)
            && records.any(|record| record.made.contains_key(name))
    }

    fn record_listed_folders(&mut self) {
        let root = self.turn.gate.root();
        let record = &mut self.ledger.records[self.turn.id];
        for (name, access) in &self.span.accesses {
            if access.is_folder && access.opened && !self.survey.is_in_cache(name) {
                record.listed.insert(name.clone());
            }
        }

        record.listed.retain(|name| {
            !record.folders.contains(name) && !name.starts_with("..") && root.join(name).is_dir()
        });
    }

    fn record_digests(&mut self) -> io::Result<()> {
        let fresh = self.fresh_digests()?;

        let mut reads = mem::take(&mut self.record_mut().reads);
        for (name, read) in &mut reads {
            self.update_digest(name, read, &fresh);
        }
        reads.retain(|_, read| read.digest != ABSENT);
        self.record_mut().reads = reads;
        Ok(())
    }

    /// Of the files whose digest from before the steps is missing, or may be out of date.
    fn fresh_digests(&self) -> io::Result<FileDigests> {
        let mut names = Vec::new();
        for (name, read) in &self.record().reads {
            let is_known = self.turn.digests.contains_key(name);
            if !is_known || was_written(&self.span, name) || read.time.is_some() {
                names.push(name);
            }
        }

        let gate = &self.turn.gate;
        gate.contents.digests_of(names, &gate.owner.cancel)
    }

    fn update_digest(&mut self, name: &str, read: &mut Read, fresh: &FileDigests) {
        let (digest, stamp) = match fresh.get(name) {
            Some(digest) => (digest.clone(), Stamp::of(&self.root().join(name)).ok()),
            None => (self.turn.digests[name].clone(), None),
        };

        let is_generated = read.time.is_some();
        if is_generated {
            read.time = stamp.map(|stamp| stamp.mtime).or(read.time);
            // The run may have failed before it came to generate the file again.
            if digest == ABSENT && self.record().has_failed {
                return;
            }
            if !read.digest.is_empty() && read.digest != digest {
                self.turn.changed.insert(name.to_owned());
            }
        }

        let is_temporary = digest == ABSENT
            && !self.turn.visible.contains(name)
            && !self.survey.tracked().contains(name);
        if is_temporary || !self.was_saved_meanwhile(name, stamp) || self.is_own(name) {
            read.digest = digest;
            return;
        }

        // The steps may have read either version.
        read.digest = PENDING.to_owned();
        if !is_left_out(&self.turn.gate, name) {
            let reason = Reason::ChangedMeanwhile(name.to_owned());
            self.findings.caveat.get_or_insert(reason);
        }
    }

    fn was_saved_meanwhile(&self, name: &str, stamp: Option<Stamp>) -> bool {
        if was_written(&self.span, name) && !self.is_scratch(name) {
            return true;
        }
        is_outside(name) && stamp.is_some_and(|stamp| stamp.ctime > self.record().started)
    }

    /// A file that is written and only then read has not changed under its reader.
    fn is_scratch(&self, name: &str) -> bool {
        let access = self.span.accesses.get(name);
        self.span.saw_reads
            && !self.survey.tracked().contains(name)
            && !names::is_code(name)
            && access.is_some_and(|access| !access.read_first)
    }

    fn is_own(&self, name: &str) -> bool {
        self.record().made.contains_key(name)
            || (was_written(&self.span, name) && self.turn.gate.is_output(name))
            || self.work.kept.iter().any(|kept| is_within(name, kept))
    }

    fn record_visible_names(&mut self) {
        // A Clean that is still due needs the old names, to see which files are new.
        if self.is_clean_due() && self.record().ended != 0 {
            return;
        }

        let record = &mut self.ledger.records[self.turn.id];
        record.names = mem::take(&mut self.turn.visible);
        record
            .names
            .retain(|name| !record.made.is_empty() && !record.made.contains_key(name));
    }

    pub(super) fn record_tested_for(&mut self) {
        let paths = reads::tested_for(&self.turn.gate, self.survey, self.ledger, self.record());
        self.record_mut().tested_for = paths;
    }
}

fn is_of_a_compile(name: &str) -> bool {
    names::is_object(name) || names::is_build_note(name)
}
