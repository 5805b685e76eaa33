//! The commands that a gate will run, as far as they can be told beforehand.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::eval::Scope;
use crate::model::{Action, Gate, Map, Settings, Span, Step};
use crate::syntax::builtin::Builtin;
use crate::syntax::command::{
    Command, Compound, Join, Part, Redirect, Script, SimpleCommand, Word,
};
use gates_host::env::Env;
use gates_host::{compilers, files};

/// Loops inside loops multiply. Past this many commands, the body of each is read only once more.
const MOST_UNROLLED: usize = 2000;

pub struct PlannedCommand {
    /// `None` for a built-in or an action, which start no program.
    pub program: Option<String>,
    /// Those that have a value yet.
    pub arguments: Vec<String>,
    pub dir: PathBuf,
    pub env: Env,
    /// It runs whenever the steps before it pass.
    pub is_certain: bool,
    /// Only the run can tell which program or compiler it starts, as in `$(command -v cc)`.
    pub has_unknown_program: bool,
}

impl PlannedCommand {
    /// Its program's name, without a folder or `.exe`.
    pub fn name(&self) -> String {
        let stem = self
            .program
            .as_deref()
            .and_then(|program| Path::new(program).file_stem());
        stem.unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// The folder that it configures, if it is CMake and its arguments say.
    pub fn cmake_build_folder(&self) -> Option<PathBuf> {
        let other_modes = [
            "--build",
            "--install",
            "-E",
            "-P",
            "--workflow",
            "--version",
        ];
        if self.name() != "cmake"
            || self
                .arguments
                .iter()
                .any(|word| other_modes.contains(&word.as_str()))
        {
            return None;
        }

        let mut words = self.arguments.iter();
        let folder = match words.find_map(|word| word.strip_prefix("-B")) {
            Some("") => words.next()?,
            Some(joined) => joined,
            None if self
                .arguments
                .iter()
                .any(|word| word.starts_with("--preset")) =>
            {
                return None;
            }
            None => ".",
        };

        Some(files::normalize(&self.dir.join(folder)))
    }

    /// Each word as a path, and of `NAME=value` the value. Most will name nothing.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let values = self
            .program
            .iter()
            .chain(&self.arguments)
            .filter_map(|word| word.rsplit('=').next());
        values
            .filter(|value| !value.is_empty())
            .map(|value| files::normalize(&self.dir.join(value)))
    }
}

/// `scope` is the run's, in the gate's cell. An argument that cannot be evaluated yet is left out.
pub fn planned_commands(scope: &Scope, gate: &Gate) -> Vec<PlannedCommand> {
    let mut unknown_in_gate = BTreeSet::new();
    let inside = scope
        .before_gate(gate)
        .ok()
        .and_then(|outside| enter(&outside, gate.settings(), &mut unknown_in_gate));
    let Some(inside) = inside else {
        return vec![unknown_command(scope)];
    };

    let mut commands = Vec::new();
    for step in gate.all_steps() {
        let items = inside.for_each(step);
        let are_items_known = items.is_ok();

        // Without its items, a step is read once, and the words that use `item` have no value.
        for item in items.unwrap_or_else(|_| vec![inside.clone()]) {
            let condition = item.rules_out(step.when.as_ref());
            if let Ok(Some(_)) = condition {
                continue;
            }

            let mut unknown = unknown_in_gate.clone();
            let Some(scope) = enter(&item, step.settings(), &mut unknown) else {
                commands.push(unknown_command(&item));
                continue;
            };

            let dir = scope.dir().to_owned();
            let is_certain = condition.is_ok() && are_items_known;
            StepReader {
                scope: &scope,
                dir,
                is_certain,
                open_blocks: 0,
                unknown,
                commands: &mut commands,
            }
            .step(step);
        }
    }
    commands
}

/// As `Scope::enter`, but variables that have no value yet are added to `unknown`. `None` if what has none may be
/// the folder or PATH.
fn enter(scope: &Scope, settings: Settings, unknown: &mut BTreeSet<String>) -> Option<Scope> {
    if let Ok(entered) = scope.enter(settings) {
        return Some(entered);
    }

    unknown.extend(settings.env.0.iter().map(|(name, _)| name.value.clone()));
    scope
        .enter(Settings {
            env: &Map::default(),
            ..settings
        })
        .ok()
}

fn unknown_command(scope: &Scope) -> PlannedCommand {
    PlannedCommand {
        program: Some(String::new()),
        arguments: Vec::new(),
        dir: scope.dir().to_owned(),
        env: scope.env().clone(),
        is_certain: false,
        has_unknown_program: true,
    }
}

struct StepReader<'a> {
    scope: &'a Scope,
    /// It follows `cd`.
    dir: PathBuf,
    is_certain: bool,
    /// Of `if` and `for`.
    open_blocks: usize,
    /// The variables whose values only the run can tell.
    unknown: BTreeSet<String>,
    commands: &'a mut Vec<PlannedCommand>,
}

impl StepReader<'_> {
    fn step(&mut self, step: &Step) {
        let os = self.scope.facts().os;
        match &step.action {
            Action::Run(script) => {
                if let Some(script) = script.on(os) {
                    self.script(script, &script.span, &mut self.scope.env().clone());
                }
            }
            Action::Script { text, shell } => {
                match self.scope.texts(shell) {
                    Ok(words) => self.add(words, self.scope.env().clone()),
                    Err(_) => self.commands.push(unknown_command(self.scope)),
                }
                self.foreign_script(text.on(os).map_or("", |text| text.as_str()));
            }
            action => {
                let values = action
                    .fields()
                    .into_iter()
                    .flat_map(|(_, value, _)| self.scope.texts(value));
                let env = self.scope.env().clone();
                let arguments = values.flatten().collect();
                self.push(None, arguments, env);
            }
        }
    }

    fn script(&mut self, script: &Script, span: &Span, variables: &mut Env) {
        for (join, pipeline) in script.0.iter().flat_map(|line| &line.0) {
            self.is_certain &= *join != Join::Or;
            for command in &pipeline.stages {
                for part in command.words().into_iter().flat_map(|word| &word.0) {
                    self.outputs_in(part, span, variables);
                }

                let (Command::Simple(SimpleCommand { redirects, .. })
                | Command::Compound(_, redirects)) = command;
                for redirect in redirects {
                    if let Redirect::Read(file) = redirect {
                        self.push(
                            None,
                            self.texts(std::slice::from_ref(file), span, variables),
                            variables.clone(),
                        );
                    }
                }

                match command {
                    Command::Simple(simple) => self.simple(simple, span, variables),
                    Command::Compound(compound, _) => self.compound(compound, span, variables),
                }
            }
        }
    }

    fn outputs_in(&mut self, part: &Part, span: &Span, variables: &Env) {
        match part {
            Part::Output { script, .. } => self.subshell(script, span, variables),
            Part::Variable {
                default: Some(default),
                name,
                ..
            } if variables.get(name).is_none() => {
                for part in &default.0 {
                    self.outputs_in(part, span, variables);
                }
            }
            _ => {}
        }
    }

    fn subshell(&mut self, script: &Script, span: &Span, variables: &Env) {
        let dir = self.dir.clone();
        self.script(script, span, &mut variables.clone());
        self.dir = dir;
    }

    fn compound(&mut self, compound: &Compound, span: &Span, variables: &mut Env) {
        match compound {
            Compound::Group(body) => self.script(body, span, variables),
            Compound::Subshell(body) => self.subshell(body, span, variables),
            Compound::If { .. } => {
                for script in compound.scripts() {
                    self.block(script, span, variables);
                }
            }
            Compound::For { name, words, body } => {
                self.for_loop(name, words, body, span, variables)
            }
        }
    }

    fn block(&mut self, script: &Script, span: &Span, variables: &mut Env) {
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
        let items = self.texts(words, span, variables);
        self.push(None, items.clone(), variables.clone());
        let is_glob_outside = |item: &String| {
            item.contains(['*', '?', '['])
                && (Path::new(item).is_absolute() || item.starts_with(".."))
        };

        let mut is_whole = !items.is_empty()
            && !words.iter().any(|word| self.is_unknown(word, span))
            && !items.iter().any(is_glob_outside);
        for item in items {
            if self.commands.len() > MOST_UNROLLED {
                is_whole = false;
                break;
            }

            variables.set(name, item);
            self.block(body, span, variables);
        }

        // Once more, for the items that are not known yet.
        if !is_whole {
            self.unknown.insert(name.to_owned());
            variables.remove(name);
            self.block(body, span, variables);
        }
    }

    fn is_unknown(&self, word: &Word, span: &Span) -> bool {
        word.0.iter().any(|part| match part {
            Part::Output { .. } => true,
            Part::Bare(_) | Part::Quoted(_) => false,
            Part::Variable { name, default, .. } => {
                self.unknown.contains(name)
                    || default
                        .as_ref()
                        .is_some_and(|word| self.is_unknown(word, span))
            }
            // Such as a template that uses a capture.
            other => self
                .scope
                .expand(&Word(vec![other.clone()]), self.scope.env(), span)
                .is_err(),
        })
    }

    fn note_assignment(&mut self, name: &str, value: &Word, span: &Span) {
        if self.open_blocks > 0 || self.is_unknown(value, span) {
            self.unknown.insert(name.to_owned());
        }
    }

    fn simple(&mut self, command: &SimpleCommand, span: &Span, variables: &mut Env) {
        let mut env = variables.clone();
        for (name, word) in &command.assignments {
            self.note_assignment(name, word, span);
            env.set(
                name,
                self.scope
                    .expand_one(word, variables, span)
                    .unwrap_or_default()
                    .text(),
            );
        }

        if let Some((program, rest)) = command.words.split_first() {
            if self.is_unknown(program, span) {
                let arguments = self.texts(rest, span, variables);
                self.push(Some(String::new()), arguments, env)
                    .has_unknown_program = true;
                return;
            }

            let exported = if program.literal().as_deref() == Some("export") {
                rest
            } else {
                &[]
            };

            for word in exported {
                if let Some(Part::Bare(text) | Part::Quoted(text)) = word.0.first()
                    && let Some((name, _)) = text.split_once('=')
                {
                    self.note_assignment(name, word, span);
                }
            }
        }

        let words = self.texts(&command.words, span, variables);
        match words.split_first() {
            None => *variables = env,
            Some((first, assignments)) if first == "export" => {
                for (name, value) in assignments.iter().filter_map(|word| word.split_once('=')) {
                    variables.set(name, value);
                }
            }
            Some(_) => self.add(words, env),
        }
    }

    fn texts(&self, words: &[Word], span: &Span, variables: &Env) -> Vec<String> {
        let arguments = words
            .iter()
            .flat_map(|word| self.scope.expand(word, variables, span));
        arguments
            .flatten()
            .map(|argument| argument.text())
            .collect()
    }

    /// A script for another shell is only cut at its usual separators.
    fn foreign_script(&mut self, text: &str) {
        self.is_certain &= !text.contains("||")
            && !text
                .split_whitespace()
                .any(|word| ["if", "case"].contains(&word));
        for command in text.replace("\\\n", " ").split(['\n', ';', '|', '&']) {
            self.add(
                shlex::split(command).unwrap_or_default(),
                self.scope.env().clone(),
            );
        }
    }

    fn add(&mut self, mut words: Vec<String>, env: Env) {
        if words.is_empty() {
            return;
        }

        let first = words.remove(0);
        let builtin = Builtin::named(&first);
        match (builtin, words.last()) {
            (Some(Builtin::Cd), Some(folder)) => {
                return self.dir = files::normalize(&self.dir.join(folder));
            }
            (Some(Builtin::Test | Builtin::Bracket | Builtin::Command), _) => {
                self.is_certain = false
            }
            // They name no file that matters to the result.
            (
                Some(Builtin::Echo | Builtin::Set | Builtin::Rm | Builtin::Mkdir | Builtin::Touch),
                _,
            ) => return,
            _ => {}
        }

        let program = if builtin.is_none() { Some(first) } else { None };
        self.push(program, words, env);
    }

    fn has_unknown_search_or_compiler(&self) -> bool {
        self.unknown.contains("PATH")
            || compilers::PROGRAM_VARIABLES
                .iter()
                .any(|name| self.unknown.contains(*name))
    }

    fn push(
        &mut self,
        program: Option<String>,
        arguments: Vec<String>,
        env: Env,
    ) -> &mut PlannedCommand {
        let has_unknown_program = program.is_some() && self.has_unknown_search_or_compiler();
        let dir = self.dir.clone();
        let is_certain = self.is_certain;
        self.commands.push_mut(PlannedCommand {
            program,
            arguments,
            dir,
            env,
            is_certain,
            has_unknown_program,
        })
    }
}
