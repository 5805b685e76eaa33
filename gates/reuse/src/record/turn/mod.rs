//! One gate's turn: readying the checkout for its steps, and finishing after them.

mod clean;
mod findings;
mod finish;
mod judge;
mod learn;
mod times;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;

use gates_config::plan::Purpose;
use gates_host::files;
use gates_host::scratch::Scratch;
use gates_host::survey::Survey;
use tracing::debug;

pub use self::finish::{Ending, Findings};
use self::times::GeneratedInput;
use super::apply::{Cleaning, Touch};
use super::cleaning::Cleaner;
use super::decide::{Decision, Observation, decide};
use super::gate::GateContext;
use super::ledger::{Claims, Ledger};
use super::observe::{observe, visible_files};
use super::reason::Reason;
use super::{check, made, waiting_cells};
use crate::git_use::GitTrace;
use crate::listing::FileDigests;

pub struct Turn<'a> {
    gate: GateContext<'a>,
    scratch: &'a Scratch,
    /// The index of its record in the ledger.
    id: usize,
    /// Why something was cleaned.
    pub cleaned: Option<Reason>,
    pub touched: Vec<Touch>,
    /// Why `xtask gate` would have cleaned, in a run that may not.
    unclean: Option<Reason>,
    is_from_clean: bool,
    wants_reads: bool,
    git: GitTrace,

    /// The files that it could find before its steps.
    visible: BTreeSet<String>,
    /// Of the files that it has read in earlier runs, as they were before its steps.
    digests: FileDigests,
    /// The changes that the build tool is trusted to follow.
    changed: BTreeSet<String>,
    /// The files that the build tool must make again.
    replaced: Vec<String>,
    /// What has been taken away.
    taken: HashSet<String>,
    /// The objects that a Clean has left.
    carried: Vec<String>,
    generated: Vec<GeneratedInput>,
}

impl<'a> Turn<'a> {
    /// With `forced`, it cleans whatever the record says. Only `Reason::Changed` then lets it carry
    /// objects over.
    pub fn prepare(
        gate: GateContext<'a>,
        scratch: &'a Scratch,
        forced: Option<Reason>,
    ) -> io::Result<Turn<'a>> {
        let records = gate.records;
        records.with_checkout(&gate.owner.clone(), |survey, ledger| {
            let id = ledger.enter(gate.label(), &gate.fingerprint);
            adopt_killed_runs(&gate, survey, ledger)?;

            let build_folders = gate.build_folders();
            for folder in build_folders.iter().chain(&ledger.records[id].folders) {
                survey.include(folder, false, &gate.owner.cancel)?;
            }
            made::forget_taken_over(&gate, ledger, id);

            let mut turn = Turn {
                visible: visible_files(&gate, survey, ledger),
                is_from_clean: false,
                wants_reads: true,
                git: GitTrace::new(scratch.unused_path("")),
                gate,
                scratch,
                id,
                cleaned: None,
                touched: Vec::new(),
                unclean: None,
                digests: FileDigests::new(),
                changed: BTreeSet::new(),
                replaced: Vec::new(),
                taken: HashSet::new(),
                carried: Vec::new(),
                generated: Vec::new(),
            };
            turn.claim_paths(ledger);
            turn.decide_and_apply(survey, ledger, forced)?;
            Ok(turn)
        })
    }

    /// The claims settle whose a file is, when gates run side by side.
    fn claim_paths(&self, ledger: &mut Ledger) {
        if self.gate.gate().only_checks() {
            return;
        }

        let record = &ledger.records[self.id];
        let mut claims = self.gate.named_paths();
        for top in record.tops() {
            if !record.made.get(top).is_some_and(|made| made.contested) {
                claims.insert(top.to_owned());
            }
        }
        ledger.claims.insert(self.gate.index, Claims(claims));
    }

    fn decide_and_apply(
        &mut self,
        survey: &mut Survey,
        ledger: &mut Ledger,
        mut forced: Option<Reason>,
    ) -> io::Result<()> {
        let seen = match observe(&self.gate, survey, ledger, self.id, &self.visible) {
            Ok(seen) => seen,
            Err(error) => {
                forced.get_or_insert(Reason::of_error(error));
                Observation::default()
            }
        };
        self.gate.owner.cancel.check()?;

        let may_run_again = !self.gate.gate().must_run_once();
        // A second run is forced with `Changed` only if the objects have passed the check.
        let may_carry = matches!(forced, None | Some(Reason::Changed(_))) && may_run_again;
        let decision = match forced {
            Some(reason) => Decision::Clean(reason),
            None => decide(&ledger.records[self.id], &seen, may_run_again),
        };
        debug!("{}: {decision:?}", self.gate.label());

        self.digests = seen.digests.clone();
        match decision {
            Decision::Continue => self.resume(survey, ledger, seen),
            Decision::Clean(reason) => self.clean(survey, ledger, seen, reason, may_carry),
        }
    }

    fn is_verdict(&self) -> bool {
        self.gate.kind.purpose == Purpose::Verdict
    }

    fn cleaner<'c>(&'c self, survey: &'c Survey, ledger: &'c Ledger) -> Cleaner<'c> {
        Cleaner::new(
            self.gate.records,
            survey,
            ledger,
            self.gate.kind.is_in_snapshot,
        )
    }

    fn apply(
        &mut self,
        survey: &mut Survey,
        ledger: &Ledger,
        mut cleaning: Cleaning,
    ) -> io::Result<()> {
        // A gate that runs beside this one may have found the folder, and be about to fill it.
        for (&job, Claims(paths)) in &ledger.claims {
            let label = &*self.gate.records.plan.jobs[job].label;
            if job != self.gate.index && ledger.is_running(label) {
                let is_claimed =
                    |folder: &Path| paths.iter().any(|path| Path::new(path).starts_with(folder));
                cleaning.folders.retain(|folder| !is_claimed(folder));
            }
        }

        self.taken.extend(cleaning.names());
        self.gate
            .records
            .apply(survey, cleaning, self.scratch, &self.gate.owner)
    }

    fn trust_edits(&mut self, seen: &Observation) {
        self.changed = seen.edits.iter().map(|edit| edit.name.clone()).collect();
    }

    /// A Continue, which takes away only what no build tool looks after.
    fn resume(
        &mut self,
        survey: &mut Survey,
        ledger: &mut Ledger,
        mut seen: Observation,
    ) -> io::Result<()> {
        let record = &ledger.records[self.id];
        self.trust_edits(&seen);

        // A watch takes several milliseconds to end, which is much of a quick check's time.
        let is_idle = record.made.is_empty() && record.kept.is_empty() && self.changed.is_empty();
        let has_waited = waiting_cells::files_of(&self.gate, ledger).next().is_some();
        self.wants_reads = self.gate.has_keys || !is_idle || record.has_failed || has_waited;

        if self.is_verdict() {
            let links = check::links_to_redo(self.gate.root(), record, &self.changed);
            seen.replaced.extend(links);
        }

        let mut to_redo = BTreeSet::from_iter(&seen.replaced);
        if record.must_redo || !self.changed.is_empty() {
            for (name, made) in &record.made {
                if made.redo && !made.changed {
                    to_redo.insert(name);
                }
            }
        }

        let mut cleaner = self.cleaner(survey, ledger);
        for name in to_redo {
            cleaner.take(self.id, name, self.gate.declares(name));
        }

        let cleaning = cleaner.cleaning;
        if !self.is_verdict() {
            self.unclean = cleaning.names().next().map(Reason::BuiltOn);
            return Ok(());
        }

        self.touch_old_edits(ledger, self.id, &seen, record.started);
        self.apply(survey, ledger, cleaning)?;
        self.replaced = seen.replaced;
        ledger.records[self.id]
            .made
            .retain(|name, _| !self.taken.contains(name));
        Ok(())
    }

    /// From here on, the gate's steps may start.
    pub fn start(&mut self) -> io::Result<()> {
        self.gate
            .records
            .with_checkout(&self.gate.owner, |survey, ledger| {
                files::write_atomic(&ledger.run_marker(self.id), b"")?;
                self.restore_times(ledger)?;
                ledger.records[self.id].started = files::file_clock();
                survey.open(self.gate.index, self.wants_reads, &self.gate.owner.cancel)
            })
    }

    /// What the steps' environment needs. Hooks ask git about every file, whatever they check.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        if self.gate.gate().only_checks() {
            return Vec::new();
        }
        self.git.variables()
    }

    pub fn before_next_step(&self) -> io::Result<()> {
        self.gate
            .records
            .with_checkout(&self.gate.owner, |survey, ledger| {
                self.restore_times(ledger)?;
                survey.next_step(self.gate.index, &self.gate.owner.cancel)
            })
    }
}

/// Adds to the gate's records what their killed runs seem to have made.
fn adopt_killed_runs(
    gate: &GateContext,
    survey: &mut Survey,
    ledger: &mut Ledger,
) -> io::Result<()> {
    for (id, since) in ledger.killed.clone() {
        if ledger.records[id].gate == gate.label().gate {
            made::adopt_after_kill(gate, survey, &mut ledger.records[id], since);
            ledger.killed.remove(&id);
            ledger.save(id)?;
        }
    }
    Ok(())
}
