//! The config as it is written, for cache keys.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{GateId, SourceFile};

/// Parts of the file as JSON, so without their layout and comments. Cache keys hash these.
#[derive(Debug)]
pub struct Written {
    pub(crate) env: String,
    pub(crate) vars: BTreeMap<String, String>,
    setup: String,
    gates: Vec<String>,
}

impl Written {
    pub(super) fn of(file: &SourceFile) -> Written {
        let json: Value =
            toml::from_str(&file.text).expect("JSON can hold every value that a config accepts");

        let mut vars = BTreeMap::new();
        if let Value::Object(table) = &json["vars"] {
            for (name, value) in table {
                vars.insert(name.clone(), value.to_string());
            }
        }

        let gates = match &json["gate"] {
            Value::Array(gates) => gates.iter().map(Value::to_string).collect(),
            _ => Vec::new(),
        };

        Written {
            env: json["env"].to_string(),
            vars,
            setup: json["setup"].to_string(),
            gates,
        }
    }

    /// The gate's whole table. Empty for `[cleanup]`, which has no result to reuse.
    pub fn gate(&self, id: GateId) -> &str {
        match id {
            GateId::Setup => &self.setup,
            GateId::Gate(index) => &self.gates[index],
            GateId::Cleanup => "",
        }
    }
}
