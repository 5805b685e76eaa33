//! The step that fails a job whose workflow is out of date. Such a workflow may lack a cell or a
//! gate, and would pass without it.

use gates_host::{Os, hash};

use super::generator::Generator;
use super::model::Step;
use super::shell::{on_each_system, run_command, variable_name};
use crate::pipeline::Job;
use crate::pipeline::events::CALLED;
use crate::shell::command_line;

/// With these inputs of actions/checkout, a job may lack the file that GitHub is running.
const INPUTS_THAT_CHANGE_FILES: [&str; 3] = ["ref", "repository", "sparse-checkout"];

impl Generator<'_> {
    pub(super) fn freshness_steps(&self, job: &Job) -> Vec<Step> {
        let Some(mut command) = job.commands.check_freshness.clone() else {
            return Vec::new();
        };

        command.push(self.name);
        if self.checks_out_own_file() {
            command.push("--check");
        } else {
            command.push("--check-jobs");
            command.push(&self.jobs_digest());
        }

        on_each_system(&job.systems, |os| {
            run_command(&command, os).named("Check that this workflow is up to date")
        })
    }

    /// A called workflow may lie in another repository than the one that it builds.
    fn checks_out_own_file(&self) -> bool {
        let inputs = self.checkout_inputs();
        let has_other_files = inputs
            .keys()
            .any(|key| INPUTS_THAT_CHANGE_FILES.contains(&key));

        !has_other_files && !self.events.has(CALLED)
    }

    /// Covers only what decides which gates run where, so that a workflow can build any commit
    /// whose config asks for the same.
    pub(super) fn jobs_digest(&self) -> String {
        let mut parts = Vec::new();
        for job in &self.pipeline.jobs {
            parts.push(job.id.name.clone());
            parts.push(command_line(
                &job.commands.run_gates,
                Os::Linux,
                variable_name,
            ));
            parts.extend(self.unless_on(&job.skipped_on));
            parts.extend(job.secrets.keys().cloned());

            for instance in &job.instances {
                parts.push(format!("{} {}", instance.slug(), instance.os.name()));
            }
        }

        hash::short(parts.join("\n").as_bytes())
    }
}
