//! `--junit`: a test case for each gate, and for each of its tests that failed or was flaky.

use std::io;
use std::path::PathBuf;

use gates_exec::events::{Cause, Event, TestCase, Timed};
use gates_exec::step::uncolored;
use gates_host::{files, markup};

use super::summary::{Row, Summary};
use super::{Reporter, text};

/// Writes the file when the run has finished.
pub(super) struct Junit {
    path: PathBuf,
    summary: Summary,
    written: io::Result<()>,
}

impl Junit {
    pub(super) fn new(path: PathBuf) -> Junit {
        Junit {
            path,
            summary: Summary::default(),
            written: Ok(()),
        }
    }
}

impl Reporter for Junit {
    fn event(&mut self, timed: &Timed) {
        self.summary.update(timed);

        if let Event::RunFinished { .. } = timed.event {
            self.written = files::write_atomic(&self.path, document(&self.summary).as_bytes());
        }
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.written
    }
}

fn document(summary: &Summary) -> String {
    let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n".to_owned();

    xml += &suite_of_gates(summary);
    xml.extend(summary.rows.iter().filter_map(suite_of_tests));

    xml + "</testsuites>\n"
}

fn suite_of_gates(summary: &Summary) -> String {
    let rows = &summary.rows;
    let tests = rows.len();
    let failures = rows.iter().filter(|row| counts_as_failure(row)).count();
    let skipped = rows.iter().filter(|row| !row.has_run()).count();
    let time = seconds(summary.ms);

    let mut xml = format!(
        "  <testsuite name=\"xtask\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" \
         skipped=\"{skipped}\" time=\"{time}\">\n"
    );
    xml.extend(rows.iter().map(gate_case));

    xml + "  </testsuite>\n"
}

fn counts_as_failure(row: &Row) -> bool {
    row.outcome.is_failure() || !row.failures.is_empty()
}

fn gate_case(row: &Row) -> String {
    let class = escape(row.label.cell.as_deref().unwrap_or("gates"));
    let name = escape(&row.label.name());
    let time = seconds(row.ms);
    let result = gate_result(row);

    format!(
        "    <testcase classname=\"{class}\" name=\"{name}\" time=\"{time}\">{result}</testcase>\n"
    )
}

/// The elements inside a gate's test case. A plain pass has none.
fn gate_result(row: &Row) -> String {
    if let Some(first) = row.failures.first() {
        return failure_with_causes(row, first);
    }

    let reason = escape(row.reason.as_deref().unwrap_or_default());
    if row.outcome.is_failure() {
        return format!("<failure message=\"{reason}\"/>");
    }
    if !row.has_run() {
        return format!("<skipped message=\"{reason}\"/>");
    }

    // Maven and nextest mark a test that passed on a retry in this way.
    let mut xml = String::new();
    for retry in &row.retried {
        let message = escape(&retry.to_string());
        xml += &format!("<flakyFailure type=\"retry\" message=\"{message}\"/>");
    }
    xml
}

fn failure_with_causes(row: &Row, first: &Cause) -> String {
    let mut causes = Vec::new();
    for cause in &row.failures {
        let headline = row.headline(cause);
        let output = cause.excerpt.lines.join("\n");
        causes.push(format!("{headline}\n$ {}\n{output}", cause.command));
    }

    let outcome = row.outcome.words();
    let message = escape(&first.reason);
    let body = escape(&causes.join("\n"));
    format!("<failure type=\"{outcome}\" message=\"{message}\">{body}</failure>")
}

/// The suite of a gate's failed and flaky tests. `None` if it has neither.
fn suite_of_tests(row: &Row) -> Option<String> {
    let results = row.tests.as_ref()?;
    let failures = results.failed.len();
    let tests = failures + results.flaky.len();
    if tests == 0 {
        return None;
    }

    let gate = escape(&row.label.to_string());
    let mut xml = format!(
        "  <testsuite name=\"{gate}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\">\n"
    );
    for case in &results.failed {
        xml += &test_case(&gate, case, "failure");
    }
    for case in &results.flaky {
        xml += &test_case(&gate, case, "flakyFailure");
    }

    Some(xml + "  </testsuite>\n")
}

/// `class` is escaped already.
fn test_case(class: &str, case: &TestCase, tag: &str) -> String {
    let name = escape(&case.name);
    let message = escape(&case.message);

    format!(
        "    <testcase classname=\"{class}\" name=\"{name}\">\
         <{tag} type=\"test\">{message}</{tag}></testcase>\n"
    )
}

fn seconds(ms: u64) -> String {
    format!("{:.3}", ms as f64 / 1000.0)
}

/// Makes text fit for an attribute or an element.
fn escape(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(escape_line).collect();
    lines.join("&#10;")
}

/// XML has no way at all to hold most control characters, so those are spelt out. It cannot hold
/// U+FFFE and U+FFFF either.
fn escape_line(line: &str) -> String {
    let printable = text::plain(&uncolored(line));
    markup::escape(&printable).replace(['\u{fffe}', '\u{ffff}'], "?")
}
