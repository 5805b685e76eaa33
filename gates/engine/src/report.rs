//! The outcome of a run.

use std::collections::BTreeMap;

use gates_exec::events::Outcome;
use gates_reuse::GateReport;

/// How a run ended.
pub struct RunReport {
    /// What the program should exit with.
    pub exit_code: u8,
    /// For each job that had its turn, by its index in the plan.
    pub gates: BTreeMap<usize, GateReport>,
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
