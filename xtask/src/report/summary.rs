//! What a run came to: each gate's outcome and time, the artifacts, and what failed.

use std::path::PathBuf;
use std::sync::Arc;

use gates::events::{Cause, Event, Outcome, StepKind, Timed};
use gates::plan::Label;

use super::out::{Out, Tone};
use super::text;

pub struct Row {
    pub label: Arc<Label>,
    pub outcome: Outcome,
    pub ms: u64,
    /// From the run's start.
    pub ended_ms: u64,
    pub reason: Option<String>,
    pub failures: Vec<Cause>,
}

pub struct Artifact {
    pub path: String,
    pub size: u64,
    pub sha256: String,
}

#[derive(Default)]
pub struct Summary {
    /// Since 1970.
    started_ms: u64,
    pub rows: Vec<Row>,
    pub artifacts: Vec<Artifact>,
    /// What the compiler cache did, in words.
    pub cache: Option<String>,
    /// The run's outcome, its time and its logs.
    pub end: Option<(Outcome, u64, PathBuf)>,
}

pub fn tone_of(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Passed | Outcome::Cached => Tone::Good,
        Outcome::Skipped | Outcome::NotRun => Tone::Faint,
        Outcome::Cancelled => Tone::Warning,
        Outcome::Failed | Outcome::CouldNotStart | Outcome::TimedOut => Tone::Bad,
    }
}

/// The first line about a failure: whose it is, where in the config, and why.
pub fn headline(label: &Label, cause: &Cause) -> String {
    let whose = if cause.phase == StepKind::Cleanup && label.gate != "[cleanup]" { "the cleanup of " } else { "" };
    format!(
        "{whose}{label} {} at {}: {}",
        cause.outcome.words(),
        cause.place,
        cause.reason.trim_start_matches(&format!("{}: ", cause.place))
    )
}

impl Row {
    pub fn has_run(&self) -> bool {
        !matches!(self.outcome, Outcome::Skipped | Outcome::NotRun)
    }
}

impl Summary {
    pub fn note(&mut self, timed: &Timed) {
        match &timed.event {
            Event::RunStarted { gates, .. } => {
                let row = |label: &Arc<Label>| Row {
                    label: label.clone(),
                    outcome: Outcome::NotRun,
                    ms: 0,
                    ended_ms: 0,
                    reason: None,
                    failures: Vec::new(),
                };
                *self =
                    Summary { started_ms: timed.time_ms, rows: gates.iter().map(row).collect(), ..Summary::default() };
            }
            Event::GateFinished { label, outcome, ms, reason, failures } => {
                if let Some(row) = self.rows.iter_mut().find(|row| row.label == *label) {
                    *row = Row {
                        label: label.clone(),
                        outcome: *outcome,
                        ms: *ms,
                        ended_ms: timed.time_ms.saturating_sub(self.started_ms),
                        reason: reason.clone(),
                        failures: failures.clone(),
                    };
                }
            }
            Event::Artifact { path, size, sha256, .. } => {
                self.artifacts.retain(|old| old.path != *path);
                self.artifacts.push(Artifact { path: path.clone(), size: *size, sha256: sha256.clone() });
            }
            Event::CompilerCache { name, hits: 0, misses: 0, uncacheable: 0 } => {
                self.cache = Some(format!(
                    "{name}: no compile went through it (if one should have: CMake takes its launcher at a build folder's first configure, with Ninja or make)"
                ));
            }
            Event::CompilerCache { name, hits, misses, uncacheable } => {
                self.cache = Some(format!("{name}: {hits} hits, {misses} misses, {uncacheable} not cacheable"))
            }
            Event::RunFinished { outcome, ms, logs, .. } => self.end = Some((*outcome, *ms, logs.clone())),
            _ => {}
        }
    }

    pub fn print(&self, out: &mut Out) {
        self.print_failures(out);
        out.line("");
        self.print_cells(out);
        let rows = || self.rows.iter().filter(|row| row.label.cell.is_none());
        let width = |length: fn(&Row) -> usize| rows().map(length).max().unwrap_or(0);
        let (name_width, outcome_width) =
            (width(|row| row.label.to_string().chars().count()), width(|row| row.outcome.words().len()));
        for row in rows() {
            let name = out.paint(Tone::Plain, &format!("{:name_width$}", row.label.to_string()));
            let outcome = out.paint(tone_of(row.outcome), &format!("{:outcome_width$}", row.outcome.words()));
            let time = if row.has_run() { format!("  {:>6}", text::duration(row.ms)) } else { String::new() };
            let reason =
                row.reason.as_ref().map(|reason| out.paint(Tone::Faint, &format!("  {reason}"))).unwrap_or_default();
            let longest = rows().map(|row| row.ms).max().unwrap_or(0);
            let bar = if out.is_terminal && row.reason.is_none() {
                out.paint(tone_of(row.outcome), &format!("  {}", text::bar(row.ms, longest, 12)))
            } else {
                String::new()
            };
            out.line(&format!("  {name}  {outcome}{time}{bar}{reason}"));
        }
        self.cache.iter().for_each(|line| out.line(&format!("  {line}")));
        for Artifact { path, size, sha256 } in &self.artifacts {
            out.line(&format!(
                "  {}  {}  {}",
                text::plain(path),
                text::size(*size),
                out.paint(Tone::Faint, &format!("sha256 {sha256}"))
            ));
        }
        if let Some((outcome, ms, _)) = &self.end {
            let logs = if outcome.is_failure() { "; `xtask logs` has the full output" } else { "" };
            out.line(&format!("{} in {}{logs}", out.paint(tone_of(*outcome), outcome.words()), text::duration(*ms)));
        }
    }

    /// A row for each cell, and a column for each gate.
    fn print_cells(&self, out: &mut Out) {
        let in_cells: Vec<&Row> = self.rows.iter().filter(|row| row.label.cell.is_some()).collect();
        let cells: Vec<&[&Row]> = in_cells.chunk_by(|one, other| one.label.cell == other.label.cell).collect();
        let Some(first) = cells.first() else { return };
        let text = |row: &Row| {
            if row.has_run() {
                format!("{} {}", row.outcome.words(), text::duration(row.ms))
            } else {
                row.outcome.words().to_owned()
            }
        };
        let slug = |rows: &[&Row]| rows[0].label.cell.clone().unwrap_or_default();
        let slug_width = cells.iter().map(|rows| slug(rows).len()).max().unwrap_or(0);
        let width = |gate: &str| {
            in_cells
                .iter()
                .filter(|row| row.label.gate == gate)
                .map(|row| text(row).len())
                .fold(gate.chars().count(), usize::max)
        };
        let column = |out: &Out, row: &Row, tone: Tone, text: &str| {
            out.paint(tone, &format!("  {text:0$}", width(&row.label.gate)))
        };
        let heading: String = first.iter().map(|row| column(out, row, Tone::Heading, &row.label.gate)).collect();
        out.line(format!("  {:slug_width$}{heading}", "").trim_end());
        for rows in &cells {
            let columns: String = rows.iter().map(|row| column(out, row, tone_of(row.outcome), &text(row))).collect();
            out.line(format!("  {:slug_width$}{columns}", slug(rows)).trim_end());
        }
    }

    fn print_failures(&self, out: &mut Out) {
        for row in &self.rows {
            for cause in row.failures.iter().filter(|cause| cause.outcome.is_failure()) {
                out.line("");
                out.line(&out.paint(Tone::Bad, &headline(&row.label, cause)));
                if !cause.command.is_empty() {
                    out.line(&format!("  $ {}", text::plain(&cause.command)));
                }
                for line in &cause.last_lines {
                    out.line(format!("  | {}", text::plain(&text::uncolored(line))).trim_end());
                }
            }
        }
    }
}
