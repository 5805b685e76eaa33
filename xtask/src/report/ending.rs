//! The last lines of a run on a terminal: what failed, a row for each gate, and the artifacts.

use std::collections::HashMap;

use gates_exec::events::Cause;
use gates_host::bytes;

use super::out::{Out, Tone};
use super::summary::{Artifact, Remark, Row, Summary, headline, tone_of};
use super::{highlight, text};

const SHORT_DIGEST: usize = 12;

/// How much of a failed step the reader has seen already.
#[derive(Clone, Copy, PartialEq)]
pub enum Seen {
    /// Under `-q`, or inside a folded group.
    Nothing,
    /// All its output, in a log that is read from the end.
    LongLog,
    Output,
    /// The live view has left the command and the excerpt just above.
    Excerpt,
}

fn print_failure(out: &mut Out, row: &Row, cause: &Cause, seen: Seen) {
    out.line("");
    out.line(&out.paint(Tone::Bad, &headline(&row.label, cause)));
    if !cause.command.is_empty() && seen != Seen::Excerpt {
        out.line(&format!("  $ {}", text::plain(&cause.command)));
    }

    let has_scrolled_away =
        seen == Seen::LongLog && cause.excerpt.has_cause && !cause.excerpt.is_whole;
    if seen == Seen::Nothing || has_scrolled_away {
        for line in &cause.excerpt.lines {
            out.line(format!("  | {}", highlight::line(out, line)).trim_end());
        }
    }
}

fn print_remark(
    out: &mut Out,
    Remark {
        label,
        text,
        is_warning,
    }: &Remark,
) {
    let tone = if *is_warning {
        Tone::Warning
    } else {
        Tone::Plain
    };
    out.line(&format!(
        "  {}",
        out.paint(tone, &format!("{label}: {text}"))
    ));
}

impl Summary {
    pub fn print(&self, out: &mut Out, seen: Seen) {
        for row in &self.rows {
            for cause in row
                .failures
                .iter()
                .filter(|cause| cause.outcome.is_failure())
            {
                print_failure(out, row, cause, seen);
            }
        }

        out.line("");
        self.print_cells(out);
        self.print_gates(out);
        for remark in self.remarks() {
            print_remark(out, &remark);
        }
        if let Some(cache) = &self.cache {
            out.line(&format!("  {cache}"));
        }

        for Artifact { path, size, sha256 } in &self.artifacts {
            // The whole one would wrap. It is in the events, and in a log.
            let shown = if out.is_terminal {
                &sha256[..SHORT_DIGEST]
            } else {
                sha256
            };

            let digest = out.paint(Tone::Faint, &format!("sha256 {shown}"));
            out.line(&format!(
                "  {}  {}  {digest}",
                text::plain(path),
                bytes::human(*size)
            ));
        }

        if let Some(outcome) = self.outcome {
            let logs = if outcome.is_failure() {
                "; `xtask logs` has the full output"
            } else {
                ""
            };
            out.line(&format!(
                "{} in {}{logs}",
                out.paint(tone_of(outcome), outcome.words()),
                text::duration(self.ms)
            ));
        }

        if let Some(command) = &self.repeat {
            out.line(&format!(
                "to repeat it on your machine: {}",
                text::plain(command)
            ));
        }
    }

    /// All that a pass has to say under `-q`.
    pub fn print_warnings(&self, out: &mut Out) {
        for remark in self.remarks().iter().filter(|remark| remark.is_warning) {
            print_remark(out, remark);
        }
    }

    /// Those outside the matrix.
    fn print_gates(&self, out: &mut Out) {
        let rows: Vec<&Row> = self
            .rows
            .iter()
            .filter(|row| row.label.cell.is_none())
            .collect();
        let name_width = rows
            .iter()
            .map(|row| row.label.gate.chars().count())
            .max()
            .unwrap_or(0);
        let outcome_width = rows
            .iter()
            .map(|row| row.outcome.words().len())
            .max()
            .unwrap_or(0);
        let longest_ms = self.rows.iter().map(|row| row.ms).max().unwrap_or(0);
        for row in rows {
            let tone = tone_of(row.outcome);
            let name = out.paint(Tone::Plain, &format!("{:name_width$}", row.label.gate));
            let mut line = format!(
                "  {name}  {}",
                out.paint(tone, &format!("{:outcome_width$}", row.outcome.words()))
            );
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
        let in_cells: Vec<&Row> = self
            .rows
            .iter()
            .filter(|row| row.label.cell.is_some())
            .collect();
        let cells: Vec<&[&Row]> = in_cells
            .chunk_by(|one, other| one.label.cell == other.label.cell)
            .collect();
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
            let width = widths
                .entry(&row.label.gate)
                .or_insert(row.label.gate.chars().count());
            *width = text(row).len().max(*width);
        }

        let column = |out: &Out, row: &Row, tone: Tone, text: &str| {
            out.paint(
                tone,
                &format!("  {text:0$}", widths[row.label.gate.as_str()]),
            )
        };

        let heading: String = first
            .iter()
            .map(|row| column(out, row, Tone::Heading, &row.label.gate))
            .collect();
        out.line(format!("  {:slug_width$}{heading}", "").trim_end());
        for rows in &cells {
            let columns: String = rows
                .iter()
                .map(|row| column(out, row, tone_of(row.outcome), &text(row)))
                .collect();
            out.line(format!("  {:slug_width$}{columns}", slug(rows)).trim_end());
        }
    }
}
