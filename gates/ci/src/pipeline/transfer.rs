//! What each job transfers to later ones, and the refusal of a pipeline in which a gate would miss
//! its files. One instance sends its files and captures as one pack.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gates_config::eval::Scope;
use gates_config::plan::commands::{PlannedCommand, planned_commands};
use gates_config::{Gate, Node, Problem, Templated};
use gates_host::file_set::FileSet;
use gates_host::files;

use super::groups::JobGroup;
use super::model::{Instance, Payload, Warning};
use super::planner::Planner;

impl Planner<'_> {
    /// What `sender` must transfer to `receiver`.
    pub(super) fn payload(&self, sender: &JobGroup, receiver: &JobGroup) -> Payload {
        let mut needed = sender.gates.clone();
        needed.retain(|gate| receiver.needed_gates.contains(gate));
        let needed = self.gates(&needed);

        if needed.iter().any(|gate| has_outputs(gate)) && self.wants_outputs(receiver) {
            return Payload::Outputs;
        }

        let read = self.names_read_by(&self.with_setup_and_cleanup(&receiver.gates));
        let has_artifacts = needed.iter().any(|gate| gate.artifacts.is_some());
        let reads_a_capture = needed
            .iter()
            .flat_map(|gate| gate.capture_names())
            .any(|name| read.contains("captured") || read.contains(&format!("captured.{name}")));

        if has_artifacts || reads_a_capture {
            Payload::Artifacts
        } else {
            Payload::Nothing
        }
    }

    /// The outputs of all cells are many, and a gate outside the cells usually wants just the
    /// packages.
    fn wants_outputs(&self, receiver: &JobGroup) -> bool {
        let needed = self.gates(&receiver.needed_gates);

        receiver.id.is_per_cell()
            || needed.iter().all(|gate| gate.artifacts.is_none())
            || self.names_an_output(receiver, &needed)
    }

    /// Whether a command of `receiver` names a path that is among the `outputs` of `needed`, and is
    /// no artifact.
    fn names_an_output(&self, receiver: &JobGroup, needed: &[&Gate]) -> bool {
        let outside_cells = &self.selection.scope;
        let scope = outside_cells.in_cell(self.config.cells.first());

        for command in self.commands_of(outside_cells, &receiver.gates) {
            for word in &command.arguments {
                let file = files::shown(&files::normalize(&command.dir.join(word)), scope.root());
                let is_output = needed
                    .iter()
                    .any(|gate| covers(&scope, gate.outputs.as_ref(), &file) == Some(true));
                let is_artifact = needed
                    .iter()
                    .any(|gate| covers(&scope, gate.artifacts.as_ref(), &file) == Some(true));

                if is_output && !is_artifact {
                    return true;
                }
            }
        }
        false
    }

    /// How many packs one instance of `receiver` gets from the instances of `sender`.
    pub(super) fn count_packs(
        &self,
        sender: &JobGroup,
        senders: &[Instance],
        receiver: &JobGroup,
        instance: &Instance,
    ) -> Result<usize, Problem> {
        let count = senders
            .iter()
            .filter(|other| receiver.id.gets_pack(instance, &sender.id, other))
            .count();
        if count > 0 {
            return Ok(count);
        }

        let missed = self
            .gates(&sender.gates)
            .into_iter()
            .find(|gate| !leaves_only_a_report(gate) && self.may_run_in(gate, instance));
        let Some(missed) = missed else {
            return Ok(0);
        };

        let gate = &self.config.gates[receiver.gates[0]];
        let message = format!(
            "{} has a job for {}, and {} has none there",
            gate.name(),
            instance.place(),
            missed.name()
        );
        let hint = "name the same systems in each `runs-on`, as { linux, windows }";
        Err(Problem::new(&gate.span, message, hint))
    }

    /// In a local run a gate finds all files of the gates before it. In another job it finds only
    /// the files that they declare.
    pub(super) fn check_transfer(
        &self,
        receiver: &JobGroup,
        instances: &[Instance],
        warnings: &mut Vec<Warning>,
    ) -> Result<(), Problem> {
        if receiver.id.is_per_cell() {
            self.check_declared_files(receiver, warnings)?;
        }

        for instance in instances {
            let scope = self.scope_in(instance.cell.as_ref(), instance.os);
            self.check_ctest(&scope, receiver)?;
        }
        Ok(())
    }

    fn check_declared_files(
        &self,
        receiver: &JobGroup,
        warnings: &mut Vec<Warning>,
    ) -> Result<(), Problem> {
        let mut builders = self.gates(&receiver.needed_gates);
        builders.retain(|gate| !gate.once && !gate.only_checks());
        let Some(last) = builders.last().filter(|last| !declares_files(last)) else {
            return Ok(());
        };

        let gate = &self.config.gates[receiver.gates[0]];
        if builders.iter().any(|builder| declares_files(builder)) {
            warnings.push(Warning::NoFileTransferred {
                sender: last.name().to_owned(),
                receiver: gate.name().to_owned(),
            });
            return Ok(());
        }

        let span = gate.runs_on.as_ref().map_or(&gate.span, |key| &key.span);
        let message = format!(
            "{} runs in another job than {}, and no file would reach it",
            gate.name(),
            last.name()
        );
        let hint = format!(
            "name the files in the `outputs` of {}; if there are none, write outputs = []",
            last.name()
        );
        Err(Problem::new(span, message, hint))
    }

    /// In a folder without its lists of tests, ctest finds no test and passes.
    fn check_ctest(&self, scope: &Scope, receiver: &JobGroup) -> Result<(), Problem> {
        let needed = self.gates(&receiver.needed_gates);
        let configured_elsewhere = &self.build_folders(scope, &receiver.needed_gates)
            - &self.build_folders(scope, &receiver.gates);

        for &index in &receiver.gates {
            let gate = &self.config.gates[index];
            for folder in planned_commands(scope, gate)
                .iter()
                .filter_map(ctest_folder)
            {
                if !configured_elsewhere
                    .iter()
                    .any(|build| folder.starts_with(build))
                {
                    continue;
                }

                let name = files::shown(&folder, scope.root());
                let list = format!("{name}/CTestTestfile.cmake");
                let list = list.trim_start_matches("./");
                if needed.iter().any(|need| may_declare(scope, need, list)) {
                    continue;
                }

                let message = format!(
                    "{} runs ctest in {name}, which would not reach its job",
                    gate.name()
                );
                let hint = "add that folder to the `outputs` of the gate that builds it";
                return Err(Problem::new(&gate.span, message, hint));
            }
        }
        Ok(())
    }

    /// The folders that the gates configure with CMake.
    fn build_folders(&self, scope: &Scope, gates: &[usize]) -> BTreeSet<PathBuf> {
        self.commands_of(scope, gates)
            .iter()
            .filter_map(PlannedCommand::cmake_build_folder)
            .collect()
    }

    fn commands_of(&self, scope: &Scope, gates: &[usize]) -> Vec<PlannedCommand> {
        self.gates(gates)
            .into_iter()
            .flat_map(|gate| planned_commands(scope, gate))
            .collect()
    }
}

/// `outputs = []` says that a gate has none.
pub(super) fn has_outputs(gate: &Gate) -> bool {
    match &gate.outputs {
        Some(outputs) => !matches!(&outputs.node, Node::List(items) if items.is_empty()),
        None => false,
    }
}

fn declares_files(gate: &Gate) -> bool {
    gate.outputs.is_some() || gate.artifacts.is_some()
}

/// Whether later jobs can do without the gate, as without a test that runs on one system only.
fn leaves_only_a_report(gate: &Gate) -> bool {
    gate.runs_on.is_some() && !has_outputs(gate) && gate.capture_names().next().is_none()
}

fn ctest_folder(command: &PlannedCommand) -> Option<PathBuf> {
    if command.name() != "ctest" {
        return None;
    }

    let mut from_flag = command
        .arguments
        .iter()
        .skip_while(|word| *word != "--test-dir");
    let folder = from_flag.nth(1).map_or(".", String::as_str);
    Some(files::normalize(&command.dir.join(folder)))
}

/// Whether the gate's `outputs` or `artifacts` take in a file, or only the run can tell.
fn may_declare(scope: &Scope, gate: &Gate, file: &str) -> bool {
    covers(scope, gate.outputs.as_ref(), file) != Some(false)
        || covers(scope, gate.artifacts.as_ref(), file) != Some(false)
}

/// Whether a key's patterns take in a file. `None` if only the run can tell, as when a pattern
/// holds a capture. The run also reports a malformed pattern.
fn covers(scope: &Scope, key: Option<&Templated>, file: &str) -> Option<bool> {
    let Ok(patterns) = scope.optional_patterns(key) else {
        tracing::trace!("cannot tell whether {file} is transferred: a pattern has no value yet");
        return None;
    };
    let Ok(set) = FileSet::new(scope.root(), &patterns) else {
        tracing::trace!("cannot tell whether {file} is transferred: a pattern is malformed");
        return None;
    };

    Some(set.has(file))
}
