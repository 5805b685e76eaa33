//! `tests`: the JUnit files that a step writes, over all its attempts.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use super::junit::{self, Verdict};
use crate::config::Templated;
use crate::events::{TestCase, TestResults};
use crate::host::files::{self, At};
use crate::host::stamp::Stamp;
use crate::host::time;
use crate::step::{Context, Failure};

/// File times move in steps of up to this much.
const CLOCK_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct TestReports {
    cases: Vec<(Verdict, TestCase)>,
}

impl TestReports {
    /// Makes one attempt. It passes only if `work` does, and the files that it has written say so too.
    pub fn around<T>(
        &mut self,
        context: &Context,
        globs: &Templated,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let before = stamps(context, globs)?;
        let age = |stamp: &Stamp| time::since_epoch().abs_diff(Duration::from_nanos(stamp.ctime as u64));
        if before.values().any(|stamp| age(stamp) < CLOCK_STEP) {
            context.cancel().sleep(CLOCK_STEP)?;
        }
        let result = work();
        context.cancel().check()?;
        let verdict = self.read_new_files(context, globs, &before);
        let report = result?;
        verdict.map(|()| report)
    }

    fn read_new_files(
        &mut self,
        context: &Context,
        globs: &Templated,
        before: &BTreeMap<PathBuf, Stamp>,
    ) -> Result<(), Failure> {
        let mut written = stamps(context, globs)?;
        written.retain(|path, stamp| before.get(path) != Some(stamp));
        if written.is_empty() {
            let earlier = if before.is_empty() { "" } else { "; those of earlier runs do not count" };
            let globs = context.scope.texts(globs)?.join("`, `");
            return Err(Failure::Error(format!("no test ran: the step wrote no file that matches `{globs}`{earlier}")));
        }
        let mut cases = Vec::new();
        for path in written.keys() {
            let bytes = std::fs::read(path).at("read", path)?;
            let parsed = junit::parse(&encoding_rs::UTF_8.decode(&bytes).0, &context.events.secrets());
            cases.extend(
                parsed.map_err(|error| Failure::Error(format!("{} is no JUnit file: {error}", context.shown(path))))?,
            );
        }
        self.add_attempt(cases);
        let results = self.results();
        for TestCase { name, message, .. } in &results.failed {
            context.note_failed_part(&format!("{name} failed\n{message}"));
        }
        if !results.failed.is_empty() {
            return Err(Failure::Error("its command passed, but its JUnit files name tests that failed".to_owned()));
        }
        if results.passed == 0 && results.flaky.is_empty() {
            let why = if results.skipped > 0 { "all were skipped" } else { "its JUnit files name none" };
            return Err(Failure::Error(format!("no test ran: {why}")));
        }
        Ok(())
    }

    /// A retry may run only the tests that failed. One that it leaves out or skips has still failed.
    fn add_attempt(&mut self, mut cases: Vec<(Verdict, TestCase)>) {
        let mut earlier: HashMap<String, Vec<(Verdict, TestCase)>> = HashMap::new();
        for (verdict, case) in self.cases.drain(..) {
            earlier.entry(case.name.clone()).or_default().push((verdict, case));
        }
        for latest in &mut cases {
            match (earlier.get_mut(&latest.1.name).and_then(Vec::pop), latest.0) {
                (Some((Verdict::Failed | Verdict::Flaky, failure)), Verdict::Passed) => {
                    *latest = (Verdict::Flaky, failure)
                }
                (Some(known), Verdict::Skipped) => *latest = known,
                _ => {}
            }
        }
        self.cases = cases.into_iter().chain(earlier.into_values().flatten()).collect();
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn results(&self) -> TestResults {
        let mut results = TestResults::default();
        for (verdict, case) in &self.cases {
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

fn stamps(context: &Context, globs: &Templated) -> Result<BTreeMap<PathBuf, Stamp>, Failure> {
    let dir = context.scope.dir();
    let mut found = BTreeMap::new();
    for pattern in context.scope.patterns(globs)? {
        for path in pattern.expand(dir, context.cancel())? {
            // Through any link, since it is the file behind it that is written.
            let Ok(path) = files::canonical(&dir.join(path)) else { continue };
            if let Ok(stamp) = Stamp::of(&path)
                && stamp.is_file()
            {
                found.insert(path, stamp);
            }
        }
    }
    Ok(found)
}
