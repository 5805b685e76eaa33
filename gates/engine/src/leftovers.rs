//! What passing steps have left running. On Windows such a process keeps its folder and its files from being
//! removed, and MSVC leaves several: vctip, mspdbsrv and MSBuild's nodes.

use std::sync::{Arc, Mutex};

use gates_config::plan::Label;
use gates_host::process::Owner;
use gates_host::{Os, lock};

#[derive(Default)]
pub(super) struct Leftovers(Mutex<Vec<(Arc<Label>, Owner)>>);

impl Leftovers {
    pub fn note(&self, gate: &Arc<Label>, step: &Owner) {
        if Os::HERE == Os::Windows && step.has_processes() {
            lock(&self.0).push((gate.clone(), step.clone()));
        }
    }

    /// Ends what this gate has left, or failing that what any has, since another gate may still be using its own.
    /// Returns false if nothing is left.
    pub fn end_nearest(&self, gate: &Label) -> bool {
        let mut left = lock(&self.0);
        left.retain(|(_, step)| step.has_processes());
        let has_own = left.iter().any(|(label, _)| **label == *gate);
        let nearest: Vec<_> = left
            .extract_if(.., |(label, _)| !has_own || **label == *gate)
            .collect();
        drop(left);
        for (_, step) in &nearest {
            step.end();
        }
        !nearest.is_empty()
    }
}
