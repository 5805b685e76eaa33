//! Values that hold templates: texts, conditions and commands.

use serde::{Deserialize, Deserializer};

use super::Spanned;
use super::de::{self, Map, Raw, schema_as};
use super::{ByOs, Problem, Span};
use crate::syntax::SyntaxError;
use crate::syntax::command::{Part, Script};
use crate::syntax::expr::Expr;
use crate::syntax::template::{Piece, Template};

fn parse_located<T>(
    text: &str,
    span: &Span,
    parse: impl Fn(&str) -> Result<T, SyntaxError>,
) -> Result<T, Problem> {
    parse(text).map_err(|error| {
        let rest = text.get(error.at..).unwrap_or_default();
        Problem::new(span, error.message, error.hint).near(rest.lines().next().unwrap_or_default())
    })
}

impl Spanned<Script> {
    pub(super) fn exprs(&self) -> impl Iterator<Item = (&Expr, &Span)> {
        self.parts().into_iter().filter_map(|part| {
            if let Part::Expr(expr) = part {
                Some((expr, &self.span))
            } else {
                None
            }
        })
    }
}

pub(super) fn command(raw: Spanned<Raw>) -> Result<Spanned<Script>, Problem> {
    let Spanned { span, value } = raw;
    let value = match value {
        Raw::Text(text) => parse_located(&text, &span, Script::parse)?,
        Raw::List(items) => {
            let argument = |item: Spanned<Raw>| match item.value {
                Raw::Text(text) => parse_located(&text, &item.span, Template::parse),
                Raw::Int(number) => Ok(Template(vec![Piece::Text(number.to_string())])),
                _ => Err(Problem::new(
                    &item.span,
                    "an argument must be text",
                    "put it in quotes",
                )),
            };

            let arguments = items.into_iter().map(argument).collect::<Result<_, _>>()?;
            Script::from_arguments(arguments)
                .map_err(|error| Problem::new(&span, error.message, error.hint))?
        }
        _ => {
            return Err(Problem::new(
                &span,
                "a command is text, or a list of arguments",
                "put it in quotes",
            ));
        }
    };

    Ok(Spanned { span, value })
}

impl<'de> Deserialize<'de> for ByOs<Spanned<Script>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, |raw| ByOs::from_raw(raw, command))
    }
}

impl<'de> Deserialize<'de> for ByOs<Spanned<String>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = |raw: Spanned<Raw>| match raw.value {
            Raw::Text(value) => Ok(Spanned {
                span: raw.span,
                value,
            }),
            _ => Err(Problem::new(&raw.span, "expected text", "put it in quotes")),
        };
        de::convert(deserializer, |raw| ByOs::from_raw(raw, text))
    }
}

schema_as!(for ByOs<Spanned<Script>> => Raw);
schema_as!(for ByOs<Spanned<String>> => Raw);
schema_as!(for Templated => Raw);
schema_as!(for Condition => Raw);

#[derive(Clone, Debug)]
pub struct Templated {
    pub span: Span,
    pub node: Node,
}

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
            Raw::Table(ref table)
                if table.keys().any(|key| key == "linux" || key == "windows")
                    || table.keys().eq(["default"]) =>
            {
                Node::ByOs(Box::new(ByOs::from_raw(raw, Templated::from_raw)?))
            }
            Raw::Table(table) => {
                let entries = table
                    .0
                    .into_iter()
                    .map(|(key, raw)| Ok((key, Templated::from_raw(raw)?)));
                Node::Table(Map(entries.collect::<Result<_, _>>()?))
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
                .filter_map(|piece| {
                    if let Piece::Text(text) = piece {
                        Some(text.as_str())
                    } else {
                        None
                    }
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
        let one = |raw: Spanned<Raw>| {
            let text = match raw.value {
                Raw::Text(text) => text,
                Raw::Bool(value) => value.to_string(),
                _ => {
                    return Err(Problem::new(
                        &raw.span,
                        "expected a condition",
                        "write it like \"os == 'linux'\"",
                    ));
                }
            };
            Ok(Spanned {
                value: parse_located(&text, &raw.span, Expr::condition)?,
                span: raw.span,
            })
        };
        ByOs::from_raw(raw, one).map(Condition)
    }

    pub fn exprs(&self) -> Vec<(&Expr, &Span)> {
        self.0.all().map(|expr| (&expr.value, &expr.span)).collect()
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Condition::from_raw)
    }
}
