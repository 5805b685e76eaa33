//! A run's summary in Markdown, for GitHub's page of the job.
//!
//! Every list is cut short, since GitHub takes at most 1 MiB for a step's summary, and Mermaid at
//! most 50,000 characters for a chart.

use gates_exec::events::Outcome;
use gates_host::bytes;

use crate::report::summary::{Row, Summary};
use crate::report::text;

const MOST_ROWS: usize = 500;
const MOST_EXCERPTS: usize = 5;
const LONGEST_EXCERPT_LINE: usize = 300;
const LONGEST_NOTE: usize = 200;
const LONGEST_CHART_NAME: usize = 50;

pub(super) fn markdown(summary: &Summary) -> String {
    let mut page = String::new();

    add_gate_table(&mut page, summary);
    add_failures(&mut page, summary);
    add_chart(&mut page, summary);
    add_remarks_and_artifacts(&mut page, summary);
    add_slowest_compiles(&mut page, summary);
    add_audits(&mut page, summary);

    page
}

fn add_gate_table(page: &mut String, summary: &Summary) {
    let outcome = summary.outcome.map_or("", Outcome::words);
    *page += &format!("### Gates {outcome}\n\n");
    *page += "| Gate | Outcome | Time | Note |\n|---|---|--:|---|\n";

    for row in summary.rows.iter().take(MOST_ROWS) {
        let gate = escape(&row.label.to_string());
        let outcome = row.outcome.words();
        let note = escape(&note_on(row));
        let time = if row.has_run() {
            text::duration(row.ms)
        } else {
            String::new()
        };

        *page += &format!("| {gate} | {outcome} | {time} | {note} |\n");
    }
}

/// Why the gate failed or did not run. Empty if there is nothing to say.
fn note_on(row: &Row) -> String {
    let reason = match (row.failures.first(), &row.reason) {
        (Some(cause), _) => &cause.reason,
        (None, Some(reason)) => reason,
        (None, None) => return String::new(),
    };

    reason.chars().take(LONGEST_NOTE).collect()
}

fn add_failures(page: &mut String, summary: &Summary) {
    let failed = summary.rows.iter().filter(|row| row.outcome.is_failure());
    for row in failed.take(MOST_EXCERPTS) {
        let Some(cause) = row.failures.first() else {
            continue;
        };

        *page += &format!("\n**{}**\n\n", escape(&row.headline(cause)));
        for line in &cause.excerpt.lines {
            add_code_line(page, &shortened(text::plain(line)));
        }
    }

    if let Some(command) = &summary.repeat {
        *page += "\nTo repeat it on your machine:\n\n";
        add_code_line(page, &text::plain(command));
    }
}

/// Code is indented and not fenced, since a line of output could end a fence.
fn add_code_line(page: &mut String, line: &str) {
    *page += &format!("    {line}\n");
}

fn shortened(mut line: String) -> String {
    if line.len() > LONGEST_EXCERPT_LINE {
        line.truncate(line.floor_char_boundary(LONGEST_EXCERPT_LINE));
        line += " [cut]";
    }
    line
}

/// A Gantt chart of the gates that ran.
fn add_chart(page: &mut String, summary: &Summary) {
    *page += "\n```mermaid\ngantt\n  dateFormat x\n  axisFormat %M:%S\n  todayMarker off\n";

    let have_run = summary.rows.iter().filter(|row| row.has_run());
    for row in have_run.take(MOST_ROWS) {
        let name = chart_name(row);
        let style = if row.outcome.is_ok() { "done" } else { "crit" };
        let started_ms = row.ended_ms.saturating_sub(row.ms);

        // In quotes, a name cannot be taken for one of Mermaid's keywords.
        *page += &format!("  '{name}' :{style}, {started_ms}, {}\n", row.ended_ms);
    }

    *page += "```\n\n";
}

/// The gate's label, less the characters that could mean something to Mermaid.
fn chart_name(row: &Row) -> String {
    let label = row.label.to_string();

    label
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_.".contains(*c))
        .take(LONGEST_CHART_NAME)
        .collect()
}

fn add_remarks_and_artifacts(page: &mut String, summary: &Summary) {
    for remark in summary.remarks().iter().take(MOST_ROWS) {
        *page += &format!("- {}\n", escape(&remark.to_string()));
    }

    if let Some(cache) = summary.cache() {
        *page += &format!("- {}\n", escape(&cache.to_string()));
    }

    for artifact in summary.artifacts.iter().take(MOST_ROWS) {
        let path = escape(&artifact.path);
        let size = bytes::human(artifact.size);
        *page += &format!("- {path}, {size}, SHA-256 `{}`\n", artifact.sha256);
    }
}

fn add_slowest_compiles(page: &mut String, summary: &Summary) {
    if summary.slowest_compiles.is_empty() {
        return;
    }

    *page += "\n| Slowest compiles | Time |\n|---|--:|\n";
    for compile in &summary.slowest_compiles {
        let output = escape(&compile.output);
        *page += &format!("| {output} | {} |\n", text::duration(compile.ms));
    }
}

fn add_audits(page: &mut String, summary: &Summary) {
    for audit in summary.audits.iter().take(MOST_ROWS) {
        *page += &format!("\n| Audit | {} |\n|---|---|\n", escape(&audit.package));

        for (heading, value) in audit.rows() {
            *page += &format!("| {heading} | {} |\n", escape(&value));
        }
    }
}

/// Escapes a text so that neither Markdown nor HTML gives it any meaning.
fn escape(text: &str) -> String {
    let mut escaped = String::new();

    for c in text::plain(text).chars() {
        if c.is_ascii_punctuation() && !".,/-".contains(c) {
            escaped += &format!("&#{};", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
