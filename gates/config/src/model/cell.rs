//! One cell of a matrix.

use gates_host::Os;
use serde_json::Value;

/// One combination of the matrix's values.
#[derive(Clone, Debug)]
pub struct Cell {
    /// The cell's name, which is stable, and safe in a path.
    pub slug: String,
    pub values: serde_json::Map<String, Value>,
}

impl Cell {
    /// The cell's `os`, if it names a system other than `here`. It may be a runner's label, such
    /// as `ubuntu-24.04`.
    pub fn other_system(&self, here: Os) -> Option<&str> {
        let name = self.values.get("os")?.as_str()?;
        let label = name.to_lowercase();
        if label.starts_with("mac") || label.starts_with("darwin") {
            return Some(name);
        }

        let system = if label.starts_with("win") {
            Os::Windows
        } else {
            Os::Linux
        };

        if system == here { None } else { Some(name) }
    }

    /// Whether this is the `wanted` cell: a slug, or `KEY=VALUE` with dots into tables.
    pub fn is(&self, wanted: &str) -> bool {
        match wanted.split_once('=') {
            Some((path, text)) => self
                .value_at(path)
                .is_some_and(|value| value_text(value) == text),
            None => self.slug == wanted,
        }
    }

    fn value_at(&self, dotted_path: &str) -> Option<&Value> {
        let mut keys = dotted_path.split('.');
        let mut value = self.values.get(keys.next()?)?;
        for key in keys {
            value = value.get(key)?;
        }

        Some(value)
    }
}

/// A value as the command line and a slug spell it. A table goes by its `name`, if it has one.
fn value_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(fields) => match fields.get("name") {
            Some(name) => value_text(name),
            None => joined_text(fields.values()),
        },
        Value::Array(items) => joined_text(items),
        other => other.to_string(),
    }
}

pub(super) fn joined_text<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values
        .into_iter()
        .map(value_text)
        .collect::<Vec<_>>()
        .join("-")
}
