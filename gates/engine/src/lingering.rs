//! The processes that passing steps have left running.
//!
//! On Windows such a process keeps its folder and its files from being removed, and MSVC leaves
//! several: vctip, mspdbsrv and MSBuild's nodes.

use std::sync::{Arc, Mutex};

use gates_config::plan::Label;
use gates_host::process::Owner;
use gates_host::{Os, lock};
use tracing::debug;

/// The owner of each step that has left processes, with the step's job.
#[derive(Default)]
pub(super) struct LingeringProcesses(Mutex<Vec<(Arc<Label>, Owner)>>);

impl LingeringProcesses {
    /// Call it after a step has passed.
    pub fn note(&self, job: &Arc<Label>, step: &Owner) {
        if Os::HERE == Os::Windows && step.has_processes() {
            debug!("a step of {job} has left processes running");
            lock(&self.0).push((job.clone(), step.clone()));
        }
    }

    /// Ends what this job has left, and says whether there was anything to end. Only if the job has
    /// left nothing does this end what others have, since they may still be using theirs.
    pub fn end_own_or_all(&self, job: &Label) -> bool {
        let mut all = lock(&self.0);
        all.retain(|(_, step)| step.has_processes());

        let has_own = all.iter().any(|(label, _)| **label == *job);
        let nearest: Vec<_> = all
            .extract_if(.., |(label, _)| !has_own || **label == *job)
            .collect();
        drop(all);

        for (_, step) in &nearest {
            step.end();
        }
        !nearest.is_empty()
    }
}
