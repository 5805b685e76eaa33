//! A key's value in a scope, as the type that the key needs.

use std::path::PathBuf;
use std::time::Duration;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::evaluation::Evaluation;
use super::{EvalError, Scope};
use crate::config::{Condition, Node, Problem, Shape, Span, Step, Templated, parse_duration};
use crate::host::files;
use crate::host::glob::Pattern;
use crate::syntax::template::Piece;

impl Scope {
    /// The value for this system, for keys that may have none.
    pub fn on_this_system<'a>(&self, value: &'a Templated) -> Option<&'a Templated> {
        match &value.node {
            Node::ByOs(each) => self.on_this_system(each.on(self.facts.os)?),
            _ => Some(value),
        }
    }

    /// One scope for each time that the step is repeated.
    pub fn for_each(&self, step: &Step) -> Result<Vec<Scope>, EvalError> {
        let Some(list) = &step.for_each else { return Ok(vec![self.clone()]) };
        let items = items_of(&self.value(list)?).ok_or_else(|| Shape::List.problem(&list.span))?;
        Ok(items.into_iter().map(|item| self.with_item(item)).collect())
    }

    /// Whether the step's `when` must be asked once for each item, and not once before the list is made.
    pub(crate) fn asks_each_item(&self, step: &Step) -> bool {
        let uses = self.config.uses(step.when.iter().flat_map(Condition::exprs));
        step.for_each.is_some() && uses.iter().any(|name| name.split('.').next() == Some("item"))
    }

    /// The reason to skip, if the condition is false.
    pub(crate) fn rules_out(&self, when: Option<&Condition>) -> Result<Option<String>, EvalError> {
        let Some(when) = when else { return Ok(None) };
        let source = when.0.require(self.facts.os)?.source();
        Ok((!self.holds(when)?).then(|| format!("`{source}` is false")))
    }

    pub fn holds(&self, condition: &Condition) -> Result<bool, EvalError> {
        let expr = condition.0.require(self.facts.os)?;
        let value = Evaluation::new(self).expr(expr, &expr.span)?;
        if value.kind() == ValueKind::Bool {
            return Ok(value.is_true());
        }
        let message =
            format!("the condition `{}` must be true or false, and is of type {}", expr.source(), value.kind());
        Err(Problem::new(&expr.span, message, "compare it (x == 'yes'), or test it (env.X is defined)").into())
    }

    pub fn value(&self, value: &Templated) -> Result<Value, EvalError> {
        Evaluation::new(self).templated(value)
    }

    pub fn text(&self, value: &Templated) -> Result<String, EvalError> {
        text_of(&self.value(value)?, &value.span)
    }

    /// `None` for a key that is not given, or not for this system.
    pub(crate) fn optional_text(&self, value: Option<&Templated>) -> Result<Option<String>, EvalError> {
        value.and_then(|value| self.on_this_system(value)).map(|value| self.text(value)).transpose()
    }

    /// As `text`, for a path. An empty one would silently mean the current folder.
    pub fn path_text(&self, value: &Templated) -> Result<String, EvalError> {
        match self.text(value)? {
            text if text.is_empty() => {
                Err(Problem::new(&value.span, "this path came out empty", "write \".\" for the folder itself").into())
            }
            text => Ok(text),
        }
    }

    /// A value as an absolute path, from the step's folder.
    pub fn path(&self, value: &Templated) -> Result<PathBuf, EvalError> {
        Ok(files::normalize(&self.dir.join(self.path_text(value)?)))
    }

    pub fn texts(&self, value: &Templated) -> Result<Vec<String>, EvalError> {
        Ok(self.patterns(value)?.iter().map(Pattern::text).collect())
    }

    /// Empty for a key that is not given, or not for this system.
    pub(crate) fn optional_texts(&self, value: Option<&Templated>) -> Result<Vec<String>, EvalError> {
        Ok(self.optional_patterns(value)?.iter().map(Pattern::text).collect())
    }

    pub(crate) fn optional_patterns(&self, value: Option<&Templated>) -> Result<Vec<Pattern>, EvalError> {
        value.and_then(|value| self.on_this_system(value)).map_or(Ok(Vec::new()), |value| self.patterns(value))
    }

    /// Text or a list of it, in which only what is written there can be a wildcard.
    pub fn patterns(&self, value: &Templated) -> Result<Vec<Pattern>, EvalError> {
        let template = match &value.node {
            Node::ByOs(each) => return self.patterns(each.require(self.facts.os)?),
            Node::List(items) => {
                return Ok(items.iter().map(|item| self.patterns(item)).collect::<Result<Vec<_>, _>>()?.concat());
            }
            Node::Text(template) if template.lone().is_none() => template,
            _ => {
                return Ok(texts_of(&self.value(value)?, &value.span)?
                    .iter()
                    .map(|text| Pattern::literal(text))
                    .collect());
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

    pub fn duration(&self, value: Option<&Templated>) -> Result<Option<Duration>, EvalError> {
        let Some(value) = value.and_then(|value| self.on_this_system(value)) else { return Ok(None) };
        Ok(Some(parse_duration(&self.text(value)?).ok_or_else(|| Shape::Duration.problem(&value.span))?))
    }

    pub fn count(&self, value: &Templated) -> Result<Option<usize>, EvalError> {
        let Some(value) = self.on_this_system(value) else { return Ok(None) };
        let count = self.text(value)?.parse().ok().filter(|&count| count > 0);
        Ok(Some(count.ok_or_else(|| Shape::Count.problem(&value.span))?))
    }
}

pub(super) fn items_of(value: &Value) -> Option<Vec<Value>> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    value.try_iter().ok().filter(|_| is_list).map(Iterator::collect)
}

pub(super) fn text_of(value: &Value, span: &Span) -> Result<String, EvalError> {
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

pub(super) fn texts_of(value: &Value, span: &Span) -> Result<Vec<String>, EvalError> {
    items_of(value).unwrap_or_else(|| vec![value.clone()]).iter().map(|item| text_of(item, span)).collect()
}
