//! The report in a job of GitLab's: the usual one, with each gate in a folded section.

use gates_exec::events::{Event, Timed};
use gates_host::time;

use super::ending::Seen;
use super::terminal::Terminal;
use super::{Reporter, text};
use crate::cli::Global;

/// Hides a marker from a terminal that does not know it.
const ERASE_LINE: &str = "\x1b[0K";

pub(super) struct Gitlab {
    terminal: Terminal,
    /// Sections cannot interleave, so gates that may run side by side get none.
    uses_sections: bool,
    /// A section's name may hold only a few characters, so each has a number.
    sections: usize,
    is_in_section: bool,
}

impl Gitlab {
    pub(super) fn new(global: &Global) -> Gitlab {
        Gitlab {
            terminal: Terminal::new(global),
            uses_sections: false,
            sections: 0,
            is_in_section: false,
        }
    }

    fn mark(&mut self, edge: &str, options: &str, heading: &str) {
        let now = time::since_epoch().as_secs();
        let name = format!("gate_{}", self.sections);

        let line =
            format!("{ERASE_LINE}section_{edge}:{now}:{name}{options}\r{ERASE_LINE}{heading}");
        self.terminal.out.workflow_command(&line);
    }
}

impl Reporter for Gitlab {
    fn event(&mut self, timed: &Timed) {
        match &timed.event {
            Event::RunStarted {
                side_by_side: false,
                ..
            } => {
                self.uses_sections = true;
                self.terminal.seen = Seen::Nothing;
            }
            Event::GateStarted { label, .. } if self.uses_sections => {
                self.sections += 1;
                self.is_in_section = true;
                self.mark(
                    "start",
                    "[collapsed=true]",
                    &text::plain(&label.to_string()),
                );
            }
            Event::GateFinished { .. } if self.is_in_section => {
                self.is_in_section = false;
                self.mark("end", "", "");
            }
            _ => {}
        }

        self.terminal.event(timed);
    }

    fn idle(&mut self) {
        self.terminal.idle();
    }
}
