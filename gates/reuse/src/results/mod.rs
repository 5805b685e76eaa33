//! Skipping a gate whose result still holds, and restoring its outputs. When in doubt, the gate
//! runs.

mod begin;
mod error;
mod failures;
mod fetch;
mod keep;
mod key;
mod later;
mod lookup;
mod manifest;
mod observed;
mod parts;
mod pending;
mod predict;
mod reads_index;
mod reason;
mod record;
mod restore;
mod staged;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod upload;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Mutex, OnceLock};

pub use self::begin::Started;
pub(crate) use self::failures::{has_failed, record_failure};
use self::key::KeyBuilder;
pub use self::key::{KeyContribution, Upstream};
pub use self::lookup::{Hit, Lookup, Miss};
pub use self::pending::PendingResult;
pub use self::predict::{Prediction, predict_cache_hits};
use self::reads_index::ReadsIndex;
pub use self::reason::first_few;
pub use self::state::Provenance;
use self::state::States;
use super::contents::Contents;
use super::listing::Listing;
use super::record::{Records, Trashed};
use crate::declared::source_set;
pub use crate::declared::{KeyError, output_set};
pub use crate::run_kind::RunKind;
use gates_config::Gate;
use gates_config::eval::Scope;
pub use gates_config::plan::Purpose;
use gates_config::plan::{Job, Plan};
use gates_exec::events::Secrets;
use gates_exec::step::Failure;
use gates_host::file_set::FileSet;
use gates_host::glob::Pattern;
use gates_host::process::Owner;
use gates_host::scratch::Scratch;
use gates_host::stamp::Stamp;
use gates_host::store::Home;

/// The results of a plan's gates in one checkout.
pub struct Results<'a> {
    home: &'a Home,
    plan: &'a Plan,
    kind: RunKind,
    /// Whether anything is kept for later runs to rely on.
    has_keys: bool,
    secrets: std::sync::Arc<Secrets>,
    contents: Contents,
    records: Records<'a>,
    /// What the gates that have had their turn add to later keys, where that is their own key. It
    /// stands for what they have left, whatever has changed since. `None` is for a gate that has
    /// passed, and whose key is fixed when a later gate first asks for it.
    settled: Mutex<BTreeMap<usize, Option<KeyContribution>>>,
    states: States<'a>,
    outputs_of_cells: OnceLock<Vec<Pattern>>,
}

/// The `sources` and the `outputs` of all gates. Files are named from the root.
pub struct DeclaredFiles {
    sources: Vec<FileSet>,
    outputs: Vec<FileSet>,
}

impl DeclaredFiles {
    pub fn of(plan: &Plan) -> DeclaredFiles {
        let mut declared = DeclaredFiles {
            sources: Vec::new(),
            outputs: Vec::new(),
        };
        for job in &plan.jobs {
            let scope = plan.scope.in_cell(job.cell.as_ref());
            let gate = plan.gate(job);
            declared
                .sources
                .extend(source_set(&scope, gate).ok().flatten());
            declared.outputs.extend(output_set(&scope, gate).ok());
        }
        declared
    }

    pub fn is_source(&self, name: &str) -> bool {
        self.sources
            .iter()
            .any(|sources| sources.has(name.as_bytes()))
    }

    pub fn is_output(&self, name: &str) -> bool {
        self.outputs
            .iter()
            .any(|outputs| outputs.has(name.as_bytes()))
    }
}

impl<'a> Results<'a> {
    pub fn new(home: &'a Home, plan: &'a Plan, kind: RunKind) -> Results<'a> {
        let root = plan.scope.root();
        Results {
            home,
            plan,
            kind,
            has_keys: kind.keeps_passes || plan.config.any_gate_has_sources(),
            secrets: gates_exec::remote::credentials(&plan.scope).into(),
            contents: Contents::new(home, root),
            records: Records::new(home, plan),
            settled: Mutex::default(),
            states: States::new(home.checkout(root), plan),
            outputs_of_cells: OnceLock::new(),
        }
    }

    /// Readies the checkout before the first gate. Returns whether the gates must run one at a time.
    pub fn open(&self, force: bool, scratch: &Scratch, owner: &Owner) -> io::Result<bool> {
        if self.kind.purpose == Purpose::Work || self.plan.only_checks() || self.plan.config.is_exec
        {
            return Ok(false);
        }

        let is_in_snapshot = self.kind.is_in_snapshot;
        if is_in_snapshot || self.plan.request.handover.mirrored.is_some() {
            self.records.sweep_snapshot(force, scratch, owner)?;
        }
        self.records
            .clean_for_gates_elsewhere(is_in_snapshot, scratch, owner)?;
        self.records.settle_contests(scratch, owner)
    }

    /// After the last gate. Returns what the run has left in the trash.
    pub fn close(&self, has_failed: bool, scratch: &Scratch) -> Option<Trashed> {
        self.contents.save();
        self.records.close(has_failed, scratch)
    }

    /// Call this before the job's cell gives up the checkout between two of its gates.
    pub fn note_waiting_files(&self, job: usize, owner: &Owner) {
        self.records.note_waiting_files(job, owner)
    }

    /// Call this when files have been linked, with the stamps that they had before.
    pub fn note_linked(&self, before: &HashMap<String, Stamp>) -> io::Result<()> {
        self.records.note_linked(before)
    }

    /// Call this when artifacts have come from another host. `outdated` are those that their gates make
    /// no more, which go to the trash.
    pub fn note_arrivals(
        &self,
        outdated: &[String],
        scratch: &Scratch,
        owner: &Owner,
    ) -> io::Result<()> {
        self.records.catch_up(&owner.cancel)?;
        if self.kind.purpose == Purpose::Work || outdated.is_empty() {
            return Ok(());
        }
        self.records.discard(outdated, scratch, owner)
    }
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Failure {
        Failure::error(error)
    }
}

/// The result of one job.
#[derive(Clone, Copy)]
pub struct GateResult<'a> {
    pub results: &'a Results<'a>,
    /// The job's, in the plan.
    pub index: usize,
    /// The run's, in the job's cell, with the captures of the gates before it.
    pub scope: &'a Scope,
    /// The id of its container's image.
    pub image: Option<&'a str>,
    pub upstream: &'a Upstream,
    pub owner: &'a Owner,
}

/// Whether a key may rest on what earlier gates have found, which holds only until a file changes.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    AsFound,
    Afresh,
}

impl<'a> GateResult<'a> {
    fn job(&self) -> &'a Job {
        &self.results.plan.jobs[self.index]
    }

    fn gate(&self) -> &'a Gate {
        self.results.plan.gate(self.job())
    }

    fn key_builder(&self, needs: Needs) -> KeyBuilder<'a> {
        static NONE: BTreeMap<usize, KeyContribution> = BTreeMap::new();
        KeyBuilder {
            results: self.results,
            scope: self.scope,
            owner: self.owner,
            images: &self.upstream.images,
            known_key_parts: if needs == Needs::AsFound {
                &self.upstream.key_parts
            } else {
                &NONE
            },
            found_key_parts: BTreeMap::new(),
        }
    }

    fn reads_index(&self, job: usize) -> ReadsIndex<'a> {
        ReadsIndex::of(self.results.home, self.results.plan, job)
    }

    fn outputs(&self) -> Result<(FileSet, Listing), KeyError> {
        self.key_builder(Needs::Afresh).outputs(self.index)
    }
}
