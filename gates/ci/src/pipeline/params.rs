//! Which params a pipeline takes, and where their values come from.

use std::collections::BTreeSet;

use gates_config::{Gate, Param, Templated};
use serde_json::Value;

use super::model::{ParamSource, PipelineParam};
use super::planner::Planner;
use super::request::Inputs;

/// A param's value as `-p` takes it.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl<'a> Planner<'a> {
    /// All params but those which only gates outside this workflow read.
    pub(super) fn params(&self, in_settings: &BTreeSet<&str>) -> Vec<PipelineParam<'a>> {
        let config = self.config;

        let own_gates = self.with_setup_and_cleanup(&self.selection.indices);
        let mut read_here = self.names_read_by(&own_gates);
        read_here.extend(self.names_read_outside_gates());
        read_here.extend(config.uses(config.ci.runs_on.iter().flat_map(Templated::exprs)));

        let all_gates: Vec<&Gate> = config.gates.iter().map(|gate| &gate.value).collect();
        let read_by_any_gate = self.names_read_by(&all_gates);

        let mut params = Vec::new();
        for param in self.all_params() {
            let name = param.name.as_str();
            let dotted = format!("params.{name}");
            let is_read_here = read_here.contains(&dotted)
                || read_here.contains("params")
                || in_settings.contains(name);

            if is_read_here || !read_by_any_gate.contains(&dotted) {
                params.push(param);
            } else {
                tracing::debug!("leaving out the param {name}: only other gates read it");
            }
        }
        params
    }

    /// The param that a dotted name such as `params.tag` stands for.
    pub(super) fn param_named(&self, dotted: &str) -> Option<PipelineParam<'a>> {
        let name = dotted.strip_prefix("params.")?;
        self.all_params().find(|param| param.name.value == name)
    }

    fn all_params(&self) -> impl Iterator<Item = PipelineParam<'a>> {
        let inputs = self.triggers.inputs;
        let declared = self.config.params.0.iter();

        declared.map(move |(name, definition)| PipelineParam {
            name,
            definition,
            source: source_of(definition, inputs),
        })
    }
}

/// On a trigger without inputs, a required param comes from the repository's variables.
fn source_of(param: &Param, inputs: Inputs) -> ParamSource {
    match (param.default(), inputs) {
        (Some(_), Inputs::Never) => ParamSource::Default,
        (Some(_), _) | (None, Inputs::Always) => ParamSource::Input,
        (None, Inputs::Never) => ParamSource::Variable,
        (None, Inputs::Sometimes) => ParamSource::InputOrVariable,
    }
}
