//! What one place in a run can see: values, an environment, and the phase that the run is in.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::Value;
use serde::{Deserialize, Serialize};

use super::facts::{Container, Facts, FoundTools};
use crate::model::{Cell, Config};
use gates_host::env::Env;
use gates_host::files;

pub type Params = BTreeMap<String, serde_json::Value>;
pub type Captures = BTreeMap<String, Capture>;
/// The secrets that are set, by name.
pub type SecretValues = BTreeMap<String, OsString>;

/// Names the value that came out empty inside a longer text, such as `{{ git.tag }}` in `work/{{ git.tag }}`.
/// It travels with that text through vars, variables, items, folders and captures, so that `rm` can refuse it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyValue(pub String);

impl std::fmt::Display for EmptyValue {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a step's `capture` kept. Results store only the text, and are not kept if it has an empty value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Capture {
    pub text: String,
    pub empty_value: Option<EmptyValue>,
}

impl From<String> for Capture {
    fn from(text: String) -> Capture {
        Capture {
            text,
            empty_value: None,
        }
    }
}

impl From<Capture> for String {
    fn from(capture: Capture) -> String {
        capture.text
    }
}

/// How the work went that a cleanup follows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug)]
pub enum Phase {
    /// Nothing has run, so there is no `tmp` and no capture yet.
    Planning,
    Running {
        tmp: PathBuf,
    },
    Cleanup {
        tmp: PathBuf,
        status: Status,
    },
}

/// What templates can name, apart from variables.
#[derive(Clone)]
pub struct Values {
    pub facts: Arc<Facts>,
    pub params: Arc<Params>,
    pub captures: Arc<Captures>,
    pub cell: Option<Arc<Cell>>,
    pub(super) item: Option<(Value, Option<EmptyValue>)>,
    secrets: Arc<SecretValues>,
    /// For text that is shown or stored: a secret then stands for `$NAME`.
    pub(super) secrets_by_name: bool,
}

/// Where a step's programs run, and with which variables.
#[derive(Clone, Default)]
pub struct Environment {
    pub dir: PathBuf,
    pub empty_in_dir: Option<EmptyValue>,
    /// Where commands run, if not on the host.
    pub container: Option<Arc<Container>>,
    /// Holds no secret; see `Scope::step_env`.
    pub variables: Env,
    pub empty_in_variables: BTreeMap<String, EmptyValue>,
    /// The variables that the config declares here, as opposed to inherited ones.
    pub declared: BTreeSet<String>,
    /// The variables that the command itself has assigned. An empty one of these counts as set.
    pub assigned: BTreeSet<String>,
    /// Declared variables whose value waits for a capture, or for the run.
    pub(super) pending: BTreeSet<String>,
    /// The folders of the `path` keys, which a container needs apart from the host's PATH.
    pub own_path: Vec<PathBuf>,
    /// The UUIDs of the GPUs that are leased here. No `env` table can then name others.
    pub leased_gpus: Option<Vec<String>>,
    /// The secrets that this gate lists.
    pub(super) granted: Vec<String>,
}

impl Environment {
    pub fn empty_in_variable(&self, name: &str) -> Option<EmptyValue> {
        if name == "PWD" {
            self.empty_in_dir.clone()
        } else {
            self.empty_in_variables.get(name).cloned()
        }
    }
    /// Notes that a variable's new value has an empty value inside, or has none.
    pub fn note_empty_value(&mut self, variable: &str, empty_value: Option<EmptyValue>) {
        match empty_value {
            Some(value) => self.empty_in_variables.insert(variable.to_owned(), value),
            None => self.empty_in_variables.remove(variable),
        };
    }
}

/// Cheap to clone. Going into a gate, a step or an item makes a new one.
#[derive(Clone)]
pub struct Scope {
    pub config: Arc<Config>,
    pub values: Values,
    pub environment: Environment,
    pub phase: Phase,
}

impl Scope {
    pub fn new(config: Arc<Config>, facts: Facts, params: Params, inherited: &Env) -> Scope {
        let mut variables = inherited.clone();
        variables.set("PWD", files::slashed(&facts.root));
        let mut secrets = SecretValues::new();
        for name in config.secret_names() {
            if let Some(value) = variables.get(name) {
                secrets.insert(name.to_owned(), value.to_owned());
            }
            variables.remove(name);
        }

        let environment = Environment {
            dir: facts.root.clone(),
            variables,
            ..Environment::default()
        };
        let values = Values {
            facts: Arc::new(facts),
            params: Arc::new(params),
            captures: Arc::default(),
            cell: None,
            item: None,
            secrets: Arc::new(secrets),
            secrets_by_name: false,
        };
        Scope {
            config,
            values,
            environment,
            phase: Phase::Planning,
        }
    }

    pub fn facts(&self) -> &Facts {
        &self.values.facts
    }

    /// The tools of this scope's cell.
    pub fn found_tools(&self) -> &FoundTools {
        let own = self
            .values
            .cell
            .as_ref()
            .and_then(|cell| self.facts().tools_of_cells.get(&cell.slug));
        own.unwrap_or(&self.facts().found_tools)
    }

    pub fn root(&self) -> &Path {
        &self.values.facts.root
    }

    pub fn dir(&self) -> &Path {
        &self.environment.dir
    }

    pub fn env(&self) -> &Env {
        &self.environment.variables
    }

    pub fn secrets(&self) -> &SecretValues {
        &self.values.secrets
    }

    pub(crate) fn has_item(&self) -> bool {
        self.values.item.is_some()
    }

    /// A copy with changed facts.
    pub fn with_facts(&self, change: impl FnOnce(&mut Facts)) -> Scope {
        let mut scope = self.clone();
        change(Arc::make_mut(&mut scope.values.facts));
        scope
    }

    pub fn in_cell(&self, cell: Option<&Arc<Cell>>) -> Scope {
        let mut scope = self.clone();
        scope.values.cell = cell.cloned();
        scope
    }

    pub(crate) fn with_secrets_by_name(&self) -> Scope {
        let mut scope = self.clone();
        scope.values.secrets_by_name = true;
        scope
    }

    /// The names and values to mask.
    pub fn secret_bytes(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.secrets()
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_encoded_bytes()))
    }

    /// Each cell has captures of its own.
    pub fn capture_key(&self, name: &str) -> String {
        match &self.values.cell {
            Some(cell) => format!("{}/{name}", cell.slug),
            None => name.to_owned(),
        }
    }

    /// The cell's own capture, or else that of a gate outside the cells.
    pub fn captured(&self, name: &str) -> Option<&Capture> {
        let captures = &self.values.captures;
        captures
            .get(&self.capture_key(name))
            .or_else(|| captures.get(name))
    }

    /// The variables with every secret back among them, as `new` was given them.
    pub fn inherited_env(&self) -> Env {
        let mut env = self.env().clone();
        for (name, value) in self.secrets() {
            env.set(name, value);
        }
        env
    }

    /// The environment of a process: this is the one place where a secret's value joins it.
    pub fn step_env(&self) -> Env {
        let mut env = self.env().clone();
        for name in &self.environment.granted {
            if let Some(value) = self.secrets().get(name) {
                env.set(name, value);
            }
        }
        env
    }
}
