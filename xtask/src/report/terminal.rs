//! The report for people: each gate, each command and its output as they come, then a summary.

use std::collections::HashMap;

use gates_config::plan::Label;
use gates_exec::events::{Event, Level, Outcome, StepId, StepKind, Timed};
use gates_host::env::Env;
use gates_toolchain::is_ci;

use super::ending::{self, Seen};
use super::out::{Out, Tone};
use super::summary::Summary;
use super::{Reporter, highlight, text};
use crate::cli::Global;

/// A longer line is broken, so that a step which never ends its line costs bounded memory.
const LONGEST_HELD_LINE: usize = 64 << 10;

/// Prints line after line, and never redraws. The live view and GitHub's report are built on it.
pub(super) struct Terminal {
    pub(super) out: Out,
    err: Out,
    quiet: bool,
    verbose: bool,
    /// Set if gates may run side by side. Each line then starts with its gate's label.
    has_prefixes: bool,
    /// With prefixes, the start of each step's last line, held until the line ends.
    unfinished_lines: HashMap<StepId, Vec<u8>>,
    /// The last interactive step. Its output may be a question, so it is shown at once, and also
    /// under `-q`.
    interactive: Option<StepId>,
    pub(super) summary: Summary,
    pub(super) seen: Seen,
}

impl Terminal {
    pub(super) fn new(global: &Global) -> Terminal {
        let seen = if global.quiet {
            Seen::Nothing
        } else if is_ci(&Env::inherited()) {
            Seen::LongLog
        } else {
            Seen::Output
        };

        Terminal {
            out: Out::stdout_of_run(global),
            err: Out::stderr(global),
            quiet: global.quiet,
            verbose: global.verbose,
            has_prefixes: false,
            unfinished_lines: HashMap::new(),
            interactive: None,
            summary: Summary::default(),
            seen,
        }
    }

    /// Prints a notice on standard error, after all that has been written to standard output.
    pub(super) fn notice(&mut self, level: Level, message: &str) {
        let (tone, word) = match level {
            Level::Info if self.quiet => return,
            Level::Info => (Tone::Heading, "note: "),
            Level::Warning => (Tone::Warning, "warning: "),
            Level::Error => (Tone::Bad, "error: "),
        };

        // On a terminal both streams share a line.
        if self.out.is_terminal() {
            self.out.end_line();
        }
        self.out.send_buffer();

        for (index, line) in message.lines().enumerate() {
            let start = match index {
                0 => self.err.paint(tone, word),
                _ => "  ".to_owned(),
            };
            self.err.line(&format!("{start}{}", text::plain(line)));
        }
        self.err.send_buffer();
    }

    /// Prints the events that `-q` hides.
    fn print_progress(&mut self, event: &Event) {
        match event {
            Event::Output { id, bytes } => self.print_output(id, bytes),
            Event::GateStarted { label, reason } => self.print_gate_heading(label, reason),
            Event::StepStarted {
                id,
                phase,
                attempt,
                name,
                command,
                ..
            } => {
                let heading = step_heading(*phase, *attempt, name.as_deref(), command);
                self.print_for(&id.label, Tone::Faint, &heading);
            }
            Event::StepFinished {
                id,
                outcome,
                ms,
                reason,
                ..
            } => {
                self.end_output(id);

                if let Some(reason) = reason {
                    let text = format!("{}: {reason}", outcome.words());
                    self.print_for(&id.label, Tone::Bad, &text);
                } else if self.verbose {
                    let text = format!("{} in {}", outcome.words(), text::duration(*ms));
                    self.print_for(&id.label, Tone::Faint, &text);
                }
            }
            Event::StepSkipped {
                label,
                phase,
                command,
                reason,
            } if self.verbose || *phase == StepKind::Cleanup => {
                let text = format!("skipped ({reason}): {command}");
                self.print_for(label, Tone::Faint, &text);
            }
            Event::Jobs {
                label,
                jobs,
                reason,
            } if self.verbose => {
                self.print_for(label, Tone::Faint, &format!("jobs is {jobs}: {reason}"));
            }
            Event::Span { label, work, ms } if self.verbose => {
                let time = text::duration(*ms);
                let text = match label {
                    Some(label) => format!("{label}: {work} took {time}"),
                    None => format!("{work} took {time}"),
                };
                self.out.painted_line(Tone::Faint, &text);
            }
            _ => {}
        }
    }

    fn print_gate_heading(&mut self, label: &Label, reason: &str) {
        let mut line = self.out.paint(Tone::Heading, &format!("==> {label}"));
        if self.verbose {
            line += &self.out.paint(Tone::Faint, &format!("  ({reason})"));
        }

        self.out.line(&line);
    }

    /// Prints a line of the runner's own about a gate.
    fn print_for(&mut self, label: &Label, tone: Tone, text: &str) {
        let line = self.prefix(label) + &self.out.paint(tone, text);
        self.out.line(&line);
    }

    fn prefix(&self, label: &Label) -> String {
        if self.has_prefixes {
            self.out.paint(Tone::Faint, &format!("{label} | "))
        } else {
            String::new()
        }
    }

    /// Prints a piece of a step's output. This is the hot path of a noisy build.
    fn print_output(&mut self, id: &StepId, bytes: &[u8]) {
        if !self.has_prefixes {
            self.write_highlighted(bytes);
            return;
        }

        let mut held = self.unfinished_lines.remove(id).unwrap_or_default();
        held.extend_from_slice(bytes);

        let ready = ready_length(&held);
        self.print_prefixed(&id.label, &held[..ready]);

        if ready < held.len() {
            self.unfinished_lines
                .insert(id.clone(), held.split_off(ready));
        }
    }

    /// Prints what is still held of the output of a step that has ended.
    fn end_output(&mut self, id: &StepId) {
        if !self.has_prefixes {
            return;
        }

        match self.unfinished_lines.remove(id) {
            Some(held) => self.print_prefixed(&id.label, &held),
            None => self.out.end_line(),
        }
    }

    fn print_prefixed(&mut self, label: &Label, lines: &[u8]) {
        let prefix = self.prefix(label);

        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            self.out.raw(prefix.as_bytes());
            self.write_highlighted(line);
        }
        self.out.end_line();
    }

    fn write_highlighted(&mut self, output: &[u8]) {
        if self.out.has_colors() {
            self.out.raw(&highlight::stream(&self.out, output));
        } else {
            self.out.raw(output);
        }
    }

    fn print_ending(&mut self, outcome: Outcome) {
        if self.quiet && outcome.is_ok() {
            ending::print_warnings(&mut self.out, &self.summary);
        } else {
            ending::print(&mut self.out, &self.summary, self.seen);
        }
    }
}

impl Reporter for Terminal {
    fn event(&mut self, timed: &Timed) {
        let event = &timed.event;
        self.summary.update(timed);

        if let Event::StepStarted {
            id,
            interactive: true,
            ..
        } = event
        {
            self.interactive = Some(id.clone());
        }

        match event {
            Event::Output { id, bytes } if self.interactive.as_ref() == Some(id) => {
                self.out.raw(bytes);
            }
            Event::Notice { level, message } => self.notice(*level, message),
            Event::RunStarted { side_by_side, .. } => self.has_prefixes = *side_by_side,
            Event::RunFinished { outcome, .. } => self.print_ending(*outcome),
            _ if self.quiet => {}
            _ => self.print_progress(event),
        }
    }

    fn idle(&mut self) {
        self.out.send_buffer();
    }
}

/// How many of the held bytes to print: the whole lines, and the last line too if it is too long.
fn ready_length(held: &[u8]) -> usize {
    let whole_lines = memchr::memrchr(b'\n', held).map_or(0, |at| at + 1);

    if held.len() - whole_lines > LONGEST_HELD_LINE {
        held.len()
    } else {
        whole_lines
    }
}

/// The line that announces a step.
pub(super) fn step_heading(
    phase: StepKind,
    attempt: u32,
    name: Option<&str>,
    command: &str,
) -> String {
    let mut notes = Vec::new();
    if let Some(name) = name {
        notes.push(name.to_owned());
    }
    match phase {
        StepKind::Step => {}
        StepKind::Cleanup => notes.push("cleanup".to_owned()),
        StepKind::BeforeRetry => notes.push("before retry".to_owned()),
    }
    if attempt > 1 {
        notes.push(format!("attempt {attempt}"));
    }

    let notes = notes.join(", ");
    if notes.is_empty() {
        format!("$ {command}")
    } else {
        format!("$ {command}  # {notes}")
    }
}
