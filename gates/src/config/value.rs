//! Values that may hold templates, or differ by system.

use serde::{Deserialize, Deserializer};

use super::de::{self, At, Map, Raw, schema_as};
use super::{Problem, Span, parse_duration, parse_size};
use crate::host::Os;
use crate::syntax::command::{Part, Script};
use crate::syntax::expr::Expr;
use crate::syntax::template::{Piece, Template};
use crate::syntax::{self, SyntaxError};

pub(super) const SYSTEMS: [&str; 3] = ["linux", "windows", "default"];

/// One value for all systems, or `{ linux, windows, default }`.
#[derive(Clone, Debug)]
pub struct ByOs<T> {
    pub span: Span,
    linux: Option<T>,
    windows: Option<T>,
    default: Option<T>,
}

impl<T> ByOs<T> {
    pub fn on(&self, os: Os) -> Option<&T> {
        let own = if os == Os::Linux { &self.linux } else { &self.windows };
        own.as_ref().or(self.default.as_ref())
    }

    /// As `on`, where a value is required.
    pub(crate) fn require(&self, os: Os) -> Result<&T, Problem> {
        self.on(os).ok_or_else(|| {
            let hint = format!("add `{}` or `default`, or guard it with when = \"os != '{0}'\"", os.name());
            Problem::new(&self.span, format!("this has no value for {}", os.name()), hint)
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        [&self.linux, &self.windows, &self.default].into_iter().flatten()
    }

    pub(super) fn from_raw(raw: At<Raw>, one: impl Fn(At<Raw>) -> Result<T, Problem>) -> Result<Self, Problem> {
        let mut value = ByOs { span: raw.span.clone(), linux: None, windows: None, default: None };
        let Raw::Table(table) = raw.value else { return Ok(ByOs { default: Some(one(raw)?), ..value }) };
        for (key, raw) in table.0 {
            let slot = match key.as_str() {
                "linux" => &mut value.linux,
                "windows" => &mut value.windows,
                "default" => &mut value.default,
                other => {
                    return Err(Problem::new(
                        &key.span,
                        format!("unknown system `{other}`"),
                        syntax::suggest(other, SYSTEMS),
                    ));
                }
            };
            *slot = Some(one(raw)?);
        }
        Ok(value)
    }
}

fn located<T>(text: &str, span: &Span, parse: impl Fn(&str) -> Result<T, SyntaxError>) -> Result<T, Problem> {
    parse(text).map_err(|error| {
        let rest = text.get(error.at..).unwrap_or_default();
        Problem::new(span, error.message, error.hint).near(rest.lines().next().unwrap_or_default())
    })
}

impl At<Script> {
    pub(super) fn exprs(&self) -> impl Iterator<Item = (&Expr, &Span)> {
        self.parts()
            .into_iter()
            .filter_map(|part| if let Part::Expr(expr) = part { Some((expr, &self.span)) } else { None })
    }
}

pub(super) fn command(raw: At<Raw>) -> Result<At<Script>, Problem> {
    let At { span, value } = raw;
    let value = match value {
        Raw::Text(text) => located(&text, &span, Script::parse)?,
        Raw::List(items) => {
            let argument = |item: At<Raw>| match item.value {
                Raw::Text(text) => located(&text, &item.span, Template::parse),
                Raw::Int(number) => Ok(Template(vec![Piece::Text(number.to_string())])),
                _ => Err(Problem::new(&item.span, "an argument must be text", "put it in quotes")),
            };
            let arguments = items.into_iter().map(argument).collect::<Result<_, _>>()?;
            Script::from_arguments(arguments).map_err(|error| Problem::new(&span, error.message, error.hint))?
        }
        _ => return Err(Problem::new(&span, "a command is text, or a list of arguments", "put it in quotes")),
    };
    Ok(At { span, value })
}

impl<'de> Deserialize<'de> for ByOs<At<Script>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, |raw| ByOs::from_raw(raw, command))
    }
}

impl<'de> Deserialize<'de> for ByOs<At<String>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = |raw: At<Raw>| match raw.value {
            Raw::Text(value) => Ok(At { span: raw.span, value }),
            _ => Err(Problem::new(&raw.span, "expected text", "put it in quotes")),
        };
        de::convert(deserializer, |raw| ByOs::from_raw(raw, text))
    }
}

schema_as!(for ByOs<At<Script>> => Raw);
schema_as!(for ByOs<At<String>> => Raw);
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
    /// Of versions.
    Range,
    Size,
    OneOf(&'static [&'static str]),
}

impl Templated {
    pub(super) fn from_raw(raw: At<Raw>) -> Result<Templated, Problem> {
        let span = raw.span.clone();
        let node = match raw.value {
            Raw::Text(text) => Node::Text(located(&text, &span, Template::parse)?),
            Raw::Bool(value) => Node::Bool(value),
            Raw::Int(value) => Node::Int(value),
            Raw::List(items) => Node::List(items.into_iter().map(Templated::from_raw).collect::<Result<_, _>>()?),
            Raw::Table(ref table)
                if table.keys().any(|key| key == "linux" || key == "windows") || table.keys().eq(["default"]) =>
            {
                Node::ByOs(Box::new(ByOs::from_raw(raw, Templated::from_raw)?))
            }
            Raw::Table(table) => {
                let entries = table.0.into_iter().map(|(key, raw)| Ok((key, Templated::from_raw(raw)?)));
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
    pub(super) fn written_texts(&self) -> Vec<&str> {
        match &self.node {
            Node::Text(template) => template
                .0
                .iter()
                .filter_map(|piece| if let Piece::Text(text) = piece { Some(text.as_str()) } else { None })
                .collect(),
            Node::List(items) => items.iter().flat_map(Templated::written_texts).collect(),
            Node::ByOs(each) => each.all().flat_map(Templated::written_texts).collect(),
            Node::Bool(_) | Node::Int(_) | Node::Table(_) => Vec::new(),
        }
    }

    /// Checks as much as the text alone can tell.
    pub(super) fn check_shape(&self, shape: Shape) -> Result<(), Problem> {
        let fits = match (&self.node, shape) {
            (_, Shape::Any) => true,
            (Node::ByOs(each), _) => return each.all().try_for_each(|value| value.check_shape(shape)),
            (Node::List(items), Shape::Texts) => return items.iter().try_for_each(|item| item.check_shape(shape)),
            (Node::Table(table), _) if let Some((key, _)) = table.0.first() => {
                return Err(Problem::new(
                    &key.span,
                    format!("unknown system `{}`", key.value),
                    syntax::suggest(key, SYSTEMS),
                ));
            }
            (Node::Text(template), Shape::Duration) => {
                template.literal().is_none_or(|text| parse_duration(text).is_some())
            }
            (Node::Text(template), Shape::Range) => {
                template.literal().is_none_or(|text| text.parse::<semver::VersionReq>().is_ok())
            }
            (Node::Text(template), Shape::Size) => template.literal().is_none_or(|text| parse_size(text).is_some()),
            (Node::Text(template), Shape::OneOf(known)) => template.literal().is_none_or(|text| known.contains(&text)),
            (Node::Text(template), Shape::List) => template.lone().is_some(),
            (Node::Text(template), Shape::Count) => {
                template.literal().is_none_or(|text| text.parse::<u16>().is_ok_and(|n| n > 0))
            }
            (Node::Int(number), Shape::Count) => *number > 0,
            (Node::Text(_) | Node::Bool(_) | Node::Int(_), Shape::Text | Shape::Texts)
            | (Node::List(_), Shape::List) => true,
            _ => false,
        };
        if fits { Ok(()) } else { Err(shape.problem(&self.span)) }
    }
}

impl Shape {
    pub fn problem(self, span: &Span) -> Problem {
        let (expected, hint) = match self {
            Shape::Any | Shape::Text => ("one piece of text", "join a list with {{ list | join(' ') }}"),
            Shape::Texts => ("text or a list of text", "write \"a\" or [\"a\", \"b\"]"),
            Shape::List => ("a list", "write [\"a\", \"b\"], or one {{ expression }} that gives a list"),
            Shape::Duration => ("a duration", "write it with units: \"90s\", \"10m\", \"1h30m\""),
            Shape::Range => ("a range of versions", "write it like \">=3.24\", \">=12.2, <13\", or \"*\" for any"),
            Shape::Size => ("a size", "write it with a unit: \"500M\", \"25G\""),
            Shape::OneOf(known) => {
                return Problem::new(span, "this is no known value", syntax::suggest("", known.iter().copied()));
            }
            Shape::Count => ("a whole number above 0", "write it like 4 or \"{{ params.jobs }}\""),
        };
        Problem::new(span, format!("expected {expected}"), hint)
    }
}

impl<'de> Deserialize<'de> for Templated {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::convert(deserializer, Templated::from_raw)
    }
}

/// An expression that must yield a boolean.
#[derive(Clone, Debug)]
pub struct Condition(pub ByOs<At<Expr>>);

impl Condition {
    pub(super) fn from_raw(raw: At<Raw>) -> Result<Condition, Problem> {
        let one = |raw: At<Raw>| {
            let text = match raw.value {
                Raw::Text(text) => text,
                Raw::Bool(value) => value.to_string(),
                _ => return Err(Problem::new(&raw.span, "expected a condition", "write it like \"os == 'linux'\"")),
            };
            Ok(At { value: located(&text, &raw.span, Expr::condition)?, span: raw.span })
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
