//! Why a template has no value.

use crate::model::{Problem, Span};
use crate::syntax::expr::{LIST_ITEMS, VALUE_BYTES};

/// Why a template has no value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", problem.message)]
pub struct EvalError {
    pub problem: Problem,
    /// The template waits for something that only a run provides: a capture, the status, `tmp`.
    pub pending: bool,
}

impl EvalError {
    pub(super) fn pending(span: &Span, name: &str, what: &str) -> EvalError {
        EvalError {
            problem: Problem::new(span, format!("`{name}` {what}"), "").near(name),
            pending: true,
        }
    }

    pub(super) fn too_large(span: &Span) -> EvalError {
        let message =
            format!("this value is above the limit of {VALUE_BYTES} bytes or {LIST_ITEMS} items");
        Problem::new(span, message, "pass large data in a file").into()
    }
}

impl From<Problem> for EvalError {
    fn from(problem: Problem) -> EvalError {
        EvalError {
            problem,
            pending: false,
        }
    }
}
