//! The order of a run's jobs, and which jobs each one needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Cell, Config, GateId};

/// A job's identity, and its place among the cells.
#[derive(Clone, Copy)]
pub(super) struct GateInCell<'a> {
    pub gate: GateId,
    pub cell: Option<&'a Arc<Cell>>,
    /// See `Job::checkout_cell`.
    pub checkout_cell: Option<&'a Arc<Cell>>,
}

impl<'a> GateInCell<'a> {
    fn once(gate: GateId) -> GateInCell<'a> {
        GateInCell {
            gate,
            cell: None,
            checkout_cell: None,
        }
    }

    pub fn id(&self) -> JobKey<'a> {
        (self.gate, self.cell.map(|cell| cell.slug.as_str()))
    }
}

/// A gate, and the slug of its cell.
pub(super) type JobKey<'a> = (GateId, Option<&'a str>);

/// Puts the cells of each wide cell next to each other, as far as that can be done for all gates.
/// They then use what it has built before the next wide cell builds.
pub(super) fn sort_cells(config: &Config, cells: &mut [&Arc<Cell>]) {
    let mut partitions = Vec::from_iter(&config.wide_cells);
    partitions.sort_by_key(|partition| partition.len());

    // The sort is stable, so the partition with the fewest cells decides first.
    for partition in partitions.iter().rev() {
        cells.sort_by_cached_key(|cell| partition.iter().position(|wide| wide.contains(cell)));
    }
}

/// Every job, in the order of the run: each of the selected cells goes through its gates, and a
/// `once` gate that needs the cells follows the last cell.
pub(super) fn all_jobs<'a>(config: &'a Config, cells: &[&'a Arc<Cell>]) -> Vec<GateInCell<'a>> {
    let (per_cell, once): (Vec<GateId>, Vec<GateId>) =
        config.gate_ids().partition(|&id| config.is_per_cell(id));
    let (before_cells, after_cells): (Vec<GateId>, Vec<GateId>) =
        once.into_iter().partition(|&id| match id {
            GateId::Setup => true,
            GateId::Gate(_) => per_cell.is_empty() || !needs_narrower_gate(config, id),
            GateId::Cleanup => false,
        });

    let mut in_cells = vec![Vec::new(); cells.len()];
    for gate in per_cell {
        for (position, cell) in place(config, gate, cells) {
            in_cells[position].push(GateInCell {
                gate,
                cell: Some(cell),
                checkout_cell: Some(cells[position]),
            });
        }
    }

    let mut jobs = Vec::from_iter(before_cells.into_iter().map(GateInCell::once));
    jobs.extend(in_cells.into_iter().flatten());
    jobs.extend(after_cells.into_iter().map(GateInCell::once));
    after_their_needs(config, &jobs)
}

/// `needs` may name a later gate. The next job is always the first one whose needs have had their turn.
fn after_their_needs<'a>(config: &'a Config, jobs: &[GateInCell<'a>]) -> Vec<GateInCell<'a>> {
    let indices = BTreeMap::from_iter(jobs.iter().map(GateInCell::id).zip(0_usize..));
    let mut dependents = vec![Vec::new(); jobs.len()];
    let mut open_needs = vec![0; jobs.len()];
    for (index, &job) in jobs.iter().enumerate() {
        for need in direct_needs(config, job) {
            if let Some(&need) = indices.get(&need) {
                dependents[need].push(index);
                open_needs[index] += 1;
            }
        }
    }

    let mut ready = BTreeSet::from_iter((0..jobs.len()).filter(|&index| open_needs[index] == 0));
    let mut ordered = Vec::with_capacity(jobs.len());
    while let Some(index) = ready.pop_first() {
        ordered.push(jobs[index]);
        for &dependent in &dependents[index] {
            open_needs[dependent] -= 1;
            if open_needs[dependent] == 0 {
                ready.insert(dependent);
            }
        }
    }
    ordered
}

/// The gate's cells that are part of the run, each after the position of the selected cell with
/// which it runs. For a wide cell that is the first of its own, or the last if it waits for them.
fn place<'a>(
    config: &'a Config,
    gate: GateId,
    selected: &[&'a Arc<Cell>],
) -> Vec<(usize, &'a Arc<Cell>)> {
    if config.gate(gate).partition.is_none() {
        return selected.iter().copied().enumerate().collect();
    }

    let comes_last = needs_narrower_gate(config, gate);
    let mut placed = Vec::new();
    for wide in config.cells_of(config.gate(gate)) {
        let mut own = (0..selected.len()).filter(|&position| wide.contains(selected[position]));
        let position = if comes_last {
            own.next_back()
        } else {
            own.next()
        };
        placed.extend(position.map(|position| (position, wide)));
    }
    placed
}

/// Whether one job of the gate waits for several jobs of a gate that it needs, directly or not.
fn needs_narrower_gate(config: &Config, id: GateId) -> bool {
    let GateId::Gate(gate) = id else {
        return false;
    };

    let mut needs = config.needs(gate).ones();
    needs.any(|need| !config.runs_within(&config.gates[gate], &config.gates[need]))
}

/// The jobs that must pass before this one, less those that they need in turn. Some of them may be
/// in cells that are not selected.
pub(super) fn direct_needs<'a>(config: &'a Config, job: GateInCell<'a>) -> Vec<JobKey<'a>> {
    let GateId::Gate(index) = job.gate else {
        return Vec::new();
    };
    let gate = &config.gates[index];

    let mut needs = Vec::new();
    for &need in config.direct_needs(index) {
        let id = GateId::Gate(need);
        let need = &config.gates[need];

        if !config.is_per_cell(id) {
            needs.push((id, None));
        } else if job.cell.is_some() && need.partition == gate.partition {
            needs.push((id, job.id().1));
        } else {
            let mut cells = Vec::from_iter(config.cells_of(need));
            cells.retain(|cell| job.cell.is_none_or(|own| !own.is_apart_from(cell)));
            needs.extend(cells.iter().map(|cell| (id, Some(cell.slug.as_str()))));
        }
    }

    if needs.is_empty() && config.setup.is_some() && !gate.is_task {
        needs.push((GateId::Setup, None));
    }
    needs
}
