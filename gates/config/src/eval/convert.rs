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

/// Text, a number or a boolean, as text.
pub(super) fn text_of(value: &Value, span: &Span) -> Result<String, EvalError> {
    let (message, hint) = match value.kind() {
        // minijinja would write `True`.
        ValueKind::Bool => return Ok(value.is_true().to_string()),
        ValueKind::String | ValueKind::Number => return Ok(value.to_string()),
        ValueKind::Seq | ValueKind::Iterable => (
            "a list cannot be put into text",
            "a list must be alone in its word; or join it: {{ list | join(',') }}",
        ),
        ValueKind::Map => ("a table cannot be put into text", "name one of its fields"),
        _ => ("this has no value", "give it one: {{ x | default('') }}"),
    };

    Err(Problem::new(span, message, hint).into())
}

/// A list's items as text, or else the one value.
pub(super) fn texts_of(value: &Value, span: &Span) -> Result<Vec<String>, EvalError> {
    match items_of(value) {
        Some(items) => items.iter().map(|item| text_of(item, span)).collect(),
        None => Ok(vec![text_of(value, span)?]),
    }
}
