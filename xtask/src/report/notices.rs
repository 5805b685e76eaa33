//! The report of `exec`. Standard output is the command's alone, and its failure is its own to explain.

use gates_exec::events::{Event, Level, Outcome, Timed};

use super::Reporter;
use super::out::Out;
use super::terminal::Terminal;
use crate::cli::Global;

pub struct Notices {
    terminal: Terminal,
    err: Out,
}

impl Notices {
    pub fn new(global: &Global) -> Notices {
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
            // The runner's own words, such as what it installs.
            Event::Output { bytes, .. } => self.err.raw(bytes),
            Event::GateFinished { failures, .. } => {
                for cause in failures
                    .iter()
                    .filter(|cause| cause.outcome.is_failure() && cause.exit_code.is_none())
                {
                    let has_said_so =
                        cause.outcome == Outcome::CouldNotStart && !cause.command.is_empty();
                    if !has_said_so {
                        self.terminal.notice(Level::Error, &cause.reason);
                    }
                }
            }
            _ => {}
        }
        self.err.send_buffer();
    }

    fn idle(&mut self) {}
}
