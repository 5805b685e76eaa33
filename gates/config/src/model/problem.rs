//! A mistake in the config, with its place.

use super::Span;
use crate::syntax;

/// One mistake: what is wrong, where, and the likely fix.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub span: Span,
    pub message: String,
    /// Empty if there is none.
    pub hint: String,
    /// Text to underline inside the span. It is searched for, because escapes make an offset into a
    /// TOML string differ from the offset into the file.
    pub(super) needle: String,
}

impl Problem {
    pub fn new(span: &Span, message: impl Into<String>, hint: impl Into<String>) -> Problem {
        Problem {
            span: *span,
            message: message.into(),
            hint: hint.into(),
            needle: String::new(),
        }
    }

    /// A name that is none of the `known` ones. `noun` says what it should have named.
    pub(super) fn unknown<'a>(
        span: &Span,
        noun: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Problem {
        let message = format!("unknown {noun} `{name}`");
        Problem::new(span, message, syntax::suggest(name, known))
    }

    /// Narrows the underline to the first `needle` inside the span.
    pub(crate) fn near(self, needle: &str) -> Problem {
        Problem {
            needle: needle.to_owned(),
            ..self
        }
    }
}
