//! The building blocks of the config's serde types: ordered tables, raw values, and conversions.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::deserializer::Mismatch;
use super::{Problem, Spanned};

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

schema_as!(<T> for Spanned<T> => T);
schema_as!(<T> for Map<T> => std::collections::BTreeMap<String, T>);

/// A table, in the order written.
#[derive(Clone, Debug)]
pub struct Map<T>(pub Vec<(Spanned<String>, T)>);

impl<T> Default for Map<T> {
    fn default() -> Self {
        Map(Vec::new())
    }
}

impl<T> Map<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value)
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
        let mut entries = Vec::new();
        while let Some(entry) = table.next_entry()? {
            entries.push(entry);
        }

        Ok(Map(entries))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Map<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MapVisitor(PhantomData))
    }
}

/// Any TOML value that a config may hold. A float is refused, because 3.10 would become 3.1.
#[derive(Clone, Debug)]
pub enum Raw {
    Text(String),
    Bool(bool),
    Int(i64),
    List(Vec<Spanned<Raw>>),
    Table(Map<Spanned<Raw>>),
}

impl Raw {
    /// A table's value for a key.
    pub fn get(&self, key: &str) -> Option<&Raw> {
        match self {
            Raw::Table(table) => table.get(key).map(|value| &value.value),
            _ => None,
        }
    }

    /// Whether any text or key inside has `{{`.
    pub fn looks_like_template(&self) -> bool {
        match self {
            Raw::Text(text) => text.contains("{{"),
            Raw::Bool(_) | Raw::Int(_) => false,
            Raw::List(items) => items.iter().any(|item| item.looks_like_template()),
            Raw::Table(table) => table
                .iter()
                .any(|(key, value)| key.contains("{{") || value.looks_like_template()),
        }
    }

    pub(super) fn to_json(&self) -> Value {
        match self {
            Raw::Text(text) => text.as_str().into(),
            Raw::Bool(value) => (*value).into(),
            Raw::Int(value) => (*value).into(),
            Raw::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Raw::Table(table) => table
                .iter()
                .map(|(key, value)| (key.to_owned(), value.to_json()))
                .collect(),
        }
    }
}

/// A key that takes either a plain value or a table of named settings.
#[derive(Debug)]
pub(super) enum ValueOrTable<T> {
    Value(Raw),
    Table(T),
}

struct ValueOrTableVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ValueOrTableVisitor<T> {
    type Value = ValueOrTable<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a number, a boolean, a list or a table")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(ValueOrTable::Value(Raw::Text(text.to_owned())))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(ValueOrTable::Value(Raw::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(ValueOrTable::Value(Raw::Int(value)))
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Self::Value, E> {
        Err(Mismatch::Float.raise())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }

        Ok(ValueOrTable::Value(Raw::List(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(serde::de::value::MapAccessDeserializer::new(table)).map(ValueOrTable::Table)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ValueOrTable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueOrTableVisitor(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for ValueOrTable<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let table = generator.subschema_for::<T>();
        schemars::json_schema!({ "anyOf": [{ "type": ["string", "boolean"] }, table] })
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match ValueOrTable::deserialize(deserializer)? {
            ValueOrTable::Value(raw) => raw,
            ValueOrTable::Table(table) => Raw::Table(table),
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

/// Reads a `T` with its place, and converts it.
pub(super) fn convert<'de, D: Deserializer<'de>, T: Deserialize<'de>, U>(
    deserializer: D,
    conversion: impl FnOnce(Spanned<T>) -> Result<U, Problem>,
) -> Result<U, D::Error> {
    let written = Spanned::deserialize(deserializer)?;
    conversion(written).map_err(|problem| Mismatch::Problem(problem).raise())
}
