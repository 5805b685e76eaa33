//! The parts of a generated file that have no fixed keys, such as the user's own settings.

use gates_config::{Map, Raw, Spanned};
use serde::{Serialize, Serializer};
use serde_saphyr::{DoubleQuoted, FlowSeq};

#[derive(Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Text(String),
    List(Vec<Value>),
    /// A list whose items each get a line.
    Lines(Vec<String>),
    Table(Table),
}

/// A mapping whose keys are in the order in which they were first set.
#[derive(Clone, Default, PartialEq)]
pub struct Table(pub Vec<(String, Value)>);

impl Table {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        let (_, value) = self.0.iter().find(|(own, _)| own == key)?;
        Some(value)
    }

    /// The value of a key, if that is a table.
    pub fn table(&self, key: &str) -> Option<&Table> {
        match self.get(key)? {
            Value::Table(table) => Some(table),
            _ => None,
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match self.0.iter_mut().find(|(own, _)| own == key) {
            Some((_, earlier)) => *earlier = value.into(),
            None => self.0.push((key.to_owned(), value.into())),
        }
    }

    pub fn extend(&mut self, other: Table) {
        for (key, value) in other.0 {
            self.set(&key, value);
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Table {
        self.set(key, value);
        self
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(value) => serializer.serialize_bool(*value),
            Value::Int(value) => serializer.serialize_i64(*value),
            Value::Text(text) if is_fragile_as_block(text) => {
                DoubleQuoted(text).serialize(serializer)
            }
            Value::Text(text) => serializer.serialize_str(text),
            Value::List(items) if items.iter().any(|item| matches!(item, Value::Table(_))) => {
                items.serialize(serializer)
            }
            Value::Lines(lines) => serializer.collect_seq(lines.iter().cloned().map(Value::Text)),
            Value::List(_) => Inline(self.clone()).serialize(serializer),
            Value::Table(table) => table.serialize(serializer),
        }
    }
}

/// A value inside `[ ]` or `{ }`. Its text is always quoted, since parsers of YAML 1.1 end plain
/// text there at a `?`, which a filter of branches may hold.
pub struct Inline(pub Value);

impl Serialize for Inline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Value::Text(text) => DoubleQuoted(text).serialize(serializer),
            Value::List(items) => {
                let items: Vec<Inline> = items.iter().cloned().map(Inline).collect();
                FlowSeq(items).serialize(serializer)
            }
            other => other.serialize(serializer),
        }
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Text of several lines is written as a block. Hooks that trim white space would change a block
/// with such lines, and so make the workflow stale.
fn is_fragile_as_block(text: &str) -> bool {
    let has_trailing_space = text.split('\n').any(|line| line.ends_with([' ', '\t']));
    text.contains('\n') && (has_trailing_space || text.ends_with("\n\n"))
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value::Int(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::Text(text)
    }
}

impl From<Table> for Value {
    fn from(table: Table) -> Value {
        Value::Table(table)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}

impl From<&Raw> for Value {
    fn from(raw: &Raw) -> Value {
        match raw {
            Raw::Text(text) => Value::Text(text.clone()),
            Raw::Bool(value) => Value::Bool(*value),
            Raw::Int(value) => Value::Int(*value),
            Raw::List(items) => {
                Value::List(items.iter().map(|item| (&item.value).into()).collect())
            }
            Raw::Table(table) => Value::Table(table.into()),
        }
    }
}

impl From<&Map<Spanned<Raw>>> for Table {
    fn from(written: &Map<Spanned<Raw>>) -> Table {
        let mut table = Table::default();
        for (key, value) in written.iter() {
            table.set(key, &value.value);
        }
        table
    }
}
