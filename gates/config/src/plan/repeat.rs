//! The command line that repeats the failed part of a run on another machine.

use serde_json::Value;

use super::{Job, Plan};
use crate::model::GateId;
use crate::syntax::quote;

impl Plan {
    /// It has the params and the event, since CI passes those in variables. `None` for a command other than `xtask gate`.
    pub fn command_to_repeat(&self, failed: &[&Job]) -> Option<String> {
        let mut words = vec!["xtask".to_owned(), "gate".to_owned()];
        let mut gates = Vec::from_iter(
            failed
                .iter()
                .copied()
                .filter(|job| matches!(job.gate, GateId::Gate(_))),
        );
        if gates.is_empty() {
            gates.extend(
                self.jobs
                    .iter()
                    .filter(|job| job.runs() && matches!(job.gate, GateId::Gate(_))),
            );
        }

        for name in self
            .config
            .gate_names()
            .filter(|name| gates.iter().any(|job| job.label.gate == *name))
        {
            words.push(name.to_owned());
        }

        let mut cells = Vec::from_iter(gates.iter().filter_map(|job| job.label.cell.clone()));
        cells.dedup();
        for cell in cells {
            words.extend(["--cell".to_owned(), cell]);
        }

        for (name, value) in self.scope.values.params.iter() {
            if self
                .config
                .params
                .get(name)
                .and_then(|param| param.default())
                .as_ref()
                != Some(value)
            {
                let text = if let Value::String(text) = value {
                    text.clone()
                } else {
                    value.to_string()
                };
                words.extend(["-p".to_owned(), format!("{name}={text}")]);
            }
        }

        if self.config.may_use("event") {
            words.extend(["--event".to_owned(), self.scope.facts().event.clone()]);
        }

        words.extend(self.flags_to_repeat.clone()?);
        if gates
            .iter()
            .any(|job| self.config.takes_args(self.gate(job)))
            && !self.scope.facts().args.is_empty()
        {
            words.push("--".to_owned());
            words.extend(self.scope.facts().args.iter().cloned());
        }

        let variables = if self.config.may_use("ci") {
            "CI=true "
        } else {
            ""
        };

        Some(format!(
            "{variables}{}",
            Vec::from_iter(words.iter().map(|word| quote(word))).join(" ")
        ))
    }
}
