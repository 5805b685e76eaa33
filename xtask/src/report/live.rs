//! The view on a terminal: running gates with their last lines, redrawn in place. What passes folds
//! away, and what fails stays.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gates::events::{Event, Timed};
use gates::plan::Label;
use unicode_width::UnicodeWidthChar;

use super::Reporter;
use super::out::Tone;
use super::summary::tone_of;
use super::terminal::{Terminal, step_heading};
use super::text::{self, Lines};
use crate::cli::Global;

const FRAME: Duration = Duration::from_millis(80);
const SHOWN_LINES: usize = 4;
/// Of a step that fails. The log has the rest.
const KEPT_LINES: usize = 200;

struct Running {
    label: Arc<Label>,
    started: Instant,
    heading: String,
    reader: Lines,
    lines: VecDeque<String>,
    /// Done and total, from Ninja's `[3/10]` or from the runner's own work.
    progress: Option<(u64, u64)>,
}

pub struct Live {
    /// Prints what stays: notices and the summary.
    terminal: Terminal,
    running: Vec<Running>,
    drawn_rows: usize,
    drawn_at: Instant,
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
    text::plain(text).replace('\t', " ").chars().take_while(fits).collect()
}

impl Live {
    pub fn new(global: &Global) -> Live {
        Live { terminal: Terminal::new(global), running: Vec::new(), drawn_rows: 0, drawn_at: Instant::now() }
    }

    fn gate(&mut self, label: &Arc<Label>) -> &mut Running {
        let new = || Running {
            label: label.clone(),
            started: Instant::now(),
            heading: String::new(),
            reader: Lines::default(),
            lines: VecDeque::new(),
            progress: None,
        };
        let index = self.running.iter().position(|gate| gate.label == *label).unwrap_or(self.running.len());
        self.running.extend((index == self.running.len()).then(new));
        &mut self.running[index]
    }

    fn erase(&mut self) {
        if self.drawn_rows > 0 {
            self.terminal.out.control(&format!("\r\x1b[{}A\x1b[J", std::mem::take(&mut self.drawn_rows)));
        }
    }

    fn stay(&mut self, tone: Tone, text: &str) {
        self.erase();
        let line = self.terminal.out.paint(tone, text);
        self.terminal.out.line(&line);
    }

    fn draw(&mut self) {
        self.erase();
        let (columns, height) = terminal_size::terminal_size()
            .map_or((80, 24), |(width, height)| (usize::from(width.0), usize::from(height.0)));
        let mut rows = Vec::new();
        for gate in &self.running {
            let bar = gate.progress.filter(|(_, total)| *total > 0).map(|(done, total)| {
                format!("  {:░<20} {}%", text::bar(done, total, 20), done.min(total).saturating_mul(100) / total)
            });
            rows.push((
                Tone::Heading,
                format!(
                    "{}  {}{}",
                    gate.label,
                    text::duration(gate.started.elapsed().as_millis() as u64),
                    bar.unwrap_or_default()
                ),
            ));
            rows.extend((!gate.heading.is_empty()).then(|| (Tone::Plain, format!("  {}", gate.heading))));
            rows.extend(
                gate.lines
                    .iter()
                    .skip(gate.lines.len().saturating_sub(SHOWN_LINES))
                    .map(|line| (Tone::Faint, format!("  {line}"))),
            );
        }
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
        let event = &timed.event;
        match event {
            Event::GateStarted { label, .. } => _ = self.gate(label),
            Event::StepStarted { id, phase, attempt, name, command } => {
                let gate = self.gate(&id.label);
                (gate.heading, gate.lines, gate.progress) =
                    (step_heading(*phase, *attempt, name.as_deref(), command), VecDeque::new(), None);
            }
            // The runner's own words, such as what it installs.
            Event::Output { id, bytes } if id.step == 0 => {
                String::from_utf8_lossy(bytes).lines().for_each(|line| self.stay(Tone::Plain, &text::uncolored(line)))
            }
            // Output of a server that an earlier gate left must not bring that gate back.
            Event::Output { id, bytes } => {
                for gate in self.running.iter_mut().filter(|gate| gate.label == id.label) {
                    for line in gate.reader.push(bytes) {
                        gate.progress = ninja_progress(&line).or(gate.progress);
                        gate.lines.drain(..gate.lines.len().saturating_sub(KEPT_LINES - 1));
                        gate.lines.push_back(line);
                    }
                }
            }
            Event::Progress { what, done, total } => {
                if self.running.is_empty() {
                    self.gate(&Arc::new(Label { gate: "[tools]".to_owned(), cell: None }));
                }
                self.running.last_mut().into_iter().for_each(|gate| {
                    (gate.heading, gate.progress) = (format!("{what}: {}", text::size(*done)), Some((*done, *total)))
                });
            }
            Event::StepFinished { id, outcome, reason: Some(reason), .. } => {
                let gate = self.gate(&id.label);
                let (heading, last) = (
                    format!("{}: {}", id.label, gate.heading),
                    gate.reader.push(b"\n").into_iter().filter(|line| !line.is_empty()),
                );
                let lines: Vec<String> = gate.lines.drain(..).chain(last).collect();
                self.stay(Tone::Heading, &heading);
                lines.iter().for_each(|line| self.stay(Tone::Plain, line));
                self.stay(tone_of(*outcome), &format!("{}: {reason}", outcome.words()));
            }
            Event::GateFinished { label, outcome, ms, .. } => {
                if self.running.iter().any(|gate| gate.label == *label) {
                    self.stay(tone_of(*outcome), &format!("{label} {} in {}", outcome.words(), text::duration(*ms)));
                }
                self.running.retain(|gate| gate.label != *label);
                self.terminal.summary.note(timed);
                // A failed step's output has stayed on the screen, so the summary does not repeat it.
                let causes = self.terminal.summary.rows.iter_mut().flat_map(|row| &mut row.failures);
                causes.for_each(|cause| cause.last_lines.clear());
            }
            Event::Notice { .. } | Event::RunStarted { .. } | Event::RunFinished { .. } => {
                self.running.retain(|_| matches!(event, Event::Notice { .. }));
                self.erase();
                self.terminal.event(timed);
            }
            _ => self.terminal.summary.note(timed),
        }
        if self.drawn_at.elapsed() >= FRAME {
            self.idle();
        }
    }

    fn idle(&mut self) {
        if self.drawn_at.elapsed() >= FRAME {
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
