//! Parsed TOML in which each value knows its file, so that several files can be merged into one.

use toml::de::{DeTable, DeValue};

use super::{FileId, Span, Spanned};

pub(super) type Item = Spanned<Toml>;

#[derive(Debug)]
pub(super) enum Toml {
    Text(String),
    Bool(bool),
    /// `None` if it is too large for any type.
    Integer(Option<i128>),
    Float(Option<f64>),
    Date,
    List(Vec<Item>),
    /// In the order written. Each key is a `Text`.
    Table(Vec<(Item, Item)>),
}

impl Item {
    pub(super) fn of_file(file: FileId, table: toml::Spanned<DeTable>) -> Item {
        let span = Span::new(file, table.span());
        Item::new(span, table_of(file, table.into_inner()))
    }

    fn of_value(file: FileId, value: toml::Spanned<DeValue>) -> Item {
        let span = Span::new(file, value.span());
        let value = match value.into_inner() {
            DeValue::String(text) => Toml::Text(text.into_owned()),
            DeValue::Boolean(value) => Toml::Bool(value),
            DeValue::Integer(number) => {
                Toml::Integer(i128::from_str_radix(number.as_str(), number.radix()).ok())
            }
            DeValue::Float(number) => Toml::Float(float_of(number.as_str())),
            DeValue::Datetime(_) => Toml::Date,
            DeValue::Array(items) => Toml::List(
                items
                    .into_iter()
                    .map(|it| Item::of_value(file, it))
                    .collect(),
            ),
            DeValue::Table(table) => table_of(file, table),
        };
        Item::new(span, value)
    }
}

fn table_of(file: FileId, table: DeTable) -> Toml {
    let mut entries = Vec::new();
    for (key, value) in table {
        let span = Span::new(file, key.span());
        let key = Item::new(span, Toml::Text(key.into_inner().into_owned()));
        entries.push((key, Item::of_value(file, value)));
    }
    Toml::Table(entries)
}

fn float_of(written: &str) -> Option<f64> {
    let number: f64 = written.parse().ok()?;
    (!number.is_infinite() || written.ends_with("inf")).then_some(number)
}

impl Toml {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Toml::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A table's value for a key.
    pub fn get(&self, key: &str) -> Option<&Item> {
        let Toml::Table(entries) = self else {
            return None;
        };
        let (_, value) = entries.iter().find(|(own, _)| own.as_text() == Some(key))?;
        Some(value)
    }

    fn list_mut(&mut self, key: &str) -> Option<&mut Vec<Item>> {
        let Toml::Table(entries) = self else {
            return None;
        };
        match entries
            .iter_mut()
            .find(|(own, _)| own.as_text() == Some(key))
        {
            Some((
                _,
                Item {
                    value: Toml::List(items),
                    ..
                },
            )) => Some(items),
            _ => None,
        }
    }

    fn name(&self) -> Option<&str> {
        self.get("name")?.as_text()
    }
}

/// Lays a whole file over the files that were read before it. A gate or a task replaces one of its
/// name, of either kind.
pub(super) fn merge_file(earlier: &mut Item, mut later: Item) {
    for (key, other) in [("gate", "task"), ("task", "gate")] {
        if let Some(entries) = earlier.value.list_mut(key)
            && let Some(of_other_kind) = later.value.list_mut(other)
        {
            entries.retain(|entry| position_of_namesake(entry, of_other_kind).is_none());
        }
    }

    for key in ["gate", "task"] {
        if let Some(entries) = earlier.value.list_mut(key)
            && let Some(added) = later.value.list_mut(key)
        {
            *added = merge_named(std::mem::take(entries), std::mem::take(added));
        }
    }

    merge(earlier, later);
}

/// An entry takes the place of its namesake, and the new ones follow.
fn merge_named(mut entries: Vec<Item>, mut added: Vec<Item>) -> Vec<Item> {
    for entry in &mut entries {
        if let Some(position) = position_of_namesake(entry, &added) {
            *entry = added.remove(position);
        }
    }

    entries.append(&mut added);
    entries
}

fn position_of_namesake(entry: &Item, others: &[Item]) -> Option<usize> {
    let name = entry.name()?;
    others.iter().position(|other| other.name() == Some(name))
}

/// Tables are merged key by key. Any other value replaces the earlier one.
fn merge(earlier: &mut Item, later: Item) {
    earlier.span = later.span;

    match (&mut earlier.value, later.value) {
        (Toml::Table(entries), Toml::Table(added)) => {
            for (key, value) in added {
                match entries
                    .iter_mut()
                    .find(|(own, _)| own.as_text() == key.as_text())
                {
                    Some((own_key, own_value)) => {
                        *own_key = key;
                        merge(own_value, value);
                    }
                    None => entries.push((key, value)),
                }
            }
        }
        (replaced, value) => *replaced = value,
    }
}
