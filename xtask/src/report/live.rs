//! The view on a terminal: running gates with their last lines, redrawn in place. What passes folds
//! away, and what fails stays.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gates_config::plan::Label;
use gates_exec::events::{Event, Excerpt, Outcome, Timed};
use gates_exec::step::{Lines, uncolored};
use gates_host::bytes;
use unicode_width::UnicodeWidthChar;

use super::ending::Seen;
use super::out::Tone;
use super::summary::tone_of;
use super::terminal::{Terminal, step_heading};
use super::{Reporter, highlight, text};
use crate::cli::Global;

const FRAME: Duration = Duration::from_millis(80);
const SHOWN_LINES: usize = 4;
/// Of a step that fails for no known cause. The log has the rest.
const KEPT_LINES: usize = 200;

struct RunningGate {
    label: Arc<Label>,
    started: Instant,
    heading: String,
    reader: Lines,
    lines: VecDeque<String>,
    dropped_lines: usize,
    /// Shown only if the step is tried again, since the summary has it otherwise.
    last_failure: Option<String>,
    /// Done and total, from Ninja's `[3/10]` or from the runner's own work.
    progress: Option<(u64, u64)>,
}

pub struct Live {
    /// Prints what stays: notices and the summary.
    terminal: Terminal,
    running: Vec<RunningGate>,
    drawn_rows: usize,
    drawn_at: Instant,
    /// An interactive step has the screen.
    is_paused: bool,
}

/// Columns and rows.
fn size() -> (usize, usize) {
    terminal_size::terminal_size().map_or((80, 24), |(width, height)| {
        (width.0.into(), height.0.into())
    })
}

fn ninja_progress(line: &str) -> Option<(u64, u64)> {
    let (done, total) = line.strip_prefix('[')?.split_once(']')?.0.split_once('/')?;
    Some((done.parse().ok()?, total.parse().ok()?))
}

/// A row that wrapped would throw off the count of rows to erase.
fn fit(text: &str, columns: usize) -> String {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };

    text::plain(text)
        .replace('\t', " ")
        .chars()
        .take_while(fits)
        .collect()
}

impl RunningGate {
    fn add_output(&mut self, bytes: &[u8]) {
        for line in self.reader.push(bytes) {
            self.progress = ninja_progress(&line).or(self.progress);
            if self.lines.len() == KEPT_LINES {
                self.lines.pop_front();
                self.dropped_lines += 1;
            }

            self.lines.push_back(line);
        }
    }

    /// What stays of a step that did not pass.
    fn take_lines(&mut self, outcome: Outcome, excerpt: &Excerpt) -> Vec<String> {
        if outcome == Outcome::Cancelled {
            self.dropped_lines += self
                .lines
                .drain(..self.lines.len().saturating_sub(SHOWN_LINES))
                .count();
        }

        let last_lines = std::mem::take(&mut self.lines);
        if excerpt.has_cause {
            return excerpt.lines.clone();
        }

        Excerpt::gap(self.dropped_lines)
            .into_iter()
            .chain(last_lines)
            .chain(self.reader.rest())
            .collect()
    }

    fn rows(&self) -> Vec<(Tone, String)> {
        let mut title = format!(
            "{}  {}",
            self.label,
            text::duration(self.started.elapsed().as_millis() as u64)
        );
        if let Some((done, total @ 1..)) = self.progress {
            title += &format!(
                "  {:░<20} {}%",
                text::bar(done, total, 20),
                done.min(total).saturating_mul(100) / total
            );
        }

        let mut rows = vec![(Tone::Heading, title)];
        if !self.heading.is_empty() {
            rows.push((Tone::Plain, format!("  {}", self.heading)));
        }

        let last_lines = self
            .lines
            .iter()
            .skip(self.lines.len().saturating_sub(SHOWN_LINES));
        rows.extend(last_lines.map(|line| (Tone::Faint, format!("  {line}"))));
        rows
    }
}

impl Live {
    pub fn new(global: &Global) -> Live {
        Live {
            terminal: Terminal::new(global),
            running: Vec::new(),
            drawn_rows: 0,
            drawn_at: Instant::now(),
            is_paused: false,
        }
    }

    fn gate(&mut self, label: &Arc<Label>) -> &mut RunningGate {
        if let Some(index) = self.running.iter().position(|gate| gate.label == *label) {
            return &mut self.running[index];
        }
        self.running.push_mut(RunningGate {
            label: label.clone(),
            started: Instant::now(),
            heading: String::new(),
            reader: Lines::default(),
            lines: VecDeque::new(),
            dropped_lines: 0,
            last_failure: None,
            progress: None,
        })
    }

    fn erase(&mut self) {
        if self.drawn_rows > 0 {
            self.terminal.out.control(&format!(
                "\r\x1b[{}A\x1b[J",
                std::mem::take(&mut self.drawn_rows)
            ));
        }
    }

    /// Prints a line above the part that is redrawn.
    fn print_above(&mut self, tone: Tone, text: &str) {
        self.erase();
        let line = self.terminal.out.paint(tone, text);
        self.terminal.out.line(&line);
    }

    /// The step may have ended in the middle of a line. A row of spaces then wraps, and otherwise does not.
    fn resume(&mut self) {
        self.terminal
            .out
            .control(&format!("{:1$}\r\x1b[K", "", size().0));
        self.is_paused = false;
    }

    fn draw(&mut self) {
        self.erase();
        let (columns, height) = size();
        let rows: Vec<(Tone, String)> = self.running.iter().flat_map(RunningGate::rows).collect();
        for (tone, text) in rows.iter().take(height.saturating_sub(1)) {
            let line = self.terminal.out.paint(*tone, &fit(text, columns));
            self.terminal.out.line(&line);
            self.drawn_rows += 1;
        }

        self.drawn_at = Instant::now();
    }
}

impl Reporter for Live {
    fn event(&mut self, timed: &Timed) {
        self.terminal.summary.update(timed);
        match &timed.event {
            Event::GateStarted { label, .. } => _ = self.gate(label),
            Event::StepStarted {
                id,
                phase,
                attempt,
                name,
                command,
                interactive,
            } => {
                if *attempt > 1
                    && let Some(failure) = self.gate(&id.label).last_failure.take()
                {
                    self.print_above(
                        Tone::Warning,
                        &format!("{}: {failure}; trying again", id.label),
                    );
                }

                let gate = self.gate(&id.label);
                gate.heading = step_heading(*phase, *attempt, name.as_deref(), command);
                gate.lines.clear();
                (gate.reader, gate.dropped_lines, gate.progress) = Default::default();
                if *interactive {
                    let heading = format!("{}: {}", id.label, gate.heading);
                    self.print_above(Tone::Heading, &heading);
                    self.is_paused = true;
                }
            }
            Event::StepFinished { .. } if self.is_paused => self.resume(),
            // The runner's own words, such as what it installs.
            Event::Output { id, bytes } if id.step == 0 => {
                for line in String::from_utf8_lossy(bytes).lines() {
                    self.print_above(Tone::Plain, &uncolored(line));
                }
            }
            // Output of a server that an earlier gate left must not bring that gate back.
            Event::Output { id, bytes } => {
                if let Some(gate) = self.running.iter_mut().find(|gate| gate.label == id.label) {
                    gate.add_output(bytes);
                }
            }
            Event::Progress { what, done, total } => {
                if self.running.is_empty() {
                    self.gate(&Arc::new(Label {
                        gate: "[tools]".to_owned(),
                        cell: None,
                    }));
                }
                if let Some(gate) = self.running.last_mut() {
                    gate.heading = format!("{what}: {}", bytes::human(*done));
                    gate.progress = Some((*done, *total));
                }
            }
            Event::StepFinished {
                id,
                outcome,
                reason: Some(reason),
                excerpt: Some(excerpt),
                ..
            } => {
                let gate = self.gate(&id.label);
                gate.last_failure = Some(format!("{}: {reason}", outcome.words()));
                let heading = format!("{}: {}", id.label, gate.heading);
                let lines = gate.take_lines(*outcome, excerpt);
                self.print_above(Tone::Heading, &heading);
                for line in &lines {
                    self.terminal
                        .out
                        .line(&highlight::line(&self.terminal.out, line));
                }
            }
            Event::GateFinished {
                label, outcome, ms, ..
            } => {
                // The summary has a line for each failure.
                if !outcome.is_failure() && self.running.iter().any(|gate| gate.label == *label) {
                    self.print_above(
                        tone_of(*outcome),
                        &format!("{label} {} in {}", outcome.words(), text::duration(*ms)),
                    );
                }
                self.running.retain(|gate| gate.label != *label);
            }
            Event::Notice { level, message } => {
                self.erase();
                self.terminal.notice(*level, message);
            }
            Event::RunStarted { .. } => self.running.clear(),
            Event::RunFinished { .. } => {
                self.running.clear();
                self.erase();
                self.terminal
                    .summary
                    .print(&mut self.terminal.out, Seen::Excerpt);
            }
            _ => {}
        }

        if self.drawn_at.elapsed() >= FRAME {
            self.idle();
        }
    }

    fn idle(&mut self) {
        if self.drawn_at.elapsed() >= FRAME && !self.is_paused {
            self.draw();
        }
        self.terminal.idle();
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.erase();
    }
}
