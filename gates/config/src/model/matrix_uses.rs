//! What depends on the matrix: which of its keys a gate, a name or a tool reads.

use std::collections::BTreeSet;

use gates_host::compilers::TOOLKIT_VARIABLES;

use super::{Cell, Config, DottedName, Span, Tool};
use crate::syntax::expr::Expr;

impl Config {
    /// The matrix's keys that the gate reads, or its tools, or a gate that it builds on. `None` if
    /// they read the cell as a whole.
    pub(crate) fn matrix_keys_behind(&self, index: usize) -> Option<BTreeSet<String>> {
        let mut gates = Vec::from_iter(self.needs(index).ones().map(|need| &self.gates[need]));
        gates.retain(|need| !need.only_checks() && !need.once);
        gates.push(&self.gates[index]);

        let mut names = BTreeSet::new();
        for gate in gates {
            names.extend(self.template_uses_of(gate, gate.all_steps()));
            let tools = self.tools_of(gate).filter_map(|name| self.tools.get(name));
            names.extend(self.uses(tools.flat_map(Tool::exprs)));
        }

        let mut keys = BTreeSet::new();
        for name in names.iter().flat_map(|name| self.matrix_names_behind(name)) {
            keys.insert(DottedName::of(&name).key?.to_owned());
        }
        Some(keys)
    }

    /// The names of the matrix on which a dotted name depends.
    pub(crate) fn matrix_names_behind(&self, name: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::from([name.to_owned()]);

        // The facts about the toolkit follow the cell if the choice of toolkit does.
        if DottedName::of(name).first == "cuda"
            && let Some(cuda) = self.tools.get("cuda")
        {
            names = self.uses(cuda.exprs());
        }

        names.retain(|name| is_of_matrix(name));
        names
    }

    /// Whether a dotted name has no value in this cell, or outside the cells.
    pub(crate) fn is_missing_in(&self, cell: Option<&Cell>, name: &str) -> bool {
        self.matrix_names_behind(name).iter().any(|name| {
            let key = DottedName::of(name).key;
            cell.is_none_or(|cell| key.is_some_and(|key| cell.hidden.contains(key)))
        })
    }

    /// Whether the expressions read anything that has no value in this cell, or outside the cells.
    pub fn needs_missing_axis<'a>(
        &self,
        cell: Option<&Cell>,
        exprs: impl IntoIterator<Item = (&'a Expr, &'a Span)>,
    ) -> bool {
        if cell.is_some_and(|cell| cell.hidden.is_empty()) {
            return false;
        }

        let names = self.uses(exprs);
        names.iter().any(|name| self.is_missing_in(cell, name))
    }

    /// Whether the expressions read anything that has a value only in a cell of the matrix.
    pub fn reads_cell<'a>(&self, exprs: impl IntoIterator<Item = (&'a Expr, &'a Span)>) -> bool {
        self.needs_missing_axis(None, exprs)
    }

    /// Whether a tool's entry reads what this cell lacks, or what only cells have. There is then no
    /// such tool.
    pub fn tool_needs_missing_axis(&self, cell: Option<&Cell>, name: &str) -> bool {
        self.tools
            .get(name)
            .is_some_and(|tool| self.needs_missing_axis(cell, tool.exprs()))
    }

    /// Whether the cells may each find another program for a tool.
    pub fn tool_differs_by_cell(&self, name: &str) -> bool {
        if self.tool_needs_missing_axis(None, name) {
            return true;
        }

        for (variable, value) in self.env.iter() {
            if guides_search_for(name, variable) && self.reads_cell(value.exprs()) {
                return true;
            }
        }

        // The toolkit limits which versions of MSVC will do.
        name == "msvc" && self.tool_differs_by_cell("cuda")
    }
}

fn is_of_matrix(name: &str) -> bool {
    matches!(DottedName::of(name).first, "cell" | "matrix")
}

/// Whether a variable says where a tool is looked for.
fn guides_search_for(tool: &str, variable: &str) -> bool {
    variable == "PATH" || (tool == "cuda" && TOOLKIT_VARIABLES.contains(&variable))
}
