//! What a run came to: each gate's outcome and time, the artifacts, and what failed.

use std::collections::HashMap;
use std::sync::Arc;

use gates_config::plan::Label;
use gates_exec::events::{
    Cause, Compile, Event, Outcome, Requirements, StepKind, TestCase, TestResults, Timed, Warnings,
};

use super::out::Tone;
use super::text;

const SLOWEST_COMPILES: usize = 10;

pub struct Row {
    pub label: Arc<Label>,
    pub outcome: Outcome,
    pub ms: u64,
    /// From the run's start.
    pub ended_ms: u64,
    pub reason: Option<String>,
    pub failures: Vec<Cause>,
    /// Of the steps that passed.
    warnings: Warnings,
    /// A sentence for each step that passed only on a retry.
    pub retried: Vec<String>,
    /// Of all its steps that have `tests`.
    pub tests: Option<TestResults>,
    /// The command and the attempt of the step that started last.
    latest_step: (String, u32),
}

pub struct Remark {
    pub label: Arc<Label>,
    pub text: String,
    /// Shown under `-q` too.
    pub is_warning: bool,
}

pub struct Artifact {
    pub path: String,
    pub size: u64,
    pub sha256: String,
}

#[derive(Default)]
pub struct Summary {
    /// Since 1970.
    started_ms: u64,
    pub rows: Vec<Row>,
    /// Where each gate's row is.
    row_of: HashMap<Arc<Label>, usize>,
    pub artifacts: Vec<Artifact>,
    /// Where each path's artifact is. Two gates may name one file, and the later one has seen it last.
    artifact_at: HashMap<String, usize>,
    pub audits: Vec<Requirements>,
    /// The slowest first.
    pub slowest_compiles: Vec<Compile>,
    /// What the compiler cache did, in words.
    pub cache: Option<String>,
    /// Hits, misses, and those that it could not cache.
    compiles: [u64; 3],
    pub outcome: Option<Outcome>,
    pub ms: u64,
    pub repeat: Option<String>,
}

pub fn tone_of(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Passed | Outcome::Cached => Tone::Good,
        Outcome::Skipped | Outcome::NotRun => Tone::Faint,
        Outcome::Cancelled => Tone::Warning,
        Outcome::Failed | Outcome::CouldNotStart | Outcome::TimedOut => Tone::Bad,
    }
}

/// The first line about a failure: whose it is, where in the config, and why.
pub fn headline(label: &Label, cause: &Cause) -> String {
    let whose = if cause.phase == StepKind::Cleanup && label.gate != "[cleanup]" {
        "the cleanup of "
    } else {
        ""
    };
    format!(
        "{whose}{label} {} at {}: {}",
        cause.outcome.words(),
        cause.place,
        cause
            .reason
            .trim_start_matches(&format!("{}: ", cause.place))
    )
}

impl Row {
    fn new(label: &Arc<Label>) -> Row {
        Row {
            label: label.clone(),
            outcome: Outcome::NotRun,
            ms: 0,
            ended_ms: 0,
            reason: None,
            failures: Vec::new(),
            warnings: Warnings::default(),
            retried: Vec::new(),
            tests: None,
            latest_step: Default::default(),
        }
    }

    pub fn has_run(&self) -> bool {
        !matches!(self.outcome, Outcome::Skipped | Outcome::NotRun)
    }
}

impl Summary {
    pub fn update(&mut self, timed: &Timed) {
        match &timed.event {
            Event::RunStarted { gates, .. } => {
                *self = Summary {
                    started_ms: timed.time_ms,
                    rows: gates.iter().map(Row::new).collect(),
                    row_of: gates.iter().cloned().zip(0..).collect(),
                    ..Summary::default()
                };
            }
            Event::StepStarted {
                id,
                attempt,
                command,
                ..
            } => {
                if let Some(row) = self.row_mut(&id.label) {
                    row.latest_step = (command.clone(), *attempt);
                }
            }
            Event::StepFinished {
                id,
                outcome: Outcome::Passed,
                warnings,
                ..
            } => {
                let Some(row) = self.row_mut(&id.label) else {
                    return;
                };

                row.warnings.count += warnings.count;
                row.warnings.are_more |= warnings.are_more;
                if let (command, attempt @ 2..) = &row.latest_step {
                    row.retried
                        .push(format!("`{command}` passed only on attempt {attempt}"));
                }
            }
            Event::GateFinished {
                label,
                outcome,
                ms,
                reason,
                failures,
            } => {
                // A handover has a row only when it fails.
                if outcome.is_failure() && !self.row_of.contains_key(label) {
                    self.row_of.insert(label.clone(), self.rows.len());
                    self.rows.push(Row::new(label));
                }

                let ended_ms = timed.time_ms.saturating_sub(self.started_ms);
                let Some(row) = self.row_mut(label) else {
                    return;
                };

                (row.outcome, row.ms, row.ended_ms) = (*outcome, *ms, ended_ms);
                (row.reason, row.failures) = (reason.clone(), failures.clone());
            }
            Event::Tests { label, results } => {
                let Some(row) = self.row_mut(label) else {
                    return;
                };

                let all = row.tests.get_or_insert_default();
                all.passed += results.passed;
                all.skipped += results.skipped;
                all.failed.extend_from_slice(&results.failed);
                all.flaky.extend_from_slice(&results.flaky);
            }
            Event::Artifact {
                path, size, sha256, ..
            } => {
                let artifact = Artifact {
                    path: path.clone(),
                    size: *size,
                    sha256: sha256.clone(),
                };
                match self.artifact_at.get(path) {
                    Some(&index) => self.artifacts[index] = artifact,
                    None => {
                        self.artifact_at.insert(path.clone(), self.artifacts.len());
                        self.artifacts.push(artifact);
                    }
                }
            }
            Event::Compiles { compiles, .. } => {
                self.slowest_compiles
                    .extend(compiles.iter().take(SLOWEST_COMPILES).cloned());
                self.slowest_compiles
                    .sort_by_key(|compile| std::cmp::Reverse(compile.ms));
                self.slowest_compiles.truncate(SLOWEST_COMPILES);
            }
            Event::Audit { requirements, .. } => self.audits.push((**requirements).clone()),
            Event::CompilerCache {
                name,
                hits,
                misses,
                uncacheable,
            } => {
                // Cells may each have a cache of their own.
                let [all_hits, all_misses, all_uncacheable] = &mut self.compiles;
                *all_hits += hits;
                *all_misses += misses;
                *all_uncacheable += uncacheable;
                if let [hits, misses, uncacheable] = self.compiles
                    && hits + misses + uncacheable > 0
                {
                    self.cache = Some(format!(
                        "{name}: {hits} hits, {misses} misses, {uncacheable} not cacheable"
                    ));
                }
            }
            Event::RunFinished {
                outcome,
                ms,
                repeat,
                ..
            } => {
                (self.outcome, self.ms, self.repeat) = (Some(*outcome), *ms, repeat.clone());
            }
            _ => {}
        }
    }

    fn row_mut(&mut self, label: &Label) -> Option<&mut Row> {
        self.rows.get_mut(*self.row_of.get(label)?)
    }

    /// What an outcome does not tell: warnings, retries and tests.
    pub fn remarks(&self) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for row in &self.rows {
            let mut add = |text: String, is_warning| {
                remarks.push(Remark {
                    label: row.label.clone(),
                    text,
                    is_warning,
                })
            };

            if row.warnings.count > 0 {
                add(
                    text::count(row.warnings.count, "warning")
                        + if row.warnings.are_more {
                            " or more"
                        } else {
                            ""
                        },
                    true,
                );
            }

            for retried in &row.retried {
                add(retried.clone(), true);
            }

            let Some(TestResults {
                passed,
                skipped,
                failed,
                flaky,
            }) = &row.tests
            else {
                continue;
            };

            let mut counts = format!("{} passed", text::count(*passed, "test"));
            for (count, word) in [
                (failed.len(), "failed"),
                (flaky.len(), "flaky"),
                (*skipped, "skipped"),
            ] {
                if count > 0 {
                    counts += &format!(", {count} {word}");
                }
            }

            add(counts, false);
            for (cases, word) in [(failed, "failed"), (flaky, "flaky")] {
                if !cases.is_empty() {
                    add(format!("{word}: {}", first_names(cases)), true);
                }
            }
        }
        remarks
    }
}

fn first_names(cases: &[TestCase]) -> String {
    const MOST: usize = 20;
    let names = Vec::from_iter(cases.iter().take(MOST).map(|case| case.name.as_str())).join(", ");
    if cases.len() > MOST {
        format!("{names} and {} more", cases.len() - MOST)
    } else {
        names
    }
}
