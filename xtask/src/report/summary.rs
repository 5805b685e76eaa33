//! What a run came to: each gate's outcome and time, the artifacts, and what failed.

use std::collections::HashMap;
use std::sync::Arc;

use gates::events::{Cause, Event, Outcome, Requirements, StepKind, Timed};
use gates::host::bytes;
use gates::plan::Label;
use gates::step::uncolored;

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
    /// Where each gate's row is.
    row_of: HashMap<Arc<Label>, usize>,
    pub artifacts: Vec<Artifact>,
    /// Where each path's artifact is. Two gates may name one file, and the later one has seen it last.
    artifact_at: HashMap<String, usize>,
    pub audits: Vec<Requirements>,
    /// What the compiler cache did, in words.
    pub cache: Option<String>,
    /// Hits, misses, and those that it could not cache.
    compiles: [u64; 3],
    pub outcome: Option<Outcome>,
    ms: u64,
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
                *self = Summary {
                    started_ms: timed.time_ms,
                    rows: gates.iter().map(row).collect(),
                    row_of: gates.iter().cloned().zip(0..).collect(),
                    ..Summary::default()
                };
            }
            Event::GateFinished { label, outcome, ms, reason, failures } => {
                let ended_ms = timed.time_ms.saturating_sub(self.started_ms);
                let row = Row {
                    label: label.clone(),
                    outcome: *outcome,
                    ms: *ms,
                    ended_ms,
                    reason: reason.clone(),
                    failures: failures.clone(),
                };
                match self.row_mut(label) {
                    Some(waiting) => *waiting = row,
                    // A handover has a row only when it fails.
                    None if outcome.is_failure() => self.rows.push(row),
                    None => {}
                }
            }
            Event::Artifact { path, size, sha256, .. } => {
                let artifact = Artifact { path: path.clone(), size: *size, sha256: sha256.clone() };
                match self.artifact_at.get(path) {
                    Some(&index) => self.artifacts[index] = artifact,
                    None => {
                        self.artifact_at.insert(path.clone(), self.artifacts.len());
                        self.artifacts.push(artifact);
                    }
                }
            }
            Event::Audit { requirements, .. } => self.audits.push((**requirements).clone()),
            Event::CompilerCache { name, hits, misses, uncacheable } => {
                // Cells may each have a cache of their own.
                let [all_hits, all_misses, all_uncacheable] = &mut self.compiles;
                *all_hits += hits;
                *all_misses += misses;
                *all_uncacheable += uncacheable;
                self.cache = Some(match self.compiles {
                    [0, 0, 0] => format!(
                        "{name}: no compile went through it (if one should have: CMake takes its launcher at a build folder's first configure, with Ninja or make)"
                    ),
                    [hits, misses, uncacheable] => {
                        format!("{name}: {hits} hits, {misses} misses, {uncacheable} not cacheable")
                    }
                });
            }
            Event::RunFinished { outcome, ms, .. } => {
                self.outcome = Some(*outcome);
                self.ms = *ms;
            }
            _ => {}
        }
    }

    pub fn row_mut(&mut self, label: &Label) -> Option<&mut Row> {
        self.rows.get_mut(*self.row_of.get(label)?)
    }

    pub fn print(&self, out: &mut Out) {
        self.print_failures(out);
        out.line("");
        self.print_cells(out);
        self.print_gates(out);
        if let Some(cache) = &self.cache {
            out.line(&format!("  {cache}"));
        }
        for Artifact { path, size, sha256 } in &self.artifacts {
            out.line(&format!(
                "  {}  {}  {}",
                text::plain(path),
                bytes::human(*size),
                out.paint(Tone::Faint, &format!("sha256 {sha256}"))
            ));
        }
        if let Some(outcome) = self.outcome {
            let logs = if outcome.is_failure() { "; `xtask logs` has the full output" } else { "" };
            out.line(&format!("{} in {}{logs}", out.paint(tone_of(outcome), outcome.words()), text::duration(self.ms)));
        }
    }

    /// Those outside the matrix.
    fn print_gates(&self, out: &mut Out) {
        let rows: Vec<&Row> = self.rows.iter().filter(|row| row.label.cell.is_none()).collect();
        let name_width = rows.iter().map(|row| row.label.gate.chars().count()).max().unwrap_or(0);
        let outcome_width = rows.iter().map(|row| row.outcome.words().len()).max().unwrap_or(0);
        let longest_ms = rows.iter().map(|row| row.ms).max().unwrap_or(0);
        for row in rows {
            let tone = tone_of(row.outcome);
            let name = out.paint(Tone::Plain, &format!("{:name_width$}", row.label.gate));
            let mut line = format!("  {name}  {}", out.paint(tone, &format!("{:outcome_width$}", row.outcome.words())));
            if row.has_run() {
                line += &format!("  {:>6}", text::duration(row.ms));
            }
            if let Some(reason) = &row.reason {
                line += &out.paint(Tone::Faint, &format!("  {reason}"));
            } else if out.is_terminal {
                line += &out.paint(tone, &format!("  {}", text::bar(row.ms, longest_ms, 12)));
            }
            out.line(&line);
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
        let mut widths: HashMap<&str, usize> = HashMap::new();
        for row in &in_cells {
            let width = widths.entry(&row.label.gate).or_insert(row.label.gate.chars().count());
            *width = text(row).len().max(*width);
        }
        let column = |out: &Out, row: &Row, tone: Tone, text: &str| {
            out.paint(tone, &format!("  {text:0$}", widths[row.label.gate.as_str()]))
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
                    out.line(format!("  | {}", text::plain(&uncolored(line))).trim_end());
                }
            }
        }
    }
}
