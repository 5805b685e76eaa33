//! Evaluates the portable language, so that a command means the same with and without a shell.

mod args;
mod builtins;
mod compound;
mod container;
mod copy;
mod error;
mod letter_case;
mod redirect;
mod remove;
mod test_builtin;
#[cfg(test)]
mod tests;
mod words;

use crate::step::ContainerCommands;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use copy::{Copier, Links};

use crate::step::{Context, Failure, StepReport};
use gates_config::eval::{Argument, EmptyValue, Scope};
use gates_config::syntax::builtin::Builtin;
use gates_config::syntax::command::{self, Join, Line, Pipeline, Script, SimpleCommand};
use gates_config::syntax::quote;
use gates_config::{Span, Spanned};
use gates_host::env::Env;
use gates_host::process::{Command, Exit, Stdio};
use gates_host::{files, lock};

/// Why a command did not succeed, or why the script stops early.
enum ShellError {
    /// An ordinary failure, which `||` can handle, and `if` and `!` too if it is an exit code.
    Failed(Failure),
    /// As `Failed`, but no answer to the question of an `if` or a `!`, as when a part of it could not be worked out.
    Inconclusive(Failure),
    /// A mistake in the config or a refusal, which no `|| true` may hide.
    Fatal(Failure),
    /// The `exit` built-in ran.
    Exit(i32),
}

impl ShellError {
    fn exit_code(code: i32) -> ShellError {
        ShellError::Failed(Failure::Exit(Exit::Code(code)))
    }

    /// Whether a condition may take it for a no. `! ./check` must not pass because `check` is missing or has crashed.
    /// A shell reports those as 126, 127 and 128 plus the signal, ssh as 255, and Windows by a code beyond a byte.
    fn means_no(&self) -> bool {
        matches!(
            self,
            ShellError::Failed(Failure::Exit(Exit::Code(1..=125 | 128 | 160..=254)))
        )
    }

    /// For the programs that answer with 1, and have another code for trouble such as a missing file.
    fn judged_as_from(self, program: &str) -> ShellError {
        let is_answer = matches!(self, ShellError::Failed(Failure::Exit(Exit::Code(1))));
        if !is_answer && ["cmp", "diff", "grep", "rg"].contains(&program) {
            self.inconclusive()
        } else {
            self
        }
    }

    fn inconclusive(self) -> ShellError {
        match self {
            ShellError::Failed(failure) => ShellError::Inconclusive(failure),
            other => other,
        }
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

impl From<Streams> for Stdio {
    fn from(
        Streams {
            stdin,
            stdout,
            stderr,
        }: Streams,
    ) -> Stdio {
        Stdio::Files {
            stdin,
            stdout,
            stderr,
        }
    }
}

impl Streams {
    fn try_clone(&self) -> io::Result<Streams> {
        let stdin = self.stdin.as_ref().map(File::try_clone).transpose()?;
        Ok(Streams {
            stdin,
            stdout: self.stdout.try_clone()?,
            stderr: self.stderr.try_clone()?,
        })
    }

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
    /// Those of the block that is running.
    streams: Arc<Streams>,
    /// After `set -x`.
    is_tracing: bool,
    /// Inside `for NAME in ~/*`, where `rm $NAME` is `rm ~/*`.
    is_in_loop_over_home: bool,
    /// Given once each, also in a loop.
    warnings: &'a Mutex<BTreeSet<String>>,
}

pub fn run(context: &Context, script: &Spanned<Script>) -> Result<StepReport, Failure> {
    let env = match &context.scope.environment.container {
        Some(container) => container.env_inside(context.scope, &context.env)?,
        None => context.env.clone(),
    };

    let args_with_empty_value = Mutex::default();
    let warnings = Mutex::default();
    let stdin = context.stdin.map(File::try_clone).transpose()?;
    let streams = Streams {
        stdin,
        stdout: context.stdout.try_clone()?,
        stderr: context.stderr.try_clone()?,
    };
    let mut shell = Shell {
        context,
        span: &script.span,
        scope: context.scope.clone(),
        args_with_empty_value: &args_with_empty_value,
        env: env.clone(),
        variables: env,
        last_code: 0,
        streams: Arc::new(streams),
        is_tracing: false,
        is_in_loop_over_home: false,
        warnings: &warnings,
    };
    if let Err(
        ShellError::Failed(failure)
        | ShellError::Inconclusive(failure)
        | ShellError::Fatal(failure),
    ) = exit_as_status(shell.script(script))
    {
        return Err(failure);
    }

    let args_with_empty_value = std::mem::take(&mut *lock(&args_with_empty_value));
    Ok(StepReport {
        args_with_empty_value,
        ..StepReport::default()
    })
}

/// For the end of a script, a subshell or a pipeline's stage, which is as far as an `exit` reaches.
fn exit_as_status(result: Result<(), ShellError>) -> Result<(), ShellError> {
    match result {
        Err(ShellError::Exit(0)) => Ok(()),
        Err(ShellError::Exit(code)) => Err(ShellError::exit_code(code)),
        other => other,
    }
}

/// The last failure is the one reported, as under `pipefail`. But only the last stage can say no: in
/// `if find | grep -q x`, `find` may fail because grep has found an x and closed the pipe.
fn verdict_of_pipeline(
    mut earlier: Vec<ShellError>,
    last: Result<(), ShellError>,
) -> Result<(), ShellError> {
    // A filter such as grep gives 1 for having found nothing.
    let has_run_well =
        |error: &ShellError| matches!(error, ShellError::Failed(Failure::Exit(Exit::Code(1))));
    match last {
        Ok(()) => earlier
            .pop()
            .map_or(Ok(()), |error| Err(error.inconclusive())),
        Err(error) if earlier.iter().all(has_run_well) => Err(error),
        Err(error) => Err(error.inconclusive()),
    }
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

    /// Wherever it stands, it ends at the first line that fails.
    fn script(&mut self, script: &Script) -> Result<(), ShellError> {
        for line in &script.0 {
            self.line(line)?;
        }
        Ok(())
    }

    fn line(&mut self, line: &Line) -> Result<(), ShellError> {
        let mut result = Ok(());
        for (join, pipeline) in &line.0 {
            let should_run = match join {
                Join::Then | Join::And => result.is_ok(),
                Join::Or => matches!(
                    result,
                    Err(ShellError::Failed(_) | ShellError::Inconclusive(_))
                ),
            };

            if !should_run {
                continue;
            }

            self.context.cancel().check()?;
            result = self.pipeline(pipeline);
            self.last_code = match &result {
                Ok(()) => 0,
                Err(
                    ShellError::Failed(Failure::Exit(exit))
                    | ShellError::Inconclusive(Failure::Exit(exit)),
                ) => exit.code(),
                Err(_) => 127,
            };
        }
        result
    }

    fn pipeline(&mut self, pipeline: &Pipeline) -> Result<(), ShellError> {
        let mut results = match pipeline.stages.as_slice() {
            [only] => vec![self.command(only, self.streams.try_clone()?)],
            stages => self.stages(stages)?,
        };

        if let Some(fatal) = results
            .iter()
            .position(|result| matches!(result, Err(ShellError::Fatal(_))))
        {
            return results.swap_remove(fatal);
        }

        let last = results.pop().unwrap_or(Ok(()));
        let mut earlier = Vec::new();
        for (stage, result) in pipeline.stages.iter().zip(results) {
            if let Err(error) = result {
                // Its 1 does not mean that it has found nothing.
                let is_cat = stage
                    .words()
                    .iter()
                    .take(1)
                    .any(|word| word.literal().as_deref() == Some("cat"));
                earlier.push(if is_cat { error.inconclusive() } else { error });
            }
        }

        match verdict_of_pipeline(earlier, last) {
            Ok(()) if pipeline.negated => Err(ShellError::exit_code(1)),
            Err(error) if pipeline.negated && error.means_no() => Ok(()),
            other => other,
        }
    }

    fn stages(
        &self,
        stages: &[command::Command],
    ) -> Result<Vec<Result<(), ShellError>>, ShellError> {
        let mut ios: Vec<Streams> = stages
            .iter()
            .map(|_| self.streams.try_clone())
            .collect::<Result<_, _>>()?;
        for index in 1..ios.len() {
            let (reader, writer) = gates_host::pipe::open()?;
            ios[index - 1].stdout = writer;
            ios[index].stdin = Some(reader);
        }

        std::thread::scope(|threads| {
            let mut running = Vec::new();
            for (stage, io) in stages.iter().zip(ios) {
                running.push(
                    gates_host::thread()
                        .spawn_scoped(threads, move || self.clone().command(stage, io))?,
                );
            }

            let mut results = Vec::new();
            for stage in running {
                let result = stage
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                results.push(exit_as_status(result));
            }
            Ok(results)
        })
    }

    fn command(&mut self, command: &command::Command, io: Streams) -> Result<(), ShellError> {
        match command {
            command::Command::Simple(simple) => self.simple(simple, io),
            command::Command::Compound(compound, redirects) => {
                self.compound(compound, redirects, io)
            }
        }
    }

    fn simple(&mut self, command: &SimpleCommand, io: Streams) -> Result<(), ShellError> {
        let by_word = self
            .expand_each(&command.words)
            .map_err(ShellError::inconclusive)?;
        let arguments = by_word.concat();
        let mut env = self.env.clone();
        let mut traced = Vec::new();
        for (name, value) in &command.assignments {
            // `if x=$(command)` asks about that command.
            let argument = match self.expand_one(value) {
                Err(error) if !command.words.is_empty() => return Err(error.inconclusive()),
                other => other?,
            };

            let value = argument.text();
            if command.words.is_empty() {
                self.scope
                    .environment
                    .note_empty_value(name, argument.empty_value);
                self.assign(name, &value, self.env.get(name).is_some());
            }

            traced.push(format!("{name}={}", quote(&value)));
            env.set(name, value);
        }

        if self.is_tracing {
            traced.extend(arguments.iter().map(|argument| quote(&argument.text())));
            io.print_error(format!("+ {}", traced.join(" ")));
        }

        if command.words.is_empty() {
            return Ok(());
        }

        env.show_nvcc_variables_to_ccache();
        let name = arguments.first().map(Argument::text).unwrap_or_default();
        if name.is_empty() {
            return Err(
                Failure::CannotStart("the program's name came out empty".to_owned()).into(),
            );
        }

        let builtin = if command.is_never_builtin {
            None
        } else {
            Builtin::named(&name)
        };

        if builtin.is_none() {
            self.warn_of_flags_in_one_word(&command.words, &by_word);
        }

        if builtin == Some(Builtin::Mv) && by_word.last().is_some_and(Vec::is_empty) {
            return Err(
                Failure::Error("mv refuses a destination that came out empty".to_owned()).into(),
            );
        }

        let result = match &self.context.scope.environment.container {
            Some(container) => {
                self.run_in_container(container, builtin, &arguments, &command.redirects, &env, io)
            }
            None => self.run_on_host(builtin, &arguments, &command.redirects, &env, io),
        };

        result.map_err(|error| error.judged_as_from(&name))
    }

    fn run_on_host(
        &mut self,
        builtin: Option<Builtin>,
        arguments: &[Argument],
        redirects: &[command::Redirect],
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

    fn assign(&mut self, name: &str, value: &str, export: bool) {
        self.variables.set(name, value);
        self.scope.environment.assigned.insert(name.to_owned());
        if export {
            self.env.set(name, value);
        }
    }

    /// As in sh, a pattern that matches nothing stays as it is.
    fn glob(&self, argument: &Argument) -> Result<Vec<OsString>, ShellError> {
        if argument.pattern.is_wild() {
            let found = argument
                .pattern
                .expand(self.dir(), self.context.cancel())
                .unwrap_or_default();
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

        match self
            .check_case_of_command(&words, env)
            .and_then(|()| Command::find(&words[0], self.dir(), env))
        {
            Ok(command) => self.run_program(&command.args(&words[1..]), io.into()),
            Err(error) => {
                io.print_error(&error);
                Err(ShellError::Failed(Failure::CannotStart(error.to_string())))
            }
        }
    }

    fn run_program(&self, command: &Command, stdio: Stdio) -> Result<(), ShellError> {
        self.context
            .run(command, stdio)
            .map_err(|failure| match failure {
                Failure::Exit(_) | Failure::CannotStart(_) => ShellError::Failed(failure),
                other => ShellError::Fatal(other),
            })
    }
}
