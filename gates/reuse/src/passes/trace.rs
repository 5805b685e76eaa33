//! Where a job may have come by the name of a file.

use std::collections::BTreeSet;
use std::path::Path;

use gates_exec::events::Outcome;
use gates_host::file_set::FileSet;
use gates_host::files;
use serde_json::Value;

use super::uncommitted::Uncommitted;
use crate::GateReport;
use crate::declared::source_set;
use crate::record::names::file_name;

/// The keys of a gate or a step whose values no program is given.
const KEYS_FOR_XTASK: [&str; 7] = [
    "name", "help", "needs", "tools", "sources", "outputs", "keep",
];

/// What one job was seen to read and list, and what it was told.
pub(super) struct Trace {
    pub read: BTreeSet<String>,
    pub listed: BTreeSet<String>,
    /// One word or value a line.
    pub words: String,
    /// The files in which it may have found a name.
    pub texts: BTreeSet<String>,
    /// They stand in for `read` after a restore, which brings no record of what was read.
    pub assumed_sources: Option<FileSet>,
}

impl Uncommitted<'_> {
    pub fn trace(&self, job: usize, report: &GateReport) -> Trace {
        let plan = self.passes.plan;
        let gate = self.gate(job);
        let known = self.records.read_by(&plan.jobs[job].label);

        let mut trace = Trace {
            read: self.all_from_top(&known.read),
            listed: BTreeSet::new(),
            words: String::new(),
            texts: BTreeSet::new(),
            assumed_sources: None,
        };
        if gate.runs_pre_commit() {
            trace.words += ".pre-commit-config.yaml\n";
        }
        self.add_words(job, &mut trace);

        // Hooks read every file as data, and git lists every folder for them.
        if gate.only_checks() {
            return trace;
        }
        trace.words += &self.link_targets;
        trace.listed = self.all_from_top(&known.listed);
        trace.texts.extend(trace.read.iter().cloned());
        trace.texts.extend(self.all_from_top(&known.assumed));

        let scope = plan.scope.in_cell(plan.jobs[job].cell.as_ref());
        if trace.read.is_empty()
            && report.outcome == Outcome::Cached
            && let Ok(Some(sources)) = source_set(&scope, gate)
        {
            let names = self.committed.iter().chain(self.content.changes.keys());
            trace
                .texts
                .extend(names.filter(|name| self.is_in(&sources, name)).cloned());
            trace.assumed_sources = Some(sources);
        }

        trace.texts.retain(|name| {
            let may_be_committed = self.committed.contains(name) || self.content.may_commit(name);
            may_be_committed && !self.made.contains(name) && file_name(name) != ".gitignore"
        });
        trace
    }

    /// The steps as they are written cover actions, and words that get a value only at run time.
    fn add_words(&self, job: usize, trace: &mut Trace) {
        let plan = self.passes.plan;
        if let Ok(table) = serde_json::from_str(plan.config.written().gate(plan.jobs[job].gate)) {
            add_strings(&table, &mut trace.words);
        }

        let inherited = plan.scope.inherited_env();
        let mut values = BTreeSet::new();
        for command in self
            .passes
            .fingerprint(job)
            .iter()
            .flat_map(|taken| &taken.commands)
        {
            values.extend(command.program.iter().chain(&command.arguments).cloned());
            values.insert(files::slashed(&command.dir));

            // No read is seen above the project's root, so a script there is searched all the same.
            trace
                .texts
                .extend(command.paths().filter_map(|path| self.name_from_top(path)));

            // A full path that the user's shell has given, such as that of an activated environment,
            // leads to the same place from a snapshot.
            for (name, value) in command.env.iter() {
                let from_shell = name
                    .to_str()
                    .map_or(Vec::new(), |name| inherited.folders(name));
                let parts = std::env::split_paths(value)
                    .filter(|part| !part.is_absolute() || !from_shell.contains(part));
                values.extend(parts.map(|part| files::slashed(&part)));
            }
        }
        trace
            .texts
            .retain(|name| !name.starts_with(&self.passes.prefix) && self.committed.contains(name));

        // The `bin` of /usr/bin is not the checkout's.
        let top = files::slashed(self.top);
        for value in values {
            if value.contains(&top) || value.contains(' ') || !Path::new(&value).is_absolute() {
                trace.words += &format!("{}\n", value.replace(&top, ""));
            }
        }
    }
}

fn add_strings(value: &Value, words: &mut String) {
    match value {
        Value::String(text) => *words += &format!("{text}\n"),
        Value::Array(values) => values.iter().for_each(|value| add_strings(value, words)),
        Value::Object(table) => {
            for (key, value) in table {
                if !KEYS_FOR_XTASK.contains(&key.as_str()) {
                    add_strings(value, words);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
