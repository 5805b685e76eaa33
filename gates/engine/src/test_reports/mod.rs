//! `tests`: the JUnit files that a step writes, over all its attempts.

mod ctest_log;
mod junit;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_config::{Step, Templated};
use gates_exec::events::{TestCase, TestResults};
use gates_exec::step::{Context, Failure, StepReport};
use gates_host::files::{self, At};
use gates_host::glob::Pattern;
use gates_host::process::Exit;
use gates_host::stamp::Stamp;
use gates_host::{bytes, text, time};

use self::junit::{Entry, Verdict};

/// File times move in steps of up to this much.
const CLOCK_STEP: Duration = Duration::from_millis(20);
/// A report is read into memory.
const MOST_BYTES: u64 = 256 << 20;
/// How pytest ends when it has found no test.
const PYTEST_FOUND_NONE: Exit = Exit::Code(5);

#[derive(Debug, thiserror::Error)]
enum ReportError {
    #[error("no test ran: the step wrote no file that matches `{glob}`")]
    NoFile { glob: String },
    #[error(
        "no test ran: the step wrote no file that matches `{glob}`; those of earlier runs do not \
         count"
    )]
    OnlyEarlierFiles { glob: String },
    #[error("no test ran: its JUnit files name none")]
    NoTests,
    #[error("no test ran: all were skipped")]
    AllSkipped,
    #[error("its command passed, but its JUnit files name tests that failed")]
    TestsFailed,
    #[error(
        "{file} is larger than {}, the most for a JUnit file; have the runner leave out the output \
         of the tests that pass",
        bytes::human(MOST_BYTES)
    )]
    TooLarge { file: String },
    #[error("{file} is no JUnit file: {error}")]
    NotJunit {
        file: String,
        error: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl From<ReportError> for Failure {
    fn from(error: ReportError) -> Failure {
        Failure::error(error)
    }
}

/// What an attempt's reports say, if they name no failure.
enum Reported {
    SomeTestRan,
    /// With what to say where that is not allowed.
    NoTestRan(ReportError),
}

/// The latest verdict on each of a step's tests.
pub(super) struct TestReports {
    cases: Vec<Entry>,
    allows_none: bool,
    /// The last attempt has passed without a test, as the step allows.
    pub found_none: bool,
}

impl TestReports {
    pub fn of(step: &Step) -> TestReports {
        TestReports {
            cases: Vec::new(),
            allows_none: step.allows_no_tests,
            found_none: false,
        }
    }

    /// Makes one attempt. It passes only if `work` does, and the files that `work` has written say
    /// so too.
    pub fn around(
        &mut self,
        context: &Context,
        globs: &Templated,
        work: impl FnOnce() -> Result<StepReport, Failure>,
    ) -> Result<StepReport, Failure> {
        let patterns = context.scope.patterns(globs)?;
        let before = stamps(context, &patterns)?;

        // A file that is written again within one step of the clock would keep its stamp.
        if before.values().any(is_within_a_clock_step) {
            context.cancel().sleep(CLOCK_STEP)?;
        }

        let start = time::since_epoch().saturating_sub(CLOCK_STEP);
        let result = work();
        context.cancel().check()?;

        // The files are read even after a failure, which goes before theirs.
        let verdict = self.read_new_files(context, &patterns, &before, start);
        let report = match result {
            Err(Failure::Exit(PYTEST_FOUND_NONE))
                if self.allows_none
                    && matches!(verdict, Ok(Reported::NoTestRan(ReportError::NoTests))) =>
            {
                StepReport::default()
            }
            result => result?,
        };

        match verdict? {
            Reported::NoTestRan(_) if self.allows_none => self.found_none = true,
            Reported::NoTestRan(error) => return Err(error.into()),
            Reported::SomeTestRan => {}
        }
        Ok(report)
    }

    fn read_new_files(
        &mut self,
        context: &Context,
        patterns: &[Pattern],
        before: &BTreeMap<PathBuf, Stamp>,
        start: Duration,
    ) -> Result<Reported, Failure> {
        let written = WrittenFiles::since(before, context, patterns)?;

        let mut cases = Vec::new();
        let mut first_unreadable = None;
        for path in &written.paths {
            tracing::debug!("reading the test report {}", path.display());
            match read_report(context, path, start) {
                Ok(own) => cases.extend(own),
                Err(failure) => first_unreadable = first_unreadable.or(Some(failure)),
            }
        }

        // Before any error is returned, so that a retry does not forget the tests that have failed.
        let any_ran = require_any_ran(&cases);
        self.add_attempt(cases);

        let missing_file = written.unmatched.map(|glob| {
            if before.is_empty() {
                ReportError::NoFile { glob }
            } else {
                ReportError::OnlyEarlierFiles { glob }
            }
        });
        if let Some(error) = missing_file {
            // Meson writes no file without a test. But one that is missing beside others is a fault.
            if written.paths.is_empty() && self.results().failed.is_empty() {
                return Ok(Reported::NoTestRan(error));
            }
            return Err(error.into());
        }
        if let Some(failure) = first_unreadable {
            return Err(failure);
        }

        self.require_none_failed(context)?;
        Ok(match any_ran {
            Ok(()) => Reported::SomeTestRan,
            Err(error) => Reported::NoTestRan(error),
        })
    }

    fn require_none_failed(&self, context: &Context) -> Result<(), ReportError> {
        let failed = self.results().failed;
        if failed.is_empty() {
            return Ok(());
        }

        for TestCase { name, message, .. } in &failed {
            context.note_failed_part(&format!("{name} failed\n{message}"));
        }
        Err(ReportError::TestsFailed)
    }

    /// A retry may run only the tests that failed. A failed test that it leaves out or skips has
    /// still failed.
    fn add_attempt(&mut self, mut cases: Vec<Entry>) {
        let mut earlier: BTreeMap<_, Vec<Entry>> = BTreeMap::new();

        // Of several tests with one name, those that passed are matched first, so that a failure
        // stays if in doubt.
        self.cases
            .sort_by_key(|entry| entry.verdict != Verdict::Failed);
        for entry in self.cases.drain(..) {
            earlier.entry(identity(&entry)).or_default().push(entry);
        }

        for latest in &mut cases {
            let Some(known) = earlier.get_mut(&identity(latest)).and_then(Vec::pop) else {
                continue;
            };
            match (known.verdict, latest.verdict) {
                (Verdict::Failed | Verdict::Flaky, Verdict::Passed) => {
                    *latest = Entry {
                        verdict: Verdict::Flaky,
                        ..known
                    }
                }
                (_, Verdict::Skipped) => *latest = known,
                _ => {}
            }
        }

        self.cases = cases
            .into_iter()
            .chain(earlier.into_values().flatten())
            .collect();
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn results(&self) -> TestResults {
        let mut results = TestResults::default();
        for Entry { verdict, case, .. } in &self.cases {
            match verdict {
                Verdict::Passed => results.passed += 1,
                Verdict::Skipped | Verdict::FailedAsExpected => results.skipped += 1,
                Verdict::Failed => results.failed.push(case.clone()),
                Verdict::Flaky => results.flaky.push(case.clone()),
            }
        }
        results
    }
}

/// The report files that one attempt has written.
struct WrittenFiles {
    paths: BTreeSet<PathBuf>,
    /// The last glob that matches none of them.
    unmatched: Option<String>,
}

impl WrittenFiles {
    fn since(
        before: &BTreeMap<PathBuf, Stamp>,
        context: &Context,
        patterns: &[Pattern],
    ) -> Result<WrittenFiles, Failure> {
        let mut paths = BTreeSet::new();
        let mut unmatched = None;
        for pattern in patterns {
            let mut own = stamps(context, std::slice::from_ref(pattern))?;
            own.retain(|path, stamp| before.get(path) != Some(stamp));

            if own.is_empty() {
                unmatched = Some(pattern.text());
            }
            paths.extend(own.into_keys());
        }
        Ok(WrittenFiles { paths, unmatched })
    }
}

/// What makes two entries of different attempts the same test.
fn identity(entry: &Entry) -> (String, String) {
    (entry.suite.clone(), entry.case.name.clone())
}

fn is_within_a_clock_step(stamp: &Stamp) -> bool {
    let changed = Duration::from_nanos(stamp.ctime as u64);
    time::since_epoch().abs_diff(changed) < CLOCK_STEP
}

fn require_any_ran(cases: &[Entry]) -> Result<(), ReportError> {
    if cases.is_empty() {
        return Err(ReportError::NoTests);
    }
    if cases.iter().all(|entry| entry.verdict == Verdict::Skipped) {
        return Err(ReportError::AllSkipped);
    }
    Ok(())
}

/// `start` is when the attempt began, as time since the epoch.
fn read_report(context: &Context, path: &Path, start: Duration) -> Result<Vec<Entry>, Failure> {
    let file = context.shown(path);

    let mut content = Vec::new();
    let mut reader = File::open(path).at("open", path)?.take(MOST_BYTES + 1);
    reader.read_to_end(&mut content).at("read", path)?;
    if content.len() as u64 > MOST_BYTES {
        return Err(ReportError::TooLarge { file }.into());
    }

    // The parser takes very long over some files, such as one with a million attributes in a tag.
    let secrets = context.events.secrets();
    let parsed = context
        .cancel()
        .detach(move || junit::parse(&text::decode(&content).text, &secrets))?;
    let mut report = parsed.map_err(|error| ReportError::NotJunit {
        file,
        error: error.into(),
    })?;

    // A flaky test has passed, so the verdict does not rest on the log.
    if report.is_from_ctest
        && let Err(error) = ctest_log::mark_flaky(context, path, start, &mut report.entries)
    {
        tracing::debug!("ctest's own retries are not known: {error}");
    }
    Ok(report.entries)
}

/// The regular files that the patterns match, by their real paths.
fn stamps(context: &Context, patterns: &[Pattern]) -> Result<BTreeMap<PathBuf, Stamp>, Failure> {
    let dir = context.scope.dir();
    let mut found = BTreeMap::new();
    for pattern in patterns {
        for path in pattern.expand(dir, context.cancel())? {
            // Through any link, since it is the file behind it that is written.
            let Ok(path) = files::canonical(&dir.join(path)) else {
                continue;
            };
            if let Ok(stamp) = Stamp::of(&path)
                && stamp.is_file()
            {
                found.insert(path, stamp);
            }
        }
    }
    Ok(found)
}
