//! What one place in a run can see: values, an environment, and the phase that the run is in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_host::env::Env;
use gates_host::files;
use minijinja::Value;
use serde::{Deserialize, Serialize};

use super::environment::{EmptyValue, Environment};
use super::facts::{Facts, FoundTools};
use super::params::Params;
use crate::model::{Cell, Config};

/// What steps have captured, under the keys that [`Scope::capture_key`] gives.
pub type Captures = BTreeMap<String, Capture>;

/// The secrets that are set, by name.
pub type SecretValues = BTreeMap<String, OsString>;

/// What a step's `capture` kept. A result stores only the text, so none is stored for a capture
/// that holds an [`EmptyValue`].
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

/// How far the run has come.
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
    /// The `item` of a `for-each`, with the empty value that went into its list.
    pub(super) item: Option<(Value, Option<EmptyValue>)>,
    secrets: Arc<SecretValues>,
    /// For text that is shown or stored: a secret then stands for `$NAME`.
    pub(super) secrets_by_name: bool,
}

/// What one place in a run can see. Going into a gate, a step or an item makes a new one.
#[derive(Clone)]
pub struct Scope {
    pub config: Arc<Config>,
    pub values: Values,
    pub environment: Environment,
    pub phase: Phase,
}

impl Scope {
    /// The scope of a run. The config's secrets are taken out of the `inherited` variables.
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
        let facts = self.facts();
        if let Some(cell) = &self.values.cell
            && let Some(own) = facts.tools_of_cells.get(&cell.slug)
        {
            return own;
        }

        &facts.found_tools
    }

    /// The project's top folder.
    pub fn root(&self) -> &Path {
        &self.values.facts.root
    }

    /// As `root`, but in a snapshot the folder that it is a snapshot of. Inherited variables name
    /// this one.
    pub fn checkout(&self) -> &Path {
        self.facts().checkout.as_deref().unwrap_or(self.root())
    }

    /// The folder in which programs run.
    pub fn dir(&self) -> &Path {
        &self.environment.dir
    }

    /// The variables, without any secret.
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

    /// A copy in a cell of the matrix, or outside the cells.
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

    /// The key of a capture in [`Captures`]. Each cell has captures of its own.
    pub fn capture_key(&self, name: &str) -> String {
        match &self.values.cell {
            Some(cell) => capture_key_in(cell, name),
            None => name.to_owned(),
        }
    }

    /// The cell's own capture, or else that of the narrowest wide cell around it, or else that of a
    /// gate outside the cells.
    pub fn captured(&self, name: &str) -> Option<&Capture> {
        let captures = &self.values.captures;
        let Some(own) = &self.values.cell else {
            return captures.get(name);
        };

        let mut around = Vec::from_iter(self.config.wide_cells.iter().flatten());
        around.retain(|wide| wide.contains(own));
        around.sort_by_key(|wide| wide.width());

        let mut cells = [own].into_iter().chain(around);
        let of_a_cell = cells.find_map(|cell| captures.get(&capture_key_in(cell, name)));
        of_a_cell.or_else(|| captures.get(name))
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

fn capture_key_in(cell: &Cell, name: &str) -> String {
    format!("{}/{name}", cell.slug)
}
