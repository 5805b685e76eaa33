//! `--junit`: a test case for each gate, and for each of its tests that failed or was flaky.

use std::io;
use std::path::PathBuf;

use gates_exec::events::{Event, Outcome, TestCase, TestResults, Timed};
use gates_exec::step::uncolored;
use gates_host::{files, markup};

use super::summary::{Row, Summary, headline};
use super::{Reporter, text};

pub struct Junit {
    path: PathBuf,
    summary: Summary,
    written: io::Result<()>,
}

/// XML has no way at all to hold most control characters, so those are spelt out.
fn escape(text: &str) -> String {
    let line = |line: &str| {
        markup::escape(&text::plain(&uncolored(line))).replace(['\u{fffe}', '\u{ffff}'], "?")
    };
    text.lines().map(line).collect::<Vec<_>>().join("&#10;")
}

fn case(row: &Row) -> String {
    let detail = match row.failures.first() {
        Some(first) => {
            let story: Vec<String> = row
                .failures
                .iter()
                .map(|cause| {
                    format!(
                        "{}\n$ {}\n{}",
                        headline(&row.label, cause),
                        cause.command,
                        cause.excerpt.lines.join("\n")
                    )
                })
                .collect();
            format!(
                "<failure type=\"{}\" message=\"{}\">{}</failure>",
                row.outcome.words(),
                escape(&first.reason),
                escape(&story.join("\n"))
            )
        }
        None if row.outcome.is_failure() => {
            format!(
                "<failure message=\"{}\"/>",
                escape(row.reason.as_deref().unwrap_or_default())
            )
        }
        // As Maven and nextest mark a test that passed on a retry.
        None if row.has_run() => row
            .retried
            .iter()
            .map(|text| {
                format!(
                    "<flakyFailure type=\"retry\" message=\"{}\"/>",
                    escape(text)
                )
            })
            .collect(),
        None => format!(
            "<skipped message=\"{}\"/>",
            escape(row.reason.as_deref().unwrap_or_default())
        ),
    };

    let class = escape(row.label.cell.as_deref().unwrap_or("gates"));
    format!(
        "    <testcase classname=\"{class}\" name=\"{}\" time=\"{:.3}\">{detail}</testcase>\n",
        escape(&row.label.gate),
        row.ms as f64 / 1000.0
    )
}

fn test_suite(row: &Row) -> String {
    let Some(TestResults { failed, flaky, .. }) = &row.tests else {
        return String::new();
    };

    let gate = escape(&row.label.to_string());
    let count = failed.len() + flaky.len();
    if count == 0 {
        return String::new();
    }

    let mut xml = format!(
        "  <testsuite name=\"{gate}\" tests=\"{count}\" failures=\"{}\" errors=\"0\">\n",
        failed.len()
    );
    for (cases, tag) in [(failed, "failure"), (flaky, "flakyFailure")] {
        for TestCase { name, message, .. } in cases {
            let name = escape(name);
            let message = escape(message);
            xml += &format!(
                "    <testcase classname=\"{gate}\" name=\"{name}\"><{tag} type=\"test\">{message}</{tag}></testcase>\n"
            );
        }
    }

    xml + "  </testsuite>\n"
}

impl Junit {
    pub fn new(path: PathBuf) -> Junit {
        Junit {
            path,
            summary: Summary::default(),
            written: Ok(()),
        }
    }
}

impl Reporter for Junit {
    fn event(&mut self, timed: &Timed) {
        let event = &timed.event;
        self.summary.update(timed);
        let Event::RunFinished { ms, .. } = event else {
            return;
        };

        let rows = &self.summary.rows;
        let count = |is: fn(&Row) -> bool| rows.iter().filter(|row| is(row)).count();
        let failures = count(|row| row.outcome.is_failure() || !row.failures.is_empty());
        let skipped = count(|row| matches!(row.outcome, Outcome::Skipped | Outcome::NotRun));
        let suite = format!(
            "name=\"xtask\" tests=\"{}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\" time=\"{:.3}\"",
            rows.len(),
            *ms as f64 / 1000.0
        );
        let xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite {suite}>\n{}  </testsuite>\n{}</testsuites>\n",
            rows.iter().map(case).collect::<String>(),
            rows.iter().map(test_suite).collect::<String>()
        );
        self.written = files::write_atomic(&self.path, xml.as_bytes());
    }

    fn idle(&mut self) {}

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.written
    }
}
