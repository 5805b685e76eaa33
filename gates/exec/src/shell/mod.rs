//! Evaluates the portable language, so that a command means the same with and without a shell.
//!
//! A script is lines, a line is pipelines, and a pipeline's stages are simple or compound commands.

mod args;
mod builtins;
mod compound;
mod condition;
mod container;
mod copy;
mod error;
mod letter_case;
mod pipeline;
mod protection;
mod redirect;
mod remove;
mod sh_words;
mod simple;
mod status;
mod test_builtin;
#[cfg(test)]
mod tests;
mod unquoted;
mod words;

use std::path::Path;
use std::sync::{Arc, Mutex};

use gates_config::eval::{Argument, EmptyValue, Scope};
use gates_config::syntax::command::{Command, Join, Line, Script};
use gates_config::{Span, Spanned};
use gates_host::env::Env;
use gates_host::{files, lock};

pub use self::copy::{Copier, Links};
use self::status::{ShellError, exit_as_status};
use crate::executor::Executor;
use crate::step::{Context, Failure, StepReport, Streams};

/// The state that lasts one step.
#[derive(Clone)]
struct Shell<'a> {
    context: &'a Context<'a>,
    executor: &'a Executor,
    span: &'a Span,
    /// A copy of the step's scope. `cd` changes its folder, and assignments record empty values
    /// in it.
    scope: Scope,
    /// The words in which a value was empty, for the step's report. A pipeline's stages share them.
    args_with_empty_value: &'a Mutex<Vec<(String, EmptyValue)>>,
    /// The exported variables, which programs receive.
    env: Env,
    /// What `$NAME` reads: `env`, and the variables that are assigned but not exported.
    variables: Env,
    /// What a bare `exit` reports, as in `build || exit`.
    last_code: i32,
    /// The streams of the block that is running.
    streams: Arc<Streams>,
    /// After `set -x`.
    is_tracing: bool,
    /// Inside `for NAME in ~/*`, where `rm $NAME` is `rm ~/*`.
    is_in_loop_over_home: bool,
    /// Under an `if` or a `!`, where exit code 1 must be told from a command that broke down.
    is_in_condition: bool,
}

/// Runs a script. `executor` says where its commands run.
pub fn run(
    context: &Context,
    executor: &Executor,
    script: &Spanned<Script>,
) -> Result<StepReport, Failure> {
    let env = executor.env(context)?;
    let args_with_empty_value = Mutex::default();
    let mut shell = Shell {
        context,
        executor,
        span: &script.span,
        scope: context.scope.clone(),
        args_with_empty_value: &args_with_empty_value,
        env: env.clone(),
        variables: env,
        last_code: 0,
        streams: Arc::new(context.streams()?),
        is_tracing: false,
        is_in_loop_over_home: false,
        is_in_condition: false,
    };

    if let Err(error) = exit_as_status(shell.script(script)) {
        return Err(error.into_failure());
    }

    let args_with_empty_value = std::mem::take(&mut *lock(&args_with_empty_value));
    Ok(StepReport {
        args_with_empty_value,
        ..StepReport::default()
    })
}

impl Shell<'_> {
    fn dir(&self) -> &Path {
        self.scope.dir()
    }

    /// For `cd`. `argument` is the word that named the folder.
    fn change_dir(&mut self, name: &Path, argument: Option<&Argument>) {
        let environment = &mut self.scope.environment;
        environment.dir = files::normalize(&environment.dir.join(name));

        let empty_value = argument.and_then(|argument| argument.empty_value.clone());
        if empty_value.is_some() || name.is_absolute() {
            environment.empty_in_dir = empty_value;
        }

        self.set_exported("PWD", &files::slashed(self.dir()));
    }

    /// A script ends at the first line that fails, also as the body of a block.
    fn script(&mut self, script: &Script) -> Result<(), ShellError> {
        for line in &script.0 {
            self.line(line, ShellError::can_be_handled)?;
        }
        Ok(())
    }

    /// `goes_on` says after which failures the command behind a `||` runs.
    fn line(&mut self, line: &Line, goes_on: fn(&ShellError) -> bool) -> Result<(), ShellError> {
        let mut result = Ok(());
        for (join, pipeline) in &line.0 {
            let should_run = match join {
                Join::Then | Join::And => result.is_ok(),
                Join::Or => result.as_ref().is_err_and(goes_on),
            };
            if !should_run {
                continue;
            }

            self.context.cancel().check()?;
            result = self.pipeline(pipeline);
            self.last_code = match &result {
                Ok(()) => 0,
                Err(error) => error.code(),
            };
        }
        result
    }

    fn command(&mut self, command: &Command, io: Streams) -> Result<(), ShellError> {
        match command {
            Command::Simple(simple) => self.simple(simple, io),
            Command::Compound(compound, redirects) => self.compound(compound, redirects, io),
        }
    }

    /// As `NAME=value`. A variable that is exported with a value stays exported.
    fn assign(&mut self, name: &str, value: &str, empty_value: Option<EmptyValue>) {
        let environment = &mut self.scope.environment;
        environment.note_empty_value(name, empty_value);
        environment.assigned.insert(name.to_owned());

        self.variables.set(name, value);
        if self.env.get(name).is_some() {
            self.env.set(name, value);
        }
    }

    /// Sets a variable for the shell and for its programs.
    fn set_exported(&mut self, name: &str, value: &str) {
        self.scope.environment.assigned.insert(name.to_owned());
        self.variables.set(name, value);
        self.env.set(name, value);
    }
}
