//! From TOML to the config's types, keeping places, and from serde's errors to problems.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Config, Problem, Span};
use crate::syntax;

/// A value and its place in the file.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub span: Span,
    pub value: T,
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer).map(|spanned| At { span: spanned.span(), value: spanned.into_inner() })
    }
}

/// Gives a type the JSON schema of another.
macro_rules! schema_as {
    ($(<$parameter:ident>)? for $this:ty => $other:ty) => {
        impl$(<$parameter: schemars::JsonSchema>)? schemars::JsonSchema for $this {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                <$other>::schema_name()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                generator.subschema_for::<$other>()
            }
        }
    };
}
pub(super) use schema_as;

schema_as!(<T> for At<T> => T);
schema_as!(<T> for Map<T> => std::collections::BTreeMap<String, T>);

/// A table, in the order written.
#[derive(Clone, Debug)]
pub struct Map<T>(pub Vec<(At<String>, T)>);

impl<T> Default for Map<T> {
    fn default() -> Self {
        Map(Vec::new())
    }
}

impl<T> Map<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}

struct MapVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for MapVisitor<T> {
    type Value = Map<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Map<T>, A::Error> {
        std::iter::from_fn(|| table.next_entry().transpose()).collect::<Result<_, _>>().map(Map)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Map<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MapVisitor(PhantomData))
    }
}

/// Any TOML value that a config may hold. A float is refused, because 3.10 would become 3.1.
#[derive(Clone, Debug)]
pub(super) enum Raw {
    Text(String),
    Bool(bool),
    Int(i64),
    List(Vec<At<Raw>>),
    Table(Map<At<Raw>>),
}

/// A key that takes either a plain value or a table of named settings.
#[derive(Debug)]
pub(super) enum Either<T> {
    Plain(Raw),
    Table(T),
}

struct EitherVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EitherVisitor<T> {
    type Value = Either<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a number, a boolean, a list or a table")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Either::Plain(Raw::Text(text.to_owned())))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Either::Plain(Raw::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Either::Plain(Raw::Int(value)))
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Self::Value, E> {
        Err(E::custom("a float is not allowed here, because 3.10 would become 3.1\nput it in quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>()?;
        Ok(Either::Plain(Raw::List(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(serde::de::value::MapAccessDeserializer::new(table)).map(Either::Table)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Either<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherVisitor(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for Either<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "anyOf": [{ "type": ["string", "boolean"] }, generator.subschema_for::<T>()] })
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Either::deserialize(deserializer)? {
            Either::Plain(raw) => raw,
            Either::Table(table) => Raw::Table(table),
        })
    }
}

impl JsonSchema for Raw {
    fn schema_name() -> Cow<'static, str> {
        "Value".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "type": ["string", "boolean", "integer", "array", "object"] })
    }
}

const CARRIED: char = '\u{1}';

/// Reads a `T` and converts it. Serde's errors are text, so a problem travels through them as JSON.
pub(super) fn convert<'de, D: Deserializer<'de>, T: Deserialize<'de>, U>(
    deserializer: D,
    conversion: impl FnOnce(At<T>) -> Result<U, Problem>,
) -> Result<U, D::Error> {
    conversion(At::deserialize(deserializer)?).map_err(|problem| {
        D::Error::custom(format!("{CARRIED}{}", serde_json::to_string(&problem).unwrap_or_default()))
    })
}

pub(super) fn config(text: &str) -> Result<Config, Problem> {
    let table = DeTable::parse(text).map_err(|error| {
        let problem = problem(&error);
        let line = text
            .lines()
            .nth(text.get(..problem.span.start).unwrap_or_default().matches('\n').count())
            .unwrap_or_default();
        let is_pasted = line.contains(['\u{a0}', '\u{201c}', '\u{2018}']);
        Problem {
            hint: if is_pasted {
                "this line has a non-breaking space or a curly quote; retype it".to_owned()
            } else {
                problem.hint
            },
            ..problem
        }
    })?;
    // First, since a newer file's unknown keys would only be a puzzle.
    check_versions(table.get_ref())?;
    table.get_ref().values().try_for_each(|value| check_value(value, text, 0))?;
    Config::deserialize(toml::de::Deserializer::from(table)).map_err(|error| problem(&error))
}

pub(super) fn written(text: &str) -> std::collections::BTreeMap<String, String> {
    let mut file: serde_json::Value = toml::from_str(text).unwrap_or_default();
    let mut parts =
        std::collections::BTreeMap::from(["env", "setup"].map(|key| (format!("[{key}]"), file[key].to_string())));
    parts.extend(
        file["vars"].as_object().into_iter().flatten().map(|(name, value)| (format!("vars.{name}"), value.to_string())),
    );
    for gate in file["gate"].as_array_mut().into_iter().flatten() {
        parts.insert(format!("gate {}", gate["name"].as_str().unwrap_or_default()), gate.to_string());
    }
    parts
}

fn check_versions(table: &DeTable) -> Result<(), Problem> {
    let Some(version) = table.get("version") else {
        return Err(Problem::new(&(0..0), "the config has no `version`", "make `version = 1` its first line"));
    };
    if version.get_ref().as_integer().is_none_or(|number| number.as_str() != "1") {
        return Err(Problem::new(
            &version.span(),
            "this xtask reads only `version = 1`",
            "write just that, without quotes; a higher version needs a newer xtask",
        ));
    }
    let Some(oldest) = table.get("min-version") else { return Ok(()) };
    let range = oldest.get_ref().as_str().and_then(|text| semver::VersionReq::parse(&format!(">={text}")).ok());
    let Some(range) = range else {
        return Err(Problem::new(&oldest.span(), "this is not a version", "write it like min-version = \"0.1\""));
    };
    let own = env!("CARGO_PKG_VERSION");
    match semver::Version::parse(own).is_ok_and(|own| range.matches(&own)) {
        true => Ok(()),
        false => Err(Problem::new(
            &oldest.span(),
            format!("this config needs xtask {range}, and this is {own}"),
            "update xtask",
        )),
    }
}

/// What no key accepts.
fn check_value(value: &Spanned<DeValue>, text: &str, depth: usize) -> Result<(), Problem> {
    let span = value.span();
    if depth > super::limits::NESTING {
        let message = format!("this is nested deeper than the limit of {} levels", super::limits::NESTING);
        return Err(Problem::new(&span, message, "flatten it"));
    }
    match value.get_ref() {
        DeValue::Array(items) => items.iter().try_for_each(|item| check_value(item, text, depth + 1)),
        DeValue::Table(table) => table.values().try_for_each(|item| check_value(item, text, depth + 1)),
        DeValue::Datetime(_) => Err(Problem::new(&span, "a date is not allowed here", "put it in quotes")),
        DeValue::String(string) if string.contains('\0') => {
            Err(Problem::new(&span, "text cannot hold a NUL character", "remove it"))
        }
        DeValue::String(_) => match text.get(span.clone()).and_then(swallowed_backslash) {
            Some(at) => {
                let message = "TOML reads this backslash as an escape, so it would vanish from the path";
                let hint = "use forward slashes, or a 'single-quoted' string; for a real tab write \\u0009";
                Err(Problem::new(&(span.start + at..span.start + at + 2), message, hint))
            }
            None => Ok(()),
        },
        _ => Ok(()),
    }
}

/// Finds the likes of `"C:\new"` and `"build\tools"`, which are valid TOML and never what was meant.
fn swallowed_backslash(written: &str) -> Option<usize> {
    let bytes = written.as_bytes();
    let mut at = 0;
    while bytes.first() == Some(&b'"') && at + 2 < bytes.len() {
        if bytes[at] != b'\\' {
            at += 1;
            continue;
        }
        let after_drive = matches!(bytes[..at], [.., before, letter, b':'] if letter.is_ascii_alphabetic() && !before.is_ascii_alphanumeric());
        let after_name = bytes[at - 1].is_ascii_alphanumeric() || b".}".contains(&bytes[at - 1]);
        let before_name = bytes[at + 2].is_ascii_alphanumeric();
        let swallowed = match bytes[at + 1] {
            b'b' | b'f' | b'r' | b'e' => before_name && (after_drive || after_name),
            b't' => {
                before_name && (after_drive || (after_name && bytes.get(at + 3).is_some_and(u8::is_ascii_lowercase)))
            }
            b'n' => before_name && after_drive,
            _ => false,
        };
        if swallowed {
            return Some(at);
        }
        at += 2;
    }
    None
}

fn problem(error: &toml::de::Error) -> Problem {
    let (message, span) = (error.message(), error.span().unwrap_or(0..0));
    if let Some(problem) = message.strip_prefix(CARRIED).and_then(|json| serde_json::from_str(json).ok()) {
        return problem;
    }
    for (opening, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((name, expected)) = message.strip_prefix(opening).and_then(|rest| rest.rsplit_once("`, ")) {
            // The list of what is expected holds "`, " too.
            let (name, expected) = message[opening.len()..].split_once("`, expected").unwrap_or((name, expected));
            let hint = syntax::suggest(name, expected.split('`').skip(1).step_by(2));
            return Problem::new(&span, format!("unknown {noun} `{name}`"), hint);
        }
    }
    let (message, hint) = match message.split_once('\n') {
        Some(parts) => parts,
        None if message.contains("escape") || message.contains("unicode") => {
            (message, "for a Windows path, use forward slashes or a 'single-quoted' string")
        }
        None => (message, ""),
    };
    let plain = [
        ("missing field", "missing key"),
        ("invalid type: ", "found "),
        ("sequence", "list"),
        ("found map", "found table"),
        ("u32", "a whole number"),
    ];
    Problem::new(&span, plain.iter().fold(message.to_owned(), |text, (from, to)| text.replace(from, to)), hint)
}
