//! What a running step sees: its context, the events it sends, and the leash that can stop it.

mod container;

mod leash;

mod meter;
mod output;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use leash::{Leash, Stop, Watch};

pub use meter::Meter;
pub(crate) use output::LOG_HEADER;
pub use output::{Log, OutputPipe};

use crate::config::{PreCommit, Problem};
use crate::eval::{Container, EvalError, Scope};
use crate::events::{Event, Events};
use crate::host::env::Env;
use crate::host::files::{self, At};
use crate::host::process::{Command, Exit, Processes, RunId, Streams};
use crate::plan::Label;
use crate::store::Home;

/// What all steps of one run share.
pub struct Session {
    pub id: RunId,
    pub home: Home,
    pub events: Events,
    pub processes: Processes,
    pub watch: Watch,
    pub tmp: PathBuf,
    pub logs: PathBuf,
    /// The engine knows this action only by its keys.
    pub pre_commit: Option<PreCommitAction>,
    /// Owes the removal of a container. It is called before the container exists.
    pub journal_container: Option<JournalContainer>,
}

pub type JournalContainer = Box<dyn Fn(&Label, &Container) -> io::Result<()> + Send + Sync>;

pub type PreCommitAction = Arc<dyn Fn(&Context, &PreCommit) -> Result<(), Failure> + Send + Sync>;

/// Why a step did not pass.
#[derive(Debug)]
pub enum Failure {
    Exit(Exit),
    CannotStart(String),
    Error(String),
    Template(EvalError),
    /// Its leash was pulled; the leash says why.
    Stopped,
}

impl Failure {
    /// `None` when it was stopped.
    pub fn message(&self) -> Option<String> {
        match self {
            Failure::Exit(exit) => Some(exit.to_string()),
            Failure::CannotStart(message) | Failure::Error(message) => Some(message.clone()),
            Failure::Template(fault) => Some(fault.problem.message.clone()),
            Failure::Stopped => None,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Error(error.to_string())
    }
}

impl From<EvalError> for Failure {
    fn from(fault: EvalError) -> Failure {
        Failure::Template(fault)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Failure {
        Failure::Template(problem.into())
    }
}

/// One attempt at one step.
pub struct Context<'a> {
    pub session: &'a Session,
    pub label: &'a Arc<Label>,
    pub scope: &'a Scope,
    /// The scope's environment, with the gate's secrets.
    pub env: Env,
    pub leash: &'a Leash,
    pub stdout: &'a File,
    pub stderr: &'a File,
}

impl Context<'_> {
    pub fn root(&self) -> &Path {
        self.scope.root()
    }

    /// A path for messages.
    pub fn shown(&self, path: &Path) -> String {
        files::shown(path, self.root())
    }

    /// Adds a line to the step's output.
    pub fn say(&self, line: &str) {
        let _ = { self.stderr }.write_all(format!("{line}\n").as_bytes());
    }

    pub fn send(&self, event: Event) {
        self.session.events.send(event);
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command, Failure> {
        Command::find(program, self.scope.dir(), &self.env).map_err(|error| Failure::CannotStart(error.to_string()))
    }

    /// The step's own output, and no input.
    pub fn streams(&self) -> io::Result<Streams> {
        Ok(Streams { stdin: None, stdout: Some(self.stdout.try_clone()?), stderr: Some(self.stderr.try_clone()?) })
    }

    /// Runs a program as part of this step, and requires that it passes.
    pub fn run(&self, command: &Command, streams: Streams) -> Result<(), Failure> {
        let child = self.leash.tree.spawn(command, streams).map_err(|error| Failure::CannotStart(error.to_string()))?;
        let exit = child.wait()?;
        self.leash.check()?;
        if exit.success() { Ok(()) } else { Err(Failure::Exit(exit)) }
    }

    /// Runs a program, and returns how it ended and up to 1 MiB of what it printed on both streams.
    pub fn collect(&self, command: &Command) -> Result<(Exit, Vec<u8>), Failure> {
        let tap = OutputPipe::kept()?;
        let streams = Streams { stdin: None, stdout: Some(tap.pipe.try_clone()?), stderr: Some(tap.pipe.try_clone()?) };
        let exit = match self.run(command, streams) {
            Ok(()) => Exit::Code(0),
            Err(Failure::Exit(exit)) => exit,
            Err(other) => return Err(other),
        };
        Ok((exit, tap.close()))
    }

    /// As `run`, for work of the runner's own, whose output matters only when it fails.
    pub fn run_quietly(&self, command: &Command) -> Result<(), Failure> {
        let (exit, output) = self.collect(command)?;
        if exit.success() {
            return Ok(());
        }
        self.say(String::from_utf8_lossy(&output).trim_end());
        let words = std::iter::once(command.program.file_name().unwrap_or_default())
            .chain(command.args.iter().map(AsRef::as_ref));
        Err(Failure::Error(format!(
            "`{}` failed with {exit}",
            words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
        )))
    }

    /// A new file in the run's private folder, which is always removed.
    pub fn temp_file(&self, ending: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.session.tmp.join(format!("xtask-{:016x}{ending}", crate::host::random()));
        std::fs::write(&path, content).at("write", &path)?;
        Ok(path)
    }
}
