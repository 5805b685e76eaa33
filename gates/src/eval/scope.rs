//! The values that one place in a run can see.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use minijinja::Value;
use serde::{Deserialize, Serialize};

use super::evaluation::Evaluation;
use super::values::text_of;
use super::{Container, Facts};
use crate::config::{Cell, Config, Gate, Map, Problem, Settings, Templated};
use crate::host::env::Env;
use crate::host::files;

pub type Captures = BTreeMap<String, String>;
/// The secrets that are set, by name.
pub type SecretValues = BTreeMap<String, OsString>;

/// How the work went that a cleanup follows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Cancelled,
}

/// Why a template has no value.
#[derive(Clone, Debug)]
pub struct EvalError {
    pub problem: Problem,
    /// It waits for something that only a run provides: a capture, the status, `tmp`.
    pub pending: bool,
}

impl From<Problem> for EvalError {
    fn from(problem: Problem) -> EvalError {
        EvalError { problem, pending: false }
    }
}

/// Cheap to clone. Going into a gate, a step or an item makes a new one.
#[derive(Clone)]
pub struct Scope {
    pub config: Arc<Config>,
    pub facts: Arc<Facts>,
    pub params: Arc<BTreeMap<String, serde_json::Value>>,
    pub captures: Arc<Captures>,
    pub status: Option<Status>,
    pub cell: Option<Arc<Cell>>,
    /// Where commands run, if not on the host.
    pub container: Option<Arc<Container>>,
    /// The folders of the `path` keys, which a container needs apart from the host's PATH.
    pub own_path: Vec<PathBuf>,
    pub dir: PathBuf,
    /// Holds no secret; see `step_env`.
    pub env: Env,
    pub(crate) item: Option<Value>,
    /// Variables whose declared value is pending.
    pub pending_env: BTreeSet<String>,
    /// Variables with a value inside that came out empty, and that value's name. `rm` refuses them.
    pub empty_in_env: BTreeMap<String, String>,
    /// The variables that the config declares here, as opposed to inherited ones.
    pub declared: BTreeSet<String>,
    secrets: Arc<SecretValues>,
    granted: Vec<String>,
    /// For text that is shown or stored: a secret's value is then its name.
    pub(super) concealed: bool,
}

impl Scope {
    pub fn new(
        config: Arc<Config>,
        facts: Facts,
        params: BTreeMap<String, serde_json::Value>,
        inherited: &Env,
    ) -> Scope {
        let mut env = inherited.clone();
        env.set("PWD", files::slashed(&facts.root));
        let mut secrets = SecretValues::new();
        for name in config.secret_names() {
            secrets.extend(env.get(name).map(|value| (name.to_owned(), value.to_owned())));
            env.remove(name);
        }
        Scope {
            dir: facts.root.clone(),
            config,
            facts: Arc::new(facts),
            params: Arc::new(params),
            captures: Arc::default(),
            status: None,
            cell: None,
            container: None,
            own_path: Vec::new(),
            env,
            item: None,
            pending_env: BTreeSet::new(),
            empty_in_env: BTreeMap::new(),
            declared: BTreeSet::new(),
            secrets: Arc::new(secrets),
            granted: Vec::new(),
            concealed: false,
        }
    }

    pub fn update_facts(&mut self, change: impl FnOnce(&mut Facts)) {
        change(Arc::make_mut(&mut self.facts));
    }

    pub fn secrets(&self) -> &SecretValues {
        &self.secrets
    }

    /// The names and values to mask.
    pub fn secret_bytes(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.secrets.iter().map(|(name, value)| (name.as_str(), value.as_encoded_bytes()))
    }

    pub fn in_cell(&self, cell: Option<&Arc<Cell>>) -> Scope {
        Scope { cell: cell.cloned(), ..self.clone() }
    }

    pub(crate) fn with_item(&self, item: Value) -> Scope {
        Scope { item: Some(item), ..self.clone() }
    }

    /// Each cell has captures of its own.
    pub(crate) fn capture_key(&self, name: &str) -> String {
        self.cell.as_ref().map_or_else(|| name.to_owned(), |cell| format!("{}/{name}", cell.slug))
    }

    pub fn captured(&self, name: &str) -> Option<&String> {
        self.captures.get(&self.capture_key(name)).or_else(|| self.captures.get(name))
    }

    pub(crate) fn concealed(&self) -> Scope {
        Scope { concealed: true, ..self.clone() }
    }

    /// The environment of a process: this is the one place where a secret's value joins it.
    pub fn step_env(&self) -> Env {
        let mut env = self.env.clone();
        for (name, value) in self.secrets.iter().filter(|(name, _)| self.granted.contains(name)) {
            env.set(name, value);
        }
        env
    }

    /// The scope in which a gate's `when` and its own keys are evaluated.
    pub(crate) fn before_gate(&self, gate: &Gate) -> Result<Scope, EvalError> {
        let mut scope = self.clone();
        scope.granted = gate.secrets.iter().map(|name| name.value.clone()).collect();
        for tool in self.config.tools_of(gate).filter_map(|name| self.facts.tools.get(name)) {
            scope
                .env
                .prepend_path(tool.path.clone())
                .map_err(|error| Problem::new(&(0..0), error.to_string(), "move the tool"))?;
            tool.env.iter().for_each(|(name, value)| scope.env.set(name, value));
        }
        scope.with_env()
    }

    /// The scope of a gate's steps.
    pub fn inside(&self, gate: &Gate) -> Result<Scope, EvalError> {
        self.before_gate(gate)?.enter(gate.settings())
    }

    /// With `[env]`, and the folders of `cache.dirs`.
    pub fn with_env(&self) -> Result<Scope, EvalError> {
        let mut outer = self.clone();
        self.facts.dirs.iter().for_each(|(name, folder)| outer.env.set(name, files::slashed(folder)));
        let mut scope = outer.clone();
        scope.declare(&outer, &self.config.env)?;
        Ok(scope)
    }

    /// Applies the `env`, `path` and `dir` of a gate or a step.
    pub fn enter(&self, settings: Settings) -> Result<Scope, EvalError> {
        let mut scope = self.clone();
        scope.declare(self, settings.env)?;
        let outer = scope.clone();
        if let Some(path) = settings.path.and_then(|path| self.on_this_system(path)) {
            let folders = outer.unless_pending(outer.texts(path))?.unwrap_or_default();
            let folders: Vec<PathBuf> =
                folders.iter().map(|folder| files::normalize(&self.facts.root.join(folder))).collect();
            scope.own_path.splice(0..0, folders.clone());
            scope
                .env
                .prepend_path(folders)
                .map_err(|error| Problem::new(&path.span, error.to_string(), "list each folder apart"))?;
        }
        if let Some(dir) = settings.dir
            && let Some(text) = outer.unless_pending(outer.path_text(dir))?
        {
            scope.dir = files::normalize(&self.dir.join(text));
        }
        Ok(scope)
    }

    /// Entries of one table see the variables of the tables outside it, and not one another.
    fn declare(&mut self, outer: &Scope, table: &Map<Templated>) -> Result<(), EvalError> {
        for (name, value) in table.iter() {
            let Some(value) = outer.on_this_system(value) else { continue };
            // `[env]` may name the matrix, which a gate outside the cells does not have.
            if self.cell.is_none()
                && self.config.matrix.is_some()
                && self.config.uses(value.exprs()).iter().any(|used| used == "cell" || used.starts_with("matrix"))
            {
                continue;
            }
            self.declared.insert(name.to_owned());
            let mut evaluation = Evaluation::new(outer);
            match evaluation.templated(value).and_then(|found| text_of(&found, &value.span)) {
                Ok(text) => {
                    self.pending_env.remove(name);
                    self.env.set(name, text);
                    self.mark_empty_value(name, evaluation.empty_value);
                }
                // In cleanup too, so that the steps which do not need it still run.
                Err(fault) if fault.pending && (self.facts.tmp.is_none() || self.status.is_some()) => {
                    self.pending_env.insert(name.to_owned());
                    self.env.remove(name);
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    pub(crate) fn mark_empty_value(&mut self, variable: &str, empty_value: Option<String>) {
        self.empty_in_env.remove(variable);
        self.empty_in_env.extend(empty_value.map(|value| (variable.to_owned(), value)));
    }

    /// Before a run has started, what is pending is no fault.
    pub(super) fn unless_pending<T>(&self, result: Result<T, EvalError>) -> Result<Option<T>, EvalError> {
        match result {
            Err(fault) if fault.pending && self.facts.tmp.is_none() => Ok(None),
            other => other.map(Some),
        }
    }
}
