//! A program to start, and one that has been started.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::debug;

use super::error::{LookupError, NotFound, ProcessError, StartError};
use super::exit::Exit;
use super::lookup;
use super::output::OutputPipe;
use super::owner::Owner;
use super::stdio::{Pipes, Stdio};
use crate::cancel::Stop;
use crate::env::Env;
use crate::signals::CtrlCGuard;
use crate::{console, files, sys};

/// Replaces this process with a program, which gets this process's streams.
pub fn become_program(program: &Path, args: &[OsString], env: &Env) -> io::Result<Exit> {
    debug!("becoming {}", program.display());
    sys::process::become_program(without_owner(program, args, env))
}

/// Runs a program for a process that is itself part of a step. The program stays in that step, and
/// ends with it.
pub fn output_of(program: &Path, args: &[OsString], env: &Env) -> io::Result<Output> {
    let output = without_owner(program, args, env).output()?;
    Ok(Output {
        exit: sys::process::exit_of(output.status),
        stdout: output.stdout,
        stderr: output.stderr,
    })
}

/// As `output_of`, but the program gets this process's streams.
pub fn exit_of(program: &Path, args: &[OsString], env: &Env) -> io::Result<Exit> {
    let status = without_owner(program, args, env).status()?;
    Ok(sys::process::exit_of(status))
}

pub(super) fn without_owner(program: &Path, args: &[OsString], env: &Env) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    command.env_clear().envs(env.iter());
    sys::arguments::pass(&mut command, args);
    command
}

/// A program, its arguments, a folder and an environment. Nothing here is parsed again.
#[derive(Clone, Debug)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub dir: PathBuf,
    pub env: Env,
    /// The program may ask on the terminal, as git does for a password.
    pub may_prompt: bool,
}

/// How a program ended, and what was kept of its output.
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Command {
    /// For a program whose file is known. [`find`](Self::find) takes a name.
    pub fn new(program: impl Into<PathBuf>, dir: &Path, env: &Env) -> Command {
        Command {
            program: program.into(),
            args: Vec::new(),
            dir: dir.to_owned(),
            env: env.clone(),
            may_prompt: false,
        }
    }

    /// Looks `name` up on the environment's own PATH. On Windows, a script gets the interpreter of
    /// its `#!` line.
    pub fn find(name: impl AsRef<OsStr>, dir: &Path, env: &Env) -> io::Result<Command> {
        let command = Command::find_file(name.as_ref(), dir, env)?;
        let shebang = lookup::shebang(&command.program);
        let Some((interpreter, options)) = shebang.split_first() else {
            return Ok(command);
        };

        let script = files::slashed(&command.program);
        match Command::find_file(interpreter.as_ref(), dir, env) {
            Ok(interpreter) => Ok(interpreter.args(options).arg(script)),
            Err(error) => Err(LookupError::Interpreter {
                script,
                error: Box::new(error),
            }
            .into()),
        }
    }

    fn find_file(name: &OsStr, dir: &Path, env: &Env) -> Result<Command, LookupError> {
        let Some(program) = lookup::program(name, dir, env) else {
            return Err(LookupError::Program {
                name: name.to_owned(),
                reason: why_not_found(name, dir, env),
            });
        };

        let version_for_launcher = lookup::launcher_argument(name, &program);
        Ok(Command::new(program, dir, env).args(version_for_launcher))
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Command {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Command {
        self.env.set(name, value);
        self
    }

    /// Runs the program to its end. If the owner's token stops first, all the owner's processes are
    /// ended.
    pub fn run(&self, owner: &Owner, stdio: Stdio) -> Result<Output, ProcessError> {
        self.spawn(owner, stdio)?.wait()
    }

    /// As `run`, for a program that the user works with. The program gets the keyboard, and Ctrl-C
    /// with it. If it dies of Ctrl-C, and `ends_run`, the runner takes the key as meant for itself
    /// too, as a shell does in a script.
    pub fn run_at_terminal(
        &self,
        owner: &Owner,
        stdio: Stdio,
        ends_run: bool,
    ) -> Result<Output, ProcessError> {
        let command = Command {
            may_prompt: true,
            ..self.clone()
        };
        let Some(saved_terminal) = console::SavedTerminal::now() else {
            return command.run(owner, stdio);
        };

        let ctrl_c = CtrlCGuard::new();
        let output = command.run(owner, stdio)?;
        drop(saved_terminal);

        if output.exit.is_by_ctrl_c() {
            ctrl_c.note_interrupted(ends_run);
            self.check_token(owner)?;
        }
        Ok(output)
    }

    /// Starts the program, and does not wait for it.
    pub fn spawn<'a>(&'a self, owner: &'a Owner, stdio: Stdio) -> Result<Child<'a>, ProcessError> {
        self.check_token(owner)?;

        // Arguments hold the values of variables, which need not be declared as secrets.
        debug!(
            "starting {} in {}",
            self.program.display(),
            self.dir.display()
        );
        tracing::trace!("its arguments are: {}", arguments_for_log(&self.args));

        match self.start(owner, stdio) {
            Ok(child) => Ok(child),
            Err(error) => {
                // An owner that has just been ended refuses the start, and the token says why.
                self.check_token(owner)?;
                Err(self.cannot_start(error))
            }
        }
    }

    fn start<'a>(&'a self, owner: &'a Owner, stdio: Stdio) -> io::Result<Child<'a>> {
        let program = sys::arguments::expression(&self.program, &self.args)
            .dir(&self.dir)
            .full_env(self.env.iter())
            .unchecked();

        let (expression, pipes) = stdio.connect(&program)?;
        let handle = owner.start(&expression, self.may_prompt)?;
        Ok(Child {
            command: self,
            owner,
            handle,
            pipes,
        })
    }

    fn check_token(&self, owner: &Owner) -> Result<(), ProcessError> {
        owner.cancel.check().map_err(|why| self.stopped(why))
    }

    fn stopped(&self, why: Stop) -> ProcessError {
        ProcessError::Stopped {
            program: self.program.clone(),
            why,
        }
    }

    fn cannot_start(&self, error: io::Error) -> ProcessError {
        let kind = error.kind();
        let program = self.program.clone();

        let explained = if !self.dir.is_dir() {
            StartError::NoFolder {
                program,
                dir: self.dir.clone(),
            }
        } else if kind == io::ErrorKind::NotFound && program.is_file() {
            StartError::NoInterpreter { program }
        } else {
            StartError::Other { program, error }
        };
        ProcessError::CannotStart(io::Error::new(kind, explained))
    }
}

fn why_not_found(name: &OsStr, dir: &Path, env: &Env) -> NotFound {
    let path = dir.join(name);
    let is_a_path = name
        .as_encoded_bytes()
        .iter()
        .any(|&byte| std::path::is_separator(byte.into()));

    if is_a_path {
        if path.is_dir() {
            NotFound::Folder
        } else if path.exists() {
            NotFound::NotExecutable
        } else {
            NotFound::NoSuchFile
        }
    } else if env.which(name, dir).is_some() {
        NotFound::OnlyWindowsStub
    } else if path.is_file() {
        NotFound::OnlyInThisFolder
    } else {
        NotFound::NotOnPath
    }
}

/// Nothing is quoted, escaped or cut, since that could hide a secret from the log's mask.
fn arguments_for_log(args: &[OsString]) -> String {
    args.join(OsStr::new(" ")).display().to_string()
}

/// A program that has been started. Dropping this leaves the program to its owner.
pub struct Child<'a> {
    command: &'a Command,
    owner: &'a Owner,
    handle: duct::Handle,
    pipes: Pipes,
}

impl Child<'_> {
    /// How the program ended, if it does so within a moment.
    pub fn poll(&self) -> Result<Option<Exit>, ProcessError> {
        let (status, observed) = sys::observe::wait_a_moment(&self.handle)
            .map_err(|error| self.command.cannot_start(error))?;
        let observed = self.owner.note_observed(observed);

        if let Some(status) = status {
            self.owner.reaped(&self.handle);
            let exit = sys::process::exit_of(status);
            tracing::trace!("{} has ended: {exit}", self.command.program.display());
            return Ok(Some(exit));
        }

        let error = match self.owner.cancel.check() {
            Err(why) => self.command.stopped(why),
            Ok(()) if observed.waits_for_terminal && !self.command.may_prompt => {
                ProcessError::WantsTerminal
            }
            Ok(()) => return Ok(None),
        };
        self.owner.end();
        debug!("{error}");

        // This only reaps the program. Its status means nothing, since it was ended.
        let _ = self.handle.try_wait();
        Err(error)
    }

    /// For a program that outlives the step that has started it.
    pub fn into_server(self) -> Server {
        Server {
            owner: self.owner.clone(),
            handle: self.handle,
        }
    }

    fn poll_to_the_end(&self) -> Result<Exit, ProcessError> {
        loop {
            if let Some(exit) = self.poll()? {
                return Ok(exit);
            }
        }
    }

    /// Waits for the program's end, and for all that it has printed.
    pub fn wait(self) -> Result<Output, ProcessError> {
        let exit = self.owner.waits().during(|| self.poll_to_the_end())?;

        // Another thread of the same owner may have ended the program, whose exit then means
        // nothing.
        self.command.check_token(self.owner)?;

        Ok(Output {
            exit,
            stdout: self.pipes.stdout.map(OutputPipe::close).unwrap_or_default(),
            stderr: self.pipes.stderr.map(OutputPipe::close).unwrap_or_default(),
        })
    }
}

/// A program that runs beside the steps, and ends with the run at the latest.
pub struct Server {
    owner: Owner,
    handle: duct::Handle,
}

impl Server {
    /// The most memory that the server or one of its children has used, in bytes. Linux tells that
    /// only of a server that has ended, so this waits for the end, and gives `None` after `limit`.
    pub fn largest_process(&self, limit: Duration) -> io::Result<Option<u64>> {
        let started = Instant::now();
        while started.elapsed() < limit {
            let (status, observed) = sys::observe::wait_a_moment(&self.handle)?;
            self.owner.note_observed(observed);

            if status.is_some() {
                self.owner.reaped(&self.handle);
                return Ok(Some(self.owner.largest_process()));
            }
        }
        Ok(None)
    }
}
