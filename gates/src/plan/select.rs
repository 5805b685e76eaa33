//! Which gates a command line selects, and why.

use std::sync::Arc;

use super::{Decision, Job, Label};
use crate::config::{Config, GateId};
use crate::syntax;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// With none, the default gates.
    pub gates: Vec<String>,
    /// Leave out what the named gates need.
    pub only: bool,
    pub skip: Vec<String>,
    pub params: Vec<(String, String)>,
    pub jobs: Option<usize>,
}

fn find(config: &Config, names: &[String]) -> Result<Vec<usize>, String> {
    let unknown = |name: &str| format!("unknown gate `{name}`; {}", syntax::suggest(name, config.gate_names()));
    names.iter().map(|name| config.find_gate(name).ok_or_else(|| unknown(name))).collect()
}

pub(super) fn jobs(config: &Config, selection: &Selection) -> Result<Vec<Job>, String> {
    let skipped = find(config, &selection.skip)?;
    let (wanted, why_wanted) = match find(config, &selection.gates)? {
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
            Some(_) if selection.only => return Decision::Unselected("left out by --only".to_owned()),
            Some(&gate) => format!("needed by {}", config.gates[gate].name()),
            None if selection.gates.is_empty() => return Decision::Unselected("not a default gate".to_owned()),
            None => return Decision::Unselected("neither named nor needed".to_owned()),
        };
        if skipped.contains(&index) { Decision::Skip("left out by --skip".to_owned()) } else { Decision::Run(reason) }
    };
    let first_gate = usize::from(config.setup.is_some());
    let job = |gate: GateId| {
        let (decision, needs) = match gate {
            GateId::Gate(index) => (
                decide(index),
                (0..first_gate).chain(config.needs(index).iter().map(|need| first_gate + need)).collect(),
            ),
            GateId::Setup | GateId::Cleanup => (Decision::Run("part of every run".to_owned()), Vec::new()),
        };
        let label = Arc::new(Label { gate: config.name_of(gate).to_owned() });
        Job { gate, label, needs, decision, steps: Vec::new(), cleanup: Vec::new() }
    };
    Ok(config.gate_ids().map(job).collect())
}
