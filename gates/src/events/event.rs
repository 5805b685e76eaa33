//! Everything that a run reports. `--format json` prints these, so their names are a public format.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::plan::Label;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    CouldNotStart,
    TimedOut,
    Cancelled,
    /// Ruled out by a condition or a flag.
    Skipped,
    /// Its earlier result still holds.
    Cached,
    /// The run failed or was cancelled before its turn.
    NotRun,
}

impl Outcome {
    /// Whether what comes after may go on.
    pub fn is_ok(self) -> bool {
        matches!(self, Outcome::Passed | Outcome::Skipped | Outcome::Cached)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Outcome::Failed | Outcome::CouldNotStart | Outcome::TimedOut)
    }

    pub fn words(self) -> &'static str {
        match self {
            Outcome::Passed => "passed",
            Outcome::Failed => "failed",
            Outcome::CouldNotStart => "could not start",
            Outcome::TimedOut => "timed out",
            Outcome::Cancelled => "cancelled",
            Outcome::Skipped => "skipped",
            Outcome::Cached => "cached",
            Outcome::NotRun => "not run",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    Step,
    BeforeRetry,
    Cleanup,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// One attempt at a step, numbered from 1 within its gate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct StepId {
    #[serde(flatten)]
    pub label: Arc<Label>,
    pub step: u32,
}

/// What went wrong in a gate.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Cause {
    pub outcome: Outcome,
    pub phase: StepKind,
    /// Empty when the gate failed outside any step.
    pub command: String,
    /// `file:line` in the config.
    pub place: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    pub last_lines: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Event {
    RunStarted {
        version: u32,
        run: String,
        root: String,
        gates: Vec<Arc<Label>>,
        side_by_side: bool,
    },
    GateStarted {
        #[serde(flatten)]
        label: Arc<Label>,
        reason: String,
    },
    StepStarted {
        #[serde(flatten)]
        id: StepId,
        phase: StepKind,
        attempt: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        command: String,
    },
    /// Bytes, already masked, cut anywhere.
    Output {
        #[serde(flatten)]
        id: StepId,
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    StepFinished {
        #[serde(flatten)]
        id: StepId,
        outcome: Outcome,
        ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    StepSkipped {
        #[serde(flatten)]
        label: Arc<Label>,
        phase: StepKind,
        command: String,
        reason: String,
    },
    /// How far long work has come, in bytes.
    Progress {
        what: String,
        done: u64,
        total: u64,
    },
    /// Something that a check found in a file.
    Finding {
        #[serde(flatten)]
        label: Arc<Label>,
        /// The id of the hook.
        check: String,
        /// From the root.
        file: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<usize>,
        message: String,
    },
    Artifact {
        #[serde(flatten)]
        label: Arc<Label>,
        path: String,
        size: u64,
        sha256: String,
    },
    /// What the compiler cache did in this run.
    CompilerCache {
        name: &'static str,
        hits: u64,
        misses: u64,
        uncacheable: u64,
    },
    GateFinished {
        #[serde(flatten)]
        label: Arc<Label>,
        outcome: Outcome,
        ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// The first is what decided the outcome; failed cleanup steps follow.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        failures: Vec<Cause>,
    },
    Notice {
        level: Level,
        message: String,
    },
    RunFinished {
        outcome: Outcome,
        exit_code: u8,
        ms: u64,
        #[serde(serialize_with = "lossy")]
        logs: PathBuf,
    },
}

fn lossy<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&crate::host::files::slashed(path))
}

impl Event {
    /// The texts that a value could have got into.
    pub(super) fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Event::RunStarted { .. }
            | Event::CompilerCache { .. }
            | Event::Output { .. }
            | Event::RunFinished { .. } => Vec::new(),
            Event::GateStarted { reason, .. } => vec![reason],
            Event::StepStarted { name, command, .. } => name.iter_mut().chain([command]).collect(),
            Event::StepFinished { reason, .. } => reason.iter_mut().collect(),
            Event::StepSkipped { command, reason, .. } => vec![command, reason],
            Event::Progress { what, .. } => vec![what],
            Event::Finding { file, message, .. } => vec![file, message],
            Event::Artifact { path, .. } => vec![path],
            Event::GateFinished { reason, failures, .. } => reason
                .iter_mut()
                .chain(failures.iter_mut().flat_map(|cause| [&mut cause.command, &mut cause.reason]))
                .collect(),
            Event::Notice { message, .. } => vec![message],
        }
    }
}
