//! A job's `permissions` and `environment`, from those of its gates.

use gates_config::{Gate, Problem};

use super::generator::Generator;
use crate::environment::environment_of;
use crate::yaml::{Table, Value};

/// From the fewest rights to the most.
const LEVELS: [&str; 3] = ["none", "read", "write"];

impl Generator<'_> {
    pub(super) fn workflow_permissions(&self) -> Value {
        match &self.keys.permissions {
            Some(written) => Value::from(&written.value),
            None => Table::default().with("contents", "read").into(),
        }
    }

    /// All that any of the gates asks for. `None` if the workflow's permissions will do.
    pub(super) fn job_permissions(&self, gates: &[&Gate]) -> Result<Option<Value>, Problem> {
        if gates.iter().all(|gate| gate.permissions.is_none()) {
            return Ok(None);
        }

        let mut merged = if gates.iter().any(|gate| gate.permissions.is_none()) {
            self.workflow_permissions()
        } else {
            Value::Table(Table::default())
        };

        for own in gates.iter().flat_map(|gate| &gate.permissions) {
            let Some(both) = union(merged, Value::from(&own.value)) else {
                let message = "one job cannot have both `read-all` and a right to write";
                return Err(Problem::new(&own.span, message, "list the scopes"));
            };
            merged = both;
        }
        Ok(Some(merged))
    }

    pub(super) fn job_environment(&self, gates: &[&Gate]) -> Result<Option<Value>, Problem> {
        let written = environment_of(gates, self.keys)?;
        Ok(written.map(|written| Value::from(&written.value)))
    }
}

/// Each side is a table of scopes, `read-all` or `write-all`. `None` if GitHub has no way to say
/// both.
fn union(one: Value, other: Value) -> Option<Value> {
    let write_all = Value::from("write-all");
    if one == write_all || other == write_all {
        return Some(write_all);
    }

    match (one, other) {
        (Value::Table(mut scopes), Value::Table(more)) => {
            for (scope, level) in more.0 {
                if scopes.get(&scope).and_then(rank) < rank(&level) {
                    scopes.set(&scope, level);
                }
            }
            Some(scopes.into())
        }
        (Value::Table(scopes), read_all) | (read_all, Value::Table(scopes)) => {
            only_reads(&scopes).then_some(read_all)
        }
        (read_all, _) => Some(read_all),
    }
}

fn rank(level: &Value) -> Option<usize> {
    LEVELS
        .iter()
        .position(|known| *level == Value::from(*known))
}

fn only_reads(scopes: &Table) -> bool {
    let write = Value::from("write");
    scopes.0.iter().all(|(_, level)| *level != write)
}
