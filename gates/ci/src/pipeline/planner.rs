//! The context in which one pipeline is planned. The other files add their methods to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use gates_config::eval::Scope;
use gates_config::{Cell, Config, Gate, Templated};
use gates_host::Os;

use super::request::{ProviderProfile, Repository, Triggers};
use super::selection::Selection;

/// The template names whose values are known once the cell and the system are.
const FIXED_NAMES: [&str; 9] = [
    "os", "exe", "dll", "ci", "cell", "matrix", "vars", "range", "dict",
];

/// Whether a dotted name has one value in a given cell on a given system.
pub(super) fn is_fixed(name: &str) -> bool {
    FIXED_NAMES.contains(&first_part(name))
}

/// A dotted name up to its first dot.
pub(super) fn first_part(name: &str) -> &str {
    name.split_once('.').map_or(name, |(first, _)| first)
}

pub(super) struct Planner<'a> {
    pub config: &'a Config,
    pub selection: &'a Selection,
    pub repository: &'a Repository,
    pub provider: &'a ProviderProfile,
    pub triggers: &'a Triggers,
}

impl<'a> Planner<'a> {
    pub fn gate(&self, index: usize) -> &'a Gate {
        &self.config.gates[index].value
    }

    pub fn gates(&self, indices: &[usize]) -> Vec<&'a Gate> {
        indices.iter().map(|&index| self.gate(index)).collect()
    }

    /// `[setup]` and `[cleanup]` run in every job.
    pub fn with_setup_and_cleanup(&self, indices: &[usize]) -> Vec<&'a Gate> {
        let mut gates = self.gates(indices);
        gates.extend(self.config.setup.as_deref());
        gates.extend(self.config.cleanup.as_deref());
        gates
    }

    pub fn scope_in(&self, cell: Option<&Arc<Cell>>, os: Os) -> Scope {
        let scope = self.selection.scope.in_cell(cell);
        scope.with_facts(|facts| facts.os = os)
    }

    /// The names that the gates' templates read.
    pub fn names_read_by(&self, gates: &[&Gate]) -> BTreeSet<String> {
        gates
            .iter()
            .flat_map(|gate| self.config.template_uses_of(gate, gate.all_steps()))
            .collect()
    }

    /// The names that `jobs`, `[tools]` and `[cache]` read.
    pub fn names_read_outside_gates(&self) -> BTreeSet<String> {
        let config = self.config;

        let mut exprs = config.cache.keys().exprs();
        exprs.extend(config.jobs.iter().flat_map(Templated::exprs));
        exprs.extend(config.tools.values().flat_map(|tool| tool.exprs()));

        config.uses(exprs)
    }

    /// Whether a template has one value in a given cell on a given system.
    pub fn has_fixed_value(&self, value: &Templated) -> bool {
        let names = self.config.uses(value.exprs());
        names.iter().all(|name| is_fixed(name))
    }
}
