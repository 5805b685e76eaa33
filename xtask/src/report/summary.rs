//! The summary of a run: each gate's outcome and time, the artifacts, and what failed.
//!
//! The summary only gathers. `ending`, `junit` and `github` each write it out in their own way.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use gates_config::plan::Label;
use gates_exec::events::{
    Cause, Compile, Event, Outcome, Requirements, StepKind, TestCase, TestResults, Timed, Warnings,
};

use super::out::Tone;
use super::text;

const MOST_COMPILES: usize = 10;

/// How many failed or flaky tests a remark names.
const MOST_TEST_NAMES: usize = 20;

/// The state of a run, as far as its events have told it.
#[derive(Default)]
pub(super) struct Summary {
    /// When the run started, since 1970.
    started_ms: u64,
    pub(super) rows: Vec<Row>,
    /// The index in `rows` of each label.
    row_indices: HashMap<Arc<Label>, usize>,
    pub(super) artifacts: Vec<Artifact>,
    /// The index in `artifacts` of each path.
    artifact_indices: HashMap<String, usize>,
    pub(super) audits: Vec<Requirements>,
    /// The slowest is first.
    pub(super) slowest_compiles: Vec<Compile>,
    cache: CacheCounts,
    pub(super) cells_left_out: usize,
    /// `None` until the run has finished.
    pub(super) outcome: Option<Outcome>,
    pub(super) ms: u64,
    /// For a failure in CI, the command that repeats it on another machine.
    pub(super) repeat: Option<String>,
}

impl Summary {
    pub(super) fn update(&mut self, timed: &Timed) {
        match &timed.event {
            Event::RunStarted {
                gates,
                cells_left_out,
                ..
            } => {
                *self = Summary::new(gates, timed.time_ms);
                self.cells_left_out = *cells_left_out;
            }
            Event::StepStarted {
                id,
                attempt,
                command,
                ..
            } => {
                if let Some(row) = self.row_mut(&id.label) {
                    row.start_step(command, *attempt);
                }
            }
            Event::StepFinished {
                id,
                outcome: Outcome::Passed | Outcome::Done,
                warnings,
                ..
            } => {
                if let Some(row) = self.row_mut(&id.label) {
                    row.pass_step(*warnings);
                }
            }
            Event::Tests { label, results } => {
                if let Some(row) = self.row_mut(label) {
                    row.add_tests(results);
                }
            }
            Event::GateFinished {
                label,
                outcome,
                ms,
                reason,
                failures,
            } => {
                // A handover is no gate of the plan, and gets a row only when it fails.
                if outcome.is_failure() && !self.row_indices.contains_key(label) {
                    self.add_row(label);
                }

                let ended_ms = timed.time_ms.saturating_sub(self.started_ms);
                if let Some(row) = self.row_mut(label) {
                    row.outcome = *outcome;
                    row.ms = *ms;
                    row.ended_ms = ended_ms;
                    row.reason = reason.clone();
                    row.failures = failures.clone();
                }
            }
            Event::Artifact {
                path, size, sha256, ..
            } => self.add_artifact(Artifact {
                path: path.clone(),
                size: *size,
                sha256: sha256.clone(),
            }),
            Event::ArtifactWithheld { path } => self.remove_artifact(path),
            Event::Compiles { compiles, .. } => self.add_compiles(compiles),
            Event::Audit { requirements, .. } => self.audits.push((**requirements).clone()),
            // Cells may each have a cache of their own, so the counts add up.
            Event::CompilerCache {
                name,
                hits,
                misses,
                uncacheable,
                sent,
            } => {
                self.cache.name.clone_from(name);
                if let Some(sent) = sent {
                    *self.cache.sent.get_or_insert(0) += sent;
                }
                self.cache.hits += hits;
                self.cache.misses += misses;
                self.cache.uncacheable += uncacheable;
            }
            Event::RunFinished {
                outcome,
                ms,
                repeat,
                ..
            } => {
                self.outcome = Some(*outcome);
                self.ms = *ms;
                self.repeat = repeat.clone();
            }
            _ => {}
        }
    }

    /// What the compiler cache did. `None` if it saw no compile.
    pub(super) fn cache(&self) -> Option<&CacheCounts> {
        let cache = &self.cache;

        if cache.hits + cache.misses + cache.uncacheable > 0 {
            Some(cache)
        } else {
            None
        }
    }

    /// The remarks on all gates, in the order of the rows.
    pub(super) fn remarks(&self) -> Vec<Remark> {
        self.rows.iter().flat_map(Row::remarks).collect()
    }

    fn new(labels: &[Arc<Label>], started_ms: u64) -> Summary {
        let mut summary = Summary {
            started_ms,
            ..Summary::default()
        };

        for label in labels {
            summary.add_row(label);
        }
        summary
    }

    fn add_row(&mut self, label: &Arc<Label>) {
        self.row_indices.insert(label.clone(), self.rows.len());
        self.rows.push(Row::new(label.clone()));
    }

    fn row_mut(&mut self, label: &Label) -> Option<&mut Row> {
        let index = *self.row_indices.get(label)?;
        self.rows.get_mut(index)
    }

    /// Two gates may name one file. The later gate has seen it last, so its size and hash count.
    fn add_artifact(&mut self, artifact: Artifact) {
        if let Some(&index) = self.artifact_indices.get(&artifact.path) {
            self.artifacts[index] = artifact;
            return;
        }

        let index = self.artifacts.len();
        self.artifact_indices.insert(artifact.path.clone(), index);
        self.artifacts.push(artifact);
    }

    fn remove_artifact(&mut self, path: &str) {
        self.artifact_indices.clear();
        for artifact in std::mem::take(&mut self.artifacts) {
            if artifact.path != path {
                self.add_artifact(artifact);
            }
        }
    }

    /// `compiles` has the slowest first.
    fn add_compiles(&mut self, compiles: &[Compile]) {
        let slowest = &mut self.slowest_compiles;

        slowest.extend(compiles.iter().take(MOST_COMPILES).cloned());
        slowest.sort_by_key(|compile| Reverse(compile.ms));
        slowest.truncate(MOST_COMPILES);
    }
}

/// The outcome of one gate in one cell.
pub(super) struct Row {
    pub(super) label: Arc<Label>,
    pub(super) outcome: Outcome,
    pub(super) ms: u64,
    /// When the gate ended, from the run's start.
    pub(super) ended_ms: u64,
    pub(super) reason: Option<String>,
    /// The first decided the outcome. Cleanup steps that failed follow it.
    pub(super) failures: Vec<Cause>,
    /// The compilers' warnings in the steps that passed.
    warnings: Warnings,
    /// The steps that passed only on a retry.
    pub(super) retried: Vec<Retry>,
    /// The results of all its steps that have `tests`.
    pub(super) tests: Option<TestResults>,
    /// Set if the step that started last is a retry.
    running_retry: Option<Retry>,
}

impl Row {
    pub(super) fn has_run(&self) -> bool {
        !matches!(self.outcome, Outcome::Skipped | Outcome::NotRun)
    }

    /// The causes that are failures, which a cancel is not.
    pub(super) fn failed_steps(&self) -> impl Iterator<Item = &Cause> {
        let causes = self.failures.iter();
        causes.filter(|cause| cause.outcome.is_failure())
    }

    /// The first line about a failure: whose it is, where in the config, and why.
    pub(super) fn headline(&self, cause: &Cause) -> String {
        let label = &self.label;
        let subject = if cause.phase == StepKind::Cleanup && label.gate != "[cleanup]" {
            format!("the cleanup of {label}")
        } else {
            label.to_string()
        };

        // An error in a template starts with its place, which need not be said twice.
        let place = &cause.place;
        let reason = cause.reason.trim_start_matches(&format!("{place}: "));

        format!("{subject} {} at {place}: {reason}", cause.outcome.words())
    }

    fn new(label: Arc<Label>) -> Row {
        Row {
            label,
            outcome: Outcome::NotRun,
            ms: 0,
            ended_ms: 0,
            reason: None,
            failures: Vec::new(),
            warnings: Warnings::default(),
            retried: Vec::new(),
            tests: None,
            running_retry: None,
        }
    }

    fn start_step(&mut self, command: &str, attempt: u32) {
        self.running_retry = None;

        if attempt > 1 {
            let command = command.to_owned();
            self.running_retry = Some(Retry { command, attempt });
        }
    }

    fn pass_step(&mut self, warnings: Warnings) {
        self.warnings.count += warnings.count;
        self.warnings.are_more |= warnings.are_more;

        if let Some(retry) = &self.running_retry {
            self.retried.push(retry.clone());
        }
    }

    fn add_tests(&mut self, results: &TestResults) {
        let all = self.tests.get_or_insert_default();

        all.passed += results.passed;
        all.skipped += results.skipped;
        all.failed.extend_from_slice(&results.failed);
        all.flaky.extend_from_slice(&results.flaky);
    }

    fn remarks(&self) -> Vec<Remark> {
        let mut remarks = Vec::new();

        if self.warnings.count > 0 {
            remarks.push(self.warning(warning_count(self.warnings)));
        }
        for retry in &self.retried {
            remarks.push(self.warning(retry.to_string()));
        }

        if let Some(tests) = &self.tests {
            remarks.push(self.remark(test_counts(tests)));

            if !tests.failed.is_empty() {
                remarks.push(self.warning(format!("failed: {}", first_names(&tests.failed))));
            }
            if !tests.flaky.is_empty() {
                remarks.push(self.warning(format!("flaky: {}", first_names(&tests.flaky))));
            }
        }
        remarks
    }

    fn remark(&self, text: String) -> Remark {
        Remark {
            label: self.label.clone(),
            text,
            is_warning: false,
        }
    }

    fn warning(&self, text: String) -> Remark {
        Remark {
            is_warning: true,
            ..self.remark(text)
        }
    }
}

/// A second or later attempt at a step.
#[derive(Clone)]
pub(super) struct Retry {
    command: String,
    attempt: u32,
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Retry { command, attempt } = self;
        write!(f, "`{command}` passed only on attempt {attempt}")
    }
}

/// Something that a gate's outcome does not tell: its warnings, its retries or its tests.
pub(super) struct Remark {
    label: Arc<Label>,
    text: String,
    /// A warning is shown under `-q` too.
    pub(super) is_warning: bool,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.text)
    }
}

pub(super) struct Artifact {
    /// From the root.
    pub(super) path: String,
    pub(super) size: u64,
    pub(super) sha256: String,
}

/// What the compiler cache did in the whole run.
#[derive(Default)]
pub(super) struct CacheCounts {
    name: String,
    hits: u64,
    misses: u64,
    uncacheable: u64,
    /// `None` without a cluster.
    sent: Option<u64>,
}

impl fmt::Display for CacheCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}: {} hits, {} misses, {} not cacheable",
            self.name, self.hits, self.misses, self.uncacheable
        )?;

        match self.sent {
            Some(sent) => write!(f, ", {sent} sent to the cluster"),
            None => Ok(()),
        }
    }
}

pub(super) fn tone_of(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Passed | Outcome::Done | Outcome::Cached => Tone::Good,
        Outcome::Skipped | Outcome::NotRun => Tone::Faint,
        Outcome::Cancelled => Tone::Warning,
        Outcome::Failed | Outcome::CouldNotStart | Outcome::TimedOut => Tone::Bad,
    }
}

fn warning_count(warnings: Warnings) -> String {
    let count = text::count(warnings.count, "warning");

    if warnings.are_more {
        format!("{count} or more")
    } else {
        count
    }
}

/// Such as `3 tests passed, 1 failed`.
fn test_counts(tests: &TestResults) -> String {
    let mut counts = format!("{} passed", text::count(tests.passed, "test"));

    if !tests.failed.is_empty() {
        counts += &format!(", {} failed", tests.failed.len());
    }
    if !tests.flaky.is_empty() {
        counts += &format!(", {} flaky", tests.flaky.len());
    }
    if tests.skipped > 0 {
        counts += &format!(", {} skipped", tests.skipped);
    }
    counts
}

fn first_names(cases: &[TestCase]) -> String {
    let first = cases.iter().take(MOST_TEST_NAMES);
    let names: Vec<&str> = first.map(|case| case.name.as_str()).collect();

    match cases.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
