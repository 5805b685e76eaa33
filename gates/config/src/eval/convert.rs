//! A value as text, or as a list.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::error::EvalError;
use crate::model::{Problem, Span};

/// `None` for a value that is no list.
pub(super) fn items_of(value: &Value) -> Option<Vec<Value>> {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => Some(value.try_iter().ok()?.collect()),
        _ => None,
    }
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
        ValueKind::Map => Err(Problem::new(
            span,
            "a table cannot be put into text",
            "name one of its fields",
        )
        .into()),
        _ => Err(Problem::new(
            span,
            "this has no value",
            "give it one: {{ x | default('') }}",
        )
        .into()),
    }
}

pub(super) fn texts_of(value: &Value, span: &Span) -> Result<Vec<String>, EvalError> {
    match items_of(value) {
        Some(items) => items.iter().map(|item| text_of(item, span)).collect(),
        None => Ok(vec![text_of(value, span)?]),
    }
}
