//! What each gate last did in one checkout.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::observed::Observed;
use crate::contents::is_outside;
use crate::fingerprint::Fingerprint;
use crate::listing::{FileDigests, Listing};
use crate::record::Reason;
use gates_config::eval::{Captures, Inputs};
use gates_config::plan::Plan;
use gates_host::store::Format;
use gates_host::{files, hash};

/// A pass of an earlier version does not count, since its key held less.
const FORMAT: Format = Format::with_version_field(3);

/// Everything that a gate's result depends on, by name, so that a change can be named too.
pub struct Key {
    /// Of all that is known before the gate has run: its fingerprint, its sources and its needs.
    pub declared: String,
    /// Of that, and of the other files that the gate has been seen to read.
    pub text: String,
    pub fingerprint: Fingerprint,
    pub inputs: Inputs,
    pub sources: Listing,
    pub reads: FileDigests,
    /// A digest of the stamps of the sources, which shows a change even if it was undone since.
    pub stamps: String,
}

impl Key {
    /// Of every file in it.
    pub fn digests(&self) -> FileDigests {
        let mut digests = self.reads.clone();
        digests.append(&mut self.sources.digests());
        digests
    }
}

/// What a gate's pass rests on, beside its fingerprint and the tracked files. It decides whether
/// the pass can stand for a push.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// Why it is of no use to a later run.
    pub caveat: Option<Reason>,
    /// Files that it read and that no needed gate made, from the root. The commit must have them.
    pub inside: Vec<String>,
    /// Those outside the repository.
    pub outside: FileDigests,
    /// The declared key of its result, if it has one.
    pub key: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct State {
    /// Empty from the moment a run starts until it has passed.
    pub passed_key: String,
    /// The declared key of a run that was started and did not pass. No stored result may stand in
    /// for it.
    pub failed_key: String,
    /// By their ids.
    pub inputs: BTreeMap<String, String>,
    pub captures: Captures,
    pub outputs_digest: String,
    pub observed: Observed,
    /// Why its last run is of no use to a later verdict.
    pub caveat: Option<Reason>,
    /// See `StepReport::partial`.
    pub partial: bool,
}

impl State {
    pub fn provenance(&self, key: &Key) -> Provenance {
        let mut outside = key.sources.digests_where(is_outside);
        outside.extend(
            key.reads
                .iter()
                .filter(|(name, _)| is_outside(name))
                .map(|(name, digest)| (name.clone(), digest.clone())),
        );
        Provenance {
            key: Some(key.declared.clone()),
            ..self.provenance_without_key(outside)
        }
    }

    pub fn provenance_without_key(&self, outside: FileDigests) -> Provenance {
        let inside = self
            .observed
            .files
            .iter()
            .filter(|name| !is_outside(name))
            .cloned()
            .collect();
        Provenance {
            caveat: self.caveat.clone(),
            inside,
            outside,
            key: None,
        }
    }
}

/// The files of the last pass. They are kept apart from the state, since only a miss reads them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Details {
    pub sources: FileDigests,
    pub outputs: FileDigests,
}

/// The states of a plan's jobs, by their indices.
pub(super) struct States<'a> {
    folder: PathBuf,
    plan: &'a Plan,
    is_needed: Vec<bool>,
}

impl<'a> States<'a> {
    pub fn new(folder: PathBuf, plan: &'a Plan) -> States<'a> {
        let mut is_needed = vec![false; plan.jobs.len()];
        for &need in plan.jobs.iter().flat_map(|job| &job.needs) {
            is_needed[need] = true;
        }

        States {
            folder,
            plan,
            is_needed,
        }
    }

    /// A gate without `outputs` may still leave files that a later gate uses, and no store has
    /// those.
    pub fn may_come_from_a_store(&self, job: usize) -> bool {
        self.plan.gate(&self.plan.jobs[job]).outputs.is_some() || !self.is_needed[job]
    }

    fn file(&self, job: usize, ending: &str) -> PathBuf {
        let label = &self.plan.jobs[job].result_label;

        // Cells share the checkout, so what such a gate left there is only the last cell's.
        let name = if self.may_come_from_a_store(job) {
            label.to_string()
        } else {
            label.gate.clone()
        };

        self.folder
            .join(format!("gate-{}.{ending}", hash::short(name.as_bytes())))
    }

    pub fn read(&self, job: usize) -> State {
        FORMAT
            .read_if_usable(&self.file(job, "json"))
            .unwrap_or_default()
    }

    pub fn read_details(&self, job: usize) -> Details {
        // The details only explain a miss, and have the version of the state beside them.
        let bytes = files::read_if_readable(&self.file(job, "details"));
        bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn write(&self, job: usize, state: State) -> io::Result<()> {
        FORMAT.write(&self.file(job, "json"), &state)
    }

    pub fn write_pass(
        &self,
        job: usize,
        state: State,
        key: &Key,
        outputs: &Listing,
    ) -> io::Result<()> {
        let details = Details {
            sources: key.digests(),
            outputs: outputs.digests(),
        };
        files::write_atomic(&self.file(job, "details"), &serde_json::to_vec(&details)?)?;
        self.write(
            job,
            State {
                passed_key: key.text.clone(),
                inputs: key.inputs.by_id(),
                outputs_digest: outputs.digest(),
                ..state
            },
        )
    }

    pub fn forget(&self, job: usize) -> io::Result<()> {
        files::remove(&self.file(job, "json"))
    }
}
