//! The view on a terminal: running gates with their last lines, redrawn in place. What passes folds
//! away, and what fails stays.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gates_config::plan::Label;
use gates_exec::events::{Event, Excerpt, Outcome, StepId, Timed};
use gates_exec::step::{Lines, uncolored};
use gates_host::bytes;
use unicode_width::UnicodeWidthChar;

use super::ending::{self, Seen};
use super::out::Tone;
use super::summary::tone_of;
use super::terminal::{Terminal, step_heading};
use super::{Reporter, highlight, text};
use crate::cli::Global;

/// The shortest time between two redraws.
const FRAME: Duration = Duration::from_millis(80);

/// How many of a running step's last lines are shown.
const SHOWN_LINES: usize = 4;

/// How many last lines are printed of a step that fails for no known cause. The log has the rest.
const KEPT_LINES: usize = 200;

const BAR_WIDTH: usize = 20;

/// Steps are numbered from 1. Output under this number is the runner's, such as what it installs.
const RUNNER_STEP: u32 = 0;

pub(super) struct Live {
    /// Prints what is never erased: notices and the summary.
    terminal: Terminal,
    running: Vec<RunningGate>,
    /// How many rows to erase before the next print.
    drawn_rows: usize,
    drawn_at: Instant,
    /// Set while an interactive step has the screen.
    is_paused: bool,
    /// How many hooks are running that may ask on the terminal. Nothing is redrawn meanwhile.
    borrowers: usize,
    /// The cursor's row names such a hook, and may hold its question.
    has_open_row: bool,
}

impl Live {
    pub(super) fn new(global: &Global) -> Live {
        Live {
            terminal: Terminal::new(global),
            running: Vec::new(),
            drawn_rows: 0,
            drawn_at: Instant::now(),
            is_paused: false,
            borrowers: 0,
            has_open_row: false,
        }
    }

    fn position_of(&self, label: &Arc<Label>) -> Option<usize> {
        self.running.iter().position(|gate| gate.label == *label)
    }

    /// The running gate with this label. It is added if the view does not have it yet.
    fn gate_or_add(&mut self, label: &Arc<Label>) -> &mut RunningGate {
        match self.position_of(label) {
            Some(index) => &mut self.running[index],
            None => self.running.push_mut(RunningGate::new(label.clone())),
        }
    }

    fn announce_retry(&mut self, label: &Arc<Label>) {
        if let Some(failure) = self.gate_or_add(label).last_failure.take() {
            self.print_above(Tone::Warning, &format!("{label}: {failure}; trying again"));
        }
    }

    fn add_output(&mut self, id: &StepId, bytes: &[u8]) {
        if id.step == RUNNER_STEP {
            for line in String::from_utf8_lossy(bytes).lines() {
                self.print_above(Tone::Plain, &uncolored(line));
            }
            return;
        }

        // Output of a server that an earlier gate left must not bring that gate back.
        if let Some(index) = self.position_of(&id.label) {
            self.running[index].add_output(bytes);
        }
    }

    /// Shows the runner's own work under the gate that started last.
    fn show_progress(&mut self, what: &str, progress: Progress) {
        // Tools are installed before any gate has started.
        if self.running.is_empty() {
            let label = Label::of("[tools]");
            self.running.push(RunningGate::new(Arc::new(label)));
        }

        if let Some(gate) = self.running.last_mut() {
            gate.heading = format!("{what}: {}", bytes::human(progress.done));
            gate.progress = Some(progress);
        }
    }

    /// Leaves a failed step's command and output on the screen.
    fn fail_step(&mut self, label: &Arc<Label>, outcome: Outcome, reason: &str, excerpt: &Excerpt) {
        let gate = self.gate_or_add(label);
        gate.last_failure = Some(format!("{}: {reason}", outcome.words()));
        let heading = gate.labelled_heading();
        let lines = gate.take_lines(outcome, excerpt);

        self.print_above(Tone::Heading, &heading);
        let out = &mut self.terminal.out;
        for line in &lines {
            out.line(&highlight::line(out, line));
        }
    }

    fn finish_gate(&mut self, label: &Arc<Label>, outcome: Outcome, ms: u64) {
        let Some(index) = self.position_of(label) else {
            return;
        };
        self.running.remove(index);

        // The summary has a line for each failure.
        if !outcome.is_failure() {
            let line = format!("{label} {} in {}", outcome.words(), text::duration(ms));
            self.print_above(tone_of(outcome), &line);
        }
    }

    fn finish_run(&mut self) {
        self.running.clear();
        self.erase();

        let terminal = &mut self.terminal;
        ending::print(&mut terminal.out, &terminal.summary, Seen::Excerpt);
    }

    /// Gives the screen to the gate's interactive step.
    fn pause_for(&mut self, label: &Arc<Label>) {
        let heading = self.gate_or_add(label).labelled_heading();
        self.print_above(Tone::Heading, &heading);
        self.is_paused = true;
    }

    /// Takes the screen back, at the start of an empty line.
    fn resume(&mut self) {
        // The step may have ended in the middle of a line. A full row of spaces wraps to the next
        // line only in that case.
        let spaces = " ".repeat(Screen::measure().columns);
        self.terminal.out.control(&format!("{spaces}\r\x1b[K"));

        self.is_paused = false;
    }

    /// Leaves just one row, with the cursor at its end, so that a hook's question follows it.
    fn lend_to(&mut self, label: &Label, hook: &str) {
        self.borrowers += 1;
        if self.borrowers > 1 {
            return;
        }

        self.erase();
        let row = fit(&format!("{label}: {hook} ... "), Screen::measure().columns);
        self.terminal.out.control(&row);
        self.has_open_row = true;
    }

    /// An answer has ended its row, and stays. The row of a hook that asked nothing goes.
    fn take_back(&mut self) {
        self.borrowers = self.borrowers.saturating_sub(1);
        if self.borrowers == 0 && std::mem::take(&mut self.has_open_row) {
            self.terminal.out.control("\r\x1b[K");
        }
    }

    /// Prints a line that stays, above the part that is redrawn.
    fn print_above(&mut self, tone: Tone, text: &str) {
        self.erase();
        self.terminal.out.painted_line(tone, text);
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.has_open_row) {
            self.terminal.out.control("\n");
        }

        let rows = std::mem::take(&mut self.drawn_rows);
        if rows > 0 {
            // Row by row, since tmux saves the screen when all of it is cleared from its top.
            let up_and_clear = "\x1b[A\x1b[K".repeat(rows);
            self.terminal
                .out
                .control(&format!("\r\x1b[J{up_and_clear}"));
        }
    }

    fn draw(&mut self) {
        self.erase();

        // The cursor needs the last row. Rows that scrolled off the top could not be erased.
        let screen = Screen::measure();
        let rows = self.running.iter().flat_map(RunningGate::rows);
        for (tone, text) in rows.take(screen.rows.saturating_sub(1)) {
            let text = fit(&text, screen.columns);
            self.terminal.out.painted_line(tone, &text);
            self.drawn_rows += 1;
        }

        self.drawn_at = Instant::now();
    }

    fn is_frame_due(&self) -> bool {
        self.drawn_at.elapsed() >= FRAME
    }
}

impl Reporter for Live {
    fn event(&mut self, timed: &Timed) {
        self.terminal.summary.update(timed);

        match &timed.event {
            Event::RunStarted { .. } => self.running.clear(),
            Event::GateStarted { label, .. } => {
                self.gate_or_add(label);
            }
            Event::StepStarted {
                id,
                phase,
                attempt,
                name,
                command,
                interactive,
            } => {
                if *attempt > 1 {
                    self.announce_retry(&id.label);
                }

                let heading = step_heading(*phase, *attempt, name.as_deref(), command);
                self.gate_or_add(&id.label).start_step(heading);

                if *interactive {
                    self.pause_for(&id.label);
                }
            }
            Event::Output { id, bytes } => self.add_output(id, bytes),
            Event::Progress { what, done, total } => {
                let progress = Progress {
                    done: *done,
                    total: *total,
                };
                self.show_progress(what, progress);
            }
            Event::TerminalLent { label, to } => self.lend_to(label, to),
            Event::TerminalReturned { .. } => self.take_back(),
            Event::StepFinished { .. } if self.is_paused => self.resume(),
            Event::StepFinished {
                id,
                outcome,
                reason: Some(reason),
                excerpt: Some(excerpt),
                ..
            } => self.fail_step(&id.label, *outcome, reason, excerpt),
            Event::GateFinished {
                label, outcome, ms, ..
            } => self.finish_gate(label, *outcome, *ms),
            Event::Notice { level, message } => {
                self.erase();
                self.terminal.notice(*level, message);
            }
            Event::RunFinished { .. } => self.finish_run(),
            _ => {}
        }

        // Under a steady flow of events the queue is never empty, so nothing else calls `idle`.
        if self.is_frame_due() {
            self.idle();
        }
    }

    fn idle(&mut self) {
        if self.is_frame_due() && !self.is_paused && self.borrowers == 0 {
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

/// What the view shows of one gate.
struct RunningGate {
    label: Arc<Label>,
    started: Instant,
    /// What the gate is doing. Empty until its first step.
    heading: String,
    splitter: Lines,
    /// The last lines of the current step, at most [`KEPT_LINES`].
    lines: VecDeque<String>,
    /// How many lines of the current step came before `lines`.
    dropped_lines: usize,
    /// Shown only if the step is tried again, since the summary has it otherwise.
    last_failure: Option<String>,
    progress: Option<Progress>,
}

impl RunningGate {
    fn new(label: Arc<Label>) -> RunningGate {
        RunningGate {
            label,
            started: Instant::now(),
            heading: String::new(),
            splitter: Lines::default(),
            lines: VecDeque::new(),
            dropped_lines: 0,
            last_failure: None,
            progress: None,
        }
    }

    fn start_step(&mut self, heading: String) {
        self.heading = heading;
        self.splitter = Lines::default();
        self.lines.clear();
        self.dropped_lines = 0;
        self.progress = None;
    }

    fn labelled_heading(&self) -> String {
        format!("{}: {}", self.label, self.heading)
    }

    fn add_output(&mut self, bytes: &[u8]) {
        for line in self.splitter.push(bytes) {
            if let Some(progress) = Progress::of_ninja(&line) {
                self.progress = Some(progress);
            }

            if self.lines.len() == KEPT_LINES {
                self.lines.pop_front();
                self.dropped_lines += 1;
            }
            self.lines.push_back(line);
        }
    }

    /// How many of the kept lines come before those that are shown.
    fn hidden_lines(&self) -> usize {
        self.lines.len().saturating_sub(SHOWN_LINES)
    }

    /// The output to leave on the screen for a step that did not pass.
    fn take_lines(&mut self, outcome: Outcome, excerpt: &Excerpt) -> Vec<String> {
        // A cancel needs no explaining, so only what was on the screen stays.
        if outcome == Outcome::Cancelled {
            let hidden = self.hidden_lines();
            self.lines.drain(..hidden);
            self.dropped_lines += hidden;
        }

        let last_lines = std::mem::take(&mut self.lines);
        if excerpt.has_cause {
            return excerpt.lines.clone();
        }

        let mut lines = Vec::new();
        lines.extend(Excerpt::gap(self.dropped_lines));
        lines.extend(last_lines);
        lines.extend(self.splitter.rest());
        lines
    }

    fn rows(&self) -> Vec<(Tone, String)> {
        let mut rows = vec![(Tone::Heading, self.title())];

        if !self.heading.is_empty() {
            rows.push((Tone::Plain, format!("  {}", self.heading)));
        }
        for line in self.lines.iter().skip(self.hidden_lines()) {
            rows.push((Tone::Faint, format!("  {line}")));
        }
        rows
    }

    fn title(&self) -> String {
        let elapsed_ms = self.started.elapsed().as_millis() as u64;
        let mut title = format!("{}  {}", self.label, text::duration(elapsed_ms));

        if let Some(Progress { done, total }) = self.progress
            && total > 0
        {
            let bar = text::bar(done, total, BAR_WIDTH);
            let percent = done.min(total).saturating_mul(100) / total;
            title += &format!("  {bar:░<BAR_WIDTH$} {percent}%");
        }
        title
    }
}

/// How far a step or the runner's own work has come.
#[derive(Clone, Copy)]
struct Progress {
    done: u64,
    total: u64,
}

impl Progress {
    /// Reads the `[3/10]` that starts a line of Ninja's. `None` for any other line.
    fn of_ninja(line: &str) -> Option<Progress> {
        let (counts, _) = line.strip_prefix('[')?.split_once(']')?;
        let (done, total) = counts.split_once('/')?;

        Some(Progress {
            done: done.parse().ok()?,
            total: total.parse().ok()?,
        })
    }
}

struct Screen {
    columns: usize,
    rows: usize,
}

impl Screen {
    /// The terminal's present size, or the classic one if it does not tell.
    fn measure() -> Screen {
        match terminal_size::terminal_size() {
            Some((width, height)) => Screen {
                columns: width.0.into(),
                rows: height.0.into(),
            },
            None => Screen {
                columns: 80,
                rows: 24,
            },
        }
    }
}

/// Cuts a text to less than a row. A row that wrapped would throw off the count of rows to erase.
fn fit(text: &str, columns: usize) -> String {
    let mut fitted = String::new();
    let mut used = 0;

    for c in text::plain(text).replace('\t', " ").chars() {
        used += c.width().unwrap_or(0);
        if used >= columns {
            break;
        }
        fitted.push(c);
    }
    fitted
}
