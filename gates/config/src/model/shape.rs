//! What each key expects of its value.

use super::by_os::unknown_system;
use super::{
    GpuCount, Node, Problem, Span, Templated, parse_architectures, parse_duration, parse_size,
    parse_version_number,
};
use crate::syntax;

/// What a key expects its value to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Any,
    Text,
    /// Text, or a list of it.
    Texts,
    List,
    Duration,
    Count,
    GpuCount,
    /// A range of versions.
    Range,
    Size,
    VersionNumber,
    /// A GPU architecture, or a list of them.
    Architectures,
    OneOf(&'static [&'static str]),
}

impl Shape {
    /// The problem to report for a value that does not have this shape.
    pub fn problem(self, span: &Span) -> Problem {
        let (expected, hint) = match self {
            Shape::Any | Shape::Text => (
                "one piece of text",
                "join a list with {{ list | join(' ') }}",
            ),
            Shape::Texts => ("text or a list of text", "write \"a\" or [\"a\", \"b\"]"),
            Shape::List => (
                "a list",
                "write [\"a\", \"b\"], or one {{ expression }} that gives a list",
            ),
            Shape::Duration => (
                "a duration",
                "write it with units: \"90s\", \"10m\", \"1h30m\"",
            ),
            Shape::Range => (
                "a range of versions",
                "write it like \">=3.24\", \">=12.2, <13\", or \"*\" for any",
            ),
            Shape::Size => ("a size", "write it with a unit: \"500M\", \"25G\""),
            Shape::VersionNumber => ("a version", "write it like \"2.28\""),
            Shape::Architectures => (
                "GPU architectures",
                "list them by number: [\"80-real\", \"90a\", \"90-virtual\"]",
            ),
            Shape::OneOf(known) => {
                return Problem::new(
                    span,
                    "this is no known value",
                    syntax::suggest("", known.iter().copied()),
                );
            }
            Shape::GpuCount => ("a number of GPUs", "write it like 1 or \"all\""),
            Shape::Count => (
                "a whole number above 0",
                "write it like 4 or \"{{ params.jobs }}\"",
            ),
        };

        Problem::new(span, format!("expected {expected}"), hint)
    }

    fn accepts_literal(self, text: &str) -> bool {
        match self {
            Shape::Any | Shape::Text | Shape::Texts => true,
            Shape::List => false,
            Shape::Duration => parse_duration(text).is_some(),
            Shape::Count => text.parse::<u16>().is_ok_and(|count| count > 0),
            Shape::GpuCount => GpuCount::parse(text).is_some(),
            Shape::Range => text.parse::<semver::VersionReq>().is_ok(),
            Shape::Size => parse_size(text).is_some(),
            Shape::VersionNumber => parse_version_number(text).is_some(),
            Shape::Architectures => parse_architectures(text).is_some(),
            Shape::OneOf(known) => known.contains(&text),
        }
    }
}

impl Templated {
    /// Checks as much as can be known before expressions are evaluated.
    pub(super) fn check_shape(&self, shape: Shape) -> Result<(), Problem> {
        let fits = match (&self.node, shape) {
            (_, Shape::Any) => true,
            (Node::ByOs(each), _) => return check_all(each.all(), shape),
            (Node::List(items), Shape::Texts | Shape::Architectures) => {
                return check_all(items, shape);
            }
            (Node::Table(table), _) if let Some((key, _)) = table.0.first() => {
                return Err(unknown_system(key));
            }
            (Node::Text(template), Shape::List) => template.sole_expression().is_some(),
            (Node::Text(template), _) => template
                .literal()
                .is_none_or(|text| shape.accepts_literal(text)),
            (Node::Int(number), Shape::Count) => *number > 0,
            (Node::Int(number), Shape::Architectures | Shape::GpuCount) => {
                shape.accepts_literal(&number.to_string())
            }
            (Node::Bool(_) | Node::Int(_), Shape::Text | Shape::Texts)
            | (Node::List(_), Shape::List) => true,
            _ => false,
        };

        if fits {
            Ok(())
        } else {
            Err(shape.problem(&self.span))
        }
    }
}

fn check_all<'a>(
    values: impl IntoIterator<Item = &'a Templated>,
    shape: Shape,
) -> Result<(), Problem> {
    for value in values {
        value.check_shape(shape)?;
    }

    Ok(())
}
