//! One cell of a matrix.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use gates_host::Os;
use serde_json::Value;

/// The key that says on which system a cell runs.
pub(super) const SYSTEM_KEY: &str = "os";

/// One combination of the matrix's values, or of those on the `axes` of a gate.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    /// The cell's name, which is stable, and safe in a path.
    pub slug: String,
    pub values: serde_json::Map<String, Value>,
    /// The indices of the matrix's cells that it stands for. Only a wide cell has several.
    pub(super) covers: FixedBitSet,
    /// The matrix's keys that it lacks, since they do not follow from its axes.
    pub(super) hidden: BTreeSet<String>,
}

impl Cell {
    /// Whether no cell of the matrix belongs to both. Their jobs then have nothing to do with each
    /// other.
    pub fn is_apart_from(&self, other: &Cell) -> bool {
        self.covers.is_disjoint(&other.covers)
    }

    pub fn contains(&self, other: &Cell) -> bool {
        other.covers.is_subset(&self.covers)
    }

    /// How many cells of the matrix it stands for.
    pub(crate) fn width(&self) -> usize {
        self.covers.count_ones(..)
    }

    /// The cell's `os`, if it names a system other than `here`. It may be a runner's label, such
    /// as `ubuntu-24.04`.
    pub fn other_system(&self, here: Os) -> Option<&str> {
        let name = self.values.get(SYSTEM_KEY)?.as_str()?;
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

    /// What messages call the part of the cell that has these keys. `None` if that is all of it.
    pub(crate) fn part_with(&self, keys: &BTreeSet<String>) -> Option<String> {
        let kept = self.values.iter().filter(|(key, _)| keys.contains(*key));
        let pairs = Vec::from_iter(kept.map(|(key, value)| format!("{key}={}", value_text(value))));

        (pairs.len() < self.values.len()).then(|| pairs.join(", "))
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
pub(super) fn value_text(value: &Value) -> String {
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
