//! What a gate's result depends on, apart from files: its text, and the values that the text
//! reads.

use std::collections::BTreeMap;
use std::fmt;

use gates_host::{compilers, hash};
use serde_json::Value;

use super::names::{self, Found, InKey, Query, Reference};
use super::scope::Scope;
use crate::model::{Action, Gate, GateId, Span};

/// One thing that goes into a gate's key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    /// The version of xtask's way of making keys.
    KeyRules,
    /// The operating system and the processor.
    System,
    /// The gate's table, as it is written.
    GateText,
    /// `[env]`, as it is written.
    SharedEnv,
    /// A name that a template reads, such as `params.tag`.
    Name(String),
    ToolVersion(String),
    /// The content of a program that a step names.
    Program(String),
    Compiler(String),
    Image,
    /// Which files and stages the gate's `pre-commit` steps check.
    HookFiles,
    Sources,
    /// The files that the gate has read beside its sources.
    Reads,
    /// A needed gate, by its `outputs`.
    OutputsOf(String),
    /// A needed gate that has no `outputs`, by its own inputs.
    InputsOf(String),
    /// The whole tree, for a needed gate that has no `sources`.
    TreeOf(String),
}

impl Input {
    /// What keys and stored states call the input. A new wording changes every key that holds it.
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

    /// The hashes under the inputs' ids, as they are hashed and stored.
    pub fn by_id(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .map(|(input, hash)| (input.id(), hash.clone()))
            .collect()
    }
}

/// This variable can decide which library `bundle` copies.
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

impl Scope {
    /// The inputs of a gate that the config gives. `self` is the run's scope, in the gate's cell.
    pub fn inputs(&self, id: GateId) -> Inputs {
        let facts = self.facts();
        let written = self.config.written();
        let gate = self.config.gate(id);

        let mut inputs = Inputs::default();
        inputs.add(
            Input::System,
            &format!("{} {}", facts.os.name(), facts.arch),
        );
        inputs.add(Input::GateText, written.gate(id));
        inputs.add(Input::SharedEnv, &written.env);

        self.add_inherited_variables(gate, &mut inputs);
        self.add_tool_versions(gate, &mut inputs);
        self.add_names_read(gate, &mut inputs);

        inputs
    }

    /// The variables that change a result though no template names them.
    fn add_inherited_variables(&self, gate: &Gate, inputs: &mut Inputs) {
        let mut variables = Vec::from_iter(compilers::build_variables());
        if gate
            .all_steps()
            .any(|step| matches!(step.action, Action::Bundle(_)))
        {
            variables.push(LIBRARY_PATH);
        }

        for name in variables {
            if self.env().get(name).is_some() {
                let value = names::variable_in_key(self, name);
                inputs.add(Input::Name(format!("env.{name}")), &value);
            }
        }

        if gate.runs_pre_commit()
            && let Some(skipped) = self.env().text("SKIP")
        {
            inputs.add(Input::Name("env.SKIP".to_owned()), skipped);
        }
    }

    fn add_tool_versions(&self, gate: &Gate, inputs: &mut Inputs) {
        for name in self.config.tools_of(gate) {
            if let Some(tool) = self.found_tools().tools.get(name) {
                let version = tool.version.as_deref().unwrap_or_default();
                inputs.add(Input::ToolVersion(name.to_owned()), version);
            }
        }
    }

    /// The values that the declared keys of the gate, of its steps and of `[env]` read.
    fn add_names_read(&self, gate: &Gate, inputs: &mut Inputs) {
        let mut used = self
            .config
            .uses_of(gate, gate.steps.iter().chain(&gate.cleanup));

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
    }

    fn text_in_key(&self, reference: &Reference, gate: &Gate) -> Option<String> {
        let query = Query {
            scope: self,
            name: &reference.name(),
            key: reference.key.as_deref().unwrap_or_default(),
            span: &Span::WHOLE_CONFIG,
            in_condition: false,
        };

        match reference.row.in_key {
            InKey::Text => match as_json(reference, &query) {
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            },
            InKey::Json => Some(as_json(reference, &query).to_string()),
            InKey::By(text) => text(&query, gate),
            InKey::Never => None,
        }
    }
}

/// Null for a name without a value.
fn as_json(reference: &Reference, query: &Query) -> Value {
    match (reference.row.lookup)(query) {
        Found::Value(value) | Found::Assembled(value, _) => serde_json::json!(value),
        Found::Template(_) | Found::Unset(_) | Found::Error(_) | Found::Builtin => Value::Null,
    }
}
