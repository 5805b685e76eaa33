//! Whether a gate's last pass in this checkout still holds. Nothing here writes.

use std::fmt;
use std::sync::Arc;

use super::key::KeyContribution;
use super::reason::{self, Change, HitReason, MissReason, NotRestored};
use super::state::{Details, Key, Provenance, State};
use super::{GateResult, Needs, Purpose, failures};
use crate::declared::KeyError;
use crate::listing::{FileDigests, Listing};
use gates_config::GateId;
use gates_config::eval::{Captures, Input};
use gates_config::plan::Label;
use gates_host::file_set::FileSet;
use gates_host::lock;

pub enum Lookup {
    Hit(Box<Hit>),
    Miss(Box<Miss>),
}

pub struct Hit {
    pub reason: HitReason,
    pub captures: Captures,
    /// Unless files had to be restored.
    pub unchanged: Option<KeyContribution>,
    /// See `StepReport::partial`.
    pub partial: bool,
    pub provenance: Provenance,
}

pub struct Miss {
    pub(super) reason: MissReason,
    pub(super) not_restored: Option<NotRestored>,
    /// Without one, the gate's result cannot be recorded either.
    pub(super) key: Option<Key>,
    /// If a stored result may stand in: what it would replace.
    pub(super) in_place: Option<OutputsInPlace>,
}

pub(super) struct OutputsInPlace {
    pub set: FileSet,
    pub now: Listing,
    /// As the last pass left them.
    pub last_written: FileDigests,
}

impl Miss {
    pub fn may_be_stored(&self) -> bool {
        self.in_place.is_some()
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.not_restored {
            Some(why) => write!(f, "{}; {why}", self.reason),
            None => self.reason.fmt(f),
        }
    }
}

/// What is there now.
struct Found {
    state: State,
    key: Key,
    set: FileSet,
    outputs: Listing,
}

impl Found {
    fn has_passed(&self) -> bool {
        self.state.passed_key == self.key.text && self.state.outputs_digest == self.outputs.digest()
    }
}

impl GateResult<'_> {
    fn find(&self) -> Result<Found, KeyError> {
        let state = self.results.states.read(self.index);
        let mut builder = self.key_builder(Needs::AsFound);
        let mut key = builder.declared_key(self.index, self.image)?;
        builder.set_reads(&mut key, self.index, &state.observed)?;
        let (set, outputs) = self.outputs()?;
        Ok(Found {
            state,
            key,
            set,
            outputs,
        })
    }

    /// For a gate with `sources`. The error is a mistake in the config.
    pub fn look_up(&self, force: bool) -> Result<Lookup, KeyError> {
        let lookup = self.compare_with_last_pass(force)?;

        let label = &self.results.plan.jobs[self.index].label;
        match &lookup {
            Lookup::Hit(_) => tracing::debug!("{label} is up to date"),
            Lookup::Miss(miss) => tracing::debug!("{label} is out of date: {miss}"),
        }
        Ok(lookup)
    }

    fn compare_with_last_pass(&self, force: bool) -> Result<Lookup, KeyError> {
        let miss = |reason, key| {
            Ok(Lookup::Miss(Box::new(Miss {
                reason,
                not_restored: None,
                key,
                in_place: None,
            })))
        };

        let found = match self.find() {
            Err(KeyError::Uncertain(reason)) => return miss(MissReason::Uncertain(reason), None),
            other => other?,
        };

        let has_passed = found.has_passed();
        let Found {
            state,
            key,
            set,
            outputs,
        } = found;
        if force {
            return miss(MissReason::Forced, Some(key));
        }

        if state.failed_key == key.declared
            || failures::has_failed(self.results.home, &key.declared)
        {
            return miss(MissReason::LastRunFailed, Some(key));
        }

        let is_verdict = self.results.kind.purpose == Purpose::Verdict;
        if has_passed
            && is_verdict
            && let Some(caveat) = &state.caveat
        {
            return miss(MissReason::NoVerdict(caveat.clone()), Some(key));
        }

        if has_passed {
            if self.lacks_its_work(&state, &key) {
                return miss(MissReason::WorkGone, Some(key));
            }
            if let Some(later) = self.later_gate_that_misses_files(&state, &key) {
                return miss(MissReason::NeededBy(later), Some(key));
            }

            self.results
                .records
                .enter(&self.job().label, &key.fingerprint);
            let unchanged = state.caveat.is_none().then(|| self.settle(&key, &outputs));
            let provenance = state.provenance(&key);
            let partial = state.partial;
            let hit = Hit {
                reason: HitReason::Unchanged,
                captures: state.captures,
                unchanged,
                partial,
                provenance,
            };
            return Ok(Lookup::Hit(Box::new(hit)));
        }

        let details = self.results.states.read_details(self.index);
        let reason = explain(&state, &details, &key, &outputs);
        let mut in_place = None;
        // A restore replaces files, which `xtask run` never does.
        if self.results.states.may_come_from_a_store(self.index) && is_verdict {
            in_place = Some(OutputsInPlace {
                set,
                now: outputs,
                last_written: details.outputs,
            });
        }

        Ok(Lookup::Miss(Box::new(Miss {
            reason,
            not_restored: None,
            key: Some(key),
            in_place,
        })))
    }

    /// Fixes what the gate adds to the keys of later ones, if that is its own key.
    pub(super) fn settle(&self, key: &Key, outputs: &Listing) -> KeyContribution {
        let part = KeyContribution::of(self.gate(), key, outputs);
        if let KeyContribution::Key(_) = part {
            lock(&self.results.settled).insert(self.index, Some(part.clone()));
        }
        part
    }

    /// Whether the gate's files are gone, under `xtask run` or after an earlier name such as `clean`.
    /// Without `outputs`, only its record knows those.
    fn lacks_its_work(&self, state: &State, key: &Key) -> bool {
        let job = self.job();
        let wants_files = self.results.kind.purpose == Purpose::Work || job.turn > 0;

        wants_files
            && self.gate().outputs.is_none()
            && !state.observed.extras.is_empty()
            && !self.results.records.is_intact(&job.label, &key.fingerprint)
    }

    /// One that may need what this gate left outside its outputs, if that is no longer here as it
    /// was left.
    fn later_gate_that_misses_files(&self, state: &State, key: &Key) -> Option<Arc<Label>> {
        let extras = &state.observed.extras;
        let user = self.later_user_of(extras, |job| self.reads_index(job).local())?;
        let is_intact = self
            .results
            .records
            .is_intact(&self.job().label, &key.fingerprint);
        if is_intact || self.nothing_after_this_runs() {
            None
        } else {
            Some(user)
        }
    }

    fn nothing_after_this_runs(&self) -> bool {
        let plan = self.results.plan;
        let later = plan.jobs.iter().enumerate().skip(self.index + 1);
        later
            .filter(|(_, job)| job.runs() && job.gate != GateId::Cleanup)
            .all(|(index, job)| {
                let scope = self.scope.in_cell(job.cell.as_ref());
                let result = GateResult {
                    index,
                    scope: &scope,
                    image: None,
                    ..*self
                };
                let holds = |found: Found| {
                    found.has_passed()
                        && !failures::has_failed(self.results.home, &found.key.declared)
                };

                plan.gate(job).sources.is_some() && result.find().is_ok_and(holds)
            })
    }
}

/// Why the last pass no longer holds.
fn explain(state: &State, details: &Details, key: &Key, outputs: &Listing) -> MissReason {
    if state.inputs.is_empty() {
        return MissReason::NeverPassed;
    }

    let mut changes = Vec::new();
    let mut gone = state.inputs.clone();
    for (input, value) in &key.inputs.0 {
        match gone.remove(&input.id()) {
            Some(old) if old == *value => {}
            _ if matches!(input, Input::Sources | Input::Reads) => {}
            Some(_) => changes.push(Change::Changed(input.to_string())),
            None => changes.push(Change::New(input.to_string())),
        }
    }

    changes.extend(gone.into_keys().map(Change::Gone));
    changes.extend(reason::changes(&details.sources, &key.digests()));
    if !changes.is_empty() {
        MissReason::InputsChanged(changes)
    } else if state.passed_key.is_empty() {
        MissReason::LastRunFailed
    } else {
        MissReason::OutputsChanged(reason::changes(&details.outputs, &outputs.digests()))
    }
}
