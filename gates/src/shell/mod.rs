//! Evaluates the portable language, so that a command means the same with and without a shell.

mod args;
mod builtins;
mod container;
mod copy;
mod letter_case;
mod redirect;
mod remove;
mod test_builtin;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use copy::{Copier, Links};

use crate::config::{Span, Spanned, limits};
use crate::eval::{Argument, EmptyValue, Scope};
use crate::host::env::Env;
use crate::host::process::{Command, Exit, Stdio};
use crate::host::{files, lock};
use crate::step::{Context, Failure, StepReport};
use crate::syntax::builtin::Builtin;
use crate::syntax::command::{Join, Line, Pipeline, Script, SimpleCommand, Word};

/// Why a command did not succeed, or why the script stops early.
enum ShellError {
    /// An ordinary failure, which `||` and `!` can handle.
    Failed(Failure),
    /// A mistake in the config or a refusal, which no `|| true` may hide.
    Fatal(Failure),
    /// The `exit` built-in ran.
    Exit(i32),
}

impl ShellError {
    fn exit_code(code: i32) -> ShellError {
        ShellError::Failed(Failure::Exit(Exit::Code(code)))
    }
}

impl<T: Into<Failure>> From<T> for ShellError {
    fn from(failure: T) -> ShellError {
        ShellError::Fatal(failure.into())
    }
}

struct Streams {
    stdin: Option<File>,
    stdout: File,
    stderr: File,
}

impl Streams {
    /// Writes to the command's standard error, so that `2>` redirects it as in sh.
    fn print_error(&self, message: impl std::fmt::Display) {
        let _ = (&self.stderr).write_all(format!("{message}\n").as_bytes());
    }
}

/// The state that lasts one step.
#[derive(Clone)]
struct Shell<'a> {
    context: &'a Context<'a>,
    span: &'a Span,
    /// A copy of the step's scope. `cd` changes its folder, and assignments record empty values in it.
    scope: Scope,
    /// The words in which a value was empty, for the step's report. The stages of a pipeline share it.
    args_with_empty_value: &'a Mutex<Vec<(String, EmptyValue)>>,
    /// The exported variables, which programs receive.
    env: Env,
    /// What `$NAME` reads: `env`, and the variables that are assigned but not exported.
    variables: Env,
    /// What a bare `exit` reports, as in `build || exit`.
    last_code: i32,
}

pub fn run(context: &Context, script: &Spanned<Script>) -> Result<StepReport, Failure> {
    let env = match &context.scope.environment.container {
        Some(container) => container.env_inside(context.scope, &context.env)?,
        None => context.env.clone(),
    };
    let args_with_empty_value = Mutex::default();
    let mut shell = Shell {
        context,
        span: &script.span,
        scope: context.scope.clone(),
        args_with_empty_value: &args_with_empty_value,
        env: env.clone(),
        variables: env,
        last_code: 0,
    };
    for line in &script.0 {
        match shell.line(line) {
            Ok(()) => {}
            Err(ShellError::Exit(0)) => break,
            Err(ShellError::Exit(code)) => return Err(Failure::Exit(Exit::Code(code))),
            Err(ShellError::Failed(failure) | ShellError::Fatal(failure)) => return Err(failure),
        }
    }
    let args_with_empty_value = std::mem::take(&mut *lock(&args_with_empty_value));
    Ok(StepReport { args_with_empty_value, ..StepReport::default() })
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
        self.assign("PWD", &files::slashed(self.dir()), true);
    }

    fn line(&mut self, line: &Line) -> Result<(), ShellError> {
        let mut result = Ok(());
        for (join, pipeline) in &line.0 {
            let should_run = match join {
                Join::Then | Join::And => result.is_ok(),
                Join::Or => matches!(result, Err(ShellError::Failed(_))),
            };
            if !should_run {
                continue;
            }
            self.context.cancel().check()?;
            result = self.pipeline(pipeline);
            self.last_code = match &result {
                Ok(()) => 0,
                Err(ShellError::Failed(Failure::Exit(exit))) => exit.code(),
                Err(_) => 127,
            };
        }
        result
    }

    fn io(&self) -> io::Result<Streams> {
        Ok(Streams { stdin: None, stdout: self.context.stdout.try_clone()?, stderr: self.context.stderr.try_clone()? })
    }

    fn pipeline(&mut self, pipeline: &Pipeline) -> Result<(), ShellError> {
        let mut results = match pipeline.stages.as_slice() {
            [only] => vec![self.simple(only, self.io()?)],
            stages => self.stages(stages)?,
        };
        // An early stage may fail only because a later one closed the pipe, as `find` does in
        // `! find | grep -q x`. So `!` goes by the last stage, and the last failure is the one reported.
        let last_failed = matches!(results.last(), Some(Err(ShellError::Failed(Failure::Exit(_)))));
        let first_fatal = results.iter().position(|result| matches!(result, Err(ShellError::Fatal(_))));
        let last_error = results.iter().rposition(Result::is_err);
        let Some(reported) = first_fatal.or(last_error) else {
            return if pipeline.negated { Err(ShellError::exit_code(1)) } else { Ok(()) };
        };
        match results.swap_remove(reported) {
            // `!` inverts only an exit code, so that a missing program still fails the step.
            Err(ShellError::Failed(Failure::Exit(_))) if pipeline.negated && last_failed => Ok(()),
            other => other,
        }
    }

    fn stages(&self, stages: &[SimpleCommand]) -> Result<Vec<Result<(), ShellError>>, ShellError> {
        let mut ios: Vec<Streams> = stages.iter().map(|_| self.io()).collect::<Result<_, _>>()?;
        for index in 1..ios.len() {
            let (reader, writer) = crate::host::pipe::open()?;
            ios[index - 1].stdout = writer;
            ios[index].stdin = Some(reader);
        }
        std::thread::scope(|threads| {
            let mut running = Vec::new();
            for (stage, io) in stages.iter().zip(ios) {
                running.push(crate::host::thread().spawn_scoped(threads, move || self.clone().simple(stage, io))?);
            }
            let mut results = Vec::new();
            for stage in running {
                let result = stage.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                // As in sh, an `exit` ends only its own stage.
                results.push(match result {
                    Err(ShellError::Exit(0)) => Ok(()),
                    Err(ShellError::Exit(code)) => Err(ShellError::exit_code(code)),
                    other => other,
                });
            }
            Ok(results)
        })
    }

    fn expand_one(&self, word: &Word) -> Result<Argument, ShellError> {
        Ok(self.scope.expand_one(word, &self.variables, self.span)?)
    }

    fn arguments(&self, words: &[Word]) -> Result<Vec<Argument>, ShellError> {
        let mut arguments = Vec::new();
        let mut bytes = 0;
        for word in words {
            for argument in self.scope.expand(word, &self.variables, self.span)? {
                let text = argument.text();
                bytes += text.len() + 1;
                if bytes > limits::COMMAND_BYTES {
                    return Err(Failure::Error("this command is too long; pass large data in a file".to_owned()).into());
                }
                if let Some(value) = &argument.empty_value {
                    lock(self.args_with_empty_value).push((text, value.clone()));
                }
                arguments.push(argument);
            }
        }
        Ok(arguments)
    }

    fn simple(&mut self, command: &SimpleCommand, mut io: Streams) -> Result<(), ShellError> {
        let arguments = self.arguments(&command.words)?;
        let mut env = self.env.clone();
        for (name, value) in &command.assignments {
            let argument = self.expand_one(value)?;
            let value = argument.text();
            if command.words.is_empty() {
                self.scope.environment.note_empty_value(name, argument.empty_value);
                self.assign(name, &value, self.env.get(name).is_some());
            }
            env.set(name, value);
        }
        if command.words.is_empty() {
            return Ok(());
        }
        env.show_nvcc_variables_to_ccache();
        let name = arguments.first().map(Argument::text).unwrap_or_default();
        if name.is_empty() {
            return Err(Failure::CannotStart("the program's name came out empty".to_owned()).into());
        }
        if Builtin::named(&name) == Some(Builtin::Mv)
            && self.arguments(&command.words[command.words.len() - 1..])?.is_empty()
        {
            return Err(Failure::Error("mv refuses a destination that came out empty".to_owned()).into());
        }
        if let Some(container) = &self.context.scope.environment.container {
            return self.run_in_container(container, &arguments, &command.redirects, &env, io);
        }
        for redirect in &command.redirects {
            self.redirect(redirect, &mut io)?;
        }
        match Builtin::named(&name) {
            Some(builtin) => self.builtin(builtin, &name, &arguments[1..], &mut io),
            None => self.program(&arguments, &env, io),
        }
    }

    fn assign(&mut self, name: &str, value: &str, export: bool) {
        self.variables.set(name, value);
        if export {
            self.env.set(name, value);
        }
    }

    /// As in sh, a pattern that matches nothing stays as it is.
    fn glob(&self, argument: &Argument) -> Result<Vec<OsString>, ShellError> {
        if argument.pattern.is_wild() {
            let found = argument.pattern.expand(self.dir(), self.context.cancel()).unwrap_or_default();
            self.context.cancel().check()?;
            if !found.is_empty() {
                return Ok(found.into_iter().map(PathBuf::into_os_string).collect());
            }
        }
        Ok(vec![argument.text().into()])
    }

    fn program(&self, arguments: &[Argument], env: &Env, io: Streams) -> Result<(), ShellError> {
        let mut words = Vec::new();
        for argument in arguments {
            words.extend(self.glob(argument)?);
        }
        match self.check_case_of_command(&words, env).and_then(|()| Command::find(&words[0], self.dir(), env)) {
            Ok(command) => self.run_program(&command.args(&words[1..]), io),
            Err(error) => {
                io.print_error(&error);
                Err(ShellError::Failed(Failure::CannotStart(error.to_string())))
            }
        }
    }

    fn run_program(&self, command: &Command, Streams { stdin, stdout, stderr }: Streams) -> Result<(), ShellError> {
        self.context.run(command, Stdio::Files { stdin, stdout, stderr }).map_err(|failure| match failure {
            Failure::Exit(_) | Failure::CannotStart(_) => ShellError::Failed(failure),
            other => ShellError::Fatal(other),
        })
    }
}
