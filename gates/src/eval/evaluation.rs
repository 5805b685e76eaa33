//! Evaluates expressions, looking up just the names that each one reads.

use std::collections::BTreeMap;

use minijinja::{Error, ErrorKind, Value};

use super::values::text_of;
use super::{Cuda, EvalError, Scope, params};
use crate::config::{Node, Problem, Span, Templated, limits};
use crate::host::{Os, files};
use crate::syntax::expr::Expr;
use crate::syntax::template::Piece;

/// One evaluation. It computes each var once, so that vars which double one another stay cheap.
pub(super) struct Evaluation<'a> {
    scope: &'a Scope,
    vars: BTreeMap<String, Result<Value, EvalError>>,
    /// The first value that came out empty inside a longer text, however deep in vars or variables.
    pub empty_value: Option<String>,
}

impl<'a> Evaluation<'a> {
    pub fn new(scope: &'a Scope) -> Evaluation<'a> {
        Evaluation { scope, vars: BTreeMap::new(), empty_value: None }
    }

    pub fn templated(&mut self, value: &Templated) -> Result<Value, EvalError> {
        let result = match &value.node {
            Node::Bool(value) => Value::from(*value),
            Node::Int(value) => Value::from(*value),
            Node::ByOs(each) => return self.templated(each.require(self.scope.facts.os)?),
            Node::List(items) => items.iter().map(|item| self.templated(item)).collect::<Result<Vec<_>, _>>()?.into(),
            Node::Table(table) => {
                let entries = table.iter().map(|(key, item)| Ok((key.to_owned(), self.templated(item)?)));
                entries.collect::<Result<BTreeMap<_, _>, EvalError>>()?.into()
            }
            Node::Text(template) if let Some(expr) = template.lone() => return self.expr(expr, &value.span),
            Node::Text(template) => {
                let mut text = String::new();
                for piece in &template.0 {
                    match piece {
                        Piece::Text(written) => text.push_str(written),
                        Piece::Expr(expr) => {
                            let part = self.text(expr, &value.span)?;
                            if part.trim().is_empty() {
                                self.empty_value.get_or_insert_with(|| format!("{expr:?}"));
                            }
                            text.push_str(&part);
                        }
                    }
                    if text.len() > limits::VALUE_BYTES {
                        return Err(too_large(&value.span));
                    }
                }
                text.into()
            }
        };
        within_limits(result, &value.span)
    }

    pub fn text(&mut self, expr: &Expr, span: &Span) -> Result<String, EvalError> {
        let value = self.expr(expr, span)?;
        text_of(&value, span).map_err(|fault| fault.problem.near(expr.source()).into())
    }

    pub fn expr(&mut self, expr: &Expr, span: &Span) -> Result<Value, EvalError> {
        // A name without a value becomes an error that fires only if evaluation reaches it, so that
        // `a if ci else b` does not demand both.
        let mut faults = Vec::new();
        let mut unset = Vec::new();
        let mut names: BTreeMap<String, Value> = BTreeMap::new();
        let mut tables: BTreeMap<&str, BTreeMap<String, Value>> = BTreeMap::new();
        for name in expr.names() {
            let mut parts = name.split('.');
            let (first, second) = (parts.next().unwrap_or_default(), parts.next());
            let mut store = |found: Result<Option<Value>, EvalError>| match found {
                Ok(None) => {
                    unset.push(name.as_str());
                    None
                }
                Ok(value) => value,
                Err(fault) => {
                    faults.push(fault);
                    Some(Value::from(Error::new(ErrorKind::InvalidOperation, format!("\0{}\0", faults.len() - 1))))
                }
            };
            match self.keys_of(first, second) {
                Some(keys) => {
                    let table = tables.entry(first).or_default();
                    for key in keys {
                        table.extend(store(self.field(first, &key, expr, span)).map(|value| (key, value)));
                    }
                }
                None => names.extend(store(self.plain(first, span)).map(|value| (first.to_owned(), value))),
            }
        }
        names.extend(tables.into_iter().map(|(name, table)| (name.to_owned(), table.into())));
        let no_value = || match unset.first() {
            Some(name) if name.starts_with("captured.") => pending(span, name, "was never captured"),
            Some(name) if name.starts_with("cuda.") => Problem::new(
                span,
                format!("`{name}` has no value, since no CUDA toolkit was found"),
                "guard it with when = \"cuda.found\"",
            )
            .near(name)
            .into(),
            Some(name) if name.starts_with("secrets.") => {
                Problem::new(span, format!("`{name}` is not set"), format!("guard the step with when = \"{name}\""))
                    .near(name)
                    .into()
            }
            Some(name) => {
                let hint = format!(
                    "set it (an empty variable counts as unset, and entries of one `env` do not see each other), or write {{{{ {name} | default('') }}}}"
                );
                Problem::new(span, format!("`{name}` is not set"), hint).near(name).into()
            }
            None => Problem::new(
                span,
                format!("`{}` has no value", expr.source()),
                "check its field names; an `if` needs an `else`",
            )
            .near(expr.source())
            .into(),
        };
        match expr.eval(names) {
            Ok(found) if found.value.is_undefined() && !expr.is_condition() => Err(no_value()),
            Ok(found) => {
                if found.has_empty_part {
                    self.empty_value.get_or_insert_with(|| format!("a part of {expr:?}"));
                }
                Ok(found.value)
            }
            Err(error) if error.kind() == ErrorKind::UndefinedError => Err(no_value()),
            Err(error) => {
                let detail = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
                let reached = detail.split('\0').nth(1).and_then(|index| faults.get(index.parse::<usize>().ok()?));
                Err(match reached {
                    Some(fault) => fault.clone(),
                    None if !unset.is_empty() && detail.contains("undefined") => no_value(),
                    None => Problem::new(span, format!("`{}` failed: {detail}", expr.source()), "")
                        .near(expr.source())
                        .into(),
                })
            }
        }
    }

    /// The keys to look up, if `table` is a table: the one that is named, or else all.
    fn keys_of(&self, table: &str, named: Option<&str>) -> Option<Vec<String>> {
        let scope = self.scope;
        let all: Box<dyn Iterator<Item = &str>> = match table {
            "git" => Box::new(["sha", "branch", "tag"].into_iter()),
            "cuda" => Box::new(["found", "version", "root", "nvcc"].into_iter()),
            "matrix" => Box::new(scope.cell.iter().flat_map(|cell| cell.values.keys()).map(String::as_str)),
            "params" => Box::new(scope.config.params.keys()),
            "vars" => Box::new(scope.config.vars.keys()),
            "env" => Box::new(scope.env.iter().filter_map(|(name, _)| name.to_str())),
            "secrets" | "captured" => Box::new(std::iter::empty()),
            _ => return None,
        };
        Some(named.map_or_else(|| all.map(str::to_owned).collect(), |key| vec![key.to_owned()]))
    }

    fn field(&mut self, table: &str, key: &str, expr: &Expr, span: &Span) -> Result<Option<Value>, EvalError> {
        let scope = self.scope;
        let name = || format!("{table}.{key}");
        let unicode = |value: &std::ffi::OsStr| match value.to_str() {
            Some(text) => Ok(Value::from(text)),
            None => Err(EvalError::from(
                Problem::new(span, format!("the variable {key} is not valid Unicode"), "").near(key),
            )),
        };
        match (table, key) {
            ("git", "sha") => Ok(scope.facts.git.sha.as_deref().map(Value::from)),
            ("git", "branch") => Ok(Some(scope.facts.git.branch.as_str().into())),
            ("git", _) => Ok(Some(scope.facts.git.tag.as_str().into())),
            ("cuda", _) => match (&scope.facts.cuda, key) {
                (Cuda::Unknown, _) => Err(pending(span, &name(), "is not known yet")),
                (found, "found") => Ok(Some(matches!(found, Cuda::Found { .. }).into())),
                (Cuda::Absent, _) => Ok(None),
                (Cuda::Found { version: text, .. }, "version")
                | (Cuda::Found { root: text, .. }, "root")
                | (Cuda::Found { nvcc: text, .. }, _) => Ok(Some(text.as_str().into())),
            },
            ("matrix", _) => Ok(scope.cell.as_ref().and_then(|cell| cell.values.get(key)).map(Value::from_serialize)),
            ("params", _) => scope.params.get(key).map(|value| Some(Value::from_serialize(value))).ok_or_else(|| {
                let hint = format!("pass -p {key}=VALUE, or set {}", params::param_variable(key));
                Problem::new(span, format!("the param `{key}` is required"), hint).near(&name()).into()
            }),
            ("vars", _) => {
                if let Some(var) = scope.config.vars.get(key).filter(|_| !self.vars.contains_key(key)) {
                    let value = self.templated(var);
                    self.vars.insert(key.to_owned(), value);
                }
                self.vars.get(key).cloned().transpose()
            }
            ("env", _) if scope.pending_env.contains(key) => Err(pending(span, &name(), "is not known yet")),
            ("env", _) => {
                self.empty_value = self.empty_value.take().or_else(|| scope.empty_in_env.get(key).cloned());
                scope.env.get(key).map(unicode).transpose()
            }
            ("secrets", _) if expr.is_condition() => Ok(Some(scope.secrets().contains_key(key).into())),
            ("secrets", _) if scope.concealed => Ok(Some(format!("${key}").into())),
            ("secrets", _) => scope.secrets().get(key).map(|value| unicode(value)).transpose(),
            _ if scope.facts.tmp.is_none() && scope.captured(key).is_none() => {
                Err(pending(span, &name(), "is not known yet"))
            }
            _ => Ok(scope.captured(key).map(|text| text.as_str().into())),
        }
    }

    fn plain(&self, name: &str, span: &Span) -> Result<Option<Value>, EvalError> {
        let Scope { facts, item, status, .. } = self.scope;
        let later = || pending(span, name, "is not known yet");
        let os = facts.os;
        Ok(Some(match name {
            "os" => os.name().into(),
            "arch" => facts.arch.as_str().into(),
            "exe" => os.exe_suffix().into(),
            "root" => files::slashed(&facts.root).into(),
            "tmp" => files::slashed(facts.tmp.as_ref().ok_or_else(later)?).into(),
            "cell" => self.scope.cell.as_ref().ok_or_else(later)?.slug.as_str().into(),
            "jobs" => facts.jobs.into(),
            "date" => facts.date.as_str().into(),
            "ci" => facts.ci.into(),
            "event" => facts.event.as_str().into(),
            "item" => item.clone().ok_or_else(later)?,
            "status" => Value::from_serialize(status.ok_or_else(later)?),
            "dll" => Value::from_function(move |name: &str| match os {
                Os::Linux => format!("lib{name}.so"),
                Os::Windows => format!("{name}.dll"),
            }),
            // One of minijinja's own functions.
            _ => return Ok(None),
        }))
    }
}

pub(super) fn pending(span: &Span, name: &str, what: &str) -> EvalError {
    EvalError { problem: Problem::new(span, format!("`{name}` {what}"), "").near(name), pending: true }
}

pub(super) fn too_large(span: &Span) -> EvalError {
    let message = format!(
        "this value is above the limit of {} bytes or {} items",
        limits::VALUE_BYTES,
        crate::syntax::expr::LIST_ITEMS
    );
    Problem::new(span, message, "pass large data in a file").into()
}

fn within_limits(value: Value, span: &Span) -> Result<Value, EvalError> {
    crate::syntax::expr::check_size(&value).map_err(|_| too_large(span))?;
    Ok(value)
}
