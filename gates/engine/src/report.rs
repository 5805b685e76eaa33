//! What a gate and a run come to.

use std::collections::BTreeMap;

use gates_exec::events::Outcome;
use gates_reuse::history::Touch;
use gates_reuse::results::Evidence;

#[derive(Clone, Debug)]
pub struct GateReport {
    pub outcome: Outcome,
    /// Of the program that failed, if one did.
    pub exit_code: Option<i32>,
    /// A step checked less than it would for a push, so this pass cannot stand for one.
    pub partial: bool,
    pub evidence: Evidence,
    /// The files that xtask gave a new time before the gate's steps.
    pub touched: Vec<Touch>,
    /// From the root, if they lie inside it.
    pub artifacts: Vec<String>,
}

impl GateReport {
    pub(super) fn of(outcome: Outcome) -> GateReport {
        GateReport {
            outcome,
            exit_code: None,
            partial: false,
            evidence: Evidence::default(),
            touched: Vec::new(),
            artifacts: Vec::new(),
        }
    }
}

pub struct RunReport {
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
