//! One gate's part in a run, and why it runs or not.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::eval::FalseCondition;
use crate::model::{Cell, GateId, GpuCount};

/// One gate in one cell.
pub struct Job {
    pub gate: GateId,
    pub label: Arc<Label>,
    /// `None` for a gate that runs once.
    pub cell: Option<Arc<Cell>>,
    /// The cell of the matrix with whose jobs it shares the checkout. That is `cell`, or one of those
    /// that a wide cell stands for.
    pub checkout_cell: Option<Arc<Cell>>,
    /// As `label`, with just that part of the cell which the gate can depend on. Jobs that agree in
    /// this may have the same key, and then share one result.
    pub result_label: Arc<Label>,
    /// The indices of the jobs that must pass first, less those that they need in turn.
    /// `Plan::walk_needs` visits them all.
    pub needs: Vec<usize>,
    /// A job waits for those of earlier turns to end, whether it needs them or not. The names
    /// on the command line take their turns in the order typed.
    pub turn: usize,
    pub decision: Decision,
    /// The command line names its gate, or names none and the gate is a default one.
    pub is_requested: bool,
    /// Each GPU lease that the job is sure to ask for.
    pub gpus: Vec<GpuCount>,
    pub steps: Vec<StepPreview>,
    pub cleanup: Vec<StepPreview>,
}

impl Job {
    /// Whether the job will run, unless a condition that only the run can answer rules it out.
    pub fn runs(&self) -> bool {
        matches!(self.decision, Decision::Run { .. })
    }

    /// Whether the job runs on another host, and not here.
    pub fn is_elsewhere(&self) -> bool {
        matches!(self.decision, Decision::Elsewhere(_))
    }

    pub fn runs_anywhere(&self) -> bool {
        self.runs() || self.is_elsewhere()
    }

    /// Why the first step is skipped, if all are.
    pub fn why_no_step_runs(&self) -> Option<&str> {
        if self.steps.iter().any(|step| step.skipped.is_none()) {
            return None;
        }
        self.steps.first()?.skipped.as_deref()
    }

    /// Whether the user has asked for the job, and it has something to do.
    pub fn is_requested_work(&self) -> bool {
        self.is_requested && self.runs_anywhere() && self.why_no_step_runs().is_none()
    }

    /// Whether the job is part of this run, even if it is skipped.
    pub fn is_selected(&self) -> bool {
        !matches!(self.decision, Decision::Unselected(_))
    }

    /// Whether `other` must have ended before this job starts. Cells do not wait for each other.
    pub fn follows(&self, other: &Job) -> bool {
        other.turn < self.turn && !self.is_apart_from(other)
    }

    /// Whether the two are in cells that have nothing to do with each other.
    pub fn is_apart_from(&self, other: &Job) -> bool {
        match (&self.cell, &other.cell) {
            (Some(own), Some(other)) => own.is_apart_from(other),
            _ => false,
        }
    }

    /// Whether the job is one of a `[[gate]]`, and not `[setup]` or `[cleanup]`.
    pub fn is_gate(&self) -> bool {
        matches!(self.gate, GateId::Gate(_))
    }

    /// Whether the request keeps the job from running here, so that its outputs may be stale.
    pub fn is_left_out(&self) -> bool {
        matches!(
            self.decision,
            Decision::Unselected(_)
                | Decision::Elsewhere(_)
                | Decision::Skip(SkipReason::Flag | SkipReason::NeedsAllCells)
        )
    }
}

/// How reports name a job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    pub gate: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cell: Option<String>,
    /// Only in the reports of the run that has sent the job there. No plan's own job has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Label {
    /// For work outside the cells, on this machine.
    pub fn of(gate: &str) -> Label {
        Label {
            gate: gate.to_owned(),
            cell: None,
            host: None,
        }
    }

    /// The label less its cell.
    pub fn name(&self) -> String {
        match &self.host {
            Some(host) => format!("{} on {host}", self.gate),
            None => self.gate.clone(),
        }
    }
}

/// This text is also the job's id in keys and in the names of stored files, so its form is fixed.
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.gate)?;
        if let Some(cell) = &self.cell {
            write!(f, " ({cell})")?;
        }
        if let Some(host) = &self.host {
            write!(f, " on {host}")?;
        }
        Ok(())
    }
}

/// What one step, or one item of it, would do.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct StepPreview {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub command: String,
    /// Why the step would be skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// A condition that only the run can answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_if: Option<String>,
}

/// Whether a job runs. Its `Display` gives the reason.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Run {
        reason: RunReason,
        /// A condition that only the run can answer.
        only_if: Option<String>,
    },
    /// It runs on the host with this name, which also judges its condition.
    Elsewhere(String),
    /// Selected, but ruled out.
    Skip(SkipReason),
    /// Not part of this run.
    Unselected(UnselectedReason),
}

/// Why a job runs.
#[derive(Clone, Debug, PartialEq)]
pub enum RunReason {
    /// `[setup]` and `[cleanup]`.
    Always,
    Default,
    Named,
    NeededBy(String),
}

/// Why a selected job does not run.
#[derive(Clone, Debug, PartialEq)]
pub enum SkipReason {
    /// `--skip`.
    Flag,
    OtherSystem(String),
    /// For a `once` gate, where `[matrix] local` leaves cells out.
    NeedsAllCells,
    Condition(FalseCondition),
}

/// Why a job is not part of the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnselectedReason {
    /// `--only`.
    Flag,
    NotDefault,
    NotNeeded,
    OutsideCells,
    OnlyChecks,
    /// For `[setup]` and `[cleanup]`.
    OnlyTasks,
    /// For `[setup]` and `[cleanup]`.
    NoGateHere,
    Task,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Decision::Run {
                reason,
                only_if: None,
            } => reason.fmt(f),
            Decision::Run {
                reason,
                only_if: Some(condition),
            } => write!(f, "{reason}, if `{condition}`"),
            Decision::Elsewhere(host) => write!(f, "on {host}"),
            Decision::Skip(reason) => reason.fmt(f),
            Decision::Unselected(reason) => reason.fmt(f),
        }
    }
}

impl fmt::Display for RunReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            RunReason::Always => f.write_str("part of every run"),
            RunReason::Default => f.write_str("a default gate"),
            RunReason::Named => f.write_str("named"),
            RunReason::NeededBy(gate) => write!(f, "needed by {gate}"),
        }
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            SkipReason::Flag => f.write_str("left out by --skip"),
            SkipReason::OtherSystem(system) => write!(f, "this cell is for {system}"),
            SkipReason::NeedsAllCells => {
                f.write_str("it needs all cells; name it, or give --all-cells")
            }
            SkipReason::Condition(condition) => condition.fmt(f),
        }
    }
}

impl fmt::Display for UnselectedReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            UnselectedReason::Flag => "left out by --only",
            UnselectedReason::NotDefault => "not a default gate",
            UnselectedReason::NotNeeded => "neither named nor needed",
            UnselectedReason::OutsideCells => "under --cell, a `once` gate runs only when named",
            UnselectedReason::OnlyChecks => "a gate that only checks runs only when named",
            UnselectedReason::OnlyTasks => "only tasks run",
            UnselectedReason::NoGateHere => "no gate runs here",
            UnselectedReason::Task => "a task",
        })
    }
}
