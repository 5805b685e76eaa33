//! Evaluates the portable language, so that a command means the same with and without a shell.

mod builtins;
mod call;
mod copy;
mod inside;
mod redirect;
mod remove;
mod test;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use copy::{Copier, Links};

use crate::config::{At, Span, limits};
use crate::eval::{Argument, EmptyValue, Scope};
use crate::host::env::Env;
use crate::host::files;
use crate::host::lock;
use crate::host::process::{Command, Exit, Stdio};
use crate::step::{Context, Failure, StepReport};
use crate::syntax::builtin::Builtin;
use crate::syntax::command::{Join, Line, Pipeline, Script, Simple, Word};

/// How a command ends when it does not simply pass.
enum Flow {
    /// It failed; `||` and `!` may deal with that.
    Failed(Failure),
    /// A mistake in the config or a refusal, which no `|| true` may hide.
    Fatal(Failure),
    Exit(i32),
}

impl Flow {
    fn code(code: i32) -> Flow {
        Flow::Failed(Failure::Exit(Exit::Code(code)))
    }
}

impl<T: Into<Failure>> From<T> for Flow {
    fn from(failure: T) -> Flow {
        Flow::Fatal(failure.into())
    }
}

struct Io {
    stdin: Option<File>,
    stdout: File,
    stderr: File,
}

impl Io {
    /// Says why a command failed, where a shell would say it.
    fn complain(&self, message: impl std::fmt::Display) {
        let _ = (&self.stderr).write_all(format!("{message}\n").as_bytes());
    }
}

/// The state that lasts one step.
#[derive(Clone)]
struct Shell<'a> {
    context: &'a Context<'a>,
    span: &'a Span,
    /// The step's, which follows `cd` and learns of the empty values in assignments.
    scope: Scope,
    /// For the step's report. The stages of a pipeline share it.
    incomplete_words: &'a Mutex<Vec<(String, EmptyValue)>>,
    /// What programs get.
    env: Env,
    /// What `$NAME` sees: that, and plain assignments.
    variables: Env,
    /// What a bare `exit` reports, as in `build || exit`.
    last_code: i32,
}

pub fn run(context: &Context, script: &At<Script>) -> Result<StepReport, Failure> {
    let env = match &context.scope.environment.container {
        Some(container) => container.env_inside(context.scope, &context.env)?,
        None => context.env.clone(),
    };
    let incomplete_words = Mutex::default();
    let mut shell = Shell {
        context,
        span: &script.span,
        scope: context.scope.clone(),
        incomplete_words: &incomplete_words,
        env: env.clone(),
        variables: env,
        last_code: 0,
    };
    for line in &script.0 {
        match shell.line(line) {
            Ok(()) => {}
            Err(Flow::Exit(0)) => break,
            Err(Flow::Exit(code)) => return Err(Failure::Exit(Exit::Code(code))),
            Err(Flow::Failed(failure) | Flow::Fatal(failure)) => return Err(failure),
        }
    }
    let incomplete_words = std::mem::take(&mut *lock(&incomplete_words));
    Ok(StepReport { incomplete_words, ..StepReport::default() })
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

    fn line(&mut self, line: &Line) -> Result<(), Flow> {
        let mut result = Ok(());
        for (join, pipeline) in &line.0 {
            let should_run = match join {
                Join::Then | Join::And => result.is_ok(),
                Join::Or => matches!(result, Err(Flow::Failed(_))),
            };
            if !should_run {
                continue;
            }
            self.context.cancel().check()?;
            result = self.pipeline(pipeline);
            self.last_code = match &result {
                Ok(()) => 0,
                Err(Flow::Failed(Failure::Exit(exit))) => exit.code(),
                Err(_) => 127,
            };
        }
        result
    }

    fn io(&self) -> io::Result<Io> {
        Ok(Io { stdin: None, stdout: self.context.stdout.try_clone()?, stderr: self.context.stderr.try_clone()? })
    }

    fn pipeline(&mut self, pipeline: &Pipeline) -> Result<(), Flow> {
        let mut results = match pipeline.stages.as_slice() {
            [only] => vec![self.simple(only, self.io()?)],
            stages => self.stages(stages)?,
        };
        // An early stage may fail only because a later one closed the pipe, as `find` does in
        // `! find | grep -q x`. So `!` goes by the last stage, and the last failure is the one reported.
        let last_failed = matches!(results.last(), Some(Err(Flow::Failed(Failure::Exit(_)))));
        let first_fatal = results.iter().position(|result| matches!(result, Err(Flow::Fatal(_))));
        let last_error = results.iter().rposition(Result::is_err);
        let Some(reported) = first_fatal.or(last_error) else {
            return if pipeline.negated { Err(Flow::code(1)) } else { Ok(()) };
        };
        match results.swap_remove(reported) {
            // `!` inverts only an exit code, so that a missing program still fails the step.
            Err(Flow::Failed(Failure::Exit(_))) if pipeline.negated && last_failed => Ok(()),
            other => other,
        }
    }

    fn stages(&self, stages: &[Simple]) -> Result<Vec<Result<(), Flow>>, Flow> {
        let mut ios: Vec<Io> = stages.iter().map(|_| self.io()).collect::<Result<_, _>>()?;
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
                    Err(Flow::Exit(0)) => Ok(()),
                    Err(Flow::Exit(code)) => Err(Flow::code(code)),
                    other => other,
                });
            }
            Ok(results)
        })
    }

    fn one(&self, word: &Word) -> Result<Argument, Flow> {
        Ok(self.scope.expand_one(word, &self.variables, self.span)?)
    }

    fn arguments(&self, words: &[Word]) -> Result<Vec<Argument>, Flow> {
        let mut arguments = Vec::new();
        let mut bytes = 0;
        for word in words {
            for argument in self.scope.expand(word, &self.variables, self.span)? {
                let text = argument.text();
                bytes += text.len() + 1;
                if bytes > limits::COMMAND_BYTES {
                    return Err(Failure::Error("this command is too long; pass large data in a file".to_owned()).into());
                }
                if let Some(value) = &argument.empty_value
                    && !text.trim().is_empty()
                {
                    lock(self.incomplete_words).push((text, value.clone()));
                }
                arguments.push(argument);
            }
        }
        Ok(arguments)
    }

    fn simple(&mut self, command: &Simple, mut io: Io) -> Result<(), Flow> {
        let arguments = self.arguments(&command.words)?;
        let mut env = self.env.clone();
        for (name, value) in &command.assignments {
            let argument = self.one(value)?;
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
        let name = arguments.first().map(Argument::text).unwrap_or_default();
        if name.is_empty() {
            return Err(Failure::CannotStart("the program's name came out empty".to_owned()).into());
        }
        if let Some(container) = &self.context.scope.environment.container {
            return self.inside(container, &arguments, &command.redirects, &env, io);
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
    fn glob(&self, argument: &Argument) -> Result<Vec<OsString>, Flow> {
        if argument.pattern.is_wild() {
            let found = argument.pattern.expand(self.dir(), self.context.cancel()).unwrap_or_default();
            self.context.cancel().check()?;
            if !found.is_empty() {
                return Ok(found.into_iter().map(PathBuf::into_os_string).collect());
            }
        }
        Ok(vec![argument.text().into()])
    }

    fn program(&self, arguments: &[Argument], env: &Env, io: Io) -> Result<(), Flow> {
        let mut words = Vec::new();
        for argument in arguments {
            words.extend(self.glob(argument)?);
        }
        match Command::find(&words[0], self.dir(), env) {
            Ok(command) => self.run_program(&command.args(&words[1..]), io),
            Err(error) => {
                io.complain(&error);
                Err(Flow::Failed(Failure::CannotStart(error.to_string())))
            }
        }
    }

    fn run_program(&self, command: &Command, Io { stdin, stdout, stderr }: Io) -> Result<(), Flow> {
        self.context.run(command, Stdio::Files { stdin, stdout, stderr }).map_err(|failure| match failure {
            Failure::Exit(_) | Failure::CannotStart(_) => Flow::Failed(failure),
            other => Flow::Fatal(other),
        })
    }
}
