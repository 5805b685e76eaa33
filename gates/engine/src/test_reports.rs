//! `tests`: the JUnit files that a step writes, over all its attempts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::junit::{self, Entry, Verdict};
use gates_config::Templated;
use gates_exec::events::{TestCase, TestResults};
use gates_exec::step::{Context, Failure};
use gates_host::files::{self, At};
use gates_host::glob::Pattern;
use gates_host::stamp::Stamp;
use gates_host::time;

/// File times move in steps of up to this much.
const CLOCK_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct TestReports {
    cases: Vec<Entry>,
}

impl TestReports {
    /// Makes one attempt. It passes only if `work` does, and the files that it has written say so too.
    pub fn around<T>(
        &mut self,
        context: &Context,
        globs: &Templated,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let patterns = context.scope.patterns(globs)?;
        let before = stamps(context, &patterns)?;
        let age =
            |stamp: &Stamp| time::since_epoch().abs_diff(Duration::from_nanos(stamp.ctime as u64));

        // A file that is written again within one step of the clock would keep its stamp.
        if before.values().any(|stamp| age(stamp) < CLOCK_STEP) {
            context.cancel().sleep(CLOCK_STEP)?;
        }

        let result = work();
        context.cancel().check()?;
        let verdict = self.read_new_files(context, &patterns, &before);
        let report = result?;
        verdict.map(|()| report)
    }

    fn read_new_files(
        &mut self,
        context: &Context,
        patterns: &[Pattern],
        before: &BTreeMap<PathBuf, Stamp>,
    ) -> Result<(), Failure> {
        let mut written = BTreeMap::new();
        let mut unmatched = None;
        for pattern in patterns {
            let mut own = stamps(context, std::slice::from_ref(pattern))?;
            own.retain(|path, stamp| before.get(path) != Some(stamp));
            if own.is_empty() {
                unmatched = Some(pattern.text());
            }

            written.append(&mut own);
        }

        let mut cases = Vec::new();
        let mut unreadable = None;
        for path in written.keys() {
            match read_report(context, path) {
                Ok(own) => cases.extend(own),
                Err(failure) => unreadable = unreadable.or(Some(failure)),
            }
        }

        let has_none = cases.is_empty();
        let has_run_any = cases.iter().any(|entry| entry.verdict != Verdict::Skipped);

        // Before any error is returned, so that a retry does not forget the tests that have failed.
        self.add_attempt(cases);
        if let Some(glob) = unmatched {
            let earlier = if before.is_empty() {
                ""
            } else {
                "; those of earlier runs do not count"
            };
            return Err(Failure::Error(format!(
                "no test ran: the step wrote no file that matches `{glob}`{earlier}"
            )));
        }

        if let Some(failure) = unreadable {
            return Err(failure);
        }

        let results = self.results();
        for TestCase { name, message, .. } in &results.failed {
            context.note_failed_part(&format!("{name} failed\n{message}"));
        }

        if !results.failed.is_empty() {
            return Err(Failure::Error(
                "its command passed, but its JUnit files name tests that failed".to_owned(),
            ));
        }

        if !has_run_any {
            let why = if has_none {
                "its JUnit files name none"
            } else {
                "all were skipped"
            };
            return Err(Failure::Error(format!("no test ran: {why}")));
        }
        Ok(())
    }

    /// A retry may run only the tests that failed. One that it leaves out or skips has still failed.
    fn add_attempt(&mut self, mut cases: Vec<Entry>) {
        let identity = |entry: &Entry| (entry.suite.clone(), entry.case.name.clone());
        let mut earlier: BTreeMap<_, Vec<Entry>> = BTreeMap::new();

        // Of several with one name, those that passed are matched first, so that a failure stays if in doubt.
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
                Verdict::Skipped => results.skipped += 1,
                Verdict::Failed => results.failed.push(case.clone()),
                Verdict::Flaky => results.flaky.push(case.clone()),
            }
        }
        results
    }
}

fn read_report(context: &Context, path: &Path) -> Result<Vec<Entry>, Failure> {
    let bytes = std::fs::read(path).at("read", path)?;
    let parsed = junit::parse(
        &encoding_rs::UTF_8.decode(&bytes).0,
        &context.events.secrets(),
    );
    parsed.map_err(|error| {
        Failure::Error(format!("{} is no JUnit file: {error}", context.shown(path)))
    })
}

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
