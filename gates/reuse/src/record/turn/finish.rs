//! The end of a turn: the order in which a run is recorded and judged.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use gates_exec::events::Compile;
use gates_host::files;
use gates_host::process::Owner;
use gates_host::stamp::Stamp;
use gates_host::survey::{Span, Survey};

use super::Turn;
use crate::record::ledger::Ledger;
use crate::record::made::{self, Work};
use crate::record::observe::needed_records;
use crate::record::reads::ReadFile;
use crate::record::reason::Reason;
use crate::record::stored::{Read, Record};
use crate::record::waiting_cells::{self, OverwrittenFile};
use crate::record::{names, ninja, reads};

/// How a gate's steps have ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Passed,
    Failed,
    /// A cancel or a timeout may have left half a file.
    Stopped,
}

#[derive(Default)]
pub struct Findings {
    /// The outcome is no verdict, and the gate must run again from clean.
    pub again: Option<Reason>,
    /// The outcome is no verdict, since it rests on these paths of the user's.
    pub users_builds: Vec<String>,
    /// The gate fails, since it has read another cell's file in place of its own.
    pub overwritten: Option<OverwrittenFile>,
    /// Why the pass is of no use to a later run.
    pub caveat: Option<Reason>,
    /// It had to be cleaned for an edit, for want of depfiles, and has not said so before.
    pub lacks_depfiles: bool,

    pub reads: Vec<ReadFile>,
    pub listed_folders: BTreeSet<String>,
    /// Ignored paths whose being there may have mattered.
    pub tested_for: BTreeSet<String>,
    /// If not, `reads` has only what the commands and the build's own records name.
    pub saw_reads: bool,
    /// The fewest paths that hold all that the gate made outside its outputs. Sorted.
    pub extras: Vec<String>,
    pub has_made_objects: bool,
    /// It has passed, and built on no earlier object, so every compile of the gate has run.
    pub is_full_build: bool,
    pub compiles: Vec<Compile>,
}

impl Findings {
    pub fn with_every_read() -> Findings {
        Findings {
            saw_reads: true,
            ..Findings::default()
        }
    }
}

/// A run whose steps have ended. Its methods are in `learn`, `judge` and `findings`.
pub(super) struct EndedRun<'r, 'a> {
    pub turn: &'r mut Turn<'a>,
    pub survey: &'r mut Survey,
    pub ledger: &'r mut Ledger,
    pub span: Span,
    pub work: Work,
    pub ending: Ending,
    /// Whether the run before this one failed. The record soon describes this one.
    pub follows_failure: bool,
    pub findings: Findings,
}

impl Turn<'_> {
    /// `owner` may allow less time than the gate's own. After an error, the run counts as killed.
    pub fn finish(mut self, ending: Ending, owner: Owner) -> io::Result<Findings> {
        self.gate.owner = owner.clone();
        let records = self.gate.records;
        records.with_checkout(&owner, |survey, ledger| {
            let span = self.close_span(survey, ledger)?;
            let work = made::find_work(&self.gate, survey, ledger, self.id, &span, &self.taken);
            let findings = Findings {
                saw_reads: span.saw_reads,
                has_made_objects: work.files.keys().any(|name| names::is_object(name)),
                compiles: ninja::timings(self.gate.root(), &work),
                ..Findings::default()
            };

            let run = EndedRun {
                follows_failure: ledger.records[self.id].has_failed,
                turn: &mut self,
                survey,
                ledger,
                span,
                work,
                ending,
                findings,
            };
            run.finish()
        })
    }

    fn close_span(&self, survey: &mut Survey, ledger: &mut Ledger) -> io::Result<Span> {
        let cancel = &self.gate.owner.cancel;
        let started = ledger.records[self.id].started;
        let mut folders = self.gate.build_folders();
        if self.is_from_clean {
            let opened = survey.opened_so_far(self.gate.index, cancel)?;
            folders.extend(self.gate.new_build_folders_outside(opened.iter(), started));
        }
        for folder in folders {
            survey.include(&folder, true, cancel)?;
            if let Some(claims) = ledger.claims.get_mut(&self.gate.index) {
                claims.0.insert(folder);
            }
        }

        let mut span = survey.close(self.gate.index, cancel)?;
        if self.gate.is_last() {
            survey.end_watch();
        }
        if !span.saw_reads {
            self.add_writes_in_place(ledger, &mut span);
        }
        Ok(span)
    }

    /// Polling misses a write in place, since it changes no folder. So look at each built file.
    fn add_writes_in_place(&self, ledger: &Ledger, span: &mut Span) {
        let started = ledger.records[self.id].started;
        let mut ids = needed_records(&self.gate, ledger);
        ids.push(self.id);

        for name in ids.iter().flat_map(|&id| ledger.records[id].made.keys()) {
            let is_written = match Stamp::of(&self.gate.root().join(name)) {
                Ok(stamp) => stamp.ctime >= started && !ledger.has_left(name, &stamp),
                // Removing a file counts as writing it.
                Err(_) => true,
            };
            if is_written {
                span.accesses.entry(name.clone()).or_default().written = true;
            }
        }
    }
}

impl EndedRun<'_, '_> {
    fn finish(mut self) -> io::Result<Findings> {
        if !self.was_idle() {
            self.record_made();

            let mut reads = self.find_reads();
            let may_have_read = |name: &str| !self.span.saw_reads || reads.contains_key(name);
            self.findings.overwritten =
                waiting_cells::first_overwritten(&self.turn.gate, self.ledger, may_have_read);
            self.judge_foreign_files(&mut reads)?;
            self.record_reads(reads)?;

            self.judge_changes()?;
            self.judge_unclean_run();
            self.judge_made_files();

            self.record_tested_for();
            self.complete_findings();
            self.findings.is_full_build = self.is_full_build();
            self.ledger.save(self.turn.id)?;
        }

        files::remove(&self.ledger.run_marker(self.turn.id))?;
        Ok(self.findings)
    }

    fn is_full_build(&self) -> bool {
        self.ending == Ending::Passed
            && self.findings.has_made_objects
            && self.turn.is_from_clean
            && self.turn.carried.is_empty()
            && self.findings.users_builds.is_empty()
            && self.findings.again.is_none()
            && self.record().must_clean.is_none()
    }

    /// Whether the run has nothing to add to the record.
    fn was_idle(&self) -> bool {
        !self.turn.wants_reads
            && self.work.files.is_empty()
            && self.work.kept.is_empty()
            && self.ending == Ending::Passed
    }

    fn find_reads(&self) -> BTreeMap<String, Read> {
        let search = reads::Search {
            gate: &self.turn.gate,
            survey: self.survey,
            ledger: self.ledger,
            record: self.record(),
            span: &self.span,
            work: &self.work,
        };

        let mut reads = search.find_reads(&self.turn.visible);
        for name in self.turn.git.reads(self.root()) {
            reads.entry(name).or_default().assumed = false;
        }
        reads
    }

    pub fn root(&self) -> &Path {
        self.turn.gate.root()
    }

    pub fn record(&self) -> &Record {
        &self.ledger.records[self.turn.id]
    }

    pub fn record_mut(&mut self) -> &mut Record {
        &mut self.ledger.records[self.turn.id]
    }
}
