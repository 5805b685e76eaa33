//! The one way to start a program: with an `Owner`, whose token holds its deadline, and a `Stdio` mode.

mod guardian;
mod id;
pub mod lookup;
mod missing_dll;
mod observed;
mod output;
mod owner;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use self::guardian::{GUARDIAN_COMMAND, Guardian, Watched};
pub use self::id::{Exit, RunId};
pub(super) use self::observed::Observed;
pub use self::output::OutputPipe;
pub use self::owner::{Owner, ProcessMarks, Processes};
use super::cancel::Stop;
use super::env::Env;
use super::sys::observe::wait_a_moment;
pub use super::sys::process::{parent_name, this_program};
use super::sys::{arguments, process as sys};
use super::{console, files, signals};
pub use std::process::id as own_id;

/// Gives this process's place to a program, with its streams, and with all its variables but those that are given.
pub fn become_program(program: &Path, args: &[OsString], changed: &Env) -> io::Result<Exit> {
    let mut command = std::process::Command::new(program);
    arguments::pass(command.envs(changed.iter()), args);
    sys::become_program(command)
}

/// A program, its arguments, a folder and an environment. Nothing here is parsed again.
#[derive(Clone, Debug)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub dir: PathBuf,
    pub env: Env,
    /// It may ask on the terminal, as git does for a password.
    pub may_prompt: bool,
}

/// Where a program's standard streams go.
pub enum Stdio {
    /// Without a `stdin`, it reads nothing.
    Files {
        stdin: Option<File>,
        stdout: File,
        stderr: File,
    },
    /// Each stream is kept, up to `limit` bytes.
    Capture { input: Vec<u8>, limit: usize },
    /// Both are kept as `stdout`, in the order in which they were written.
    CaptureMerged { limit: usize },
}

impl Stdio {
    /// For a program whose answer is short.
    pub const ANSWER: Stdio = Stdio::Capture {
        input: Vec::new(),
        limit: 1 << 20,
    };
}

/// How a program ended, and what was kept of its output.
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Debug)]
pub enum ProcessError {
    /// The message names the program.
    CannotStart(io::Error),
    /// Its owner's token stopped, and its processes were ended.
    Stopped { program: PathBuf, why: Stop },
    /// It would have waited for ever, so its owner's processes were ended.
    WantsTerminal,
}

impl fmt::Display for ProcessError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ProcessError::CannotStart(error) => error.fmt(f),
            ProcessError::WantsTerminal => {
                f.write_str("a program tried to use the terminal, perhaps to ask for a password")
            }
            ProcessError::Stopped { program, why } => {
                write!(f, "{} was ended, since {why}", files::slashed(program))
            }
        }
    }
}

impl From<ProcessError> for io::Error {
    fn from(error: ProcessError) -> io::Error {
        io::Error::other(error.to_string())
    }
}

impl Command {
    pub fn new(program: impl Into<PathBuf>, dir: &Path, env: &Env) -> Command {
        Command {
            program: program.into(),
            args: Vec::new(),
            dir: dir.to_owned(),
            env: env.clone(),
            may_prompt: false,
        }
    }

    /// Looks `name` up on the environment's own PATH. On Windows, a script gets the interpreter of its `#!` line.
    pub fn find(name: impl AsRef<OsStr>, dir: &Path, env: &Env) -> io::Result<Command> {
        let command = Command::find_file(name.as_ref(), dir, env)?;
        let shebang = lookup::shebang(&command.program);
        let Some((interpreter, options)) = shebang.split_first() else {
            return Ok(command);
        };

        let script = files::slashed(&command.program);
        match Command::find_file(interpreter.as_ref(), dir, env) {
            Ok(interpreter) => Ok(interpreter.args(options).arg(script)),
            Err(error) => Err(io::Error::new(
                error.kind(),
                format!("{error}; the #! line of {script} names it"),
            )),
        }
    }

    fn find_file(name: &OsStr, dir: &Path, env: &Env) -> io::Result<Command> {
        if let Some(program) = lookup::program(name, dir, env) {
            return Ok(
                Command::new(&program, dir, env).args(lookup::launcher_argument(name, &program))
            );
        }

        let path = dir.join(name);
        let reason = match name.to_string_lossy().contains(std::path::is_separator) {
            true if path.is_dir() => "it is a folder",
            true if path.exists() => "the file is not executable",
            true => "there is no such file",
            false if env.which(name, dir).is_some() => {
                "the only one on PATH starts WSL or the Store"
            }
            false if path.is_file() => {
                "it is not on PATH (put ./ in front to run the file in this folder)"
            }
            false => "it is not on PATH",
        };

        Err(io::Error::new(
            io::ErrorKind::NotFound,
            format!("cannot start `{}`: {reason}", name.display()),
        ))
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

    /// Runs the program to its end. If the owner's token stops first, all the owner's processes are ended.
    pub fn run(&self, owner: &Owner, stdio: Stdio) -> Result<Output, ProcessError> {
        self.spawn(owner, stdio)?.wait()
    }

    /// As `run`, for a program that the user works with. It gets the keyboard, and Ctrl-C with it. If it dies of that,
    /// and `ends_run`, the runner takes the key as meant for itself too, as a shell does in a script.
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

        let loan = signals::CtrlCLoan::new();
        let output = command.run(owner, stdio)?;
        drop(saved_terminal);
        if output.exit.is_by_ctrl_c() {
            loan.note_interrupted(ends_run);
            owner.cancel.check().map_err(|why| self.stopped(why))?;
        }
        Ok(output)
    }

    pub fn spawn<'a>(&'a self, owner: &'a Owner, stdio: Stdio) -> Result<Child<'a>, ProcessError> {
        owner.cancel.check().map_err(|why| self.stopped(why))?;
        let started = self.expression(stdio).and_then(|(expression, pipes)| {
            let handle = owner.start(&expression, self.may_prompt)?;
            Ok(Child {
                command: self,
                owner,
                handle,
                pipes,
            })
        });
        started.map_err(|error| match owner.cancel.check() {
            Ok(()) => self.cannot_start(error),
            Err(why) => self.stopped(why),
        })
    }

    fn expression(&self, stdio: Stdio) -> io::Result<(duct::Expression, Pipes)> {
        // duct's own `full_env` would put the names in upper case on Windows, where sh tells them apart.
        let env = self.env.clone();
        let args = self.args.clone();
        let no_variables: [(&str, &str); 0] = [];
        let plain = duct::cmd!(&self.program)
            .dir(&self.dir)
            .unchecked()
            .full_env(no_variables);
        let plain = plain.before_spawn(move |command| {
            command.envs(env.iter());
            arguments::pass(command, &args);
            Ok(())
        });
        let mut pipes = Pipes::default();
        let expression = match stdio {
            Stdio::Files {
                stdin,
                stdout,
                stderr,
            } => {
                let with_input =
                    stdin.map_or_else(|| plain.stdin_null(), |file| plain.stdin_file(file));
                with_input.stdout_file(stdout).stderr_file(stderr)
            }
            Stdio::Capture { input, limit } => {
                let with_input = if input.is_empty() {
                    plain.stdin_null()
                } else {
                    plain.stdin_bytes(input)
                };

                let stdout = pipes
                    .stdout
                    .insert(OutputPipe::keeping(limit)?)
                    .pipe
                    .try_clone()?;
                let stderr = pipes
                    .stderr
                    .insert(OutputPipe::keeping(limit)?)
                    .pipe
                    .try_clone()?;
                with_input.stdout_file(stdout).stderr_file(stderr)
            }
            Stdio::CaptureMerged { limit } => {
                let both = pipes
                    .stdout
                    .insert(OutputPipe::keeping(limit)?)
                    .pipe
                    .try_clone()?;
                plain.stdin_null().stderr_to_stdout().stdout_file(both)
            }
        };
        Ok((expression, pipes))
    }

    fn stopped(&self, why: Stop) -> ProcessError {
        ProcessError::Stopped {
            program: self.program.clone(),
            why,
        }
    }

    fn cannot_start(&self, error: io::Error) -> ProcessError {
        let cause = if !self.dir.is_dir() {
            format!("the folder {} does not exist", files::slashed(&self.dir))
        } else if error.kind() == io::ErrorKind::NotFound && self.program.is_file() {
            "its interpreter is missing (look at the #! line, and for a CRLF at its end)".to_owned()
        } else {
            error.to_string()
        };

        let message = format!("cannot start {}: {cause}", files::slashed(&self.program));
        ProcessError::CannotStart(io::Error::new(error.kind(), message))
    }
}

#[derive(Default)]
struct Pipes {
    stdout: Option<OutputPipe>,
    stderr: Option<OutputPipe>,
}

/// A program that has been started. Dropping it leaves the program to its owner.
pub struct Child<'a> {
    command: &'a Command,
    owner: &'a Owner,
    handle: duct::Handle,
    pipes: Pipes,
}

impl Child<'_> {
    /// How it ended, if it does so within a moment.
    pub fn poll(&self) -> Result<Option<Exit>, ProcessError> {
        let (status, observed) =
            wait_a_moment(&self.handle).map_err(|error| self.command.cannot_start(error))?;
        let observed = self.owner.note_observed(observed);
        if let Some(status) = status {
            self.owner.reaped(&self.handle);
            return Ok(Some(sys::exit_of(status)));
        }

        let error = match self.owner.cancel.check() {
            Err(why) => self.command.stopped(why),
            Ok(()) if observed.waits_for_terminal && !self.command.may_prompt => {
                ProcessError::WantsTerminal
            }
            Ok(()) => return Ok(None),
        };

        self.owner.end();

        // Reaps it.
        let _ = self.handle.try_wait();
        Err(error)
    }

    pub fn wait(self) -> Result<Output, ProcessError> {
        let exit = loop {
            if let Some(exit) = self.poll()? {
                break exit;
            }
        };

        // Another thread of the same owner may have ended it, and then its exit means nothing.
        self.owner
            .cancel
            .check()
            .map_err(|why| self.command.stopped(why))?;
        let kept = |pipe: Option<OutputPipe>| pipe.map(OutputPipe::close).unwrap_or_default();
        Ok(Output {
            exit,
            stdout: kept(self.pipes.stdout),
            stderr: kept(self.pipes.stderr),
        })
    }
}
