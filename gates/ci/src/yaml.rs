//! The one place where YAML is written.

use gates_config::{Map, Raw, Spanned};

#[derive(Clone, Debug, PartialEq)]
pub enum Yaml {
    Null,
    Bool(bool),
    Int(i64),
    Text(String),
    List(Vec<Yaml>),
    Table(Table),
    /// A table that is written on one line.
    Row(Table),
}

/// Its keys are in the order in which they were set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(pub Vec<(String, Yaml)>);

impl Table {
    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.0
            .iter()
            .find(|(own, _)| own == key)
            .map(|(_, value)| value)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Yaml>) {
        match self.0.iter_mut().find(|(own, _)| own == key) {
            Some((_, earlier)) => *earlier = value.into(),
            None => self.0.push((key.to_owned(), value.into())),
        }
    }

    pub fn set_if_some(&mut self, key: &str, value: Option<impl Into<Yaml>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    pub fn set_unless_empty(&mut self, key: &str, table: Table) {
        if !table.0.is_empty() {
            self.set(key, table);
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Yaml>) -> Table {
        self.set(key, value);
        self
    }
}

impl From<bool> for Yaml {
    fn from(value: bool) -> Yaml {
        Yaml::Bool(value)
    }
}

impl From<i64> for Yaml {
    fn from(value: i64) -> Yaml {
        Yaml::Int(value)
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Yaml {
        Yaml::Text(text.to_owned())
    }
}

impl From<String> for Yaml {
    fn from(text: String) -> Yaml {
        Yaml::Text(text)
    }
}

impl From<Table> for Yaml {
    fn from(table: Table) -> Yaml {
        Yaml::Table(table)
    }
}

impl<T: Into<Yaml>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Yaml {
        Yaml::List(items.into_iter().map(Into::into).collect())
    }
}

impl From<&Raw> for Yaml {
    fn from(raw: &Raw) -> Yaml {
        match raw {
            Raw::Text(text) => text.as_str().into(),
            Raw::Bool(value) => Yaml::Bool(*value),
            Raw::Int(value) => Yaml::Int(*value),
            Raw::List(items) => {
                Yaml::List(items.iter().map(|item| Yaml::from(&item.value)).collect())
            }
            Raw::Table(table) => Yaml::Table(table.into()),
        }
    }
}

impl From<&Map<Spanned<Raw>>> for Table {
    fn from(table: &Map<Spanned<Raw>>) -> Table {
        Table(
            table
                .iter()
                .map(|(key, value)| (key.to_owned(), Yaml::from(&value.value)))
                .collect(),
        )
    }
}

pub fn comment(text: &str) -> String {
    format!("# {}", text.replace(is_unprintable, " "))
}

pub fn document(table: &Table) -> String {
    lines_of_table(table)
        .into_iter()
        .map(|line| line + "\n")
        .collect()
}

fn lines_of_table(table: &Table) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, value) in &table.0 {
        let is_word = !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let key = if is_word && !key.starts_with('-') {
            key.clone()
        } else {
            quoted(key)
        };

        let (start, below) = split(value);
        lines.push(format!("{key}: {start}").trim_end().to_owned());
        lines.extend(below.iter().map(|line| indented(line)));
    }
    lines
}

fn lines_of_list(items: &[Yaml]) -> Vec<String> {
    let mut lines = Vec::new();
    for item in items {
        let (mut start, mut below) = split(item);
        if start.is_empty() && !below.is_empty() {
            start = below.remove(0);
        }

        lines.push(format!("- {start}"));
        lines.extend(below.iter().map(|line| indented(line)));
    }
    lines
}

fn indented(line: &str) -> String {
    if line.is_empty() {
        String::new()
    } else {
        format!("  {line}")
    }
}

/// What stands beside a value's key, and the lines below it.
fn split(value: &Yaml) -> (String, Vec<String>) {
    let is_table = |item: &Yaml| matches!(item, Yaml::Table(_) | Yaml::Row(_));
    match value {
        Yaml::Null => (String::new(), Vec::new()),
        Yaml::Text(text) if is_plain(text) => (text.clone(), Vec::new()),
        Yaml::Text(text) if fits_a_block(text) => {
            let start = if text.ends_with('\n') { "|" } else { "|-" };
            (start.to_owned(), text.lines().map(str::to_owned).collect())
        }
        Yaml::List(items) if items.iter().any(is_table) => (String::new(), lines_of_list(items)),
        Yaml::Table(table) if !table.0.is_empty() => (String::new(), lines_of_table(table)),
        other => (json(other), Vec::new()),
    }
}

/// JSON is YAML on one line.
pub fn json(value: &Yaml) -> String {
    match value {
        Yaml::Null => "null".to_owned(),
        Yaml::Bool(value) => value.to_string(),
        Yaml::Int(value) => value.to_string(),
        Yaml::Text(text) => quoted(text),
        Yaml::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(json)).join(",")),
        Yaml::Table(table) | Yaml::Row(table) => {
            let entries = table
                .0
                .iter()
                .map(|(key, value)| format!("{}:{}", quoted(key), json(value)));
            format!("{{{}}}", Vec::from_iter(entries).join(","))
        }
    }
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'].contains(&c)
}

fn quoted(text: &str) -> String {
    let escaped = |c: char| {
        if is_unprintable(c) {
            format!("\\u{:04x}", c as u32)
        } else {
            c.to_string()
        }
    };
    serde_json::Value::from(text)
        .to_string()
        .chars()
        .map(escaped)
        .collect()
}

/// Whether it is read back as the same text without quotes.
fn is_plain(text: &str) -> bool {
    const OTHER_TYPES: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    text.starts_with(|c: char| c.is_ascii_alphabetic() || "$(".contains(c))
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(is_unprintable)
        && !OTHER_TYPES.contains(&text.to_lowercase().as_str())
}

/// The last condition is for the hooks that trim lines, which would make the file stale.
fn fits_a_block(text: &str) -> bool {
    text.trim_end_matches('\n').contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text
            .split('\n')
            .all(|line| !line.contains(is_unprintable) && !line.ends_with(' '))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

    use super::*;

    #[test]
    fn any_text_is_read_back_as_it_was() {
        let pieces = "(a|on|No|1|\\.5|-|~|: |:| #|#|'|\"|\\\\|\n|\r|\t| |\\$\\{\\{|\\}\\}|\\(|é|\u{85}|\u{2028}|\u{7f}|\\||&|!){0,6}";
        let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let result =
            TestRunner::new_with_rng(ProptestConfig::with_cases(2000), rng).run(&pieces, |text| {
                let inner = Table::default()
                    .with("text", text.as_str())
                    .with("list", vec![text.as_str()]);
                let items = vec![
                    Yaml::Table(inner.clone()),
                    Yaml::Row(inner),
                    text.as_str().into(),
                ];
                let written = document(&Table::default().with("items", items));
                let read: serde_json::Value = serde_saphyr::from_str(&written).expect(&written);
                let inner = serde_json::json!({ "text": text, "list": [text] });
                prop_assert_eq!(
                    read,
                    serde_json::json!({ "items": [inner, inner, text] }),
                    "{}",
                    written
                );
                Ok(())
            });
        result.unwrap();
    }
}
