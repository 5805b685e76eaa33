//! The order of a run's jobs, and which jobs each one needs.

use crate::model::{Config, GateId};

/// A job's identity: a gate, and the index of its cell among the selected ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GateInCell {
    pub gate: GateId,
    pub cell: Option<usize>,
}

impl GateInCell {
    fn once(gate: GateId) -> GateInCell {
        GateInCell { gate, cell: None }
    }

    fn in_cell(gate: GateId, cell: usize) -> GateInCell {
        GateInCell {
            gate,
            cell: Some(cell),
        }
    }
}

/// Every job, in the order of the run: each cell goes through its gates, and a `once` gate that
/// needs the cells follows the last cell.
pub(super) fn all_jobs(config: &Config, cell_count: usize) -> Vec<GateInCell> {
    let (per_cell, once): (Vec<GateId>, Vec<GateId>) =
        config.gate_ids().partition(|&id| config.is_per_cell(id));
    let (before_cells, after_cells): (Vec<GateId>, Vec<GateId>) =
        once.into_iter().partition(|&id| match id {
            GateId::Setup => true,
            GateId::Gate(gate) => per_cell.is_empty() || !needs_cells(config, gate),
            GateId::Cleanup => false,
        });

    let mut jobs: Vec<GateInCell> = before_cells.into_iter().map(GateInCell::once).collect();
    for cell in 0..cell_count {
        jobs.extend(per_cell.iter().map(|&id| GateInCell::in_cell(id, cell)));
    }

    jobs.extend(after_cells.into_iter().map(GateInCell::once));
    jobs
}

/// Whether a gate needs one that runs in each cell, directly or not.
fn needs_cells(config: &Config, gate: usize) -> bool {
    config
        .needs(gate)
        .ones()
        .any(|need| config.is_per_cell(GateId::Gate(need)))
}

/// The jobs that must pass before this one, less those that they need in turn.
pub(super) fn direct_needs(config: &Config, job: GateInCell, cell_count: usize) -> Vec<GateInCell> {
    let GateId::Gate(gate) = job.gate else {
        return Vec::new();
    };

    let mut needs = Vec::new();
    for &need in config.direct_needs(gate) {
        let need = GateId::Gate(need);
        if !config.is_per_cell(need) {
            needs.push(GateInCell::once(need));
        } else if let Some(own_cell) = job.cell {
            needs.push(GateInCell::in_cell(need, own_cell));
        } else {
            needs.extend((0..cell_count).map(|cell| GateInCell::in_cell(need, cell)));
        }
    }

    if needs.is_empty() && config.setup.is_some() {
        needs.push(GateInCell::once(GateId::Setup));
    }
    needs
}
