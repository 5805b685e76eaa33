//! The cells that give up the checkout between two of their gates, as to wait for a `once` gate.
//!
//! The other cells work there meanwhile. So what a waiting cell has made is noted, and none of its
//! later gates may pass on another cell's file of the same name.

use std::path::Path;
use std::sync::Arc;

use gates_config::plan::Label;
use gates_host::hash;
use gates_host::process::Owner;
use tracing::debug;

use super::gate::GateContext;
use super::ledger::{CellFiles, Ledger};
use super::records::Records;

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the cell {other_cell} overwrote {name} after {maker} had made it; put {{{{ cell }}}} into \
     that path"
)]
pub struct OverwrittenFile {
    name: String,
    maker: Arc<Label>,
    other_cell: String,
}

impl Records<'_> {
    /// Call this before another cell gets the checkout.
    pub fn note_waiting_files(&self, job: usize, owner: &Owner) {
        let label = &self.plan.jobs[job].label;
        let noted = self.with_checkout(owner, |_, ledger| {
            let mut contents = CellFiles::new();
            for name in self.names_at_risk(ledger, job) {
                contents.insert(name.clone(), content_of(&self.root().join(name), owner));
            }

            debug!("others may overwrite {} files of {label}", contents.len());
            ledger.waiting_files.insert(job, contents);
            Ok(())
        });

        // The next gate needs the same survey of the checkout, and reports the error.
        if let Err(error) = noted {
            debug!("the files of {label} are not noted: {error}");
        }
    }

    /// What the job has made, less what it has put into a folder by `{{ cell }}`. That saves
    /// reading a whole build.
    fn names_at_risk<'l>(&self, ledger: &'l Ledger, job: usize) -> Vec<&'l String> {
        let job = &self.plan.jobs[job];
        let Some(&id) = ledger.current.get(&*job.label) else {
            return Vec::new();
        };

        let gate = self.plan.gate(job);
        let used = self.plan.config.template_uses_of(gate, &gate.steps);
        let own_folder = job.label.cell.as_deref().filter(|_| used.contains("cell"));

        let mut names = Vec::from_iter(ledger.records[id].made.keys());
        names.retain(|name| !name.split('/').any(|part| Some(part) == own_folder));
        names
    }
}

/// `None` for a file that is gone or cannot be read. A link counts by where it leads.
fn content_of(path: &Path, owner: &Owner) -> Option<hash::Digest> {
    if let Ok(target) = path.read_link() {
        return Some(hash::digest(target.as_os_str().as_encoded_bytes()));
    }
    if !path.is_file() {
        return None;
    }

    hash::digest_of_file(path, &owner.cancel)
        .inspect_err(|error| debug!("a file has no known content: {error}"))
        .ok()
}

/// What the jobs of the gate's cell had made when it began to wait, each with that job's index.
pub(super) fn files_of<'l>(
    gate: &GateContext<'l>,
    ledger: &'l Ledger,
) -> impl Iterator<Item = (&'l usize, &'l CellFiles)> {
    let jobs = &gate.records.plan.jobs;
    let own = gate.job();

    let noted = ledger.waiting_files.iter();
    noted.filter(move |&(&maker, _)| own.cell.is_some() && !own.is_apart_from(&jobs[maker]))
}

/// The first file that the gate's cell has made, to which another cell has given other content, and
/// which the gate may have read.
pub(super) fn first_overwritten(
    gate: &GateContext,
    ledger: &Ledger,
    may_have_read: impl Fn(&str) -> bool,
) -> Option<OverwrittenFile> {
    for (&maker, files) in files_of(gate, ledger) {
        for (name, content) in files {
            if may_have_read(name)
                && let Some(other_cell) = other_cell_that_made(gate, ledger, name)
                && content_of(&gate.root().join(name), &gate.owner) != *content
            {
                return Some(OverwrittenFile {
                    name: name.clone(),
                    maker: gate.records.plan.jobs[maker].label.clone(),
                    other_cell,
                });
            }
        }
    }
    None
}

fn other_cell_that_made(gate: &GateContext, ledger: &Ledger, name: &str) -> Option<String> {
    let own = gate.label().cell.as_ref()?;

    let makers = ledger.makers(name).filter(|&(id, _)| ledger.is_current(id));
    let mut cells = makers.filter_map(|(id, _)| ledger.records[id].cell.clone());
    cells.find(|cell| gate.scope.config.are_apart(cell, own))
}
