//! The report under GitHub Actions: the usual one in folded groups, with annotations and a step
//! summary.

mod annotations;
mod runner;
mod step_summary;
mod upload_paths;

use std::io;
use std::path::{Path, PathBuf};

use gates_engine::is_started_by_a_step;
use gates_exec::events::{Event, Events, Timed};
use gates_host::env::Env;
use tracing::debug;

use self::annotations::Annotations;
use self::runner::escape_data;
pub(crate) use self::runner::set_output;
use super::Reporter;
use super::command_guard::{CommandGuard, may_hold_command};
use super::ending::Seen;
use super::environment::is_on_github;
use super::terminal::Terminal;
use crate::cli::Global;

pub(super) struct Github {
    terminal: Terminal,
    events: Events,
    root: PathBuf,
    /// Groups cannot interleave, so gates that may run side by side get none.
    uses_groups: bool,
    is_in_group: bool,
    annotations: Annotations,
    /// The result of giving the runner the paths of the artifacts and the logs.
    outputs_written: io::Result<()>,
}

impl Github {
    pub(super) fn new(global: &Global, events: &Events) -> Github {
        let mut terminal = Terminal::new(global);
        terminal.out.guard_workflow_commands();

        Github {
            terminal,
            events: events.clone(),
            root: PathBuf::new(),
            uses_groups: true,
            is_in_group: false,
            annotations: Annotations::default(),
            outputs_written: Ok(()),
        }
    }

    fn issue(&mut self, command: &str) {
        self.terminal.out.workflow_command(command);
    }

    fn start_run(&mut self, root: &str, side_by_side: bool) {
        self.root = root.into();

        self.uses_groups = !side_by_side;
        if self.uses_groups {
            self.terminal.seen = Seen::Nothing;
        } else {
            debug!("not folding gates into groups, since they may run side by side");
        }

        self.mask_secrets();
    }

    /// Has the runner mask the secrets in the job's later steps too.
    fn mask_secrets(&mut self) {
        // The command holds the secret, and only a real runner takes it out of the log.
        if !is_on_github() {
            debug!("not asking for secrets to be masked, since no runner reads this output");
            return;
        }

        let secrets = self.events.secrets();
        for secret in secrets.declared_needles() {
            let secret = escape_data(&String::from_utf8_lossy(secret));
            self.issue(&format!("::add-mask::{secret}"));
        }
    }

    fn finish_run(&mut self, logs: &Path) {
        if is_started_by_a_step(&Env::inherited()) {
            debug!("leaving the step's summary and outputs to the run that started this one");
        } else {
            self.write_summary();
            self.outputs_written = self.write_outputs(logs);
        }

        for annotation in self.annotations.take(&self.root, &self.terminal.summary) {
            self.issue(&annotation.to_string());
        }
    }

    fn write_summary(&self) {
        let markdown = step_summary::markdown(&self.terminal.summary);

        // The page of the job can do without its summary.
        if let Err(error) = runner::add_step_summary(&markdown) {
            debug!("going on without a step summary: {error}");
        }
    }

    /// Tells the workflow's later steps what to upload.
    fn write_outputs(&self, logs: &Path) -> io::Result<()> {
        let artifacts = &self.terminal.summary.artifacts;
        let artifacts_written = if artifacts.is_empty() {
            Ok(())
        } else {
            set_output(
                "artifacts",
                &upload_paths::of_artifacts(&self.root, artifacts),
            )
        };

        // The logs are worth uploading even if the artifacts cannot be.
        let logs_written = set_output("logs", &[upload_paths::literal(logs)]);
        artifacts_written.and(logs_written)
    }
}

impl Reporter for Github {
    fn event(&mut self, timed: &Timed) {
        match &timed.event {
            Event::RunStarted {
                root, side_by_side, ..
            } => self.start_run(root, *side_by_side),
            Event::GateStarted { label, .. } if self.uses_groups => {
                self.issue(&format!("::group::{}", escape_data(&label.to_string())));
                self.is_in_group = true;
            }
            Event::GateFinished { .. } if self.is_in_group => {
                self.issue("::endgroup::");
                self.is_in_group = false;
            }
            // A notice goes to standard error, in which the runner looks for commands too.
            Event::Notice { message, .. } if may_hold_command(message.as_bytes()) => {
                self.terminal
                    .out
                    .switch_workflow_commands(CommandGuard::stop);
            }
            Event::RunAbandoned => self.annotations = Annotations::default(),
            event => self.annotations.update(&self.root, event),
        }

        self.terminal.event(timed);

        // The summary is complete only once the terminal has seen this event.
        if let Event::RunFinished { logs, .. } = &timed.event {
            self.finish_run(logs);
        }
    }

    fn idle(&mut self) {
        self.terminal.idle();
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        std::mem::replace(&mut self.outputs_written, Ok(()))
    }
}

/// Switches workflow commands back on, however the run ended.
impl Drop for Github {
    fn drop(&mut self) {
        self.terminal
            .out
            .switch_workflow_commands(CommandGuard::resume);
    }
}
