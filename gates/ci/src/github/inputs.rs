//! A workflow's `on`, with the params as its inputs and the secrets that a caller may pass.

use std::collections::BTreeSet;

use gates_config::eval::param_variable;
use gates_config::{ParamType, Problem};

use super::events::has_inputs;
use super::expression::{inert, literal};
use super::generator::Generator;
use super::secrets::JOB_TOKEN;
use crate::pipeline::events::{BY_HAND, CALLED};
use crate::pipeline::{ParamSource, PipelineParam, text_of};
use crate::yaml::{Table, Value};

const MAX_INPUTS: usize = 25;

#[derive(Clone, Copy, PartialEq)]
enum InputType {
    Boolean,
    Number,
    Choice,
    String,
}

impl InputType {
    fn of(param: &PipelineParam, event: &str) -> InputType {
        // A menu cannot have an empty entry.
        let choices = param.definition.choices();
        let fits_a_menu = choices.is_some_and(|all| all.iter().all(|choice| !choice.is_empty()));

        match (param.definition.kind(), event) {
            (ParamType::Bool, _) => InputType::Boolean,
            (ParamType::Int, CALLED) => InputType::Number,
            (ParamType::String | ParamType::Int, BY_HAND) if fits_a_menu => InputType::Choice,
            _ => InputType::String,
        }
    }

    fn name(self) -> &'static str {
        match self {
            InputType::Boolean => "boolean",
            InputType::Number => "number",
            InputType::Choice => "choice",
            InputType::String => "string",
        }
    }
}

impl Generator<'_> {
    pub(super) fn on(&self) -> Result<Table, Problem> {
        let mut on = Table::default();

        for (event, settings) in self.events.iter() {
            let mut settings = settings.clone();
            if let Value::Table(table) = &mut settings {
                if has_inputs(event) {
                    self.add_inputs(table, event)?;
                }
                if event == CALLED {
                    self.add_secrets(table);
                }
                if table.is_empty() {
                    settings = Value::Null;
                }
            }

            on.set(event, settings);
        }
        Ok(on)
    }

    /// An input that the user has written stays as it is.
    fn add_inputs(&self, settings: &mut Table, event: &str) -> Result<(), Problem> {
        let mut inputs = settings.table("inputs").cloned().unwrap_or_default();

        for param in &self.pipeline.params {
            if inputs.get(param.name).is_none() {
                inputs.set(param.name, input(param, event));
            }

            if event == BY_HAND && inputs.0.len() > MAX_INPUTS {
                let message = format!("a GitHub workflow takes at most {MAX_INPUTS} inputs");
                return Err(Problem::new(
                    &param.name.span,
                    message,
                    "make some params [vars]",
                ));
            }
        }

        if !inputs.is_empty() {
            settings.set("inputs", inputs);
        }
        Ok(())
    }

    /// Declares each secret that the workflow reads, so that a caller can pass it.
    fn add_secrets(&self, settings: &mut Table) {
        let mut read = BTreeSet::from_iter(self.settings.secrets().into_iter().map(str::to_owned));
        for secret in self
            .pipeline
            .jobs
            .iter()
            .flat_map(|job| job.secrets.values())
        {
            read.insert(secret.name.clone());
            read.extend(self.read_only_secret(&secret.name));
        }

        let mut declared = settings.table("secrets").cloned().unwrap_or_default();
        for name in &read {
            if name != JOB_TOKEN && declared.get(name).is_none() {
                declared.set(name, Table::default().with("required", false));
            }
        }

        if !declared.is_empty() {
            settings.set("secrets", declared);
        }
    }
}

/// The expression for what the run was given for a param, which is empty where the default is to
/// count. `None` if no run can be given anything.
pub fn given_value(param: &PipelineParam) -> Option<String> {
    match param.source {
        ParamSource::Default => None,
        ParamSource::Input => Some(input_value(param)),
        ParamSource::Variable => Some(variable_value(param)),
        ParamSource::InputOrVariable => Some(format!(
            "{} || {}",
            input_as_text(param),
            variable_value(param)
        )),
    }
}

/// The expression for a param's value, as text.
pub fn param_as_text(param: &PipelineParam) -> String {
    let mut alternatives = Vec::new();
    match param.source {
        ParamSource::Input => alternatives.push(input_as_text(param)),
        _ => alternatives.extend(given_value(param)),
    }

    if let Some(default) = param.definition.default() {
        alternatives.push(literal(&text_of(&default)));
    }
    alternatives.join(" || ")
}

fn input_value(param: &PipelineParam) -> String {
    format!("inputs.{}", param.name.value)
}

fn variable_value(param: &PipelineParam) -> String {
    format!("vars.{}", param_variable(param.name))
}

/// `||` would take a `false` or a 0 for a missing input, so those types are made text first.
fn input_as_text(param: &PipelineParam) -> String {
    let input = input_value(param);
    match param.definition.kind() {
        ParamType::Bool | ParamType::Int => format!("format('{{0}}', {input})"),
        ParamType::String | ParamType::List => input,
    }
}

fn input(param: &PipelineParam, event: &str) -> Table {
    let definition = param.definition;
    let kind = InputType::of(param, event);
    let description = definition.help.as_deref().unwrap_or(param.name);
    let mut input = Table::default()
        .with("description", inert(description))
        .with("type", kind.name());

    match definition.default() {
        None => input.set("required", true),
        Some(serde_json::Value::Bool(value)) => input.set("default", value),
        Some(value) => match value.as_i64() {
            Some(number) if kind == InputType::Number => input.set("default", number),
            _ => input.set("default", text_of(&value)),
        },
    }

    if kind == InputType::Choice
        && let Some(choices) = definition.choices()
    {
        let options: Vec<String> = choices.iter().map(|choice| inert(choice)).collect();
        input.set("options", options);
    }
    input
}
