//! The outcome of a run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use gates_config::eval::Captures;
use gates_config::plan::{Label, Plan};
use gates_exec::events::Outcome;
use gates_reuse::GateReport;

/// How a run ended.
pub struct RunReport {
    /// What the program should exit with.
    pub exit_code: u8,
    /// For each job that had its turn, by its index in the plan.
    pub gates: BTreeMap<usize, GateReport>,
    /// The files that each of those hands to people: those that it names, and its archives.
    pub artifacts: BTreeMap<usize, BTreeSet<PathBuf>>,
    pub captures: Arc<Captures>,
    /// The jobs that have failed, here and on other hosts.
    pub failed: Vec<Arc<Label>>,
    /// The folder of the run's logs.
    pub logs: PathBuf,
    /// The run rested on a build of the user's and has reported no outcome. The caller must run
    /// the plan again in a snapshot.
    pub is_abandoned: bool,
}

impl RunReport {
    /// The builds of the user's on which the run rested. With any, it says nothing about the tree.
    pub fn users_builds(&self) -> Vec<String> {
        users_builds(&self.gates)
    }
}

pub(super) fn users_builds(gates: &BTreeMap<usize, GateReport>) -> Vec<String> {
    let paths = gates.values().flat_map(|gate| gate.users_builds.clone());
    Vec::from_iter(BTreeSet::from_iter(paths))
}

/// A failure that came before a cancel stands, unless the cancel cut a gate short.
pub(super) fn outcome_of_run(gates: &BTreeMap<usize, GateReport>, was_cancelled: bool) -> Outcome {
    let failed = gates.values().any(|gate| gate.outcome.is_failure());
    let cut_short = gates
        .values()
        .any(|gate| gate.outcome == Outcome::Cancelled);

    if was_cancelled && (cut_short || !failed) {
        Outcome::Cancelled
    } else if failed {
        Outcome::Failed
    } else {
        Outcome::Passed
    }
}

/// The outcome that reports show. Nothing has passed if every gate that was asked for was skipped.
pub(super) fn shown_outcome(
    plan: &Plan,
    gates: &BTreeMap<usize, GateReport>,
    outcome: Outcome,
) -> Outcome {
    let has_run_any = gates
        .iter()
        .any(|(&job, gate)| plan.jobs[job].is_requested_work() && gate.outcome != Outcome::Skipped);

    if outcome == Outcome::Passed && !has_run_any {
        Outcome::Skipped
    } else {
        outcome
    }
}
