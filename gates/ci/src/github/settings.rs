//! What the expressions read in the keys that go into a workflow as the user wrote them.

use gates_config::WorkflowKeys;

use crate::pipeline::Selection;
use crate::yaml::Value;

/// Every piece of text in those keys.
pub struct WrittenSettings {
    texts: Vec<String>,
}

impl WrittenSettings {
    pub fn new(keys: &WorkflowKeys, selection: &Selection) -> WrittenSettings {
        let mut settings = WrittenSettings {
            texts: keys.condition.iter().map(|it| it.value.clone()).collect(),
        };

        let of_gates = selection.gates().flat_map(|gate| &gate.environment);
        for raw in keys
            .concurrency
            .iter()
            .chain(&keys.environment)
            .chain(of_gates)
        {
            settings.add(Value::from(&raw.value));
        }

        for step in keys.before.iter().chain(&keys.after) {
            settings.add(Value::Table((&step.value).into()));
        }
        settings.add(Value::Table((&keys.checkout).into()));

        settings
    }

    fn add(&mut self, value: Value) {
        match value {
            Value::Text(text) => self.texts.push(text),
            Value::Lines(lines) => self.texts.extend(lines),
            Value::List(items) => {
                for item in items {
                    self.add(item);
                }
            }
            Value::Table(table) => {
                for (key, item) in table.0 {
                    self.texts.push(key);
                    self.add(item);
                }
            }
            Value::Null | Value::Bool(_) | Value::Int(_) => {}
        }
    }

    /// Whether the settings may read an input. A condition needs no braces, so all text counts.
    pub fn read_input(&self, name: &str) -> bool {
        let input = format!("inputs.{name}");
        self.texts.iter().any(|text| text.contains(&input))
    }

    /// The names of the secrets that the settings read.
    pub fn secrets(&self) -> Vec<&str> {
        let mut names = Vec::new();

        for after_braces in self.texts.iter().flat_map(|text| text.split("${{").skip(1)) {
            let code = after_braces
                .split_once("}}")
                .map_or(after_braces, |(code, _)| code);
            let words = code.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
            names.extend(words.filter_map(|word| word.strip_prefix("secrets.")));
        }
        names
    }
}
