//! The report of `xtask exec`. Standard output belongs to the command, and so does the explaining
//! of its own failure.

use gates_exec::events::{Cause, Event, Level, Outcome, Timed};

use super::Reporter;
use super::out::Out;
use super::terminal::Terminal;
use crate::cli::Global;

/// Prints only what the runner itself has to say, all of it on standard error.
pub(super) struct Notices {
    terminal: Terminal,
    err: Out,
}

impl Notices {
    pub(super) fn new(global: &Global) -> Notices {
        Notices {
            terminal: Terminal::new(global),
            err: Out::stderr(global),
        }
    }
}

impl Reporter for Notices {
    fn event(&mut self, timed: &Timed) {
        match &timed.event {
            Event::Notice { level, message } => self.terminal.notice(*level, message),
            // The command has the streams, so this is the runner's, such as what it installs.
            Event::Output { bytes, .. } => self.err.raw(bytes),
            Event::GateFinished { failures, .. } => {
                for cause in failures.iter().filter(|cause| is_unexplained(cause)) {
                    self.terminal.notice(Level::Error, &cause.reason);
                }
            }
            _ => {}
        }

        self.err.send_buffer();
    }
}

/// Whether nothing has told the user of this failure yet. A command that exited has explained
/// itself, and a step whose command could not start has printed why.
fn is_unexplained(cause: &Cause) -> bool {
    let has_exited = cause.exit_code.is_some();
    let step_could_not_start = cause.outcome == Outcome::CouldNotStart && !cause.command.is_empty();

    cause.outcome.is_failure() && !has_exited && !step_could_not_start
}
