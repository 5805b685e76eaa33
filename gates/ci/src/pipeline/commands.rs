//! The xtask command lines of a job.

use std::collections::BTreeSet;

use gates_host::Os;

use super::groups::JobGroup;
use super::model::{
    CommandLine, Commands, JobVariable, Payload, RECEIVED_FOLDER, SENT_FOLDER, Word, WordPiece,
};
use super::planner::Planner;

/// What a job's command must receive and send.
pub(super) struct Transfers {
    pub receives: Receives,
    pub sends: Payload,
    /// The job's place among all jobs, which starts the name of its pack.
    pub position: usize,
}

pub(super) enum Receives {
    Nothing,
    /// This many packs in every instance.
    Packs(usize),
    /// A number of packs that differs between the instances.
    PacksByInstance,
}

impl CommandLine {
    pub fn push(&mut self, text: &str) {
        self.words.push(Word::Text(text.to_owned()));
    }

    pub fn push_in_temp_folder(&mut self, name: &str) {
        self.push_expanded(in_temp_folder(name));
    }

    fn push_variable(&mut self, variable: JobVariable) {
        self.push_expanded(vec![WordPiece::Variable(variable)]);
    }

    fn push_expanded(&mut self, pieces: Vec<WordPiece>) {
        self.words.push(Word::Expanded(pieces));
    }
}

impl Planner<'_> {
    pub(super) fn commands(
        &self,
        group: &JobGroup,
        systems: &BTreeSet<Os>,
        transfers: &Transfers,
    ) -> Commands {
        Commands {
            check_freshness: self.check_freshness(),
            locate_caches: self.xtask(&["ci", "state"]),
            install_tools: self.install_tools(group, systems),
            run_gates: self.run_gates(group, transfers),
            pack_name: self.pack_name(group, transfers.position),
            cleanup: self.xtask(&["cleanup"]),
        }
    }

    fn xtask(&self, arguments: &[&str]) -> CommandLine {
        let mut command = CommandLine { words: Vec::new() };
        if self.alias().is_some() {
            command.push("cargo");
        }

        command.push("xtask");
        for argument in arguments {
            command.push(argument);
        }

        if let Some(file) = &self.repository.location.file {
            command.push("--config");
            command.push(file);
        }
        command
    }

    fn check_freshness(&self) -> Option<CommandLine> {
        if self.selection.allows_stale {
            return None;
        }

        let mut command = self.xtask(&["ci"]);
        command.push(self.provider.command);
        Some(command)
    }

    /// Only for tools with an `install` command. `xtask gate` installs the others by itself.
    fn install_tools(&self, group: &JobGroup, systems: &BTreeSet<Os>) -> Option<CommandLine> {
        let config = self.config;
        let has_install_command = self
            .with_setup_and_cleanup(&group.gates)
            .into_iter()
            .flat_map(|gate| config.tools_of(gate))
            .filter_map(|name| config.tools.get(name)?.install.as_ref())
            .any(|install| systems.iter().any(|&os| install.on(os).is_some()));
        if !has_install_command {
            return None;
        }

        let mut command = self.xtask(&["setup", "--install-only"]);
        for gate in self.gates(&group.gates) {
            command.push(gate.name());
        }

        let differs_by_cell = config
            .tools
            .keys()
            .any(|name| config.tool_differs_by_cell(name));
        if group.id.is_per_cell() && differs_by_cell {
            command.push("--cell");
            command.push_variable(JobVariable::Cell);
        }
        Some(command)
    }

    fn run_gates(&self, group: &JobGroup, transfers: &Transfers) -> CommandLine {
        let mut command = self.xtask(&["gate"]);
        self.select_gates(&mut command, group);

        if self.has_cell(group) {
            command.push("--cell");
            command.push_variable(JobVariable::Cell);
        }

        // A `once` gate's key covers the outputs of its needs, which may not have been transferred.
        let has_key = self.gate(group.gates[0]).sources.is_some();
        if !group.id.is_per_cell() && !group.needs.is_empty() && has_key {
            command.push("--force");
        }

        match transfers.receives {
            Receives::Nothing => {}
            Receives::Packs(count) => receive(&mut command, Word::Text(count.to_string())),
            Receives::PacksByInstance => {
                let count = WordPiece::Variable(JobVariable::ExpectedPacks);
                receive(&mut command, Word::Expanded(vec![count]));
            }
        }

        if transfers.sends != Payload::Nothing {
            command.push("--send");
            let mut file = in_temp_folder(&format!("{SENT_FOLDER}/"));
            file.extend(self.pack_name(group, transfers.position));
            command.push_expanded(file);
        }
        if transfers.sends == Payload::Outputs {
            command.push("--send-outputs");
        }
        command
    }

    fn select_gates(&self, command: &mut CommandLine, group: &JobGroup) {
        if !group.id.is_main() {
            command.push("--only");
            for gate in self.gates(&group.gates) {
                command.push(gate.name());
            }
            return;
        }

        // The main job has no `--only`, so that a new default gate runs even before the pipeline
        // is generated again.
        let mut skipped = group.needed_gates.clone();
        if self.selection.is_default {
            skipped = self.selection.indices.clone();
            skipped.retain(|gate| !group.gates.contains(gate));
        } else {
            for &gate in &group.gates {
                if !self.is_needed_in(group, gate) {
                    command.push(self.gate(gate).name());
                }
            }
        }

        for gate in self.gates(&skipped) {
            command.push("--skip");
            command.push(gate.name());
        }
    }

    fn is_needed_in(&self, group: &JobGroup, gate: usize) -> bool {
        let mut others = group.gates.iter();
        others.any(|&other| self.config.needs(other).contains(gate))
    }

    fn has_cell(&self, group: &JobGroup) -> bool {
        group.id.is_per_cell() && self.config.matrix.is_some()
    }

    /// A receiver takes packs in the order of their names, so that a later job's file replaces an
    /// earlier job's.
    fn pack_name(&self, group: &JobGroup, position: usize) -> Vec<WordPiece> {
        let mut pieces = vec![WordPiece::Text(format!("{position:03}."))];

        if self.has_cell(group) {
            pieces.push(WordPiece::Variable(JobVariable::Cell));
            pieces.push(WordPiece::Text(".".to_owned()));
        }

        pieces.push(WordPiece::Variable(JobVariable::System));
        pieces.push(WordPiece::Text(".tar.zst".to_owned()));
        pieces
    }
}

fn in_temp_folder(name: &str) -> Vec<WordPiece> {
    vec![
        WordPiece::Variable(JobVariable::TempFolder),
        WordPiece::Text(format!("/{name}")),
    ]
}

fn receive(command: &mut CommandLine, count: Word) {
    command.push("--receive");
    command.push_in_temp_folder(RECEIVED_FOLDER);

    command.push("--expect");
    command.words.push(count);
}
