//! Values that hold templates: texts, conditions and commands.

use serde::{Deserialize, Deserializer};

use super::Spanned;
use super::de::{self, Map, Raw, schema_as};
use super::{ByOs, Problem, Span};
use crate::syntax::SyntaxError;
use crate::syntax::command::{Part, Script};
use crate::syntax::expr::Expr;
use crate::syntax::template::{Piece, Template};

/// Parses text, and places a mistake in it at the rest of the line on which it starts.
fn parse_located<T>(
    text: &str,
    span: &Span,
    parse: impl Fn(&str) -> Result<T, SyntaxError>,
) -> Result<T, Problem> {
    parse(text).map_err(|error| {
        let problem = to_problem(&error, span);
        match text.get(error.at..).and_then(|rest| rest.lines().next()) {
            Some(rest_of_line) => problem.near(rest_of_line),
            None => problem,
        }
    })
}

fn to_problem(error: &SyntaxError, span: &Span) -> Problem {
    Problem::new(span, error.to_string(), error.hint())
}

impl Spanned<Script> {
    pub(super) fn exprs(&self) -> Vec<(&Expr, &Span)> {
        let mut exprs = Vec::new();
        for part in self.parts() {
            if let Part::Expr { expr, .. } = part {
                exprs.push((expr, &self.span));
            }
        }

        exprs
    }
}

/// Reads a command: text in the portable language, or a list of arguments.
pub(super) fn command(Spanned { span, value }: Spanned<Raw>) -> Result<Spanned<Script>, Problem> {
    let script = match value {
        Raw::Text(text) => parse_located(&text, &span, Script::parse)?,
        Raw::List(items) => {
            let arguments = items.into_iter().map(argument).collect::<Result<_, _>>()?;
            Script::from_arguments(arguments).map_err(|error| to_problem(&error, &span))?
        }
        _ => {
            let message = "a command is text, or a list of arguments";
            return Err(Problem::new(&span, message, "put it in quotes"));
        }
    };

    Ok(Spanned::new(span, script))
}

fn argument(Spanned { span, value }: Spanned<Raw>) -> Result<Template, Problem> {
    match value {
        Raw::Text(text) => parse_located(&text, &span, Template::parse),
        Raw::Int(number) => Ok(Template(vec![Piece::Text(number.to_string())])),
        _ => Err(Problem::new(
            &span,
            "an argument must be text",
            "put it in quotes",
        )),
    }
}

fn plain_text(Spanned { span, value }: Spanned<Raw>) -> Result<Spanned<String>, Problem> {
    match value {
        Raw::Text(text) => Ok(Spanned::new(span, text)),
        _ => Err(Problem::new(&span, "expected text", "put it in quotes")),
    }
}

/// Whether a table gives a value for each system. With other keys, `default` is an ordinary field.
fn is_by_os(table: &Map<Spanned<Raw>>) -> bool {
    table.keys().any(|key| key == "linux" || key == "windows") || table.keys().eq(["default"])
}

fn condition(Spanned { span, value }: Spanned<Raw>) -> Result<Spanned<Expr>, Problem> {
    let text = match value {
        Raw::Text(text) => text,
        Raw::Bool(value) => value.to_string(),
        _ => {
            let hint = "write it like \"os == 'linux'\"";
            return Err(Problem::new(&span, "expected a condition", hint));
        }
    };

    let expr = parse_located(&text, &span, Expr::condition)?;
    Ok(Spanned::new(span, expr))
}

impl<'de> Deserialize<'de> for ByOs<Spanned<Script>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, |raw| ByOs::from_raw(raw, command))
    }
}

impl<'de> Deserialize<'de> for ByOs<Spanned<String>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, |raw| ByOs::from_raw(raw, plain_text))
    }
}

schema_as!(for ByOs<Spanned<Script>> => Raw);
schema_as!(for ByOs<Spanned<String>> => Raw);
schema_as!(for Templated => Raw);
schema_as!(for Condition => Raw);

/// A value whose texts are templates.
#[derive(Clone, Debug)]
pub struct Templated {
    pub span: Span,
    pub node: Node,
}

/// What a [`Templated`] holds.
#[derive(Clone, Debug)]
pub enum Node {
    Text(Template),
    Bool(bool),
    Int(i64),
    List(Vec<Templated>),
    Table(Map<Templated>),
    ByOs(Box<ByOs<Templated>>),
}

impl Templated {
    pub(super) fn differs_by_system(&self) -> bool {
        match &self.node {
            Node::ByOs(_) => true,
            Node::List(items) => items.iter().any(Templated::differs_by_system),
            Node::Table(entries) => entries.values().any(Templated::differs_by_system),
            Node::Text(_) | Node::Bool(_) | Node::Int(_) => false,
        }
    }

    pub(super) fn from_raw(raw: Spanned<Raw>) -> Result<Templated, Problem> {
        let span = raw.span;
        let node = match raw.value {
            Raw::Text(text) => Node::Text(parse_located(&text, &span, Template::parse)?),
            Raw::Bool(value) => Node::Bool(value),
            Raw::Int(value) => Node::Int(value),
            Raw::List(items) => Node::List(
                items
                    .into_iter()
                    .map(Templated::from_raw)
                    .collect::<Result<_, _>>()?,
            ),
            Raw::Table(ref table) if is_by_os(table) => {
                Node::ByOs(Box::new(ByOs::from_raw(raw, Templated::from_raw)?))
            }
            Raw::Table(table) => {
                let mut entries = Vec::new();
                for (key, raw) in table.0 {
                    entries.push((key, Templated::from_raw(raw)?));
                }
                Node::Table(Map(entries))
            }
        };

        Ok(Templated { span, node })
    }

    /// The text, if it is the same everywhere and has no expression.
    pub fn literal(&self) -> Option<&str> {
        match &self.node {
            Node::Text(template) => template.literal(),
            _ => None,
        }
    }

    /// Every expression, on every system, with the place of the text that holds it.
    pub fn exprs(&self) -> Vec<(&Expr, &Span)> {
        match &self.node {
            Node::Text(template) => template.exprs().map(|expr| (expr, &self.span)).collect(),
            Node::Bool(_) | Node::Int(_) => Vec::new(),
            Node::List(items) => items.iter().flat_map(Templated::exprs).collect(),
            Node::Table(table) => table.values().flat_map(Templated::exprs).collect(),
            Node::ByOs(each) => each.all().flat_map(Templated::exprs).collect(),
        }
    }

    /// The text outside expressions, on every system.
    pub(super) fn literal_pieces(&self) -> Vec<&str> {
        match &self.node {
            Node::Text(template) => template
                .0
                .iter()
                .filter_map(|piece| match piece {
                    Piece::Text(text) => Some(text.as_str()),
                    Piece::Expr(_) => None,
                })
                .collect(),
            Node::List(items) => items.iter().flat_map(Templated::literal_pieces).collect(),
            Node::ByOs(each) => each.all().flat_map(Templated::literal_pieces).collect(),
            Node::Bool(_) | Node::Int(_) | Node::Table(_) => Vec::new(),
        }
    }
}

impl<'de> Deserialize<'de> for Templated {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Templated::from_raw)
    }
}

/// An expression that must yield a boolean.
#[derive(Clone, Debug)]
pub struct Condition(pub ByOs<Spanned<Expr>>);

impl Condition {
    pub(super) fn from_raw(raw: Spanned<Raw>) -> Result<Condition, Problem> {
        ByOs::from_raw(raw, condition).map(Condition)
    }

    /// The expression for each system, with its place.
    pub fn exprs(&self) -> Vec<(&Expr, &Span)> {
        self.0.all().map(|expr| (&expr.value, &expr.span)).collect()
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Condition::from_raw)
    }
}
