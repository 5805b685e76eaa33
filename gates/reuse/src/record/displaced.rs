//! The other records whose files a Clean takes: those of the gate's other recipes and cells, and
//! those of a gate that it has replaced.

use std::collections::{BTreeSet, HashSet};

use gates_host::activity::{parent, prefixes};

use super::gate::GateContext;
use super::ledger::Ledger;
use super::names::{self, is_within};
use super::stored::Record;

/// The other records whose files may be in the gate's way, each with the names that are not: those
/// that show a value which the gate does not have now, as `build/debug` does.
pub(super) fn displaced(
    gate: &GateContext,
    ledger: &Ledger,
    own: usize,
) -> Vec<(usize, HashSet<String>)> {
    // A gate that has never run here may be an old one under a new name.
    let may_be_renamed = !gate.gate().only_checks() && !has_ever_run(gate, ledger);
    let values = gate.values();

    let mut displaced = Vec::new();
    for (id, record) in ledger.records.iter().enumerate() {
        let is_of_this_gate =
            record.gate == gate.label().gate || (may_be_renamed && gate.is_orphan(record));
        if id == own || !is_of_this_gate {
            continue;
        }

        let mut other_values = BTreeSet::new();
        if record.steps == ledger.records[own].steps {
            other_values = &record.marks - &values;
        }

        let other = OtherRecord {
            gate,
            record,
            other_values,
            is_current: ledger.is_current(id),
        };
        if let Some(spared) = other.spared_names() {
            displaced.push((id, spared));
        }
    }
    displaced
}

fn has_ever_run(gate: &GateContext, ledger: &Ledger) -> bool {
    let mut records = ledger.records.iter();
    records.any(|record| record.gate == gate.label().gate && record.ended != 0)
}

struct OtherRecord<'a> {
    gate: &'a GateContext<'a>,
    record: &'a Record,
    /// The values that show in its names, and that the gate does not have now.
    other_values: BTreeSet<String>,
    /// It has had its turn in this run.
    is_current: bool,
}

impl OtherRecord<'_> {
    /// `None` if every file is spared, so that the record is not displaced at all.
    fn spared_names(&self) -> Option<HashSet<String>> {
        let made = &self.record.made;
        let mut spared = HashSet::new();
        if made.is_empty() {
            return Some(spared);
        }

        // This settles most records without a look at each name.
        if self.is_of_other_cell()
            && self
                .common_folder()
                .is_some_and(|folder| self.is_apart(folder))
        {
            return None;
        }

        for name in made.keys() {
            if self.is_apart(name) || self.is_artifact_of_this_run(name) {
                spared.insert(name.clone());
            }
        }
        if spared.len() == made.len() {
            return None;
        }

        for folder in &self.record.folders {
            if self.is_apart(&format!("{folder}/")) {
                spared.insert(folder.clone());
            }
        }
        Some(spared)
    }

    fn is_of_other_cell(&self) -> bool {
        !self.record.is_of(self.gate.label())
    }

    /// The names are sorted, so a folder that holds the first and the last holds them all.
    fn common_folder(&self) -> Option<&str> {
        let (first, _) = self.record.made.first_key_value()?;
        let (last, _) = self.record.made.last_key_value()?;
        prefixes(parent(first)).rfind(|folder| is_within(last, folder))
    }

    /// Whether a value in the name keeps it out of the gate's way.
    fn is_apart(&self, name: &str) -> bool {
        if self.is_of_other_cell() {
            return self.shows_other_value(name);
        }
        self.shows_other_value(parent(name)) && !self.gate.declares(name)
    }

    fn shows_other_value(&self, name: &str) -> bool {
        self.other_values.iter().any(|value| shows(name, value))
    }

    fn is_artifact_of_this_run(&self, name: &str) -> bool {
        self.is_current && self.gate.is_artifact(name) && !names::is_built(self.gate.root(), name)
    }
}

/// Whether a value stands in a name, and not as a part of a longer word or number.
pub(super) fn shows(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    name.match_indices(value).any(|(start, _)| {
        let before = &name[..start];
        let after = &name[start + value.len()..];
        !run_together(before, value) && !run_together(value, after)
    })
}

/// Whether one word or number goes on from the end of `left` into `right`.
fn run_together(left: &str, right: &str) -> bool {
    (left.ends_with(char::is_alphabetic) && right.starts_with(char::is_alphabetic))
        || (left.ends_with(char::is_numeric) && right.starts_with(char::is_numeric))
}
