//! The values that one place in a run can see, and the evaluation of templates against them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use minijinja::Value;
use minijinja::value::ValueKind;
use serde::{Deserialize, Serialize};

use super::names::Evaluation;
use super::{Container, Facts};
use crate::config::{
    Cell, Condition, Config, Gate, Map, Node, Problem, Settings, Shape, Span, Step, Templated, parse_duration,
};
use crate::host::env::Env;
use crate::host::files;
use crate::host::glob::Pattern;
use crate::syntax::template::Piece;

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
pub struct Fault {
    pub problem: Problem,
    /// It waits for something that only a run provides: a capture, the status, `tmp`.
    pub pending: bool,
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Fault {
        Fault { problem, pending: false }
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
    pub(super) item: Option<Value>,
    /// Variables whose declared value is pending.
    pub pending_env: BTreeSet<String>,
    /// Variables with a value inside that came out empty, and that value's name. `rm` refuses them.
    pub hollow_env: BTreeMap<String, String>,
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
            hollow_env: BTreeMap::new(),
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

    /// Each cell has captures of its own.
    pub fn capture_key(&self, name: &str) -> String {
        self.cell.as_ref().map_or_else(|| name.to_owned(), |cell| format!("{}/{name}", cell.slug))
    }

    pub fn captured(&self, name: &str) -> Option<&String> {
        self.captures.get(&self.capture_key(name)).or_else(|| self.captures.get(name))
    }

    pub fn concealed(&self) -> Scope {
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
    pub fn before_gate(&self, gate: &Gate) -> Result<Scope, Fault> {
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

    /// With `[env]`, and the folders of `cache.dirs`.
    pub fn with_env(&self) -> Result<Scope, Fault> {
        let mut outer = self.clone();
        self.facts.dirs.iter().for_each(|(name, folder)| outer.env.set(name, files::slashed(folder)));
        let mut scope = outer.clone();
        scope.declare(&outer, &self.config.env)?;
        Ok(scope)
    }

    /// Applies the `env`, `path` and `dir` of a gate or a step.
    pub fn enter(&self, settings: Settings) -> Result<Scope, Fault> {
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
    fn declare(&mut self, outer: &Scope, table: &Map<Templated>) -> Result<(), Fault> {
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
                    self.mark_hollow(name, evaluation.hollow);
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

    pub fn mark_hollow(&mut self, variable: &str, empty_value: Option<String>) {
        self.hollow_env.remove(variable);
        self.hollow_env.extend(empty_value.map(|value| (variable.to_owned(), value)));
    }

    /// Before a run has started, what is pending is no fault.
    pub(super) fn unless_pending<T>(&self, result: Result<T, Fault>) -> Result<Option<T>, Fault> {
        match result {
            Err(fault) if fault.pending && self.facts.tmp.is_none() => Ok(None),
            other => other.map(Some),
        }
    }

    /// The value for this system, for keys that may have none.
    pub fn on_this_system<'a>(&self, value: &'a Templated) -> Option<&'a Templated> {
        match &value.node {
            Node::ByOs(each) => self.on_this_system(each.on(self.facts.os)?),
            _ => Some(value),
        }
    }

    /// One scope for each time that the step is repeated.
    pub fn for_each(&self, step: &Step) -> Result<Vec<Scope>, Fault> {
        let Some(list) = &step.for_each else { return Ok(vec![self.clone()]) };
        let items = items_of(&self.value(list)?).ok_or_else(|| Shape::List.problem(&list.span))?;
        Ok(items.into_iter().map(|item| Scope { item: Some(item), ..self.clone() }).collect())
    }

    /// Whether the step's `when` must be asked once for each item, and not once before the list is made.
    pub fn asks_each_item(&self, step: &Step) -> bool {
        let uses = self.config.uses(step.when.iter().flat_map(Condition::exprs));
        step.for_each.is_some() && uses.iter().any(|name| name.split('.').next() == Some("item"))
    }

    /// The reason to skip, if the condition is false.
    pub fn rules_out(&self, when: Option<&Condition>) -> Result<Option<String>, Fault> {
        let Some(when) = when else { return Ok(None) };
        let source = when.0.require(self.facts.os)?.source();
        Ok((!self.holds(when)?).then(|| format!("`{source}` is false")))
    }

    pub fn holds(&self, condition: &Condition) -> Result<bool, Fault> {
        let expr = condition.0.require(self.facts.os)?;
        let value = Evaluation::new(self).expr(expr, &expr.span)?;
        if value.kind() == ValueKind::Bool {
            return Ok(value.is_true());
        }
        let message =
            format!("the condition `{}` must be true or false, and is of type {}", expr.source(), value.kind());
        Err(Problem::new(&expr.span, message, "compare it (x == 'yes'), or test it (env.X is defined)").into())
    }

    pub fn value(&self, value: &Templated) -> Result<Value, Fault> {
        Evaluation::new(self).templated(value)
    }

    pub fn text(&self, value: &Templated) -> Result<String, Fault> {
        text_of(&self.value(value)?, &value.span)
    }

    /// `None` for a key that is not given, or not for this system.
    pub fn optional_text(&self, value: Option<&Templated>) -> Result<Option<String>, Fault> {
        value.and_then(|value| self.on_this_system(value)).map(|value| self.text(value)).transpose()
    }

    /// As `text`, for a path. An empty one would silently mean the current folder.
    pub fn path_text(&self, value: &Templated) -> Result<String, Fault> {
        match self.text(value)? {
            text if text.is_empty() => {
                Err(Problem::new(&value.span, "this path came out empty", "write \".\" for the folder itself").into())
            }
            text => Ok(text),
        }
    }

    /// A value as an absolute path, from the step's folder.
    pub fn path(&self, value: &Templated) -> Result<PathBuf, Fault> {
        Ok(files::normalize(&self.dir.join(self.path_text(value)?)))
    }

    pub fn texts(&self, value: &Templated) -> Result<Vec<String>, Fault> {
        Ok(self.patterns(value)?.iter().map(Pattern::text).collect())
    }

    /// Text or a list of it, in which only what is written there can be a wildcard.
    pub fn patterns(&self, value: &Templated) -> Result<Vec<Pattern>, Fault> {
        let template = match &value.node {
            Node::ByOs(each) => return self.patterns(each.require(self.facts.os)?),
            Node::List(items) => {
                return Ok(items.iter().map(|item| self.patterns(item)).collect::<Result<Vec<_>, _>>()?.concat());
            }
            Node::Text(template) if template.lone().is_none() => template,
            _ => {
                let literal = |text: String| {
                    let mut pattern = Pattern::default();
                    pattern.push_literal(&text);
                    pattern
                };
                return Ok(texts_of(&self.value(value)?, &value.span)?.into_iter().map(literal).collect());
            }
        };
        let mut evaluation = Evaluation::new(self);
        let mut pattern = Pattern::default();
        for piece in &template.0 {
            match piece {
                Piece::Text(text) => pattern.push_wild(text),
                Piece::Expr(expr) => pattern.push_literal(&evaluation.text(expr, &value.span)?),
            }
        }
        Ok(vec![pattern])
    }

    pub fn duration(&self, value: Option<&Templated>) -> Result<Option<Duration>, Fault> {
        let Some(value) = value.and_then(|value| self.on_this_system(value)) else { return Ok(None) };
        Ok(Some(parse_duration(&self.text(value)?).ok_or_else(|| Shape::Duration.problem(&value.span))?))
    }

    pub fn count(&self, value: &Templated) -> Result<Option<usize>, Fault> {
        let Some(value) = self.on_this_system(value) else { return Ok(None) };
        let count = self.text(value)?.parse().ok().filter(|&count| count > 0);
        Ok(Some(count.ok_or_else(|| Shape::Count.problem(&value.span))?))
    }
}

pub(super) fn items_of(value: &Value) -> Option<Vec<Value>> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    value.try_iter().ok().filter(|_| is_list).map(Iterator::collect)
}

pub(super) fn text_of(value: &Value, span: &Span) -> Result<String, Fault> {
    match value.kind() {
        // minijinja would write `True`.
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::String | ValueKind::Number => Ok(value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => {
            let hint = "a list must be alone in its word; or join it: {{ list | join(',') }}";
            Err(Problem::new(span, "a list cannot be put into text", hint).into())
        }
        ValueKind::Map => Err(Problem::new(span, "a table cannot be put into text", "name one of its fields").into()),
        _ => Err(Problem::new(span, "this has no value", "give it one: {{ x | default('') }}").into()),
    }
}

pub(super) fn texts_of(value: &Value, span: &Span) -> Result<Vec<String>, Fault> {
    items_of(value).unwrap_or_else(|| vec![value.clone()]).iter().map(|item| text_of(item, span)).collect()
}
