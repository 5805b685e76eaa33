//! Which gates a command line selects, and why.

use std::sync::Arc;

use super::{Decision, Job, Label};
use crate::config::{Cell, Config, GateId};
use crate::host::Os;
use crate::syntax;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// With none, the default gates.
    pub gates: Vec<String>,
    /// Leave out what the named gates need.
    pub only: bool,
    pub skip: Vec<String>,
    pub params: Vec<(String, String)>,
    pub jobs: Option<usize>,
    /// Slugs, and `KEY=VALUE`. Values for one key are alternatives; all keys must match.
    pub cells: Vec<String>,
}

fn find(config: &Config, names: &[String]) -> Result<Vec<usize>, String> {
    let unknown = |name: &str| format!("unknown gate `{name}`; {}", syntax::suggest(name, config.gate_names()));
    names.iter().map(|name| config.find_gate(name).ok_or_else(|| unknown(name))).collect()
}

fn cells<'a>(config: &'a Config, wanted: &[String]) -> Result<Vec<&'a Arc<Cell>>, String> {
    let key = |wanted: &str| wanted.split_once('=').map(|(key, _)| key.to_owned());
    let is_wanted = |cell: &&Arc<Cell>| {
        wanted.iter().all(|one| wanted.iter().any(|other| key(one) == key(other) && cell.is(other)))
    };
    let cells: Vec<_> = config.cells.iter().filter(is_wanted).collect();
    match wanted.iter().find(|one| !cells.iter().any(|cell| cell.is(one))) {
        Some(one) => Err(format!(
            "no cell matches `--cell {}`; {}",
            wanted.join(" --cell "),
            syntax::suggest(one, config.cells.iter().map(|cell| cell.slug.as_str()))
        )),
        None => Ok(cells),
    }
}

pub(super) fn jobs(config: &Config, request: &Request, os: Os) -> Result<Vec<Job>, String> {
    let skipped = find(config, &request.skip)?;
    let (wanted, why_wanted) = match find(config, &request.gates)? {
        named if named.is_empty() => {
            ((0..config.gates.len()).filter(|&index| config.gates[index].is_default()).collect(), "a default gate")
        }
        named => (named, "named"),
    };
    if wanted.is_empty() {
        return Err(format!(
            "no gate is a default one; name one of: {}",
            config.gate_names().collect::<Vec<_>>().join(", ")
        ));
    }
    let decide = |index: usize| {
        let needed_by = wanted.iter().find(|&&gate| config.needs(gate).contains(&index));
        let reason = match needed_by {
            _ if wanted.contains(&index) => why_wanted.to_owned(),
            Some(_) if request.only => return Decision::Unselected("left out by --only".to_owned()),
            Some(&gate) => format!("needed by {}", config.gates[gate].name()),
            None if request.gates.is_empty() => return Decision::Unselected("not a default gate".to_owned()),
            None => return Decision::Unselected("neither named nor needed".to_owned()),
        };
        if skipped.contains(&index) { Decision::Skip("left out by --skip".to_owned()) } else { Decision::Run(reason) }
    };
    // In the order in which they run: each cell through its gates. A `once` gate follows the last cell.
    let cells = cells(config, &request.cells)?;
    let mut places: Vec<(GateId, Option<&Arc<Cell>>)> = Vec::new();
    let is_early = |id: GateId| {
        id == GateId::Setup
            || matches!(id, GateId::Gate(index) if !config.needs(index).iter().any(|&need| config.is_per_cell(GateId::Gate(need))))
    };
    let single = |early: bool| {
        config.gate_ids().filter(move |&id| !config.is_per_cell(id) && is_early(id) == early).map(|id| (id, None))
    };
    places.extend(single(true));
    places.extend(
        cells
            .iter()
            .flat_map(|&cell| config.gate_ids().filter(|&id| config.is_per_cell(id)).map(move |id| (id, Some(cell)))),
    );
    places.extend(single(false));
    let job = |&(gate, cell): &(GateId, Option<&Arc<Cell>>)| {
        let (mut decision, mut needs) = (Decision::Run("part of every run".to_owned()), Vec::new());
        if let GateId::Gate(index) = gate {
            let is_needed = |(other, its_cell): &(GateId, Option<&Arc<Cell>>)| {
                let same_cell = cell.zip(*its_cell).is_none_or(|(own, other)| Arc::ptr_eq(own, other));
                *other == GateId::Setup
                    || matches!(other, GateId::Gate(other) if same_cell && config.needs(index).contains(other))
            };
            needs = (0..places.len()).filter(|&place| is_needed(&places[place])).collect();
            decision = match (decide(index), cell.and_then(|cell| cell.other_system(os))) {
                (Decision::Run(_), Some(system)) => Decision::Skip(format!("this cell is for {system}")),
                (Decision::Run(reason), _) if cell.is_none() && !request.cells.is_empty() && reason != "named" => {
                    Decision::Unselected("under --cell, a `once` gate runs only when named".to_owned())
                }
                (decision, _) => decision,
            };
        }
        let left_out = matches!(decision, Decision::Unselected(_))
            || matches!(gate, GateId::Gate(index) if skipped.contains(&index));
        let label = Arc::new(Label { gate: config.name_of(gate).to_owned(), cell: cell.map(|cell| cell.slug.clone()) });
        Job { gate, label, cell: cell.cloned(), needs, decision, left_out, steps: Vec::new(), cleanup: Vec::new() }
    };
    Ok(places.iter().map(job).collect())
}
