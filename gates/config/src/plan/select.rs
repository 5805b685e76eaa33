//! Which gates a command line selects, and why.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use gates_host::Os;
use tracing::debug;

use super::cells::SelectedCells;
use super::error::RequestError;
use super::job::{Decision, Job, Label, RunReason, SkipReason, UnselectedReason};
use super::order::{self, GateInCell, JobKey};
use super::request::{Purpose, Request};
use super::turns;
use crate::model::{Cell, Config, GateId, UnknownGate};

/// A job for every gate in each of its selected cells, with its decision. No `when` is judged yet.
pub(super) fn jobs<'a>(
    config: &'a Config,
    request: &Request,
    selected: SelectedCells<'a>,
    os: Os,
) -> Result<Vec<Job>, RequestError> {
    let gates = SelectedGates::new(config, request)?;

    let mut cells = selected.cells;
    order::sort_cells(config, &mut cells);
    let placed = order::all_jobs(config, &cells);
    let indices: BTreeMap<JobKey, usize> = placed.iter().map(GateInCell::id).zip(0..).collect();

    let mut keys_behind = BTreeMap::new();
    let mut jobs = Vec::with_capacity(placed.len());
    for job in placed {
        let label = Arc::new(Label {
            gate: config.name_of(job.gate).to_owned(),
            cell: job.cell.map(|cell| cell.slug.clone()),
            host: None,
        });

        let is_outside_cells = job.cell.is_none()
            && !request.cells.is_empty()
            && !gates.serves_cells(config, job.gate);
        let mut decision = decide_job(gates.decision(job.gate), job.cell, is_outside_cells, os);
        if selected.left_out > 0
            && request.gates.is_empty()
            && gates.sums_up_cells(config, job.gate)
        {
            decision = Decision::Skip(SkipReason::NeedsAllCells);
        }
        if request.left_out.contains(&*label) {
            decision = Decision::Unselected(UnselectedReason::Flag);
        }
        log_decision(&label, &decision);

        let is_requested = match job.gate {
            GateId::Gate(index) if request.gates.is_empty() => config.gates[index].is_default(),
            GateId::Gate(_) => request.gates.contains(&label.gate),
            GateId::Setup | GateId::Cleanup => false,
        };

        let mut result_label = label.clone();
        if let (GateId::Gate(index), Some(cell)) = (job.gate, job.cell)
            && config.any_gate_has_sources()
        {
            let keys = keys_behind.entry(index);
            if let Some(keys) = keys.or_insert_with(|| config.matrix_keys_behind(index))
                && let Some(part) = cell.part_with(keys)
            {
                Arc::make_mut(&mut result_label).cell = Some(part).filter(|part| !part.is_empty());
            }
        }

        let needs = order::direct_needs(config, job);
        jobs.push(Job {
            gate: job.gate,
            label,
            cell: job.cell.cloned(),
            checkout_cell: job.checkout_cell.cloned(),
            result_label,
            needs: needs
                .iter()
                .filter_map(|need| indices.get(need).copied())
                .collect(),
            turn: gates.turn(job.gate),
            decision,
            is_requested,
            gpus: Vec::new(),
            steps: Vec::new(),
            cleanup: Vec::new(),
        });
    }
    Ok(jobs)
}

/// What a request means for each gate of the config, before cells are looked at.
struct SelectedGates {
    decisions: Vec<Decision>,
    turns: Vec<usize>,
    /// The turn of the first selected gate that is no task. `[setup]` comes just before it.
    first_gates_turn: Option<usize>,
}

impl SelectedGates {
    fn new(config: &Config, request: &Request) -> Result<SelectedGates, RequestError> {
        let decisions = decide_gates(config, request)?;
        let named = find_gates(config, &request.gates)?;
        let turns = turns::assign(config, &named, request.purpose);

        let selected = (0..decisions.len()).filter(|&gate| {
            !config.gates[gate].is_task && !matches!(decisions[gate], Decision::Unselected(_))
        });
        Ok(SelectedGates {
            first_gates_turn: selected.map(|gate| turns[gate]).min(),
            decisions,
            turns,
        })
    }

    fn decision(&self, id: GateId) -> Decision {
        match id {
            GateId::Gate(index) => self.decisions[index].clone(),
            _ if self.first_gates_turn.is_some() => run(RunReason::Always),
            _ => Decision::Unselected(UnselectedReason::OnlyTasks),
        }
    }

    /// Whether a gate that runs once is part of each cell's work: a task, or a gate with `axes = []`
    /// that a selected gate needs in its cells. One with `once = true` stands apart from them.
    fn serves_cells(&self, config: &Config, id: GateId) -> bool {
        let GateId::Gate(index) = id else {
            return true;
        };

        let gate = &config.gates[index];
        gate.is_task || (gate.axes.is_some() && self.is_needed_in_cells(config, index))
    }

    /// Whether a selected gate runs once, after the last gate of the cells. Without some of them it
    /// would work on what they have left from an earlier run.
    fn sums_up_cells(&self, config: &Config, id: GateId) -> bool {
        let GateId::Gate(index) = id else {
            return false;
        };

        self.runs(index)
            && config.gates[index].once
            && config
                .needs(index)
                .ones()
                .any(|need| !config.gates[need].once)
            && !self.is_needed_in_cells(config, index)
    }

    fn is_needed_in_cells(&self, config: &Config, index: usize) -> bool {
        let mut selected = (0..self.decisions.len()).filter(|&other| self.runs(other));
        selected.any(|other| !config.gates[other].once && config.needs(other).contains(index))
    }

    fn runs(&self, index: usize) -> bool {
        matches!(self.decisions[index], Decision::Run { .. })
    }

    fn turn(&self, id: GateId) -> usize {
        match id {
            GateId::Setup => self.first_gates_turn.unwrap_or(0),
            GateId::Gate(index) => self.turns[index],
            GateId::Cleanup => usize::MAX,
        }
    }
}

fn run(reason: RunReason) -> Decision {
    Decision::Run {
        reason,
        only_if: None,
    }
}

fn log_decision(label: &Label, decision: &Decision) {
    match decision {
        Decision::Run { .. } | Decision::Elsewhere(_) => debug!("{label} is selected: {decision}"),
        Decision::Skip(_) => debug!("{label} is skipped: {decision}"),
        Decision::Unselected(_) => debug!("{label} is not selected: {decision}"),
    }
}

/// A decision for each gate of the config, before cells are looked at.
fn decide_gates(config: &Config, request: &Request) -> Result<Vec<Decision>, RequestError> {
    if request.only && request.gates.is_empty() {
        return Err(RequestError::OnlyWithoutGates);
    }
    let skipped = find_gates(config, &request.skip)?;

    let wanted;
    let why_wanted;
    let why_not;
    if request.gates.is_empty() {
        wanted = default_gates(config)?;
        why_wanted = RunReason::Default;
        why_not = UnselectedReason::NotDefault;
    } else {
        wanted = find_gates(config, &request.gates)?;
        why_wanted = RunReason::Named;
        why_not = UnselectedReason::NotNeeded;
    }

    let mut decisions = vec![Decision::Unselected(why_not); config.gates_without_tasks().count()];
    decisions.resize(
        config.gates.len(),
        Decision::Unselected(UnselectedReason::Task),
    );
    let mut decided = FixedBitSet::with_capacity(config.gates.len());
    for &gate in &wanted {
        decisions[gate] = run(why_wanted.clone());
        decided.insert(gate);
    }

    // A gate that several others need is put down to the first of them.
    for &gate in &wanted {
        let mut needed = config.needs(gate).clone();
        needed.difference_with(&decided);
        decided.union_with(&needed);

        for need in needed.ones() {
            decisions[need] = if request.only {
                Decision::Unselected(UnselectedReason::Flag)
            } else if request.purpose == Purpose::Work && is_a_needless_check(config, need, &wanted)
            {
                Decision::Unselected(UnselectedReason::OnlyChecks)
            } else {
                run(RunReason::NeededBy(config.gates[gate].name().to_owned()))
            };
        }
    }

    for gate in skipped {
        if matches!(decisions[gate], Decision::Run { .. }) {
            decisions[gate] = Decision::Skip(SkipReason::Flag);
        }
    }
    Ok(decisions)
}

/// Whether `run` may leave out a needed gate: it only runs pre-commit, and no task lists it. A gate
/// without steps stays, since its cleanup may be its work.
fn is_a_needless_check(config: &Config, index: usize, wanted: &[usize]) -> bool {
    let gate = &config.gates[index];
    let mut in_run = wanted.iter().flat_map(|&it| config.with_needs(it));

    gate.only_checks()
        && gate.runs_pre_commit()
        && !in_run.any(|it| config.gates[it].is_task && config.direct_needs(it).contains(&index))
}

/// Narrows the decision for a gate to one of its jobs.
fn decide_job(
    for_gate: Decision,
    cell: Option<&Arc<Cell>>,
    is_outside_cells: bool,
    os: Os,
) -> Decision {
    let Decision::Run { reason, .. } = &for_gate else {
        return for_gate;
    };

    if let Some(system) = cell.and_then(|cell| cell.other_system(os)) {
        return Decision::Skip(SkipReason::OtherSystem(system.to_owned()));
    }

    let is_implied = matches!(reason, RunReason::Default | RunReason::NeededBy(_));
    if is_outside_cells && is_implied {
        return Decision::Unselected(UnselectedReason::OutsideCells);
    }
    for_gate
}

fn default_gates(config: &Config) -> Result<Vec<usize>, RequestError> {
    let defaults: Vec<usize> = (0..config.gates.len())
        .filter(|&index| config.gates[index].is_default())
        .collect();

    if config.gates_without_tasks().next().is_none() {
        return Err(RequestError::OnlyTasks);
    }
    if defaults.is_empty() {
        let gates = config.gate_names().map(str::to_owned).collect();
        return Err(RequestError::NoDefaultGate { gates });
    }
    Ok(defaults)
}

fn find_gates(config: &Config, names: &[String]) -> Result<Vec<usize>, UnknownGate> {
    names.iter().map(|name| config.require_gate(name)).collect()
}
