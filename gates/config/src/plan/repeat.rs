//! The command line that repeats the failed part of a run on another machine.

use super::{Job, Plan, Purpose};
use crate::model::unquoted;
use crate::syntax::quote;

impl Plan {
    /// The command that runs these failed jobs again, or `None` if this run is not one of
    /// `xtask gate` or `xtask run`. It spells out the params and the event, which CI passes in
    /// variables.
    pub fn command_to_repeat(&self, failed: &[&Job]) -> Option<String> {
        let flags = self.request.flags_to_repeat.as_ref()?;
        let facts = self.scope.facts();

        // `[setup]` and `[cleanup]` cannot be named, so a failure there repeats the whole run.
        let mut jobs: Vec<&Job> = failed.iter().copied().filter(|job| job.is_gate()).collect();
        if jobs.is_empty() {
            jobs.extend(self.running_gate_jobs());
        }

        let command = match self.request.purpose {
            Purpose::Verdict => "gate",
            Purpose::Work => "run",
        };

        let mut words = vec!["xtask".to_owned(), command.to_owned()];
        words.extend(self.selection_words(&jobs));
        words.extend(self.param_words());
        if self.config.may_use("event") {
            words.extend(["--event".to_owned(), facts.event.clone()]);
        }
        words.extend(flags.iter().cloned());

        let takes_args = jobs
            .iter()
            .any(|job| self.config.takes_args(self.gate(job)));
        if takes_args && !facts.args.is_empty() {
            words.push("--".to_owned());
            words.extend(facts.args.iter().cloned());
        }

        let quoted: Vec<String> = words.iter().map(|word| quote(word)).collect();
        let command = quoted.join(" ");
        if self.config.may_use("ci") {
            return Some(format!("CI=true {command}"));
        }
        Some(command)
    }

    /// The names of the jobs' gates, and a `--cell` for each of their cells.
    fn selection_words(&self, jobs: &[&Job]) -> Vec<String> {
        let mut words = Vec::new();
        for name in self.config.names() {
            if jobs.iter().any(|job| job.label.gate == name) {
                words.push(name.to_owned());
            }
        }

        let mut cells: Vec<String> = jobs
            .iter()
            .filter_map(|job| job.label.cell.clone())
            .collect();
        cells.dedup();

        if cells.is_empty() && self.config.has_local_cells() {
            words.push("--all-cells".to_owned());
        }
        for cell in cells {
            words.extend(["--cell".to_owned(), cell]);
        }
        words
    }

    /// A `-p NAME=VALUE` for each param that does not have its default.
    fn param_words(&self) -> Vec<String> {
        let mut words = Vec::new();
        for (name, value) in self.scope.values.params.iter() {
            let default = self
                .config
                .params
                .get(name)
                .and_then(|param| param.default());
            if default.as_ref() == Some(value) {
                continue;
            }

            let assignment = format!("{name}={}", unquoted(value));
            words.extend(["-p".to_owned(), assignment]);
        }
        words
    }
}
