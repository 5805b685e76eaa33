//! The config as it is written, for cache keys.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::document::Item;
use super::{Config, Effect, GateId, Keys, Step, deserializer};

/// Parts of the merged files as JSON, so without their layout and comments. Cache keys hash these.
#[derive(Debug)]
pub struct Written {
    pub(crate) env: String,
    pub(crate) vars: BTreeMap<String, String>,
    setup: WrittenGate,
    gates: Vec<WrittenGate>,
}

#[derive(Debug)]
struct WrittenGate {
    table: Value,
    text: String,
    build_text: OnceLock<String>,
}

impl WrittenGate {
    fn of(table: Value) -> WrittenGate {
        WrittenGate {
            text: table.to_string(),
            table,
            build_text: OnceLock::new(),
        }
    }
}

impl Written {
    pub(super) fn of(document: &Item) -> Written {
        let mut json: Value = deserializer::from_document(document)
            .expect("JSON can hold every value that a config accepts");

        let mut vars = BTreeMap::new();
        if let Value::Object(table) = &json["vars"] {
            for (name, value) in table {
                vars.insert(name.clone(), value.to_string());
            }
        }

        let mut gates = Vec::new();
        for key in ["gate", "task"] {
            if let Value::Array(tables) = json[key].take() {
                gates.extend(tables.into_iter().map(WrittenGate::of));
            }
        }

        Written {
            env: json["env"].to_string(),
            vars,
            setup: WrittenGate::of(json["setup"].take()),
            gates,
        }
    }

    /// The gate's whole table. Empty for `[cleanup]`, which has no result to reuse.
    pub fn gate(&self, id: GateId) -> &str {
        self.find(id).map_or("", |gate| &gate.text)
    }

    fn find(&self, id: GateId) -> Option<&WrittenGate> {
        match id {
            GateId::Setup => Some(&self.setup),
            GateId::Gate(index) => Some(&self.gates[index]),
            GateId::Cleanup => None,
        }
    }
}

impl Config {
    /// Whether a word occurs in what the gates run: in them, `[setup]`, `[env]` or `[vars]`.
    pub(super) fn gates_mention(&self, word: &str) -> bool {
        let written = self.written();
        let mut texts = vec![&written.env, &written.setup.text];
        texts.extend(written.vars.values());

        let gate_count = self.gates_without_tasks().count();
        texts.extend(written.gates[..gate_count].iter().map(|gate| &gate.text));

        let word = word.to_lowercase();
        texts.iter().any(|text| text.to_lowercase().contains(&word))
    }

    /// As [`Written::gate`], with just the keys that can change what is built.
    pub(crate) fn build_text(&self, id: GateId) -> &str {
        let Some(written) = self.written().find(id) else {
            return "";
        };

        written.build_text.get_or_init(|| {
            let gate = self.gate(id);
            let mut table = written.table.clone();

            keep_build_keys(&mut table, &gate.keys());
            keep_build_keys_of_steps(table.get_mut("steps"), &gate.steps);
            keep_build_keys_of_steps(table.get_mut("cleanup"), &gate.cleanup);
            table.to_string()
        })
    }
}

fn keep_build_keys(table: &mut Value, keys: &Keys) {
    let Value::Object(table) = table else {
        return;
    };

    for key in keys.iter() {
        if key.effect == Effect::LeavesBuild {
            table.remove(key.name);
        } else if let (Some(inner), [inner_keys]) = (table.get_mut(key.name), key.inner()) {
            keep_build_keys(inner, inner_keys);
        }
    }
}

fn keep_build_keys_of_steps(written: Option<&mut Value>, steps: &[Step]) {
    let Some(Value::Array(written)) = written else {
        return;
    };

    for (table, step) in written.iter_mut().zip(steps) {
        // A plain command becomes a table when it gets a `name`, and builds the same.
        if table.is_string() {
            *table = json!({ "run": table.take() });
        }

        keep_build_keys(table, &step.keys());
        keep_build_keys_of_steps(table.get_mut("before-retry"), &step.before_retry);
    }
}
