//! What one attempt at a step is given.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gates_config::eval::Scope;
use gates_config::plan::Label;
use gates_config::{PreCommit, limits};
use gates_host::cancel::CancelToken;
use gates_host::console::SavedTerminal;
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::login::Login;
use gates_host::meter::Meter;
use gates_host::process::{Command, Exit, Owner, Stdio};
use gates_host::scratch::Scratch;
use gates_host::store::{Home, InstallDir, IsUsable};
use tracing::debug;

use super::output_scan::OutputScan;
use super::report::{Failure, StepReport};
use super::streams::Streams;
use crate::events::{Event, Events, LeakCheck, Secrets, Strictness};

/// How long a hook waits for the live view to leave the screen.
const SCREEN_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
enum ContextError {
    #[error("the capture `{name}` holds a secret, or a path in `tmp`")]
    CaptureTiedToRun { name: String },
    #[error("`{} {}` failed with {exit}", .program.display(), .arguments.display())]
    CommandFailed {
        program: OsString,
        arguments: OsString,
        exit: Exit,
    },
}

impl From<ContextError> for Failure {
    fn from(error: ContextError) -> Failure {
        Failure::error(error)
    }
}

/// Runs a `pre-commit` step. The engine is handed this, since it knows nothing of hooks.
pub type PreCommitAction<'a> =
    dyn Fn(&Context, &PreCommit) -> Result<StepReport, Failure> + Sync + 'a;

/// All that an action may use during one attempt. The runner's own work gets one too.
pub struct Context<'a> {
    pub home: &'a Home,
    pub events: &'a Events,
    /// The run's `tmp`.
    pub scratch: &'a Scratch,
    pub label: &'a Arc<Label>,
    pub scope: &'a Scope,
    /// The scope's variables, with the gate's secrets.
    pub env: Env,
    /// Owns the attempt's processes. Its token holds the attempt's deadline.
    pub owner: &'a Owner,
    /// Tells this attempt from every other, where a process must be marked by name.
    pub mark: u64,
    /// Only an interactive step has an input.
    pub stdin: Option<&'a File>,
    pub stdout: &'a File,
    pub stderr: &'a File,
    /// Reads all output that is shown, for the report of a failure.
    pub scan: &'a Mutex<OutputScan>,
}

impl Context<'_> {
    /// The folder that is being checked.
    pub fn root(&self) -> &Path {
        self.scope.root()
    }

    /// Stops at a cancel, and at the attempt's deadline.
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
        InstallDir::ensure(
            folder,
            is_usable,
            self.cancel(),
            || self.say("waiting for another run that is installing the same thing"),
            build,
        )
    }

    /// A path for messages.
    pub fn shown(&self, path: &Path) -> String {
        files::shown(path, self.root())
    }

    /// An address as messages show it: without its login, which no gate need have declared.
    pub fn shown_url(&self, url: &str) -> String {
        // The mask comes first, since it would not recognise a secret that was changed.
        let url = self.events.secrets().mask_text(url);

        let is_http = url.starts_with("http://") || url.starts_with("https://");
        if is_http && let Some(login) = Login::find(&url) {
            let masked = login.site.replacen("://", "://***@", 1);
            return url.replacen(login.site_with_login, &masked, 1);
        }
        url
    }

    /// Adds a line to the step's output.
    pub fn say(&self, line: &str) {
        self.write_to_stderr(&format!("{line}\n"));
    }

    /// A closed terminal is no reason to fail the step.
    fn write_to_stderr(&self, text: &str) {
        let mut stderr = self.stderr;
        if let Err(error) = stderr.write_all(text.as_bytes()) {
            debug!("a message for {} is lost: {error}", self.label);
        }
    }

    /// Names a part of the step that failed, such as a hook or a test. The report of the failure
    /// leads with these.
    pub fn note_failed_part(&self, text: &str) {
        lock(self.scan).add_failed_part(&self.events.secrets().mask_text(text));
    }

    /// Reports the progress of work on `total` bytes, or on an unknown number if that is 0.
    pub fn meter(&self, what: String, total: u64) -> Meter<'_> {
        let events = self.events;
        Meter::new(self.cancel(), move |done| {
            let what = what.clone();
            events.send(Event::Progress { what, done, total });
        })
    }

    /// Finds a program on the host, to run in the step's folder with the step's variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command, Failure> {
        Command::find(program, self.scope.dir(), &self.env).map_err(Failure::cannot_start)
    }

    /// The step's own streams.
    pub(crate) fn streams(&self) -> io::Result<Streams> {
        Ok(Streams {
            stdin: self.stdin.map(File::try_clone).transpose()?,
            stdout: self.stdout.try_clone()?,
            stderr: self.stderr.try_clone()?,
        })
    }

    /// The step's own streams, for a program.
    pub fn stdio(&self) -> io::Result<Stdio> {
        Ok(self.streams()?.into())
    }

    /// For files that are about to leave the run.
    pub fn leak_check(&self, strictness: Strictness) -> io::Result<LeakCheck<'_>> {
        let secrets = self.events.secrets();
        LeakCheck::new(
            &secrets,
            strictness,
            self.root(),
            self.scratch.path(),
            self.cancel(),
        )
    }

    /// Refuses a capture that must not be stored, or sent to another CI job.
    pub fn check_may_outlive_run(
        &self,
        name: &str,
        text: &str,
        secrets: &Arc<Secrets>,
    ) -> Result<(), Failure> {
        let holds_secret = secrets.mask_text(text) != text;
        if holds_secret || text.contains(&files::slashed(self.scratch.path())) {
            let name = name.to_owned();
            return Err(ContextError::CaptureTiedToRun { name }.into());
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
            self.write_to_stderr(&command.describe_missing_dlls());
        }

        if exit.success() {
            Ok(())
        } else {
            Err(Failure::Exit(exit))
        }
    }

    /// Runs a program, and returns how it ended and up to 1 MiB of what it printed on both streams.
    pub fn collect(&self, command: &Command) -> Result<(Exit, Vec<u8>), Failure> {
        let limit = limits::VALUE_BYTES;
        let mut output = command.run(self.owner, Stdio::CaptureMerged { limit })?;

        if output.exit == Exit::MISSING_DLL {
            output
                .stdout
                .extend(command.describe_missing_dlls().bytes());
        }

        Ok((output.exit, output.stdout))
    }

    /// Runs `work`, whose programs may open the terminal and ask there. It is told whether there
    /// is one. Unlike an interactive step, they share Ctrl-C with the runner.
    pub fn lend_terminal<T>(&self, to: &str, work: impl FnOnce(bool) -> T) -> T {
        let Some(saved_terminal) = SavedTerminal::now() else {
            return work(false);
        };

        self.events.send(Event::TerminalLent {
            label: self.label.clone(),
            to: to.to_owned(),
        });
        self.events.flush(SCREEN_TIMEOUT);

        let result = work(true);
        drop(saved_terminal);

        let label = self.label.clone();
        self.events.send(Event::TerminalReturned { label });
        result
    }

    /// As `run`, for work of the runner's own, whose output matters only when it fails.
    pub fn run_quietly(&self, command: &Command) -> Result<(), Failure> {
        let (exit, output) = self.collect(command)?;
        if exit.success() {
            return Ok(());
        }

        self.say(String::from_utf8_lossy(&output).trim_end());

        let program = &command.program;
        let failed = ContextError::CommandFailed {
            program: program.file_name().unwrap_or(program.as_os_str()).into(),
            arguments: command.args.join(OsStr::new(" ")),
            exit,
        };
        Err(failed.into())
    }

    /// A new file in the run's private folder, which is always removed.
    pub fn temp_file(&self, ending: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.scratch.unused_path(ending);
        std::fs::write(&path, content).at("write", &path)?;
        Ok(path)
    }
}
