//! The table of the names that templates can read.
//!
//! Checking a config, looking a value up and making a gate's key all go by this table, so a new name
//! needs a row here and nothing else.

use minijinja::Value;

use super::error::EvalError;
use super::facts::Cuda;
use super::params::param_variable;
use super::scope::{EmptyValue, Phase, Scope};
use crate::model::{Config, Gate, Problem, Span, Templated};
use gates_host::{Os, files};

pub(super) struct Name {
    /// `os`, `git.sha`, or `params.*` for a table whose keys the config or the machine decides.
    pub path: &'static str,
    pub kind: ValueType,
    pub usable: Usable,
    pub lookup: fn(&Query) -> Found,
    pub in_key: InKey,
}

pub(super) enum ValueType {
    Text,
    OneOf(&'static [&'static str]),
    Bool,
    Number,
    Function,
    /// It may have fields.
    Any,
    Table {
        /// What messages call one entry.
        noun: &'static str,
        /// The keys that exist. `None` allows any.
        declared: fn(&Config) -> Option<Vec<&str>>,
        /// The keys that the table's name alone stands for. Without this, a key must be named.
        listed: Option<fn(&Scope) -> Vec<&str>>,
    },
}

/// Where in a config a name may stand. For the names that need a cell, see `Config::exists_only_in_cells`.
#[derive(Clone, Copy)]
pub(super) enum Usable {
    Everywhere,
    InForEach,
    InCleanup,
    AfterCapture,
    /// Its value, in a gate that lists it. Any condition may ask whether it is set.
    WhereGranted,
}

/// How a name counts in the key of a gate that reads it. Stored keys depend on the choice.
pub(super) enum InKey {
    /// The value as text.
    Text,
    /// The value as JSON.
    Json,
    /// This text in place of the value, if there is one.
    By(fn(&Query, &Gate) -> Option<String>),
    /// Not at all. The row says why that is safe.
    Never,
}

/// One lookup.
pub(super) struct Query<'a> {
    pub scope: &'a Scope,
    /// With the key, such as `params.tag`.
    pub name: &'a str,
    pub key: &'a str,
    pub span: &'a Span,
    pub in_condition: bool,
}

pub(super) enum Found {
    Value(Value),
    /// A value that was put together earlier, perhaps with an empty one inside.
    Assembled(Value, Option<EmptyValue>),
    /// A var, which is evaluated where it is used.
    Template(Templated),
    /// It may be tested and given a default. Any other use is this error.
    Unset(EvalError),
    /// Any use is this error.
    Error(EvalError),
    /// minijinja has it.
    Builtin,
}

const fn name(
    path: &'static str,
    kind: ValueType,
    lookup: fn(&Query) -> Found,
    in_key: InKey,
) -> Name {
    Name {
        path,
        kind,
        usable: Usable::Everywhere,
        lookup,
        in_key,
    }
}

impl Name {
    const fn only(mut self, usable: Usable) -> Name {
        self.usable = usable;
        self
    }

    /// `git` and `sha`; `params` and `*`; or `os` and nothing.
    pub fn parts(&self) -> (&'static str, Option<&'static str>) {
        match self.path.split_once('.') {
            Some((first, field)) => (first, Some(field)),
            None => (self.path, None),
        }
    }
}

pub(super) static NAMES: &[Name] = &[
    // The system is in every key, and these four follow from it.
    name(
        "os",
        ValueType::OneOf(&["linux", "windows"]),
        |query| found(query.scope.facts().os.name()),
        InKey::Never,
    ),
    name(
        "arch",
        ValueType::Text,
        |query| found(&query.scope.facts().arch),
        InKey::Never,
    ),
    name(
        "exe",
        ValueType::Text,
        |query| found(query.scope.facts().os.exe_suffix()),
        InKey::Never,
    ),
    name("dll", ValueType::Function, dll, InKey::Never),
    // A result must serve in another checkout and with other jobs. One that holds the root is stored for that root.
    name(
        "root",
        ValueType::Text,
        |query| found(files::slashed(query.scope.root())),
        InKey::Never,
    ),
    name("tmp", ValueType::Text, tmp, InKey::Never),
    name(
        "jobs",
        ValueType::Number,
        |query| found(query.scope.facts().jobs),
        InKey::Never,
    ),
    // These follow from the gate's own text and outcome.
    name("item", ValueType::Any, item, InKey::Never).only(Usable::InForEach),
    name(
        "status",
        ValueType::OneOf(&["passed", "failed", "cancelled"]),
        status,
        InKey::Never,
    )
    .only(Usable::InCleanup),
    name(
        "range",
        ValueType::Function,
        |_| Found::Builtin,
        InKey::Never,
    ),
    name(
        "dict",
        ValueType::Function,
        |_| Found::Builtin,
        InKey::Never,
    ),
    // The rest count.
    name(
        "date",
        ValueType::Text,
        |query| found(&query.scope.facts().date),
        InKey::Text,
    ),
    name(
        "ci",
        ValueType::Bool,
        |query| found(query.scope.facts().ci),
        InKey::Text,
    ),
    name(
        "event",
        ValueType::Text,
        |query| found(&query.scope.facts().event),
        InKey::Text,
    ),
    name(
        "args",
        ValueType::Any,
        |query| found(query.scope.facts().args.clone()),
        InKey::Json,
    ),
    name("git.sha", ValueType::Text, git_sha, InKey::Json),
    name(
        "git.branch",
        ValueType::Text,
        |query| found(&query.scope.facts().git.branch),
        InKey::Text,
    ),
    name(
        "git.tag",
        ValueType::Text,
        |query| found(&query.scope.facts().git.tag),
        InKey::Text,
    ),
    name(
        "cuda.found",
        ValueType::Bool,
        cuda,
        InKey::By(toolkit_version),
    ),
    name(
        "cuda.version",
        ValueType::Text,
        cuda,
        InKey::By(toolkit_version),
    ),
    name(
        "cuda.root",
        ValueType::Text,
        cuda,
        InKey::By(toolkit_version),
    ),
    name(
        "cuda.nvcc",
        ValueType::Text,
        cuda,
        InKey::By(toolkit_version),
    ),
    name(
        "gpu.found",
        ValueType::Bool,
        |query| found(!query.scope.facts().gpus.gpus.is_empty()),
        InKey::Json,
    ),
    name(
        "gpu.count",
        ValueType::Number,
        |query| found(query.scope.facts().gpus.gpus.len()),
        InKey::Json,
    ),
    name(
        "gpu.archs",
        ValueType::Any,
        |query| found(query.scope.facts().gpus.architectures()),
        InKey::Json,
    ),
    name("cell", ValueType::Text, cell, InKey::By(whole_cell)),
    name("matrix.*", MATRIX, matrix, InKey::Json),
    name("params.*", PARAMS, param, InKey::Json),
    name("vars.*", VARS, var, InKey::By(var_as_written)),
    name(
        "env.*",
        ENV,
        variable,
        InKey::By(|query, _| Some(variable_in_key(query.scope, query.key))),
    ),
    name("secrets.*", SECRETS, secret, InKey::By(secret_is_set)).only(Usable::WhereGranted),
    name(
        "captured.*",
        CAPTURED,
        capture,
        InKey::By(capture_of_another_gate),
    )
    .only(Usable::AfterCapture),
];

const MATRIX: ValueType = ValueType::Table {
    noun: "matrix key",
    declared: Config::matrix_keys,
    listed: Some(|scope| {
        scope
            .values
            .cell
            .iter()
            .flat_map(|cell| cell.values.keys())
            .map(String::as_str)
            .collect()
    }),
};
const PARAMS: ValueType = ValueType::Table {
    noun: "param",
    declared: |config| Some(config.params.keys().collect()),
    listed: Some(|scope| scope.config.params.keys().collect()),
};
const VARS: ValueType = ValueType::Table {
    noun: "var",
    declared: |config| Some(config.vars.keys().collect()),
    listed: Some(|scope| scope.config.vars.keys().collect()),
};
const ENV: ValueType = ValueType::Table {
    noun: "variable",
    declared: |_| None,
    listed: Some(|scope| {
        scope
            .env()
            .iter()
            .filter_map(|(name, _)| name.to_str())
            .collect()
    }),
};
const SECRETS: ValueType = ValueType::Table {
    noun: "secret",
    declared: |config| Some(Vec::from_iter(config.secret_names())),
    listed: None,
};
const CAPTURED: ValueType = ValueType::Table {
    noun: "capture",
    declared: |config| Some(Vec::from_iter(config.capture_names())),
    listed: None,
};

/// The rows whose path starts with `first`.
pub(super) fn rows(first: &str) -> impl Iterator<Item = &'static Name> {
    NAMES.iter().filter(move |name| name.parts().0 == first)
}

/// One value that a template reads.
pub(super) struct Reference {
    pub row: &'static Name,
    /// `sha` for `git.sha`, and `tag` for `params.tag`.
    pub key: Option<String>,
}

impl Reference {
    pub fn name(&self) -> String {
        match (self.row.parts().0, &self.key) {
            (first, Some(key)) => format!("{first}.{key}"),
            (first, None) => first.to_owned(),
        }
    }
}

/// The values that a dotted name reads: one, or all of a table.
pub(super) fn references(dotted: &str, scope: &Scope) -> Vec<Reference> {
    let mut parts = dotted.split('.');
    let first = parts.next().unwrap_or_default();
    let second = parts.next();
    let mut references = Vec::new();
    for row in rows(first) {
        let keys = match (&row.kind, row.parts().1, second) {
            (ValueType::Table { .. }, _, Some(key)) => vec![Some(key)],
            (
                ValueType::Table {
                    listed: Some(listed),
                    ..
                },
                _,
                None,
            ) => listed(scope).into_iter().map(Some).collect(),
            (ValueType::Table { listed: None, .. }, _, None) => Vec::new(),
            (_, Some(field), Some(key)) if field != key => Vec::new(),
            (_, field, _) => vec![field],
        };
        references.extend(keys.into_iter().map(|key| Reference {
            row,
            key: key.map(str::to_owned),
        }));
    }
    references
}

fn found(value: impl Into<Value>) -> Found {
    Found::Value(value.into())
}

impl Query<'_> {
    fn problem(&self, message: String, hint: impl Into<String>) -> EvalError {
        Problem::new(self.span, message, hint)
            .near(self.name)
            .into()
    }

    fn not_known_yet(&self) -> Found {
        Found::Error(EvalError::pending(self.span, self.name, "is not known yet"))
    }

    fn unset(&self, hint: impl Into<String>) -> Found {
        Found::Unset(self.problem(format!("`{}` is not set", self.name), hint))
    }

    fn unset_without_default(&self) -> Found {
        self.unset(format!("write {{{{ {} | default('') }}}}", self.name))
    }

    fn not_unicode(&self) -> Found {
        Found::Error(self.problem(
            format!("the variable {} is not valid Unicode", self.key),
            "",
        ))
    }
}

fn dll(query: &Query) -> Found {
    let os = query.scope.facts().os;
    Found::Value(Value::from_function(move |name: &str| match os {
        Os::Linux => format!("lib{name}.so"),
        Os::Windows => format!("{name}.dll"),
    }))
}

fn tmp(query: &Query) -> Found {
    match &query.scope.phase {
        Phase::Planning => query.not_known_yet(),
        Phase::Running { tmp } | Phase::Cleanup { tmp, .. } => found(files::slashed(tmp)),
    }
}

fn item(query: &Query) -> Found {
    match query.scope.values.item.clone() {
        Some((value, empty_value)) => Found::Assembled(value, empty_value),
        None => query.not_known_yet(),
    }
}

fn status(query: &Query) -> Found {
    match query.scope.phase {
        Phase::Cleanup { status, .. } => Found::Value(Value::from_serialize(status)),
        Phase::Planning | Phase::Running { .. } => query.not_known_yet(),
    }
}

fn git_sha(query: &Query) -> Found {
    match &query.scope.facts().git.sha {
        Some(sha) => found(sha),
        None => query.unset_without_default(),
    }
}

fn cuda(query: &Query) -> Found {
    match (&query.scope.found_tools().cuda, query.key) {
        (Cuda::Unknown, _) => query.not_known_yet(),
        (toolkit, "found") => found(matches!(toolkit, Cuda::Found { .. })),
        (Cuda::Absent, _) => {
            let message = format!(
                "`{}` has no value, since no CUDA toolkit was found",
                query.name
            );
            Found::Unset(query.problem(message, "guard it with when = \"cuda.found\""))
        }
        (Cuda::Found { version, .. }, "version") => found(version),
        (Cuda::Found { root, .. }, "root") => found(root),
        (Cuda::Found { nvcc, .. }, _) => found(nvcc),
    }
}

/// Where the toolkit lies differs between machines, and changes no result.
fn toolkit_version(query: &Query, _: &Gate) -> Option<String> {
    Some(
        query
            .scope
            .found_tools()
            .tools
            .get("cuda")
            .and_then(|cuda| cuda.version.clone())
            .unwrap_or_default(),
    )
}

fn cell(query: &Query) -> Found {
    match &query.scope.values.cell {
        Some(cell) => found(&cell.slug),
        None => query.not_known_yet(),
    }
}

fn whole_cell(query: &Query, _: &Gate) -> Option<String> {
    let cell = query
        .scope
        .values
        .cell
        .as_ref()
        .map(|cell| (&cell.slug, &cell.values));
    Some(serde_json::json!(cell).to_string())
}

fn matrix(query: &Query) -> Found {
    match query
        .scope
        .values
        .cell
        .as_ref()
        .and_then(|cell| cell.values.get(query.key))
    {
        Some(value) => Found::Value(Value::from_serialize(value)),
        None => query.unset_without_default(),
    }
}

fn param(query: &Query) -> Found {
    let key = query.key;
    match query.scope.values.params.get(key) {
        Some(value) => Found::Value(Value::from_serialize(value)),
        None => {
            let hint = format!("pass -p {key}=VALUE, or set {}", param_variable(key));
            Found::Error(query.problem(format!("the param `{key}` is required"), hint))
        }
    }
}

fn var(query: &Query) -> Found {
    match query.scope.config.vars.get(query.key) {
        Some(template) => Found::Template(template.clone()),
        None => query.unset_without_default(),
    }
}

/// The names that a var reads count by themselves.
fn var_as_written(query: &Query, _: &Gate) -> Option<String> {
    Some(
        query
            .scope
            .config
            .written()
            .vars
            .get(query.key)
            .cloned()
            .unwrap_or_default(),
    )
}

fn variable(query: &Query) -> Found {
    let environment = &query.scope.environment;
    if environment.pending.contains(query.key) {
        return query.not_known_yet();
    }

    let Some(value) = environment.variables.get(query.key) else {
        return query.unset(format!(
            "set it (an empty variable counts as unset, and entries in one `env` table cannot refer to each other), \
             or write {{{{ {} | default('') }}}}",
            query.name
        ));
    };

    match value.to_str() {
        Some(text) => Found::Assembled(text.into(), environment.empty_in_variable(query.key)),
        None => query.not_unicode(),
    }
}

/// A snapshot and a checkout, or two checkouts, must agree on a value that lies inside each.
pub(super) fn variable_in_key(scope: &Scope, name: &str) -> String {
    let value = scope.env().get(name).unwrap_or_default();
    value
        .to_string_lossy()
        .replace(&files::slashed(scope.root()), "{{ root }}")
}

fn secret(query: &Query) -> Found {
    let value = query.scope.secrets().get(query.key);
    if query.in_condition {
        return found(value.is_some());
    }
    if query.scope.values.secrets_by_name {
        return found(format!("${}", query.key));
    }

    match value.map(|value| value.to_str()) {
        Some(Some(text)) => found(text),
        Some(None) => query.not_unicode(),
        None => query.unset(format!("guard the step with when = \"{}\"", query.name)),
    }
}

/// No key may hold a secret's value, not even hashed.
fn secret_is_set(query: &Query, _: &Gate) -> Option<String> {
    Some(query.scope.secrets().contains_key(query.key).to_string())
}

fn capture(query: &Query) -> Found {
    match (query.scope.captured(query.key), &query.scope.phase) {
        (Some(capture), _) => {
            Found::Assembled(capture.text.as_str().into(), capture.empty_value.clone())
        }
        (None, Phase::Planning) => query.not_known_yet(),
        (None, _) => Found::Unset(EvalError::pending(
            query.span,
            query.name,
            "was never captured",
        )),
    }
}

/// The gate's own captures are part of its result.
fn capture_of_another_gate(query: &Query, gate: &Gate) -> Option<String> {
    if gate.capture_names().any(|own| own == query.key) {
        return None;
    }
    Some(serde_json::json!(query.scope.captured(query.key)).to_string())
}
