//! What a gate's result depends on, apart from files: its text, and the values that the text reads.

use std::collections::BTreeMap;
use std::fmt;

use super::names::{self, Found, InKey, Query, Reference};
use super::scope::Scope;
use crate::model::{Action, Gate, GateId, Span};
use gates_host::{compilers, hash};

/// One thing that goes into a gate's key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    KeyRules,
    System,
    GateText,
    SharedEnv,
    /// A name that a template reads, such as `params.tag`.
    Name(String),
    ToolVersion(String),
    /// The content of a program that a step names.
    Program(String),
    Compiler(String),
    Image,
    /// Which files and stages its `pre-commit` steps check.
    HookFiles,
    Sources,
    /// The files that it has read beside its sources.
    Reads,
    /// These three stand for a gate that is needed.
    OutputsOf(String),
    InputsOf(String),
    TreeOf(String),
}

impl Input {
    /// What keys and stored states call it. Changing one of these changes every key that holds it.
    pub fn id(&self) -> String {
        match self {
            Input::KeyRules => "rules".to_owned(),
            Input::Program(name) => format!("the program {name}"),
            Input::Compiler(name) => format!("the compiler {name}"),
            Input::HookFiles => "hook files".to_owned(),
            Input::Reads => "reads".to_owned(),
            Input::System => "the system".to_owned(),
            Input::GateText => "the gate's steps and keys".to_owned(),
            Input::SharedEnv => "[env]".to_owned(),
            Input::Name(name) => name.clone(),
            Input::ToolVersion(tool) => format!("the version of {tool}"),
            Input::Image => "the container's image".to_owned(),
            Input::Sources => "the sources".to_owned(),
            Input::OutputsOf(gate) => format!("the outputs of {gate}"),
            Input::InputsOf(gate) => format!("the inputs of {gate}"),
            Input::TreeOf(gate) => format!("the whole tree (for lack of `sources`) of {gate}"),
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Input::KeyRules => f.write_str("xtask's way of making keys"),
            Input::Program(name) => write!(f, "the program {name}"),
            Input::Compiler(name) => write!(f, "the compiler {name}"),
            Input::HookFiles => f.write_str("what the hooks check"),
            Input::Reads => f.write_str("what it reads"),
            Input::System => f.write_str("the system"),
            Input::GateText => f.write_str("the gate's steps and keys"),
            Input::SharedEnv => f.write_str("[env]"),
            Input::Name(name) => f.write_str(name),
            Input::ToolVersion(tool) => write!(f, "the version of {tool}"),
            Input::Image => f.write_str("the container's image"),
            Input::Sources => f.write_str("the sources"),
            Input::OutputsOf(gate) => write!(f, "the outputs of {gate}"),
            Input::InputsOf(gate) => write!(f, "the inputs of {gate}"),
            Input::TreeOf(gate) => write!(f, "the whole tree (since {gate} has no `sources`)"),
        }
    }
}

/// Each input with a hash of its value. No value is stored, so no secret can be.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs(pub BTreeMap<Input, String>);

impl Inputs {
    fn add(&mut self, input: Input, value: &str) {
        self.0.insert(input, hash::short(value.as_bytes()));
    }

    /// As they are hashed and stored.
    pub fn by_id(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .map(|(input, hash)| (input.id(), hash.clone()))
            .collect()
    }
}

/// It can decide which library `bundle` copies.
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

impl Scope {
    /// `self` is the run's scope, in the gate's cell.
    pub fn inputs(&self, id: GateId) -> Inputs {
        let config = &self.config;
        let facts = self.facts();
        let gate = config.gate(id);
        let mut inputs = Inputs::default();
        inputs.add(
            Input::System,
            &format!("{} {}", facts.os.name(), facts.arch),
        );
        inputs.add(Input::GateText, config.written().gate(id));
        inputs.add(Input::SharedEnv, &config.written().env);
        for name in compilers::build_variables().filter(|name| self.env().get(name).is_some()) {
            inputs.add(
                Input::Name(format!("env.{name}")),
                &names::variable_in_key(self, name),
            );
        }

        if gate.runs_pre_commit()
            && let Some(skipped) = self.env().text("SKIP")
        {
            inputs.add(Input::Name("env.SKIP".to_owned()), skipped);
        }

        if gate
            .all_steps()
            .any(|step| matches!(step.action, Action::Bundle(_)))
            && self.env().get(LIBRARY_PATH).is_some()
        {
            inputs.add(
                Input::Name(format!("env.{LIBRARY_PATH}")),
                &names::variable_in_key(self, LIBRARY_PATH),
            );
        }

        for name in config.tools_of(gate) {
            if let Some(tool) = self.found_tools().tools.get(name) {
                inputs.add(
                    Input::ToolVersion(name.to_owned()),
                    tool.version.as_deref().unwrap_or_default(),
                );
            }
        }

        let mut used = config.uses_of(gate, gate.steps.iter().chain(&gate.cleanup));

        // A pass on one kind of GPU says nothing of another.
        if gate.leases_gpus() {
            used.insert("gpu".to_owned());
        }

        for dotted in used {
            for reference in names::references(&dotted, self) {
                if let Some(text) = self.text_in_key(&reference, gate) {
                    inputs.add(Input::Name(reference.name()), &text);
                }
            }
        }
        inputs
    }

    fn text_in_key(&self, reference: &Reference, gate: &Gate) -> Option<String> {
        let key = reference.key.as_deref().unwrap_or_default();
        let query = Query {
            scope: self,
            name: &reference.name(),
            key,
            span: &Span::WHOLE_CONFIG,
            in_condition: false,
        };
        let json = || match (reference.row.lookup)(&query) {
            Found::Value(value) | Found::Assembled(value, _) => serde_json::json!(value),
            Found::Template(_) | Found::Unset(_) | Found::Error(_) | Found::Builtin => {
                serde_json::Value::Null
            }
        };

        match reference.row.in_key {
            InKey::Text => match json() {
                serde_json::Value::String(text) => Some(text),
                other => Some(other.to_string()),
            },
            InKey::Json => Some(json().to_string()),
            InKey::By(text) => text(&query, gate),
            InKey::Never => None,
        }
    }
}
