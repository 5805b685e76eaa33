//! Simple commands: assignments, then a built-in or a program with its arguments.

use std::ffi::OsString;
use std::io;

use gates_config::eval::Argument;
use gates_config::syntax::builtin::Builtin;
use gates_config::syntax::command::{Redirect, SimpleCommand};
use gates_config::syntax::quote;
use gates_host::env::Env;
use gates_host::process::{Command, Stdio};

use super::words::UsedBy;
use super::{Shell, ShellError, Streams};
use crate::executor::Executor;
use crate::step::Failure;

#[derive(Debug, thiserror::Error)]
enum EmptyWord {
    #[error("the program's name came out empty")]
    Program,
    #[error("{0} refuses a destination that came out empty")]
    Destination(String),
}

impl From<EmptyWord> for Failure {
    fn from(error: EmptyWord) -> Failure {
        match error {
            EmptyWord::Program => Failure::cannot_start(error),
            EmptyWord::Destination(_) => Failure::error(error),
        }
    }
}

/// The effect of the assignments before a command.
struct Assignments {
    /// The exported variables, with the assigned ones.
    env: Env,
    /// Each assignment as `set -x` shows it.
    traced: Vec<String>,
}

impl Shell<'_> {
    pub(super) fn simple(
        &mut self,
        command: &SimpleCommand,
        io: Streams,
    ) -> Result<(), ShellError> {
        let by_word = self
            .expand_each(&command.words, UsedBy::of(command))
            .map_err(ShellError::inconclusive)?;
        let arguments = by_word.concat();
        let Assignments { env, mut traced } = self.expand_assignments(command)?;

        if self.is_tracing {
            traced.extend(arguments.iter().map(|argument| quote(&argument.text())));
            io.print_error(format!("+ {}", traced.join(" ")));
        }
        if command.words.is_empty() {
            return Ok(());
        }

        let name = match arguments.first().map(Argument::text) {
            Some(name) if !name.is_empty() => name,
            _ => return Err(EmptyWord::Program.into()),
        };

        let builtin = if command.is_never_builtin {
            None
        } else {
            Builtin::named(&name)
        };

        // Without its last word, `cp a b $(...)` would overwrite b.
        if matches!(builtin, Some(Builtin::Cd | Builtin::Cp | Builtin::Mv))
            && by_word.last().is_some_and(Vec::is_empty)
        {
            return Err(EmptyWord::Destination(name).into());
        }

        let redirects = &command.redirects;
        match self.executor {
            Executor::Host => self.run_on_host(builtin, &arguments, redirects, &env, io),
            Executor::Container(container) => {
                self.run_in_container(container, builtin, &arguments, redirects, &env, io)
            }
        }
    }

    /// Assignments without a command change the shell's own variables too.
    fn expand_assignments(&mut self, command: &SimpleCommand) -> Result<Assignments, ShellError> {
        let stands_alone = command.words.is_empty();
        let mut env = self.env.clone();
        let mut traced = Vec::new();

        for (name, word) in &command.assignments {
            let argument = match self.expand_one(word) {
                Ok(argument) => argument,
                // `if x=$(command)` asks about that command.
                Err(error) if stands_alone => return Err(error),
                Err(error) => return Err(error.inconclusive()),
            };

            let value = argument.text();
            if stands_alone {
                self.assign(name, &value, argument.empty_value);
            }

            traced.push(format!("{name}={}", quote(&value)));
            env.set(name, value);
        }
        Ok(Assignments { env, traced })
    }

    fn run_on_host(
        &mut self,
        builtin: Option<Builtin>,
        arguments: &[Argument],
        redirects: &[Redirect],
        env: &Env,
        mut io: Streams,
    ) -> Result<(), ShellError> {
        for redirect in redirects {
            self.redirect(redirect, &mut io)
                .map_err(ShellError::inconclusive)?;
        }

        match builtin {
            Some(builtin) => self.builtin(builtin, &arguments[0].text(), &arguments[1..], &mut io),
            None => self.program(arguments, env, io),
        }
    }

    fn program(&self, arguments: &[Argument], env: &Env, io: Streams) -> Result<(), ShellError> {
        let mut words = Vec::new();
        for argument in arguments {
            words.extend(self.glob(argument)?);
        }

        match self.find_program(&words, env) {
            Ok(command) => self.run_program(&command, io.into()),
            Err(error) => {
                io.print_error(&error);
                Err(ShellError::Failed(Failure::cannot_start(error)))
            }
        }
    }

    fn find_program(&self, words: &[OsString], env: &Env) -> io::Result<Command> {
        self.check_case_of_command(words, env)?;
        Ok(Command::find(&words[0], self.dir(), env)?.args(&words[1..]))
    }

    pub(super) fn run_program(&self, command: &Command, stdio: Stdio) -> Result<(), ShellError> {
        match self.context.run(command, stdio) {
            Ok(()) => Ok(()),
            Err(failure @ (Failure::Exit(_) | Failure::CannotStart(_))) => {
                Err(ShellError::Failed(failure))
            }
            Err(failure) => Err(ShellError::Fatal(failure)),
        }
    }
}
