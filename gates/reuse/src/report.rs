//! The outcome of one gate. The engine fills it in, and passes are remembered by it.

use gates_exec::events::Outcome;

use crate::record::Touch;
use crate::results::Provenance;

#[derive(Clone, Debug)]
pub struct GateReport {
    pub outcome: Outcome,
    /// Of the program that failed, if one did.
    pub exit_code: Option<i32>,
    /// A step checked less than it would for a push, so this pass cannot stand for one.
    pub partial: bool,
    pub provenance: Provenance,
    /// The build folders and built files of the user's on which the outcome rests. It is no verdict
    /// then, and the run must be made in a snapshot.
    pub users_builds: Vec<String>,
    /// The files that xtask gave a new time before the gate's steps.
    pub touched: Vec<Touch>,
    /// From the root, if they lie inside it.
    pub artifacts: Vec<String>,
}

impl GateReport {
    pub fn of(outcome: Outcome) -> GateReport {
        GateReport {
            outcome,
            exit_code: None,
            partial: false,
            provenance: Provenance::default(),
            users_builds: Vec::new(),
            touched: Vec::new(),
            artifacts: Vec::new(),
        }
    }
}
