//! What one attempt at a step is given.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::output_scan::OutputScan;
use super::report::{Failure, StepReport};
use crate::events::{Event, Events, Secrets};
use gates_config::eval::{Container, Scope};
use gates_config::plan::Label;
use gates_config::{PreCommit, limits};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::meter::Meter;
use gates_host::process::{Command, Exit, Owner, Stdio};
use gates_host::scratch::Scratch;
use gates_host::store::{Home, InstallDir, IsUsable};

/// The engine knows this action only by its keys.
pub type PreCommitAction<'a> =
    dyn Fn(&Context, &PreCommit) -> Result<StepReport, Failure> + Sync + 'a;

pub struct Context<'a> {
    pub home: &'a Home,
    pub events: &'a Events,
    /// The run's `tmp`.
    pub scratch: &'a Scratch,
    pub label: &'a Arc<Label>,
    pub scope: &'a Scope,
    /// The scope's variables, with the gate's secrets.
    pub env: Env,
    /// Answers for the attempt's processes. Its token holds the attempt's deadline.
    pub owner: &'a Owner,
    /// Tells this attempt from every other, where a process must be marked by name.
    pub mark: u64,
    /// Only an interactive step has one.
    pub stdin: Option<&'a File>,
    pub stdout: &'a File,
    pub stderr: &'a File,
    /// Of all that is shown.
    pub scan: &'a Mutex<OutputScan>,
    /// For an action that creates a container: the one to create. The run removes it.
    pub own_container: Option<&'a Container>,
}

impl Context<'_> {
    pub fn root(&self) -> &Path {
        self.scope.root()
    }

    pub fn cancel(&self) -> &CancelToken {
        &self.owner.cancel
    }

    /// Opens a folder under `GATES_HOME`, after building it if nobody has.
    pub fn install_once(
        &self,
        folder: &Path,
        is_usable: IsUsable,
        build: impl Fn(&Path) -> Result<(), Failure>,
    ) -> Result<InstallDir, Failure> {
        let on_wait = || self.say("waiting for another run that is installing the same thing");
        InstallDir::ensure(folder, is_usable, self.cancel(), on_wait, build)
    }

    /// A path for messages.
    pub fn shown(&self, path: &Path) -> String {
        files::shown(path, self.root())
    }

    /// Adds a line to the step's output.
    pub fn say(&self, line: &str) {
        let _ = { self.stderr }.write_all(format!("{line}\n").as_bytes());
    }

    /// Names a part of the step that failed, such as a hook or a test. The report of the failure leads with these.
    pub fn note_failed_part(&self, text: &str) {
        lock(self.scan).add_failed_part(&self.events.secrets().mask_text(text));
    }

    /// For work on `total` bytes, or on an unknown number if that is 0.
    pub fn meter(&self, what: String, total: u64) -> Meter<'_> {
        let events = self.events;
        Meter::new(self.cancel(), move |done| {
            let what = what.clone();
            events.send(Event::Progress { what, done, total });
        })
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command, Failure> {
        Command::find(program, self.scope.dir(), &self.env)
            .map_err(|error| Failure::CannotStart(error.to_string()))
    }

    /// The step's own streams.
    pub fn stdio(&self) -> io::Result<Stdio> {
        let stdin = self.stdin.map(File::try_clone).transpose()?;
        Ok(Stdio::Files {
            stdin,
            stdout: self.stdout.try_clone()?,
            stderr: self.stderr.try_clone()?,
        })
    }

    /// For a capture that is to be stored, or sent to another job.
    pub fn check_may_outlive_run(
        &self,
        name: &str,
        text: &str,
        secrets: &Arc<Secrets>,
    ) -> Result<(), Failure> {
        if secrets.mask_text(text) != text || text.contains(&files::slashed(self.scratch.path())) {
            return Err(Failure::Error(format!(
                "the capture `{name}` holds a secret, or a path in `tmp`"
            )));
        }
        Ok(())
    }

    /// Runs a program as part of this step, and requires that it passes.
    pub fn run(&self, command: &Command, stdio: Stdio) -> Result<(), Failure> {
        let output = match self.stdin {
            Some(_) => command.run_at_terminal(self.owner, stdio, !self.scope.config.is_exec)?,
            None => command.run(self.owner, stdio)?,
        };

        let exit = output.exit;
        if exit == Exit::MISSING_DLL {
            let mut stderr = self.stderr;
            let _ = stderr.write_all(command.describe_missing_dlls().as_bytes());
        }

        if exit.success() {
            Ok(())
        } else {
            Err(Failure::Exit(exit))
        }
    }

    /// Runs a program, and returns how it ended and up to 1 MiB of what it printed on both streams.
    pub fn collect(&self, command: &Command) -> Result<(Exit, Vec<u8>), Failure> {
        let mut output = command.run(
            self.owner,
            Stdio::CaptureMerged {
                limit: limits::VALUE_BYTES,
            },
        )?;
        if output.exit == Exit::MISSING_DLL {
            output
                .stdout
                .extend(command.describe_missing_dlls().bytes());
        }

        Ok((output.exit, output.stdout))
    }

    /// As `run`, for work of the runner's own, whose output matters only when it fails.
    pub fn run_quietly(&self, command: &Command) -> Result<(), Failure> {
        let (exit, output) = self.collect(command)?;
        if exit.success() {
            return Ok(());
        }

        self.say(String::from_utf8_lossy(&output).trim_end());
        let program = command.program.file_name().unwrap_or_default().display();
        Err(Failure::Error(format!(
            "`{program} {}` failed with {exit}",
            command.args.join(" ".as_ref()).display()
        )))
    }

    /// A new file in the run's private folder, which is always removed.
    pub fn temp_file(&self, ending: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.scratch.unused_path(ending);
        std::fs::write(&path, content).at("write", &path)?;
        Ok(path)
    }
}
