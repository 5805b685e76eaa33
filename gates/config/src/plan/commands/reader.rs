//! Follows one step as the shell would, with its `cd`s and variables, but runs nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::slice;

use gates_host::env::Env;
use gates_host::{compilers, files};

use super::planned::PlannedCommand;
use crate::eval::{Argument, Scope};
use crate::model::{Action, Span, Step};
use crate::syntax::builtin::Builtin;
use crate::syntax::command::{Command, Compound, Join, Part, Script, SimpleCommand, Word};

/// Loops inside loops multiply. Past this many commands, the body of each is read only once more.
const MAX_UNROLLED_COMMANDS: usize = 2000;

/// Stands for commands of which nothing is known yet.
pub(super) fn unknown_command(scope: &Scope) -> PlannedCommand {
    PlannedCommand {
        program: Some(String::new()),
        arguments: Vec::new(),
        dir: scope.dir().to_owned(),
        env: scope.env().clone(),
        is_certain: false,
        has_unknown_program: true,
    }
}

pub(super) struct StepReader<'a> {
    pub scope: &'a Scope,
    /// The folder that the last `cd` has led to.
    pub dir: PathBuf,
    /// No condition has been met so far, so the next command is sure to run.
    pub is_certain: bool,
    /// How many `if` and `for` blocks are open.
    pub open_blocks: usize,
    /// The variables whose values only the run can tell.
    pub unknown_variables: BTreeSet<String>,
    pub commands: &'a mut Vec<PlannedCommand>,
}

impl StepReader<'_> {
    pub fn step(&mut self, step: &Step) {
        let os = self.scope.facts().os;
        match &step.action {
            Action::Run(script) => {
                if let Some(script) = script.on(os) {
                    self.script(script, &script.span, &mut self.scope.env().clone());
                }
            }
            Action::Script { text, shell } => {
                match self.scope.texts(shell) {
                    Ok(words) => self.add_words(words, self.scope.env().clone()),
                    Err(_) => self.commands.push(unknown_command(self.scope)),
                }

                if let Some(text) = text.on(os) {
                    self.foreign_script(text.as_str());
                }
            }
            action => self.action(action),
        }
    }

    /// An action starts no program, but its keys may name files.
    fn action(&mut self, action: &Action) {
        let mut arguments = Vec::new();
        for key in action.keys().values() {
            if let Ok(texts) = self.scope.texts(key.value) {
                arguments.extend(texts);
            }
        }

        self.push(None, arguments, self.scope.env().clone());
    }

    /// A script for another shell is only cut at the usual separators.
    fn foreign_script(&mut self, text: &str) {
        let mut words = text.split_whitespace();
        if text.contains("||") || words.any(|word| word == "if" || word == "case") {
            self.is_certain = false;
        }

        for command in text.replace("\\\n", " ").split(['\n', ';', '|', '&']) {
            // A cut inside quotes leaves pieces that cannot be split into words.
            if let Some(words) = shlex::split(command) {
                self.add_words(words, self.scope.env().clone());
            }
        }
    }

    fn script(&mut self, script: &Script, span: &Span, variables: &mut Env) {
        for (join, pipeline) in script.pipelines() {
            if *join == Join::Or {
                self.is_certain = false;
            }

            for command in &pipeline.stages {
                self.command(command, span, variables);
            }
        }
    }

    fn command(&mut self, command: &Command, span: &Span, variables: &mut Env) {
        for word in command.words() {
            self.substitutions(word, span, variables);
        }

        for file in command.redirected_files() {
            let names = self.known_texts(slice::from_ref(file), span, variables);
            self.push(None, names, variables.clone());
        }

        match command {
            Command::Simple(simple) => self.simple(simple, span, variables),
            Command::Compound(compound, _) => self.compound(compound, span, variables),
        }
    }

    /// Reads the commands of each `$(...)` that the word will run.
    fn substitutions(&mut self, word: &Word, span: &Span, variables: &Env) {
        for part in &word.0 {
            match part {
                Part::Output { script, .. } => self.subshell(script, span, variables),
                Part::Variable {
                    name,
                    default: Some(default),
                    ..
                } if variables.get(name).is_none() => self.substitutions(default, span, variables),
                _ => {}
            }
        }
    }

    fn subshell(&mut self, script: &Script, span: &Span, variables: &Env) {
        let outer_dir = self.dir.clone();
        self.script(script, span, &mut variables.clone());
        self.dir = outer_dir;
    }

    fn compound(&mut self, compound: &Compound, span: &Span, variables: &mut Env) {
        match compound {
            Compound::Group(body) => self.script(body, span, variables),
            Compound::Subshell(body) => self.subshell(body, span, variables),
            Compound::If { .. } => {
                for script in compound.scripts() {
                    self.conditional_block(script, span, variables);
                }
            }
            Compound::For { name, words, body } => {
                self.for_loop(name, words, body, span, variables);
            }
        }
    }

    /// A block that may or may not run.
    fn conditional_block(&mut self, script: &Script, span: &Span, variables: &mut Env) {
        self.is_certain = false;
        self.open_blocks += 1;
        self.script(script, span, variables);
        self.open_blocks -= 1;
    }

    fn for_loop(
        &mut self,
        name: &str,
        words: &[Word],
        body: &Script,
        span: &Span,
        variables: &mut Env,
    ) {
        let items = self.known_texts(words, span, variables);
        self.push(None, items.clone(), variables.clone());

        let mut has_unread_items = items.is_empty()
            || words.iter().any(|word| self.is_unknown(word, span))
            || items.iter().any(|item| is_glob_outside_folder(item));

        for item in items {
            if self.commands.len() > MAX_UNROLLED_COMMANDS {
                has_unread_items = true;
                break;
            }

            variables.set(name, item);
            self.conditional_block(body, span, variables);
        }

        // One more reading stands for all the items that were not read.
        if has_unread_items {
            self.unknown_variables.insert(name.to_owned());
            variables.remove(name);
            self.conditional_block(body, span, variables);
        }
    }

    fn simple(&mut self, command: &SimpleCommand, span: &Span, variables: &mut Env) {
        let env = self.with_assignments(command, span, variables);

        if let Some((program, arguments)) = command.words.split_first() {
            if self.is_unknown(program, span) {
                let arguments = self.known_texts(arguments, span, variables);
                let planned = self.push(Some(String::new()), arguments, env);
                planned.has_unknown_program = true;
                return;
            }

            if program.literal().as_deref() == Some("export") {
                self.note_exports(arguments, span);
            }
        }

        let words = self.known_texts(&command.words, span, variables);
        match words.split_first() {
            None => *variables = env,
            Some((program, assignments)) if program == "export" => {
                for (name, value) in assignments.iter().filter_map(|word| word.split_once('=')) {
                    variables.set(name, value);
                }
            }
            Some(_) => self.add_words(words, env),
        }
    }

    /// The variables after the command's own `NAME=value`. One that has no value yet is empty.
    fn with_assignments(&mut self, command: &SimpleCommand, span: &Span, variables: &Env) -> Env {
        let mut env = variables.clone();
        for (name, word) in &command.assignments {
            self.note_assignment(name, word, span);

            match self.scope.expand_one(word, variables, span) {
                Ok(value) => env.set(name, value.text()),
                Err(_) => env.set(name, ""),
            }
        }
        env
    }

    fn note_exports(&mut self, arguments: &[Word], span: &Span) {
        for word in arguments {
            if let Some(text) = word.leading_text()
                && let Some((name, _)) = text.split_once('=')
            {
                self.note_assignment(name, word, span);
            }
        }
    }

    /// A variable is unknown once it gets an unknown value, or is set in a block that may not run.
    fn note_assignment(&mut self, name: &str, value: &Word, span: &Span) {
        if self.open_blocks > 0 || self.is_unknown(value, span) {
            self.unknown_variables.insert(name.to_owned());
        }
    }

    /// Whether only the run can tell the word's value.
    fn is_unknown(&self, word: &Word, span: &Span) -> bool {
        word.0.iter().any(|part| self.is_unknown_part(part, span))
    }

    fn is_unknown_part(&self, part: &Part, span: &Span) -> bool {
        match part {
            Part::Bare(_) | Part::Quoted(_) => false,
            Part::Output { .. } => true,
            Part::Variable { name, default, .. } => {
                self.unknown_variables.contains(name)
                    || default
                        .as_ref()
                        .is_some_and(|word| self.is_unknown(word, span))
            }
            // A template may use a capture, and the home folder may be unset.
            Part::Expr { .. } | Part::Home => {
                let alone = Word(vec![part.clone()]);
                self.scope.expand(&alone, self.scope.env(), span).is_err()
            }
        }
    }

    /// The arguments of those words that already have a value.
    fn known_texts(&self, words: &[Word], span: &Span, variables: &Env) -> Vec<String> {
        let mut texts = Vec::new();
        for word in words {
            if let Ok(arguments) = self.scope.expand(word, variables, span) {
                texts.extend(arguments.iter().map(Argument::text));
            }
        }
        texts
    }

    /// Adds the command that these words make, or follows it if it is a `cd`.
    fn add_words(&mut self, mut words: Vec<String>, env: Env) {
        if words.is_empty() {
            return;
        }

        let name = words.remove(0);
        let Some(builtin) = Builtin::named(&name) else {
            self.push(Some(name), words, env);
            return;
        };

        match builtin {
            Builtin::Cd if let Some(folder) = words.last() => {
                self.dir = files::normalize(&self.dir.join(folder));
            }
            // These name no file that matters to the result.
            Builtin::Echo | Builtin::Set | Builtin::Rm | Builtin::Mkdir | Builtin::Touch => {}
            // These ask a question, on which the later commands may depend.
            Builtin::Test | Builtin::Bracket | Builtin::Command => {
                self.is_certain = false;
                self.push(None, words, env);
            }
            _ => {
                self.push(None, words, env);
            }
        }
    }

    fn push(
        &mut self,
        program: Option<String>,
        arguments: Vec<String>,
        env: Env,
    ) -> &mut PlannedCommand {
        let has_unknown_program = program.is_some() && self.has_unknown_path_or_compiler();

        self.commands.push_mut(PlannedCommand {
            program,
            arguments,
            dir: self.dir.clone(),
            env,
            is_certain: self.is_certain,
            has_unknown_program,
        })
    }

    fn has_unknown_path_or_compiler(&self) -> bool {
        self.unknown_variables.contains("PATH")
            || compilers::PROGRAM_VARIABLES
                .iter()
                .any(|name| self.unknown_variables.contains(*name))
    }
}

/// Whether the item is a pattern that is absolute, or starts above the step's folder.
fn is_glob_outside_folder(item: &str) -> bool {
    item.contains(['*', '?', '[']) && (Path::new(item).is_absolute() || item.starts_with(".."))
}
