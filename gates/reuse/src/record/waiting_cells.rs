//! The cells that give up the checkout between two of their gates, to wait for a `once` gate.
//!
//! The other cells work there meanwhile. So what a waiting cell has made is noted, and none of its
//! later gates may pass on another cell's file of the same name.

use std::path::Path;

use gates_host::hash;
use gates_host::process::Owner;
use tracing::debug;

use super::gate::GateContext;
use super::ledger::{CellFiles, Ledger, Records};

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the cell {other_cell} overwrote {name} while this cell waited for a `once` gate; put \
     {{{{ cell }}}} into that path"
)]
pub struct OverwrittenFile {
    name: String,
    other_cell: String,
}

impl Records<'_> {
    /// Call this before another cell gets the checkout.
    pub fn note_waiting_cell(&self, cell: &str, owner: &Owner) {
        let noted = self.with_checkout(owner, |_, ledger| {
            let mut contents = CellFiles::new();
            for name in names_at_risk(ledger, cell) {
                contents.insert(name.clone(), content_of(&self.root().join(name), owner));
            }

            debug!("others may overwrite {} files of {cell}", contents.len());
            ledger.waiting_cells.insert(cell.to_owned(), contents);
            Ok(())
        });

        // The next gate needs the same survey of the checkout, and reports the error.
        if let Err(error) = noted {
            debug!("the files of {cell} are not noted: {error}");
        }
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

/// What the cell has made in this run, less what lies in a folder that is named after the cell.
/// That saves reading a whole build.
fn names_at_risk<'l>(ledger: &'l Ledger, cell: &str) -> Vec<&'l String> {
    let mut names = Vec::new();
    for (label, &id) in &ledger.current {
        if label.cell.as_deref() == Some(cell) {
            names.extend(ledger.records[id].made.keys());
        }
    }

    names.retain(|name| !name.split('/').any(|part| part == cell));
    names
}

/// What the gate's cell had made when it began to wait. `None` if it has not waited.
pub(super) fn files_of<'l>(gate: &GateContext, ledger: &'l Ledger) -> Option<&'l CellFiles> {
    ledger.waiting_cells.get(gate.label().cell.as_ref()?)
}

/// The first file that the gate's cell has made, to which another cell has given other content, and
/// which the gate may have read.
pub(super) fn first_overwritten(
    gate: &GateContext,
    ledger: &Ledger,
    may_have_read: impl Fn(&str) -> bool,
) -> Option<OverwrittenFile> {
    for (name, content) in files_of(gate, ledger)? {
        if may_have_read(name)
            && let Some(other_cell) = other_cell_that_made(gate, ledger, name)
            && content_of(&gate.root().join(name), &gate.owner) != *content
        {
            let name = name.clone();
            return Some(OverwrittenFile { name, other_cell });
        }
    }
    None
}

fn other_cell_that_made(gate: &GateContext, ledger: &Ledger, name: &str) -> Option<String> {
    let makers = ledger.makers(name).filter(|&(id, _)| ledger.is_current(id));
    let mut cells = makers.filter_map(|(id, _)| ledger.records[id].cell.clone());
    cells.find(|cell| Some(cell) != gate.label().cell.as_ref())
}
