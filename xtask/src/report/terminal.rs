//! The report for people: each gate, each command and its output as they come, then a summary.

use std::collections::HashMap;

use gates_config::plan::Label;
use gates_exec::events::{Event, Level, Outcome, StepId, StepKind, Timed};
use gates_host::env::Env;
use gates_toolchain::is_ci;

use super::ending::Seen;
use super::out::{Out, Tone};
use super::summary::Summary;
use super::{Reporter, highlight, text};
use crate::cli::Global;

pub const IF_CLOSED: &str = "the run goes on, and `xtask logs` has its output";
/// A longer line is broken, so that a step which never ends one costs bounded memory.
const LONGEST_HELD_LINE: usize = 64 << 10;

pub struct Terminal {
    pub out: Out,
    err: Out,
    quiet: bool,
    verbose: bool,
    /// Gates may run side by side, so each line says whose it is.
    prefixed: bool,
    unfinished: HashMap<StepId, Vec<u8>>,
    /// Its output may be a question, so it is shown at once, also under `-q`.
    interactive: Option<StepId>,
    pub summary: Summary,
    pub seen: Seen,
}

impl Terminal {
    pub fn new(global: &Global) -> Terminal {
        let mut out = Out::stdout(global);
        out.if_closed = Some(IF_CLOSED);
        let quiet = global.quiet;
        let verbose = global.verbose;
        let seen = if quiet {
            Seen::Nothing
        } else if is_ci(&Env::inherited()) {
            Seen::LongLog
        } else {
            Seen::Output
        };

        Terminal {
            out,
            err: Out::stderr(global),
            quiet,
            verbose,
            prefixed: false,
            unfinished: HashMap::new(),
            interactive: None,
            summary: Summary::default(),
            seen,
        }
    }

    fn prefix(&self, label: &Label) -> String {
        if self.prefixed {
            self.out.paint(Tone::Faint, &format!("{label} | "))
        } else {
            String::new()
        }
    }

    fn say(&mut self, label: &Label, tone: Tone, text: &str) {
        self.out.line(&format!(
            "{}{}",
            self.prefix(label),
            self.out.paint(tone, text)
        ));
    }

    fn show(&mut self, output: &[u8]) {
        if self.out.has_colors() {
            self.out.raw(&highlight::stream(&self.out, output))
        } else {
            self.out.raw(output)
        }
    }

    fn output(&mut self, id: &StepId, bytes: &[u8], last: bool) {
        if !self.prefixed {
            return self.show(bytes);
        }

        let mut held = self.unfinished.remove(id).unwrap_or_default();
        held.extend_from_slice(bytes);
        let whole = memchr::memrchr(b'\n', &held).map_or(0, |at| at + 1);
        let whole = if last || held.len() - whole > LONGEST_HELD_LINE {
            held.len()
        } else {
            whole
        };

        let prefix = self.prefix(&id.label);
        for line in held[..whole].split_inclusive(|&byte| byte == b'\n') {
            self.out.raw(prefix.as_bytes());
            self.show(line);
        }

        self.out.end_line();
        if whole < held.len() {
            self.unfinished.insert(id.clone(), held.split_off(whole));
        }
    }

    pub fn notice(&mut self, level: Level, message: &str) {
        let (tone, word) = match level {
            Level::Info if self.quiet => return,
            Level::Info => (Tone::Heading, "note: "),
            Level::Warning => (Tone::Warning, "warning: "),
            Level::Error => (Tone::Bad, "error: "),
        };

        if self.out.is_terminal {
            self.out.end_line();
        }

        self.out.send_buffer();
        for (index, line) in message.lines().enumerate() {
            let start = if index == 0 {
                self.err.paint(tone, word)
            } else {
                "  ".to_owned()
            };
            self.err.line(&format!("{start}{}", text::plain(line)));
        }
        self.err.send_buffer();
    }
}

/// The line that announces a step.
pub fn step_heading(phase: StepKind, attempt: u32, name: Option<&str>, command: &str) -> String {
    let mut notes = Vec::from_iter(name.map(str::to_owned));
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
                self.out.raw(bytes)
            }
            Event::Notice { level, message } => self.notice(*level, message),
            Event::RunStarted { side_by_side, .. } => self.prefixed = *side_by_side,
            Event::RunFinished { outcome, .. } if !self.quiet || *outcome != Outcome::Passed => {
                self.summary.print(&mut self.out, self.seen)
            }
            Event::RunFinished { .. } => self.summary.print_warnings(&mut self.out),
            _ if self.quiet => {}
            Event::GateStarted { label, reason } => {
                let why = if self.verbose {
                    self.out.paint(Tone::Faint, &format!("  ({reason})"))
                } else {
                    String::new()
                };
                self.out.line(&format!(
                    "{}{why}",
                    self.out.paint(Tone::Heading, &format!("==> {label}"))
                ));
            }
            Event::StepStarted {
                id,
                phase,
                attempt,
                name,
                command,
                ..
            } => {
                self.say(
                    &id.label,
                    Tone::Faint,
                    &step_heading(*phase, *attempt, name.as_deref(), command),
                );
            }
            Event::Output { id, bytes } => self.output(id, bytes, false),
            Event::StepFinished {
                id,
                outcome,
                ms,
                reason,
                ..
            } => {
                self.output(id, b"", true);
                match reason {
                    Some(reason) => self.say(
                        &id.label,
                        Tone::Bad,
                        &format!("{}: {reason}", outcome.words()),
                    ),
                    None if self.verbose => self.say(
                        &id.label,
                        Tone::Faint,
                        &format!("passed in {}", text::duration(*ms)),
                    ),
                    None => {}
                }
            }
            Event::Span { label, work, ms } if self.verbose => {
                let text = format!("{work} took {}", text::duration(*ms));
                match label {
                    Some(label) => self
                        .out
                        .line(&self.out.paint(Tone::Faint, &format!("{label}: {text}"))),
                    None => self.out.line(&self.out.paint(Tone::Faint, &text)),
                }
            }
            Event::StepSkipped {
                label,
                phase,
                command,
                reason,
            } if self.verbose || *phase == StepKind::Cleanup => {
                self.say(
                    label,
                    Tone::Faint,
                    &format!("skipped ({reason}): {command}"),
                );
            }
            _ => {}
        }
    }

    fn idle(&mut self) {
        self.out.send_buffer();
    }
}
