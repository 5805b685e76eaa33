//! Everything that a run reports. `--format json` prints the events, so their names are a public
//! format.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gates_config::plan::{Label, Plan};
use gates_host::files;
use gates_host::process::RunId;
use serde::{Deserialize, Serialize, Serializer};

use super::audit::Requirements;
use super::test_results::TestResults;
use super::values::{Cause, Compile, Excerpt, Level, Outcome, StepId, StepKind, Warnings, Work};

/// The version of the JSON format, which the first event carries.
const FORMAT_VERSION: u32 = 1;

/// An event, and when it happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Timed<E = Event> {
    #[serde(flatten)]
    pub event: E,
    /// In milliseconds since 1970.
    pub time_ms: u64,
}

/// Something that has happened in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    tag = "event",
    rename_all = "kebab-case",
    rename_all_fields = "kebab-case"
)]
pub enum Event {
    RunStarted {
        version: u32,
        run: String,
        root: String,
        gates: Vec<Arc<Label>>,
        side_by_side: bool,
        /// How many cells `[matrix] local` leaves out.
        cells_left_out: usize,
    },
    GateStarted {
        #[serde(flatten)]
        label: Arc<Label>,
        reason: String,
    },
    /// The value of `jobs` in a gate that reads it.
    Jobs {
        #[serde(flatten)]
        label: Arc<Label>,
        jobs: usize,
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
        /// The step has the terminal until it ends.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        interactive: bool,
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
        #[serde(skip_serializing_if = "Option::is_none")]
        excerpt: Option<Box<Excerpt>>,
        #[serde(flatten)]
        warnings: Warnings,
        /// In bytes, of the programs that the step started.
        #[serde(skip_serializing_if = "Option::is_none")]
        peak_memory: Option<u64>,
    },
    StepSkipped {
        #[serde(flatten)]
        label: Arc<Label>,
        phase: StepKind,
        command: String,
        reason: String,
    },
    /// A hook starts that may ask on the terminal.
    TerminalLent {
        #[serde(flatten)]
        label: Arc<Label>,
        to: String,
    },
    TerminalReturned {
        #[serde(flatten)]
        label: Arc<Label>,
    },
    /// Work of the runner's own has ended, after `ms`.
    Span {
        #[serde(flatten)]
        label: Option<Arc<Label>>,
        work: Work,
        ms: u64,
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
        /// The file's path, from the root.
        file: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        line: Option<usize>,
        message: String,
    },
    /// The compiles of a gate whose steps have ended, slowest first.
    Compiles {
        #[serde(flatten)]
        label: Arc<Label>,
        compiles: Vec<Compile>,
    },
    /// The results of a step with `tests`, after its last attempt.
    Tests {
        #[serde(flatten)]
        label: Arc<Label>,
        #[serde(flatten)]
        results: TestResults,
    },
    Artifact {
        #[serde(flatten)]
        label: Arc<Label>,
        path: String,
        size: u64,
        sha256: String,
    },
    /// Takes back an `Artifact`.
    ArtifactWithheld {
        path: String,
    },
    Audit {
        #[serde(flatten)]
        label: Arc<Label>,
        #[serde(flatten)]
        requirements: Box<Requirements>,
    },
    /// What the compiler cache did in this run.
    CompilerCache {
        name: String,
        hits: u64,
        misses: u64,
        uncacheable: u64,
        /// The jobs that a cluster has run. One compile of nvcc's is several.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sent: Option<u64>,
    },
    GateFinished {
        #[serde(flatten)]
        label: Arc<Label>,
        outcome: Outcome,
        ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// The first failure decided the outcome; failed cleanup steps follow.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        failures: Vec<Cause>,
    },
    Notice {
        level: Level,
        message: String,
    },
    /// The run ends without an outcome, and nothing that it has reported counts. Another follows.
    RunAbandoned,
    RunFinished {
        outcome: Outcome,
        exit_code: u8,
        ms: u64,
        #[serde(serialize_with = "serialize_slashed")]
        logs: PathBuf,
        /// For a failure in CI: the command that repeats it on another machine.
        #[serde(skip_serializing_if = "Option::is_none")]
        repeat: Option<String>,
    },
}

fn serialize_slashed<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&files::slashed(path))
}

impl Event {
    /// The first event of a run.
    pub fn run_started(run: RunId, plan: &Plan, side_by_side: bool) -> Event {
        let mut jobs = Vec::new();
        for (index, job) in plan.jobs.iter().enumerate() {
            for (_, remote) in plan.remote_jobs(index) {
                jobs.push((&remote.label, job.turn));
            }
            if job.is_selected() && !job.is_elsewhere() {
                jobs.push((&job.label, job.turn));
            }
        }
        for in_cell in jobs.chunk_by_mut(|(label, _), (next, _)| label.cell == next.cell) {
            in_cell.sort_by_key(|&(_, turn)| turn);
        }

        Event::RunStarted {
            version: FORMAT_VERSION,
            run: run.to_string(),
            root: files::slashed(plan.scope.root()),
            gates: jobs.iter().map(|&(label, _)| label.clone()).collect(),
            side_by_side,
            cells_left_out: plan.cells_left_out,
        }
    }

    /// The `GateFinished` of a gate that never started.
    pub fn gate_not_started(
        label: &Arc<Label>,
        outcome: Outcome,
        reason: impl fmt::Display,
    ) -> Event {
        Event::GateFinished {
            label: label.clone(),
            outcome,
            ms: 0,
            reason: Some(reason.to_string()),
            failures: Vec::new(),
        }
    }

    /// The job that the event is about.
    pub fn label_mut(&mut self) -> Option<&mut Arc<Label>> {
        match self {
            Event::StepStarted { id, .. }
            | Event::Output { id, .. }
            | Event::StepFinished { id, .. } => Some(&mut id.label),
            Event::GateStarted { label, .. }
            | Event::Jobs { label, .. }
            | Event::StepSkipped { label, .. }
            | Event::TerminalLent { label, .. }
            | Event::TerminalReturned { label }
            | Event::Finding { label, .. }
            | Event::Compiles { label, .. }
            | Event::Tests { label, .. }
            | Event::Artifact { label, .. }
            | Event::Audit { label, .. }
            | Event::GateFinished { label, .. } => Some(label),
            Event::Span { label, .. } => label.as_mut(),
            Event::RunStarted { .. }
            | Event::Progress { .. }
            | Event::ArtifactWithheld { .. }
            | Event::CompilerCache { .. }
            | Event::Notice { .. }
            | Event::RunAbandoned
            | Event::RunFinished { .. } => None,
        }
    }

    /// The event's excerpts, of which JSON has only the lines.
    pub fn excerpts_mut(&mut self) -> Vec<&mut Excerpt> {
        match self {
            Event::StepFinished { excerpt, .. } => Vec::from_iter(excerpt.as_deref_mut()),
            Event::GateFinished { failures, .. } => {
                Vec::from_iter(failures.iter_mut().map(|cause| &mut *cause.excerpt))
            }
            _ => Vec::new(),
        }
    }

    /// The texts that may hold a secret, which the queue masks.
    pub(super) fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Event::RunStarted { .. }
            | Event::RunAbandoned
            | Event::Jobs { .. }
            | Event::TerminalReturned { .. }
            | Event::Span { .. }
            | Event::CompilerCache { .. }
            | Event::Output { .. } => Vec::new(),
            Event::RunFinished { repeat, .. } => repeat.iter_mut().collect(),
            Event::GateStarted { reason, .. } => vec![reason],
            Event::StepStarted { name, command, .. } => name.iter_mut().chain([command]).collect(),
            // Without its colours, output may spell a secret that it did not before.
            Event::StepFinished {
                reason, excerpt, ..
            } => reason
                .iter_mut()
                .chain(excerpt.iter_mut().flat_map(|excerpt| &mut excerpt.lines))
                .collect(),
            Event::StepSkipped {
                command, reason, ..
            } => vec![command, reason],
            Event::TerminalLent { to, .. } => vec![to],
            Event::Progress { what, .. } => vec![what],
            Event::Finding { file, message, .. } => vec![file, message],
            // The reader of JUnit files masks these, since it must do so before it shortens them.
            Event::Tests { .. } => Vec::new(),
            Event::Compiles { compiles, .. } => compiles
                .iter_mut()
                .map(|compile| &mut compile.output)
                .collect(),
            Event::Artifact { path, .. } | Event::ArtifactWithheld { path } => vec![path],
            Event::Audit { requirements, .. } => requirements.texts(),
            Event::GateFinished {
                reason, failures, ..
            } => reason
                .iter_mut()
                .chain(failures.iter_mut().flat_map(Cause::texts))
                .collect(),
            Event::Notice { message, .. } => vec![message],
        }
    }
}
