//! The commands that a gate will run, as far as they can be told beforehand.

use std::path::{Path, PathBuf};

use crate::config::{Action, Gate, Span, Step};
use crate::eval::Scope;
use crate::host::env::Env;
use crate::host::files;
use crate::syntax::builtin::Builtin;
use crate::syntax::command::{Command, Compound, Join, Part, Redirect, Script, SimpleCommand, Word};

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
}

impl PlannedCommand {
    /// Its program's name, without a folder or `.exe`.
    pub fn name(&self) -> String {
        let stem = self.program.as_deref().and_then(|program| Path::new(program).file_stem());
        stem.unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// Each word as a path, and of `NAME=value` the value. Most will name nothing.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let values = self.program.iter().chain(&self.arguments).filter_map(|word| word.rsplit('=').next());
        values.filter(|value| !value.is_empty()).map(|value| files::normalize(&self.dir.join(value)))
    }
}

/// `scope` is the run's, in the gate's cell. What cannot be evaluated is left out: the step reports it.
pub fn planned_commands(scope: &Scope, gate: &Gate) -> Vec<PlannedCommand> {
    let mut commands = Vec::new();
    let Ok(inside) = scope.inside(gate) else { return commands };
    for step in gate.all_steps() {
        for item in inside.for_each(step).unwrap_or_default() {
            let condition = item.rules_out(step.when.as_ref());
            if let (Ok(None) | Err(_), Ok(scope)) = (&condition, item.enter(step.settings())) {
                let dir = scope.dir().to_owned();
                StepReader { scope: &scope, dir, is_certain: condition.is_ok(), commands: &mut commands }.step(step);
            }
        }
    }
    commands
}

struct StepReader<'a> {
    scope: &'a Scope,
    /// It follows `cd`.
    dir: PathBuf,
    is_certain: bool,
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
                self.add(self.scope.texts(shell).unwrap_or_default(), self.scope.env().clone());
                self.foreign_script(text.on(os).map_or("", |text| text.as_str()));
            }
            action => {
                let values = action.fields().into_iter().flat_map(|(_, value, _)| self.scope.texts(value));
                let (dir, env) = (self.dir.clone(), self.scope.env().clone());
                let arguments = values.flatten().collect();
                self.commands.push(PlannedCommand { program: None, arguments, dir, env, is_certain: self.is_certain });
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
                let (Command::Simple(SimpleCommand { redirects, .. }) | Command::Compound(_, redirects)) = command;
                for redirect in redirects {
                    if let Redirect::Read(file) = redirect {
                        self.add_files(self.texts(std::slice::from_ref(file), span, variables), variables);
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
            Part::Variable { default: Some(default), name, .. } if variables.get(name).is_none() => {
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
                self.is_certain = false;
                for script in compound.scripts() {
                    self.script(script, span, variables);
                }
            }
            Compound::For { name, words, body } => {
                self.is_certain = false;
                let mut items = self.texts(words, span, variables);
                self.add_files(items.clone(), variables);
                // The body's own programs count even where the list is not known yet.
                items.push(String::new());
                for item in items {
                    variables.set(name, item);
                    self.script(body, span, variables);
                    if self.commands.len() > MOST_UNROLLED {
                        break;
                    }
                }
            }
        }
    }

    fn simple(&mut self, command: &SimpleCommand, span: &Span, variables: &mut Env) {
        let mut env = variables.clone();
        for (name, word) in &command.assignments {
            env.set(name, self.scope.expand_one(word, variables, span).unwrap_or_default().text());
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
        let arguments = words.iter().flat_map(|word| self.scope.expand(word, variables, span));
        arguments.flatten().map(|argument| argument.text()).collect()
    }

    /// For words that may name files, and belong to no program.
    fn add_files(&mut self, names: Vec<String>, variables: &Env) {
        self.add([vec!["cat".to_owned()], names].concat(), variables.clone());
    }

    /// A script for another shell is only cut at its usual separators.
    fn foreign_script(&mut self, text: &str) {
        self.is_certain &= !text.contains("||") && !text.split_whitespace().any(|word| ["if", "case"].contains(&word));
        for command in text.replace("\\\n", " ").split(['\n', ';', '|', '&']) {
            self.add(shlex::split(command).unwrap_or_default(), self.scope.env().clone());
        }
    }

    fn add(&mut self, mut words: Vec<String>, env: Env) {
        if words.is_empty() {
            return;
        }
        let first = words.remove(0);
        let builtin = Builtin::named(&first);
        match (builtin, words.last()) {
            (Some(Builtin::Cd), Some(folder)) => return self.dir = files::normalize(&self.dir.join(folder)),
            (Some(Builtin::Test | Builtin::Bracket | Builtin::Command), _) => self.is_certain = false,
            // They name no file that matters to the result.
            (Some(Builtin::Echo | Builtin::Set | Builtin::Rm | Builtin::Mkdir | Builtin::Touch), _) => return,
            _ => {}
        }
        let program = if builtin.is_none() { Some(first) } else { None };
        let (dir, is_certain) = (self.dir.clone(), self.is_certain);
        self.commands.push(PlannedCommand { program, arguments: words, dir, env, is_certain });
    }
}
