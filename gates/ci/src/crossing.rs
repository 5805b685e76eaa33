//! What each job hands to later ones, and the refusal of what cannot cross.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Generator;
use super::runners::Instance;
use super::split::Share;

use gates_config::eval::Scope;
use gates_config::plan::commands::{PlannedCommand, planned_commands};
use gates_config::{Gate, Node, Problem, Templated};
use gates_host::file_set::FileSet;
use gates_host::files;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Payload {
    Nothing,
    /// Artifacts and captures.
    Artifacts,
    /// And the gates' `outputs`.
    Outputs,
}

fn has_outputs(gate: &Gate) -> bool {
    gate.outputs
        .as_ref()
        .is_some_and(|outputs| !matches!(&outputs.node, Node::List(items) if items.is_empty()))
}

impl Generator<'_> {
    /// What `sender` must hand to `receiver`.
    pub(super) fn payload(&self, sender: &Share, receiver: &Share) -> Payload {
        let needed = self.gates(&receiver.needed_gates);
        let sent_by = Vec::from_iter(
            sender
                .gates
                .iter()
                .copied()
                .filter(|gate| receiver.needed_gates.contains(gate)),
        );
        let sent_by = self.gates(&sent_by);

        // The outputs of all cells are many, and a gate outside the cells usually wants just the packages.
        let wants_outputs = receiver.is_per_cell()
            || needed.iter().all(|gate| gate.artifacts.is_none())
            || self.names_an_output(receiver, &needed);
        if wants_outputs && sent_by.iter().any(|gate| has_outputs(gate)) {
            return Payload::Outputs;
        }

        let readers = self.with_setup_and_cleanup(&receiver.gates);
        let read: BTreeSet<String> = readers
            .into_iter()
            .flat_map(|gate| self.config.template_uses_of(gate, gate.all_steps()))
            .collect();
        let is_read =
            |name: &str| read.contains("captured") || read.contains(&format!("captured.{name}"));

        if sent_by
            .iter()
            .any(|gate| gate.artifacts.is_some() || gate.capture_names().any(is_read))
        {
            return Payload::Artifacts;
        }
        Payload::Nothing
    }

    /// Whether a command of `receiver` names a path that is among the `outputs` of `needed`, and is no artifact.
    fn names_an_output(&self, receiver: &Share, needed: &[&Gate]) -> bool {
        let commands = self
            .gates(&receiver.gates)
            .into_iter()
            .flat_map(|gate| planned_commands(&self.scope, gate));
        let scope = self.scope.in_cell(self.config.cells.first());
        for command in commands {
            for word in &command.arguments {
                let name = files::shown(&files::normalize(&command.dir.join(word)), scope.root());
                let is_in =
                    |key: &Option<Templated>| covers(&scope, key.as_ref(), &name) == Some(true);

                if needed.iter().any(|gate| is_in(&gate.outputs))
                    && !needed.iter().any(|gate| is_in(&gate.artifacts))
                {
                    return true;
                }
            }
        }
        false
    }

    /// How many packs one instance of `receiver` gets from `sender`.
    pub(super) fn count_of_packs(
        &self,
        (sender, senders): (&Share, &[Instance]),
        (receiver, instance): (&Share, &Instance),
    ) -> Result<usize, Problem> {
        if !sender.is_per_cell() || !receiver.is_per_cell() {
            return Ok(senders.len());
        }
        if senders.iter().any(|own| own.pairs_with(instance)) {
            return Ok(1);
        }

        // Such as a test on one system, which leaves only its report.
        let is_missed = |gate: &&Gate| {
            (has_outputs(gate) || gate.capture_names().next().is_some() || gate.runs_on.is_none())
                && !self.never_runs_in(gate, instance)
        };

        let Some(needed) = self.gates(&sender.gates).into_iter().find(is_missed) else {
            return Ok(0);
        };

        let gate = &self.config.gates[receiver.gates[0]];
        let message = format!(
            "{} has a job for {}, and {} has none there",
            gate.name(),
            instance.place(),
            needed.name()
        );
        Err(Problem::new(
            &gate.span,
            message,
            "name the same systems in each `runs-on`, as { linux, windows }",
        ))
    }

    /// A gate in a cell finds the files of those before it in a local run. In another job it finds only what they declare.
    pub(super) fn check_crossing(
        &self,
        receiver: &Share,
        instances: &[Instance],
        warnings: &mut Vec<String>,
    ) -> Result<(), Problem> {
        let needed = self.gates(&receiver.needed_gates);
        let builders = Vec::from_iter(
            needed
                .iter()
                .filter(|gate| !gate.once && !gate.only_checks()),
        );
        let declares = |gate: &&&Gate| gate.outputs.is_some() || gate.artifacts.is_some();
        let gate = &self.config.gates[receiver.gates[0]];
        if let (true, Some(last), false) = (
            receiver.is_per_cell(),
            builders.last(),
            builders.iter().any(declares),
        ) {
            let message = format!(
                "{} runs in another job than {}, and no file would reach it",
                gate.name(),
                last.name()
            );
            let hint = format!(
                "name the files in the `outputs` of {}; if there are none, write outputs = []",
                last.name()
            );
            return Err(Problem::new(
                &gate
                    .runs_on
                    .as_ref()
                    .map_or(gate.span.clone(), |key| key.span.clone()),
                message,
                hint,
            ));
        }

        if let Some(last) = builders
            .last()
            .filter(|last| receiver.is_per_cell() && !declares(last))
        {
            let last = last.name();
            let name = gate.name();
            warnings.push(format!(
                "No file of {last} reaches the job of {name}: name them in `outputs`, or write outputs = []."
            ));
        }

        for instance in instances {
            let scope = self
                .scope
                .in_cell(instance.cell.as_ref())
                .with_facts(|facts| facts.os = instance.os);
            self.check_ctest(&scope, receiver)?;
        }
        Ok(())
    }

    /// In a folder without its lists, ctest finds no test and passes.
    fn check_ctest(&self, scope: &Scope, receiver: &Share) -> Result<(), Problem> {
        let configured_by = |gates: &[usize]| -> BTreeSet<PathBuf> {
            let commands = self
                .gates(gates)
                .into_iter()
                .flat_map(|gate| planned_commands(scope, gate));
            commands
                .filter_map(|command| command.cmake_build_folder())
                .collect()
        };

        let elsewhere = &configured_by(&receiver.needed_gates) - &configured_by(&receiver.gates);
        for gate in receiver
            .gates
            .iter()
            .map(|&index| &self.config.gates[index])
        {
            for folder in planned_commands(scope, gate)
                .iter()
                .filter_map(ctest_folder)
            {
                let name = files::shown(&folder, scope.root());
                let list = format!("{name}/CTestTestfile.cmake");
                let crosses =
                    |need: &&Gate| declares_file(scope, need, list.trim_start_matches("./"));

                if elsewhere.iter().any(|build| folder.starts_with(build))
                    && !self.gates(&receiver.needed_gates).iter().any(crosses)
                {
                    let message = format!(
                        "{} runs ctest in {name}, which would not reach its job",
                        gate.name()
                    );
                    return Err(Problem::new(
                        &gate.span,
                        message,
                        "add that folder to the `outputs` of the gate that builds it",
                    ));
                }
            }
        }
        Ok(())
    }
}

fn ctest_folder(command: &PlannedCommand) -> Option<PathBuf> {
    if command.name() != "ctest" {
        return None;
    }

    let named = command
        .arguments
        .iter()
        .skip_while(|word| *word != "--test-dir")
        .nth(1);
    Some(files::normalize(
        &command.dir.join(named.map_or(".", String::as_str)),
    ))
}

/// Also true if that cannot be told yet.
fn declares_file(scope: &Scope, gate: &Gate, name: &str) -> bool {
    [&gate.outputs, &gate.artifacts]
        .into_iter()
        .any(|key| covers(scope, key.as_ref(), name) != Some(false))
}

/// Whether a key's patterns take in a file. `None` if that cannot be told yet.
fn covers(scope: &Scope, key: Option<&Templated>, name: &str) -> Option<bool> {
    let set = FileSet::new(scope.root(), &scope.optional_patterns(key).ok()?).ok()?;
    Some(set.has(name.as_bytes()))
}
