//! Which gates and cells a command line selects, and why.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use gates_host::Os;
use tracing::debug;

use super::error::RequestError;
use super::job::{Decision, Job, Label, RunReason, SkipReason, UnselectedReason};
use super::order::{self, GateInCell};
use super::request::{Purpose, Request};
use crate::model::{Cell, Config, Gate, GateId};
use crate::syntax;

/// A job for every gate in every selected cell, each with its decision. No `when` is judged yet.
pub(super) fn jobs(config: &Config, request: &Request, os: Os) -> Result<Vec<Job>, RequestError> {
    let decisions = decide_gates(config, request)?;
    let turns = assign_turns(config, request)?;
    let cells = select_cells(config, &request.cells)?;

    let ids = order::all_jobs(config, cells.len());
    let indices: BTreeMap<GateInCell, usize> = ids.iter().copied().zip(0..).collect();

    let mut jobs = Vec::with_capacity(ids.len());
    for id in ids {
        let cell = id.cell.map(|index| cells[index]);
        let label = Label {
            gate: config.name_of(id.gate).to_owned(),
            cell: cell.map(|cell| cell.slug.clone()),
        };

        let for_gate = match id.gate {
            GateId::Gate(index) => decisions[index].clone(),
            GateId::Setup | GateId::Cleanup => run(RunReason::Always),
        };
        let decision = decide_job(for_gate, cell, request, os);
        log_decision(&label, &decision);

        let turn = match id.gate {
            GateId::Setup => 0,
            GateId::Gate(index) => turns[index],
            GateId::Cleanup => usize::MAX,
        };

        let is_requested = match id.gate {
            GateId::Gate(index) if request.gates.is_empty() => config.gates[index].is_default(),
            GateId::Gate(_) => request.gates.contains(&label.gate),
            GateId::Setup | GateId::Cleanup => false,
        };

        let needs = order::direct_needs(config, id, cells.len());
        jobs.push(Job {
            gate: id.gate,
            label: Arc::new(label),
            cell: cell.cloned(),
            needs: needs.iter().map(|need| indices[need]).collect(),
            turn,
            decision,
            is_requested,
            gpus: Vec::new(),
            steps: Vec::new(),
            cleanup: Vec::new(),
        });
    }
    Ok(jobs)
}

fn run(reason: RunReason) -> Decision {
    Decision::Run {
        reason,
        only_if: None,
    }
}

fn log_decision(label: &Label, decision: &Decision) {
    match decision {
        Decision::Run { .. } => debug!("{label} is selected: {decision}"),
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

    let mut decisions = vec![Decision::Unselected(why_not); config.gates.len()];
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
            } else if request.purpose == Purpose::Work && does_no_work(&config.gates[need]) {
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

/// A gate without steps is not meant, since its cleanup may be its work.
fn does_no_work(gate: &Gate) -> bool {
    gate.only_checks() && gate.runs_pre_commit()
}

/// For each gate of the config, the position of the first name that is this gate or needs it.
fn assign_turns(config: &Config, request: &Request) -> Result<Vec<usize>, RequestError> {
    let mut turns = vec![0; config.gates.len()];
    if request.purpose == Purpose::Verdict {
        return Ok(turns);
    }

    // Backwards, so that the first name wins.
    let named = find_gates(config, &request.gates)?;
    for (turn, &gate) in named.iter().enumerate().rev() {
        turns[gate] = turn;
        for need in config.needs(gate).ones() {
            turns[need] = turn;
        }
    }
    Ok(turns)
}

/// Narrows the decision for a gate to one of its jobs.
fn decide_job(for_gate: Decision, cell: Option<&Arc<Cell>>, request: &Request, os: Os) -> Decision {
    let Decision::Run { reason, .. } = &for_gate else {
        return for_gate;
    };

    if let Some(system) = cell.and_then(|cell| cell.other_system(os)) {
        return Decision::Skip(SkipReason::OtherSystem(system.to_owned()));
    }

    let is_implied = matches!(reason, RunReason::Default | RunReason::NeededBy(_));
    if cell.is_none() && !request.cells.is_empty() && is_implied {
        return Decision::Unselected(UnselectedReason::OutsideCells);
    }
    for_gate
}

fn default_gates(config: &Config) -> Result<Vec<usize>, RequestError> {
    let defaults: Vec<usize> = (0..config.gates.len())
        .filter(|&index| config.gates[index].is_default())
        .collect();

    if defaults.is_empty() {
        let gates = config.gate_names().map(str::to_owned).collect();
        return Err(RequestError::NoDefaultGate { gates });
    }
    Ok(defaults)
}

fn find_gates(config: &Config, names: &[String]) -> Result<Vec<usize>, RequestError> {
    let mut gates = Vec::new();
    for name in names {
        let Some(gate) = config.find_gate(name) else {
            return Err(RequestError::UnknownGate {
                name: name.clone(),
                hint: syntax::suggest(name, config.gate_names()),
            });
        };
        gates.push(gate);
    }
    Ok(gates)
}

/// The cells that the `--cell` flags select. With no flag, that is every cell.
fn select_cells<'a>(
    config: &'a Config,
    selectors: &[String],
) -> Result<Vec<&'a Arc<Cell>>, RequestError> {
    // The selectors of one key are alternatives. Slugs have no key, and are alternatives too.
    let mut by_key: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
    for selector in selectors {
        let key = selector.split_once('=').map(|(key, _)| key);
        by_key.entry(key).or_default().push(selector);
    }

    let mut cells = Vec::new();
    for cell in &config.cells {
        match by_key.values().find(|choices| !is_any_of(cell, choices)) {
            None => cells.push(cell),
            Some(choices) => debug!(
                "the cell {} is not selected: it does not match --cell {}",
                cell.slug,
                choices.join(" or ")
            ),
        }
    }

    for selector in selectors {
        if !cells.iter().any(|cell| cell.is(selector)) {
            let slugs = config.cells.iter().map(|cell| cell.slug.as_str());
            return Err(RequestError::NoSuchCell {
                selectors: selectors.to_vec(),
                hint: syntax::suggest(selector, slugs),
            });
        }
    }
    Ok(cells)
}

fn is_any_of(cell: &Cell, selectors: &[&str]) -> bool {
    selectors.iter().any(|selector| cell.is(selector))
}
