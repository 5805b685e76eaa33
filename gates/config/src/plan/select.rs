//! Which gates and cells a command line selects, and why.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::job::{Decision, Job, Label, RunReason, SkipReason, UnselectedReason};
use crate::model::{Cell, Config, GateId};
use crate::syntax;
use gates_host::Os;

/// What the command line or a git hook asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// With none, the default gates.
    pub gates: Vec<String>,
    /// Leave out what the named gates need.
    pub only: bool,
    pub skip: Vec<String>,
    pub params: Vec<(String, String)>,
    pub jobs: Option<usize>,
    /// The value of `args`.
    pub args: Vec<String>,
    /// Slugs, and `KEY=VALUE`. Values for one key are alternatives; all keys must match.
    pub cells: Vec<String>,
    pub handover: Handover,
    /// The other flags that decide what `gate` checks. `None` for any other command.
    pub flags_to_repeat: Option<Vec<String>>,
}

/// For a run that is one job of a workflow: what crosses from the jobs before it, and to those after it.
#[derive(Clone, Debug, Default)]
pub struct Handover {
    /// A folder of what earlier jobs have sent.
    pub receive: Option<PathBuf>,
    /// How many files must be there.
    pub expected: usize,
    /// The file to write the artifacts and the captures to.
    pub send: Option<PathBuf>,
    /// The gates' `outputs` go there too.
    pub sends_outputs: bool,
}

fn run(reason: RunReason) -> Decision {
    Decision::Run {
        reason,
        only_if: None,
    }
}

fn find_gates(config: &Config, names: &[String]) -> Result<Vec<usize>, String> {
    let unknown = |name: &str| {
        format!(
            "unknown gate `{name}`; {}",
            syntax::suggest(name, config.gate_names())
        )
    };
    names
        .iter()
        .map(|name| config.find_gate(name).ok_or_else(|| unknown(name)))
        .collect()
}

fn find_cells<'a>(config: &'a Config, wanted: &[String]) -> Result<Vec<&'a Arc<Cell>>, String> {
    let mut by_key: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
    for one in wanted {
        by_key
            .entry(one.split_once('=').map(|(key, _)| key))
            .or_default()
            .push(one);
    }

    let is_wanted = |cell: &Cell| {
        by_key
            .values()
            .all(|choices| choices.iter().any(|choice| cell.is(choice)))
    };

    let cells: Vec<_> = config.cells.iter().filter(|cell| is_wanted(cell)).collect();
    if let Some(unmatched) = wanted
        .iter()
        .find(|one| !cells.iter().any(|cell| cell.is(one)))
    {
        let hint = syntax::suggest(
            unmatched,
            config.cells.iter().map(|cell| cell.slug.as_str()),
        );
        return Err(format!(
            "no cell matches `--cell {}`; {hint}",
            wanted.join(" --cell ")
        ));
    }
    Ok(cells)
}

/// For each gate, before cells are looked at.
fn decide(config: &Config, request: &Request) -> Result<Vec<Decision>, String> {
    if request.only && request.gates.is_empty() {
        return Err("--only needs the names of the gates to run".to_owned());
    }

    let skipped = find_gates(config, &request.skip)?;
    let (wanted, why_wanted, why_not) = if request.gates.is_empty() {
        let defaults = (0..config.gates.len()).filter(|&index| config.gates[index].is_default());
        (
            defaults.collect(),
            RunReason::Default,
            UnselectedReason::NotDefault,
        )
    } else {
        (
            find_gates(config, &request.gates)?,
            RunReason::Named,
            UnselectedReason::NotNeeded,
        )
    };

    if wanted.is_empty() {
        return Err(format!(
            "no gate is a default one; name one of: {}",
            Vec::from_iter(config.gate_names()).join(", ")
        ));
    }

    let mut decisions = vec![Decision::Unselected(why_not); config.gates.len()];
    let mut is_decided = fixedbitset::FixedBitSet::with_capacity(config.gates.len());
    for &gate in &wanted {
        decisions[gate] = run(why_wanted.clone());
        is_decided.insert(gate);
    }

    for &gate in &wanted {
        let mut needed = config.needs(gate).clone();
        needed.difference_with(&is_decided);
        for need in needed.ones() {
            decisions[need] = if request.only {
                Decision::Unselected(UnselectedReason::Flag)
            } else {
                run(RunReason::NeededBy(config.gates[gate].name().to_owned()))
            };
        }

        is_decided.union_with(&needed);
    }

    for gate in skipped {
        if is_decided.contains(gate) && matches!(decisions[gate], Decision::Run { .. }) {
            decisions[gate] = Decision::Skip(SkipReason::Flag);
        }
    }
    Ok(decisions)
}

/// A gate, and the index of its cell if it has one.
type GateInCell = (GateId, Option<usize>);

/// In the order in which they run: each cell goes through its gates, and a `once` gate that needs the
/// cells follows the last.
fn places(config: &Config, cells: usize) -> Vec<GateInCell> {
    let (per_cell, single): (Vec<GateId>, Vec<GateId>) =
        config.gate_ids().partition(|&id| config.is_per_cell(id));
    let (early, late): (Vec<GateId>, Vec<GateId>) = single.into_iter().partition(|&id| match id {
        GateId::Setup => true,
        GateId::Gate(_) if per_cell.is_empty() => true,
        GateId::Gate(index) => !config
            .needs(index)
            .ones()
            .any(|need| config.is_per_cell(GateId::Gate(need))),
        GateId::Cleanup => false,
    });
    let mut places: Vec<GateInCell> = early.into_iter().map(|id| (id, None)).collect();
    for cell in 0..cells {
        places.extend(per_cell.iter().map(|&id| (id, Some(cell))));
    }

    places.extend(late.into_iter().map(|id| (id, None)));
    places
}

/// The places that must pass before this one.
fn needed_places(config: &Config, (gate, cell): GateInCell, cells: usize) -> Vec<GateInCell> {
    let GateId::Gate(index) = gate else {
        return Vec::new();
    };

    let mut needs = Vec::new();
    for need in config
        .direct_needs(index)
        .iter()
        .map(|&need| GateId::Gate(need))
    {
        match cell {
            _ if !config.is_per_cell(need) => needs.push((need, None)),
            Some(own) => needs.push((need, Some(own))),
            None => needs.extend((0..cells).map(|each| (need, Some(each)))),
        }
    }

    if needs.is_empty() && config.setup.is_some() {
        needs.push((GateId::Setup, None));
    }
    needs
}

pub(super) fn jobs(config: &Config, request: &Request, os: Os) -> Result<Vec<Job>, String> {
    let decisions = decide(config, request)?;
    let cells = find_cells(config, &request.cells)?;
    let places = places(config, cells.len());
    let indices: BTreeMap<GateInCell, usize> = places.iter().copied().zip(0..).collect();
    let mut jobs = Vec::with_capacity(places.len());
    for place @ (gate, cell) in places {
        let cell = cell.map(|index| cells[index]);
        let mut decision = run(RunReason::Always);
        if let GateId::Gate(index) = gate {
            decision = decisions[index].clone();
        }

        if let Decision::Run { reason, .. } = &decision {
            if let Some(system) = cell.and_then(|cell| cell.other_system(os)) {
                decision = Decision::Skip(SkipReason::OtherSystem(system.to_owned()));
            } else if cell.is_none()
                && !request.cells.is_empty()
                && matches!(reason, RunReason::Default | RunReason::NeededBy(_))
            {
                decision = Decision::Unselected(UnselectedReason::OutsideCells);
            }
        }

        jobs.push(Job {
            gate,
            label: Arc::new(Label {
                gate: config.name_of(gate).to_owned(),
                cell: cell.map(|cell| cell.slug.clone()),
            }),
            cell: cell.cloned(),
            needs: needed_places(config, place, cells.len())
                .iter()
                .map(|need| indices[need])
                .collect(),
            decision,
            gpus: Vec::new(),
            steps: Vec::new(),
            cleanup: Vec::new(),
        });
    }
    Ok(jobs)
}
