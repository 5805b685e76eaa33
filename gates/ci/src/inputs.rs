//! Params as a workflow's inputs, and the secrets that a caller may pass.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Generator;
use super::expression::{inert, string};
use super::triggers::{BY_HAND, CALLED};
use super::yaml::{self, Table, Yaml};
use gates_config::eval::param_variable;
use gates_config::{Gate, Param, ParamType, Problem, Spanned, Templated};

const MOST_INPUTS: usize = 25;

/// A value as `-p` takes it.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl<'a> Generator<'a> {
    /// All but those which only gates outside this workflow read.
    pub(super) fn params(&self) -> Vec<(&'a Spanned<String>, &'a Param)> {
        let config = self.config;
        let read_by = |gates: Vec<&Gate>| -> BTreeSet<String> {
            gates
                .into_iter()
                .flat_map(|gate| config.template_uses_of(gate, gate.all_steps()))
                .collect()
        };

        let mut here = read_by(self.with_setup_and_cleanup(&self.selected));
        here.extend(self.read_outside_gates());
        here.extend(config.uses(config.ci.runs_on.iter().flat_map(Templated::exprs)));
        let anywhere = read_by(config.gates.iter().map(|gate| &gate.value).collect());
        let passed_through = self.passthrough_text();
        let is_wanted = |name: &str| {
            let used = format!("params.{name}");
            here.contains(&used)
                || here.contains("params")
                || !anywhere.contains(&used)
                || passed_through.contains(&format!("inputs.{name}"))
        };

        config
            .params
            .0
            .iter()
            .filter(|(name, _)| is_wanted(name))
            .map(|(name, param)| (name, param))
            .collect()
    }

    /// The names that `jobs`, `[tools]` and `[cache]` read.
    pub(super) fn read_outside_gates(&self) -> BTreeSet<String> {
        let (config, cache) = (self.config, &self.config.cache);
        let values = cache
            .values()
            .into_iter()
            .map(|(value, _)| value)
            .chain(&config.jobs);
        let mut exprs = Vec::from_iter(values.flat_map(Templated::exprs));
        exprs.extend(config.tools.values().flat_map(|tool| tool.exprs()));
        exprs.extend(cache.cuda.iter().flat_map(|condition| condition.exprs()));
        exprs.extend(cache.remote.iter().flat_map(|remote| remote.exprs()));
        config.uses(exprs)
    }

    /// The text of the keys that are GitHub's own, to search for what their expressions read.
    pub(super) fn passthrough_text(&self) -> String {
        let keys = self.keys;
        let of_gates = self
            .gates(&self.selected)
            .into_iter()
            .flat_map(|gate| &gate.environment);
        let values = keys
            .concurrency
            .iter()
            .chain(&keys.environment)
            .chain(of_gates);
        let mut parts = Vec::from_iter(values.map(|value| Yaml::from(&value.value)));
        let steps = keys
            .before
            .iter()
            .chain(&keys.after)
            .map(|step| &step.value);
        parts.extend(
            steps
                .chain([&keys.checkout])
                .map(|table| Yaml::Table(table.into())),
        );
        parts.extend(keys.condition.as_deref().map(Yaml::from));
        yaml::json(&Yaml::List(parts))
    }

    /// The expression for what the run was given for a param. It is empty where the default is to count.
    pub(super) fn given(&self, name: &str, param: &Param) -> Option<String> {
        let input = format!("inputs.{name}");

        // An event without inputs takes a required param from the repository's variables.
        let variable = format!("vars.{}", param_variable(name));
        if param.default().is_some() || self.triggers.always_has_inputs() {
            return self.triggers.has_inputs().then_some(input);
        }
        if !self.triggers.has_inputs() {
            return Some(variable);
        }

        Some(format!("{} || {variable}", as_text(&input, param)))
    }

    /// The expression for a param's value, as text.
    pub(super) fn value_of(&self, name: &str, param: &Param) -> String {
        let default = param.default().map(|default| string(&text_of(&default)));
        match (self.given(name, param), default) {
            (Some(given), Some(default)) => format!("{} || {default}", as_text(&given, param)),
            (Some(given), None) if self.triggers.always_has_inputs() => as_text(&given, param),
            (given, default) => given.or(default).unwrap_or_default(),
        }
    }

    /// The value of `on`. `secrets` are those that the jobs read.
    pub(super) fn on(&self, secrets: &BTreeSet<String>) -> Result<Table, Problem> {
        let mut on = Table::default();
        for event in self.triggers.events() {
            let mut settings = self.triggers.settings(event);
            if let (Yaml::Table(settings), BY_HAND | CALLED) = (&mut settings, event) {
                settings
                    .set_unless_empty("inputs", self.inputs(event, written(settings, "inputs"))?);
            }

            if let (Yaml::Table(settings), CALLED) = (&mut settings, event) {
                let mut declared = written(settings, "secrets");
                for name in secrets.iter().filter(|name| *name != "GITHUB_TOKEN") {
                    if declared.get(name).is_none() {
                        declared.set(name, Table::default().with("required", false));
                    }
                }

                settings.set_unless_empty("secrets", declared);
            }

            on.set(
                event,
                if settings == Yaml::Table(Table::default()) {
                    Yaml::Null
                } else {
                    settings
                },
            );
        }
        Ok(on)
    }

    /// An input that the user has written stays as it is.
    fn inputs(&self, event: &str, mut inputs: Table) -> Result<Table, Problem> {
        for (name, param) in self.params() {
            if inputs.get(name).is_none() {
                inputs.set(name, input(event, name, param));
            }
            if event == BY_HAND && inputs.0.len() > MOST_INPUTS {
                let message = format!("a GitHub workflow takes at most {MOST_INPUTS} inputs");
                return Err(Problem::new(&name.span, message, "make some params [vars]"));
            }
        }
        Ok(inputs)
    }
}

/// To `||`, a `false` and a 0 are as good as missing.
fn as_text(input: &str, param: &Param) -> String {
    match param.kind() {
        ParamType::Bool | ParamType::Int => format!("format('{{0}}', {input})"),
        ParamType::String | ParamType::List => input.to_owned(),
    }
}

fn written(settings: &Table, key: &str) -> Table {
    match settings.get(key) {
        Some(Yaml::Table(table)) => table.clone(),
        _ => Table::default(),
    }
}

fn input(event: &str, name: &str, param: &Param) -> Table {
    // A menu cannot have an empty entry.
    let fits_a_menu = param
        .choices()
        .is_some_and(|choices| !choices.iter().any(|choice| choice.is_empty()));
    let kind = match (param.kind(), event) {
        (ParamType::Bool, _) => "boolean",
        (ParamType::Int, CALLED) => "number",
        (ParamType::String | ParamType::Int, BY_HAND) if fits_a_menu => "choice",
        _ => "string",
    };

    let mut input =
        Table::default().with("description", inert(param.help.as_deref().unwrap_or(name)));
    input.set("type", kind);
    match param.default() {
        None => input.set("required", true),
        Some(Value::Bool(value)) => input.set("default", value),
        Some(value) if kind == "number" => input.set_if_some("default", value.as_i64()),
        Some(value) => input.set("default", text_of(&value)),
    }

    if let ("choice", Some(choices)) = (kind, param.choices()) {
        input.set(
            "options",
            Vec::from_iter(choices.iter().map(|choice| inert(choice))),
        );
    }
    input
}
