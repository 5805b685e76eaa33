//! What a gate's result depends on, apart from files: its text, and the values that the text
//! reads.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt;

use gates_host::env::Env;
use gates_host::{Os, compilers, files, hash};
use serde_json::Value;

use super::inherited::{self, Counts};
use super::names::{self, Found, InKey, Query, Reference};
use super::scope::Scope;
use crate::model::{Action, Config, Gate, GateId, Span, Step};
use crate::syntax::is_identifier;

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
    /// A name that a template reads, such as `params.tag`, or an inherited variable.
    Name(String),
    ToolVersion(String),
    /// The content of a tool's program. Unlike its version, every run knows this.
    Tool(String),
    /// The content of a program that a step names.
    Program(String),
    Compiler(String),
    SystemPackages,
    CondaPackages,
    PythonPackages,
    /// The programs in the folders of PATH that the system's packages do not cover.
    PathPrograms,
    Image,
    /// Which files and stages the gate's `pre-commit` steps check.
    HookFiles,
    /// The remote and the references of a push.
    Destination,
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
            Input::Tool(name) => format!("the tool {name}"),
            Input::SystemPackages => "a system package".to_owned(),
            Input::CondaPackages => "a conda package".to_owned(),
            Input::PythonPackages => "a Python package".to_owned(),
            Input::PathPrograms => "a program on PATH".to_owned(),
            Input::HookFiles => "hook files".to_owned(),
            Input::Destination => "the push's destination".to_owned(),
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

/// To reword a message, add an arm here and leave the id as it is.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Input::KeyRules => f.write_str("xtask's way of making keys"),
            Input::HookFiles => f.write_str("what the hooks check"),
            Input::Reads => f.write_str("what it reads"),
            Input::TreeOf(gate) => write!(f, "the whole tree (since {gate} has no `sources`)"),
            _ => f.write_str(&self.id()),
        }
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

/// Each input with a hash of its value. No value is stored, so no secret can be.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs(pub BTreeMap<Input, String>);

impl Inputs {
    fn add(&mut self, input: Input, value: &str) {
        self.0.insert(input, hash::short(value.as_bytes()));
    }

    pub fn extend(&mut self, others: &Inputs) {
        self.0.extend(others.0.clone());
    }

    /// The hashes under the inputs' ids, as they are hashed and stored.
    pub fn by_id(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .map(|(input, hash)| (input.id(), hash.clone()))
            .collect()
    }
}

/// What the config and the environment give of a gate's inputs.
#[derive(Debug, PartialEq)]
pub struct GateInputs {
    /// All that can change its verdict.
    pub key: Inputs,
    /// All that can change what it builds. `hermetic` leaves nothing out of this.
    pub recipe: Inputs,
}

/// This variable can decide which library `bundle` copies.
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Stands for the root in a variable's value.
const ROOT: &str = "{{ root }}";

fn variable(name: &str) -> Input {
    Input::Name(format!("env.{name}"))
}

impl Scope {
    /// `self` is the run's scope, in the gate's cell.
    pub fn inputs(&self, id: GateId) -> GateInputs {
        let facts = self.facts();
        let written = self.config.written();
        let gate = self.config.gate(id);

        let mut key = Inputs::default();
        key.add(
            Input::System,
            &format!("{} {}", facts.os.name(), facts.arch),
        );
        key.add(Input::SharedEnv, &written.env);
        self.add_build_variables(gate, &mut key);
        self.add_shipped_secrets(gate, &mut key);
        let mut recipe = key.clone();

        // A container gets only the variables that the config declares.
        if gate.container.is_none() {
            let inherited = self.variables_in_key(self.env(), |_| true);
            recipe.extend(&inherited);
            if self.config.counts_host(id) {
                key.extend(&inherited);
            }
        }

        recipe.add(Input::GateText, self.config.build_text(id));
        self.add_names(self.config.build_uses_of(gate), gate, &mut recipe);

        key.add(Input::GateText, written.gate(id));
        self.add_names(self.config.uses_of(gate, gate.all_steps()), gate, &mut key);
        self.add_tool_versions(gate, &mut key);

        if gate.runs_pre_commit()
            && let Some(skipped) = self.env().text("SKIP")
        {
            key.add(variable("SKIP"), skipped);
        }

        GateInputs { key, recipe }
    }

    /// One input for each wanted variable of `env`, less those of the terminal, the login and the
    /// CI job.
    pub fn variables_in_key(&self, env: &Env, is_wanted: impl Fn(&str) -> bool) -> Inputs {
        let mut inputs = Inputs::default();
        for (name, value) in env.iter() {
            let name = inherited::name_in_key(name);
            if !is_wanted(&name) {
                continue;
            }

            let counts = if self.config.ships(&name) {
                Counts::ByValue
            } else {
                inherited::counts(&name, env)
            };
            match counts {
                Counts::ByValue => inputs.add(variable(&name), &self.without_root(value)),
                Counts::IfSet if !value.is_empty() => inputs.add(variable(&name), "set"),
                Counts::IfSet | Counts::Never => {}
            }
        }
        inputs
    }

    /// The words of the steps' scripts that may be variables, in whatever language: those that are
    /// set, and those in capitals.
    pub fn variables_in_scripts<'s>(&self, steps: impl Iterator<Item = &'s Step>) -> Vec<&'s str> {
        let mut names = Vec::new();
        for step in steps.flat_map(Step::with_nested) {
            if let Action::Script { text, .. } = &step.action
                && let Some(text) = text.on(self.facts().os)
            {
                names.extend(words_of(text));
            }
        }

        names.retain(|name| {
            let may_be_one = self.env().get(name).is_some() || !name.contains(char::is_lowercase);
            is_identifier(name) && may_be_one
        });
        names
    }

    /// Whether the gate's build-changing text has a word that `is_wanted`.
    pub fn mentions(&self, id: GateId, is_wanted: impl Fn(&str) -> bool) -> bool {
        // In JSON, the letter of an escape sticks to the word after it.
        let text = self.config.build_text(id);
        let text = text.replace("\\n", " ").replace("\\t", " ");

        words_of(&text).any(is_wanted)
    }

    /// A variable's value with the root taken out, since a snapshot and a checkout, or two
    /// checkouts, must agree on a path that lies inside each.
    pub(super) fn without_root(&self, value: &OsStr) -> String {
        let mut text = value.to_string_lossy().into_owned();

        // The snapshot comes first, since it may lie inside the checkout.
        for root in [self.root(), self.checkout()] {
            let root = files::slashed(root);
            text = replace_folder(&text, &root);
            if Os::HERE == Os::Windows {
                text = replace_folder(&text, &root.replace('/', "\\"));
            }
        }
        text
    }

    /// The variables that count even for a `hermetic` gate, though no template names them.
    fn add_build_variables(&self, gate: &Gate, inputs: &mut Inputs) {
        let mut variables = Vec::from_iter(compilers::build_variables());
        if gate.bundles() {
            variables.push(LIBRARY_PATH);
        }

        for name in variables {
            if self.env().get(name).is_some() {
                inputs.add(variable(name), &names::variable_in_key(self, name));
            }
        }
    }

    /// A secret that is built into the product must be built in again when it changes. All who get
    /// the product have it, so its hash gives nothing away.
    fn add_shipped_secrets(&self, gate: &Gate, inputs: &mut Inputs) {
        for name in &gate.secrets {
            if self.config.ships(name)
                && let Some(value) = self.secrets().get(name.as_str())
            {
                let input = Input::Name(format!("the value of {}", name.value));
                inputs.add(input, &value.to_string_lossy());
            }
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

    /// The values of the names that the gate reads.
    fn add_names(&self, mut used: BTreeSet<String>, gate: &Gate, inputs: &mut Inputs) {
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

impl Config {
    fn ships(&self, variable: &str) -> bool {
        self.shipped_secrets
            .iter()
            .any(|name| name.value == variable)
    }

    /// Whether the host's variables and packages count in a gate's key. `[setup]` and `[cleanup]`
    /// are part of every gate's key or pass, those of the `hermetic` ones too.
    pub fn counts_host(&self, id: GateId) -> bool {
        matches!(id, GateId::Gate(_)) && !self.gate(id).is_hermetic()
    }
}

/// Puts [`ROOT`] in for `folder`, but not where a longer name only starts with it.
fn replace_folder(text: &str, folder: &str) -> String {
    let mut replaced = String::new();
    let mut rest = text;
    while !folder.is_empty()
        && let Some((before, after)) = rest.split_once(folder)
    {
        let name_goes_on = after.starts_with(|c: char| c.is_alphanumeric() || "-_.+".contains(c));
        replaced += before;
        replaced += if name_goes_on { folder } else { ROOT };
        rest = after;
    }

    replaced + rest
}

/// Null for a name without a value.
fn as_json(reference: &Reference, query: &Query) -> Value {
    match (reference.row.lookup)(query) {
        Found::Value(value) | Found::Assembled(value, _) => serde_json::json!(value),
        Found::Template(_) | Found::Unset(_) | Found::Error(_) | Found::Builtin => Value::Null,
    }
}
