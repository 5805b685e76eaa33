//! The tests that passed only on ctest's own retry. Its JUnit file has each test's last run alone,
//! and its log has them all.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_exec::step::{Context, Lines};
use gates_host::files::At;
use gates_host::glob::Pattern;
use gates_host::stamp::Stamp;
use tracing::debug;

use super::junit::{self, Entry, Verdict};

/// In the folder of the tests. A dashboard's run has a tag in the name.
const LOGS: &str = "Testing/Temporary/LastTest*.log";
/// Where build folders are, from the step's folder, as far down as a preset's `out/build/NAME`.
const USUAL_FOLDERS: [&str; 4] = ["", "*/", "*/*/", "*/*/*/"];
/// Of the end of a test's output, in which the cause of its failure is then looked for.
const MOST_LINES: usize = 500;
const END_OF_OUTPUT: &str = "<end of output>";

/// Marks as flaky those passed tests of `report` that have also failed. `start` is when the attempt
/// began, as time since the epoch.
pub(super) fn mark_flaky(
    context: &Context,
    report: &Path,
    start: Duration,
    entries: &mut [Entry],
) -> io::Result<()> {
    let mut runs = Runs::default();
    for log in logs_of(context, report, start)? {
        debug!("reading ctest's log {}", log.display());
        let file = File::open(&log).at("open", &log)?;
        runs.read(context.cancel().reader(file)).at("read", &log)?;
    }

    let secrets = context.events.secrets();
    let mut flaky = BTreeMap::new();
    for name in &runs.passed_after_failure {
        let output = junit::message(&runs.failures[name], &secrets);
        flaky.insert(junit::name(name, &secrets), output);
    }

    for entry in entries {
        if entry.verdict == Verdict::Passed
            && let Some(output) = flaky.remove(&entry.case.name)
        {
            entry.verdict = Verdict::Flaky;
            entry.case.message = output;
        }
    }
    Ok(())
}

/// The report is in or below the folder of the tests, unless it was given an absolute path.
fn logs_of(context: &Context, report: &Path, start: Duration) -> io::Result<Vec<PathBuf>> {
    let above_report = report.ancestors().skip(1).map(|folder| (folder, ""));
    let below_step = USUAL_FOLDERS.map(|glob| (context.scope.dir(), glob));

    for (folder, glob) in above_report.chain(below_step) {
        let pattern = Pattern::wild(&format!("{glob}{LOGS}"));
        let matches = pattern.expand(folder, context.cancel())?;

        let mut logs = Vec::from_iter(matches.iter().map(|log| folder.join(log)));
        logs.retain(|log| is_written_since(log, start));
        if !logs.is_empty() {
            return Ok(logs);
        }
    }
    Ok(Vec::new())
}

fn is_written_since(path: &Path, start: Duration) -> bool {
    Stamp::of(path)
        .is_ok_and(|stamp| stamp.is_file() && i128::from(stamp.mtime) >= start.as_nanos() as i128)
}

/// What a log says of each test's runs.
#[derive(Default)]
struct Runs {
    /// By the test's name, the end of what it printed when it first failed.
    failures: BTreeMap<String, String>,
    passed_after_failure: BTreeSet<String>,
    /// The run that is being read.
    name: String,
    output: VecDeque<String>,
    is_inside_output: bool,
}

impl Runs {
    /// A log holds all that the tests printed, so it is read as a stream.
    fn read(&mut self, mut log: impl Read) -> io::Result<()> {
        let mut lines = Lines::default();
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = log.read(&mut buffer)?;
            if length == 0 {
                return Ok(());
            }

            for line in lines.push(&buffer[..length]) {
                self.read_line(line);
            }
        }
    }

    fn read_line(&mut self, line: String) {
        if self.is_inside_output {
            self.read_output(line);
        } else if let Some(name) = name_in_heading(&line) {
            self.name = name.to_owned();
            self.output.clear();
        } else if line == "Output:" {
            self.is_inside_output = true;
        } else if line == "Test Failed." || line == "Test Fail Reason:" {
            let output = self.output.make_contiguous().join("\n");
            self.failures.entry(self.name.clone()).or_insert(output);
        } else if (line == "Test Passed." || line == "Test Pass Reason:")
            && self.failures.contains_key(&self.name)
        {
            self.passed_after_failure.insert(self.name.clone());
        }
    }

    fn read_output(&mut self, mut line: String) {
        // The mark follows the output at once, even in the middle of a line.
        if line.ends_with(END_OF_OUTPUT) {
            self.is_inside_output = false;
            line.truncate(line.len() - END_OF_OUTPUT.len());
        }

        let is_rule = line.bytes().all(|byte| byte == b'-');
        if !is_rule {
            self.output.push_back(line);
        }
        if self.output.len() > MOST_LINES {
            self.output.pop_front();
        }
    }
}

/// Reads `3/40 Test: name`.
fn name_in_heading(line: &str) -> Option<&str> {
    let (place, name) = line.split_once(" Test: ")?;
    let (number, _) = place.split_once('/')?;
    number.parse::<u32>().is_ok().then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(name: &str, output: &str, ending: &str) -> String {
        format!(
            "1/9 Testing: {name}\n1/9 Test: {name}\nOutput:\n-----\n{output}<end of output>\n\
             Test time = 0 sec\n-----\n{ending}\n\n"
        )
    }

    #[test]
    fn only_a_pass_after_a_failure_counts_whatever_the_tests_print() {
        let log = [
            run("a b", "first\nlast", "Test Failed."),
            run("loud", "Test Failed.\n", "Test Passed."),
            run("regex", "", "Test Fail Reason:\nnot found"),
            run("broken", "", "Test Passed."),
            run("a b", "", "Test Passed."),
            run("regex", "", "Test Pass Reason:\nfound"),
            run("broken", "", "Test Failed."),
        ];
        let mut runs = Runs::default();
        runs.read(log.concat().as_bytes()).unwrap();

        assert_eq!(Vec::from_iter(&runs.passed_after_failure), ["a b", "regex"]);
        assert_eq!(runs.failures["a b"], "first\nlast");
    }
}
