//! How each name gets its value, and its text in a cache key.

use gates_host::{Os, files};
use minijinja::Value;

use crate::eval::environment::EmptyValue;
use crate::eval::error::EvalError;
use crate::eval::facts::Cuda;
use crate::eval::params::param_variable;
use crate::eval::scope::{Phase, Scope};
use crate::model::{Gate, Problem, Span, Templated};

/// One lookup.
pub(in crate::eval) struct Query<'a> {
    pub scope: &'a Scope,
    /// With the key, such as `params.tag`.
    pub name: &'a str,
    /// Empty for a name without a dot.
    pub key: &'a str,
    pub span: &'a Span,
    pub in_condition: bool,
}

/// What a lookup gives.
pub(in crate::eval) enum Found {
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

pub(super) fn found(value: impl Into<Value>) -> Found {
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

pub(super) fn dll(query: &Query) -> Found {
    let os = query.scope.facts().os;
    Found::Value(Value::from_function(move |name: &str| match os {
        Os::Linux => format!("lib{name}.so"),
        Os::Windows => format!("{name}.dll"),
    }))
}

pub(super) fn tmp(query: &Query) -> Found {
    match &query.scope.phase {
        Phase::Planning => query.not_known_yet(),
        Phase::Running { tmp } | Phase::Cleanup { tmp, .. } => found(files::slashed(tmp)),
    }
}

pub(super) fn item(query: &Query) -> Found {
    match query.scope.values.item.clone() {
        Some((value, empty_value)) => Found::Assembled(value, empty_value),
        None => query.not_known_yet(),
    }
}

pub(super) fn status(query: &Query) -> Found {
    match query.scope.phase {
        Phase::Cleanup { status, .. } => Found::Value(Value::from_serialize(status)),
        Phase::Planning | Phase::Running { .. } => query.not_known_yet(),
    }
}

pub(super) fn git_sha(query: &Query) -> Found {
    match &query.scope.facts().git.sha {
        Some(sha) => found(sha),
        None => query.unset_without_default(),
    }
}

pub(super) fn cuda(query: &Query) -> Found {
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
pub(super) fn toolkit_version(query: &Query, _: &Gate) -> Option<String> {
    let toolkit = query.scope.found_tools().tools.get("cuda");
    let version = toolkit.and_then(|toolkit| toolkit.version.clone());

    Some(version.unwrap_or_default())
}

pub(super) fn cell(query: &Query) -> Found {
    match &query.scope.values.cell {
        Some(cell) => found(&cell.slug),
        None => query.not_known_yet(),
    }
}

pub(super) fn whole_cell(query: &Query, _: &Gate) -> Option<String> {
    let cell = query.scope.values.cell.as_ref();
    let slug_and_values = cell.map(|cell| (&cell.slug, &cell.values));

    Some(serde_json::json!(slug_and_values).to_string())
}

pub(super) fn keys_of_cell(scope: &Scope) -> Vec<&str> {
    match &scope.values.cell {
        Some(cell) => cell.values.keys().map(String::as_str).collect(),
        None => Vec::new(),
    }
}

pub(super) fn matrix(query: &Query) -> Found {
    let cell = query.scope.values.cell.as_ref();
    match cell.and_then(|cell| cell.values.get(query.key)) {
        Some(value) => Found::Value(Value::from_serialize(value)),
        None => query.unset_without_default(),
    }
}

pub(super) fn param(query: &Query) -> Found {
    let key = query.key;
    match query.scope.values.params.get(key) {
        Some(value) => Found::Value(Value::from_serialize(value)),
        None => {
            let hint = format!("pass -p {key}=VALUE, or set {}", param_variable(key));
            Found::Error(query.problem(format!("the param `{key}` is required"), hint))
        }
    }
}

pub(super) fn var(query: &Query) -> Found {
    match query.scope.config.vars.get(query.key) {
        Some(template) => Found::Template(template.clone()),
        None => query.unset_without_default(),
    }
}

/// A var counts by its text. The names that it reads are inputs of their own.
pub(super) fn var_as_written(query: &Query, _: &Gate) -> Option<String> {
    let written = query.scope.config.written().vars.get(query.key);
    Some(written.cloned().unwrap_or_default())
}

pub(super) fn variable_names(scope: &Scope) -> Vec<&str> {
    scope
        .env()
        .iter()
        .filter_map(|(name, _)| name.to_str())
        .collect()
}

pub(super) fn variable(query: &Query) -> Found {
    let environment = &query.scope.environment;
    if environment.pending.contains(query.key) {
        return query.not_known_yet();
    }

    let Some(value) = environment.variables.get(query.key) else {
        return query.unset(format!(
            "set it (an empty variable counts as unset, and entries in one `env` table cannot \
             refer to each other), or write {{{{ {} | default('') }}}}",
            query.name
        ));
    };

    match value.to_str() {
        Some(text) => Found::Assembled(text.into(), environment.empty_in_variable(query.key)),
        None => query.not_unicode(),
    }
}

pub(in crate::eval) fn variable_in_key(scope: &Scope, name: &str) -> String {
    scope.without_root(scope.env().get(name).unwrap_or_default())
}

pub(super) fn secret(query: &Query) -> Found {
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
pub(super) fn secret_is_set(query: &Query, _: &Gate) -> Option<String> {
    Some(query.scope.secrets().contains_key(query.key).to_string())
}

pub(super) fn capture(query: &Query) -> Found {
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

/// The gate's own captures are part of its result, and so no inputs.
pub(super) fn capture_of_another_gate(query: &Query, gate: &Gate) -> Option<String> {
    if gate.capture_names().any(|own| own == query.key) {
        return None;
    }

    Some(serde_json::json!(query.scope.captured(query.key)).to_string())
}
