//! The last lines of a run on a terminal: what failed, a row for each gate, and the artifacts.

use std::collections::HashMap;

use gates_exec::events::{Cause, Outcome};
use gates_host::bytes;

use super::out::{Out, Tone};
use super::summary::{Artifact, Remark, Row, Summary, tone_of};
use super::{highlight, text};

/// How many digits of a hash a terminal shows. The whole hash would wrap there, and the events and
/// any log have it.
const SHORT_DIGEST: usize = 12;

/// The width of the bar of the slowest gate.
const BAR_WIDTH: usize = 12;

/// How much of a failed step the reader has seen already.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seen {
    /// No output, since the run was under `-q` or inside a folded group.
    Nothing,
    /// All the output, but in a log that is read from the end.
    LongLog,
    /// All the output, as it came.
    Output,
    /// The command and the excerpt, which the live view has left just above.
    Excerpt,
}

pub(super) fn print(out: &mut Out, summary: &Summary, seen: Seen) {
    for row in &summary.rows {
        for cause in row.failed_steps() {
            print_failure(out, row, cause, seen);
        }
    }

    out.line("");
    print_matrix(out, &summary.rows);
    print_gates_outside_matrix(out, &summary.rows);

    if summary.cells_left_out > 0 {
        let note = text::cells_left_out(summary.cells_left_out);
        out.painted_line(Tone::Faint, &format!("  {note}"));
    }
    for remark in summary.remarks() {
        print_remark(out, &remark);
    }
    if let Some(cache) = summary.cache() {
        out.line(&format!("  {cache}"));
    }
    for artifact in &summary.artifacts {
        print_artifact(out, artifact);
    }

    if let Some(outcome) = summary.outcome {
        print_verdict(out, outcome, summary.ms);
    }
    if let Some(command) = &summary.repeat {
        let command = text::plain(command);
        out.line(&format!("to repeat it on your machine: {command}"));
    }
}

/// Prints all that a passed run has to say under `-q`.
pub(super) fn print_warnings(out: &mut Out, summary: &Summary) {
    for remark in summary.remarks() {
        if remark.is_warning {
            print_remark(out, &remark);
        }
    }
}

fn print_failure(out: &mut Out, row: &Row, cause: &Cause, seen: Seen) {
    out.line("");
    out.painted_line(Tone::Bad, &row.headline(cause));

    if !cause.command.is_empty() && seen != Seen::Excerpt {
        out.line(&format!("  $ {}", text::plain(&cause.command)));
    }

    let excerpt = &cause.excerpt;
    let needs_excerpt = match seen {
        Seen::Nothing => true,
        // The cause may lie far up in the log.
        Seen::LongLog => excerpt.has_cause && !excerpt.is_whole,
        Seen::Output | Seen::Excerpt => false,
    };
    if needs_excerpt {
        for line in &excerpt.lines {
            out.line(format!("  | {}", highlight::line(out, line)).trim_end());
        }
    }
}

fn print_remark(out: &mut Out, remark: &Remark) {
    let tone = if remark.is_warning {
        Tone::Warning
    } else {
        Tone::Plain
    };

    out.line(&format!("  {}", out.paint(tone, &remark.to_string())));
}

fn print_artifact(out: &mut Out, artifact: &Artifact) {
    let digits = if out.is_terminal() {
        &artifact.sha256[..SHORT_DIGEST]
    } else {
        &artifact.sha256
    };

    let path = text::plain(&artifact.path);
    let size = bytes::human(artifact.size);
    let digest = out.paint(Tone::Faint, &format!("sha256 {digits}"));
    out.line(&format!("  {path}  {size}  {digest}"));
}

fn print_verdict(out: &mut Out, outcome: Outcome, ms: u64) {
    let verdict = out.paint(tone_of(outcome), outcome.words());
    let mut line = format!("{verdict} in {}", text::duration(ms));

    if outcome.is_failure() {
        line += "; `xtask logs` has the full output";
    }
    out.line(&line);
}

fn print_gates_outside_matrix(out: &mut Out, all_rows: &[Row]) {
    let rows: Vec<&Row> = all_rows
        .iter()
        .filter(|row| row.label.cell.is_none())
        .collect();

    let names = Vec::from_iter(rows.iter().map(|row| row.label.name()));
    let name_width = text::widest(names.iter().map(String::as_str));
    let outcome_width = text::widest(rows.iter().map(|row| row.outcome.words()));
    let longest_ms = all_rows.iter().map(|row| row.ms).max().unwrap_or(0);

    for row in rows {
        let tone = tone_of(row.outcome);
        let name = out.paint(Tone::Plain, &format!("{:name_width$}", row.label.name()));
        let outcome = out.paint(tone, &format!("{:outcome_width$}", row.outcome.words()));

        let mut line = format!("  {name}  {outcome}");
        if row.has_run() {
            line += &format!("  {:>6}", text::duration(row.ms));
        }

        if let Some(reason) = &row.reason {
            line += &out.paint(Tone::Faint, &format!("  {reason}"));
        } else if out.is_terminal() {
            let bar = text::bar(row.ms, longest_ms, BAR_WIDTH);
            line += &out.paint(tone, &format!("  {bar}"));
        }
        out.line(&line);
    }
}

/// The rows of the gates that ran in one cell.
struct CellRows<'a> {
    slug: &'a str,
    rows: Vec<&'a Row>,
}

impl CellRows<'_> {
    fn gates(&self) -> impl Iterator<Item = String> {
        self.rows.iter().map(|row| row.label.name())
    }
}

/// Prints a table for each set of gates that have the same axes.
fn print_matrix(out: &mut Out, rows: &[Row]) {
    let cells = group_by_cell(rows);
    let slug_width = cells.iter().map(|cell| cell.slug.len()).max().unwrap_or(0);

    let mut tables: Vec<Vec<CellRows>> = Vec::new();
    for cell in cells {
        match tables.iter_mut().find(|it| it[0].gates().eq(cell.gates())) {
            Some(table) => table.push(cell),
            None => tables.push(vec![cell]),
        }
    }

    for table in tables {
        print_table(out, &table, slug_width);
    }
}

/// Prints a line for each cell, with a column for each gate.
fn print_table(out: &mut Out, cells: &[CellRows], slug_width: usize) {
    let widths = column_widths(cells);

    let mut heading = format!("  {:slug_width$}", "");
    for row in &cells[0].rows {
        let gate = row.label.name();
        let width = widths[&gate];
        heading += &out.paint(Tone::Heading, &format!("  {gate:width$}"));
    }
    out.line(heading.trim_end());

    for cell in cells {
        let mut line = format!("  {:slug_width$}", cell.slug);
        for row in &cell.rows {
            let entry = matrix_entry(row);
            let width = widths[&row.label.name()];
            line += &out.paint(tone_of(row.outcome), &format!("  {entry:width$}"));
        }
        out.line(line.trim_end());
    }
}

fn group_by_cell(rows: &[Row]) -> Vec<CellRows<'_>> {
    let mut cells: Vec<CellRows> = Vec::new();

    for row in rows {
        let Some(slug) = row.label.cell.as_deref() else {
            continue;
        };

        match cells.iter_mut().rfind(|cell| cell.slug == slug) {
            Some(cell) => cell.rows.push(row),
            None => cells.push(CellRows {
                slug,
                rows: vec![row],
            }),
        }
    }
    cells
}

/// The width of each gate's column, by the gate's name.
fn column_widths(cells: &[CellRows]) -> HashMap<String, usize> {
    let mut widths = HashMap::new();

    for row in cells.iter().flat_map(|cell| &cell.rows) {
        let gate = row.label.name();
        let least = gate.chars().count();
        let width = widths.entry(gate).or_insert(least);
        *width = matrix_entry(row).len().max(*width);
    }
    widths
}

fn matrix_entry(row: &Row) -> String {
    if row.has_run() {
        format!("{} {}", row.outcome.words(), text::duration(row.ms))
    } else {
        row.outcome.words().to_owned()
    }
}
