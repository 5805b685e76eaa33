//! A run's summary for GitHub's page of the job.

use gates_exec::events::Outcome;
use gates_host::bytes;

use crate::report::summary::{Remark, Summary, headline};
use crate::report::text;

/// Text that neither Markdown nor HTML gives any meaning.
fn inert(text: &str) -> String {
    let mut escaped = String::new();
    for c in text::plain(text).chars() {
        if c.is_ascii_punctuation() && !".,/-".contains(c) {
            escaped += &format!("&#{};", c as u32);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Indented, since no line can end such a block as one can end a fence.
fn code(lines: &[String], longest: usize) -> String {
    let mut block = "\n".to_owned();
    for line in lines.iter().map(|line| text::plain(line)) {
        let end = line.floor_char_boundary(longest);
        block += &format!(
            "    {}{}\n",
            &line[..end],
            if end < line.len() { " [cut]" } else { "" }
        );
    }
    block
}

pub fn markdown(summary: &Summary) -> String {
    /// GitHub takes 1 MiB for a step's summary, and Mermaid 50,000 characters for a chart.
    const MOST_ROWS: usize = 500;
    const MOST_EXCERPTS: usize = 5;
    const LONGEST_LINE: usize = 300;
    let outcome = summary.outcome.map_or("", Outcome::words);
    let mut text =
        format!("### Gates {outcome}\n\n| Gate | Outcome | Time | Note |\n|---|---|--:|---|\n");
    for row in summary.rows.iter().take(MOST_ROWS) {
        let reason = row
            .failures
            .first()
            .map(|cause| &cause.reason)
            .or(row.reason.as_ref());
        let note: String = reason
            .map_or("", String::as_str)
            .chars()
            .take(200)
            .collect();
        text += &format!(
            "| {} | {} | {} | {} |\n",
            inert(&row.label.to_string()),
            row.outcome.words(),
            if row.has_run() {
                text::duration(row.ms)
            } else {
                String::new()
            },
            inert(&note)
        );
    }

    for row in summary
        .rows
        .iter()
        .filter(|row| row.outcome.is_failure())
        .take(MOST_EXCERPTS)
    {
        if let Some(cause) = row.failures.first() {
            text += &format!("\n**{}**\n", inert(&headline(&row.label, cause)));
            text += &code(&cause.excerpt.lines, LONGEST_LINE);
        }
    }

    if let Some(command) = &summary.repeat {
        text += &format!(
            "\nTo repeat it on your machine:\n{}",
            code(std::slice::from_ref(command), usize::MAX)
        );
    }

    text += "\n```mermaid\ngantt\n  dateFormat x\n  axisFormat %M:%S\n  todayMarker off\n";
    for row in summary
        .rows
        .iter()
        .filter(|row| row.has_run())
        .take(MOST_ROWS)
    {
        // Quoted, a name cannot be taken for one of Mermaid's keywords.
        let name: String = row
            .label
            .to_string()
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_.".contains(*c))
            .take(50)
            .collect();
        text += &format!(
            "  '{name}' :{}, {}, {}\n",
            if row.outcome.is_ok() { "done" } else { "crit" },
            row.ended_ms.saturating_sub(row.ms),
            row.ended_ms
        );
    }

    text += "```\n\n";
    for Remark {
        label,
        text: remark,
        ..
    } in summary.remarks().iter().take(MOST_ROWS)
    {
        text += &format!("- {}\n", inert(&format!("{label}: {remark}")));
    }

    if let Some(cache) = &summary.cache {
        text += &format!("- {}\n", inert(cache));
    }

    for artifact in summary.artifacts.iter().take(MOST_ROWS) {
        text += &format!(
            "- {}, {}, SHA-256 `{}`\n",
            inert(&artifact.path),
            bytes::human(artifact.size),
            artifact.sha256
        );
    }

    if !summary.slowest_compiles.is_empty() {
        text += "\n| Slowest compiles | Time |\n|---|--:|\n";
    }

    for compile in &summary.slowest_compiles {
        text += &format!(
            "| {} | {} |\n",
            inert(&compile.output),
            text::duration(compile.ms)
        );
    }

    for audit in summary.audits.iter().take(MOST_ROWS) {
        text += &format!("\n| Audit | {} |\n|---|---|\n", inert(&audit.package));
        for (heading, value) in audit.rows() {
            text += &format!("| {heading} | {} |\n", inert(&value));
        }
    }
    text
}
