//! What each gate last did in one checkout.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::listing::Marks;
use crate::eval::Captures;
use crate::host::{files, hash};
use crate::plan::Plan;

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct State {
    pub version: u32,
    /// Empty from the moment a run starts until it has passed.
    pub passed_key: String,
    /// The key of a run that was started and did not pass. No stored result may stand in for it.
    pub failed_key: String,
    /// By their ids.
    pub inputs: BTreeMap<String, String>,
    pub captures: Captures,
    pub outputs_digest: String,
}

/// The files of the last pass. They are kept apart from the state, since only a miss reads them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Details {
    pub sources: Marks,
    pub outputs: Marks,
}

/// The states of a plan's jobs, by their indices.
pub(super) struct States<'a> {
    folder: PathBuf,
    plan: &'a Plan,
    is_needed: Vec<bool>,
}

fn read<T: Default + DeserializeOwned>(path: &Path) -> T {
    std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

impl<'a> States<'a> {
    pub fn new(folder: PathBuf, plan: &'a Plan) -> States<'a> {
        let mut is_needed = vec![false; plan.jobs.len()];
        for &need in plan.jobs.iter().flat_map(|job| &job.needs) {
            is_needed[need] = true;
        }
        States { folder, plan, is_needed }
    }

    /// A gate without `outputs` may still leave files that a later gate uses, and no store has those.
    pub fn may_come_from_a_store(&self, job: usize) -> bool {
        self.plan.gate(&self.plan.jobs[job]).outputs.is_some() || !self.is_needed[job]
    }

    fn file(&self, job: usize, ending: &str) -> PathBuf {
        let label = &self.plan.jobs[job].label;
        // Cells share the checkout, so what such a gate left there is only the last cell's.
        let name = if self.may_come_from_a_store(job) { label.to_string() } else { label.gate.clone() };
        self.folder.join(format!("gate-{}.{ending}", hash::short(name.as_bytes())))
    }

    pub fn read(&self, job: usize) -> State {
        let state: State = read(&self.file(job, "json"));
        if state.version == VERSION { state } else { State::default() }
    }

    pub fn read_details(&self, job: usize) -> Details {
        read(&self.file(job, "details"))
    }

    pub fn write(&self, job: usize, state: State) -> io::Result<()> {
        files::write_atomic(&self.file(job, "json"), &serde_json::to_vec(&State { version: VERSION, ..state })?)
    }

    pub fn write_details(&self, job: usize, details: &Details) -> io::Result<()> {
        files::write_atomic(&self.file(job, "details"), &serde_json::to_vec(details)?)
    }

    pub fn forget(&self, job: usize) -> io::Result<()> {
        files::remove(&self.file(job, "json"))
    }
}
