//! Keeping parts of the state folder from run to run, with actions/cache.

use gates_config::EVENTS_AFTER_A_FORK;
use gates_host::env::CACHE_LIMIT_VARIABLE;

use super::expression::{all_of, embed};
use super::generator::Generator;
use super::model::{RESTORE_CACHE, SAVE_CACHE, Step};
use super::shell::{on_each_system, output, run_command};
use crate::pipeline::{CachePolicy, Job};
use crate::yaml::Table;

#[derive(Default)]
pub struct CacheSteps {
    pub before_gates: Vec<Step>,
    /// For the step that runs the gates.
    pub gates_env: Table,
    pub after_gates: Vec<Step>,
}

impl Generator<'_> {
    /// The condition for saving any cache. What some events save counts as the base branch's,
    /// though a stranger's code may have made it.
    pub(super) fn may_save_caches(&self) -> Option<String> {
        let at_risk = EVENTS_AFTER_A_FORK
            .iter()
            .filter(|event| self.events.may_start_on(event));

        all_of(at_risk.map(|event| format!("github.event_name != '{event}'")))
    }

    /// `instance` tells the job, the cell and the system from all others.
    pub(super) fn cache_steps(&self, job: &Job, instance: &str) -> CacheSteps {
        let mut steps = CacheSteps::default();
        let Some(caches) = job.caches else {
            return steps;
        };

        // A self-hosted runner keeps its state folder by itself.
        let is_wanted = match self.pipeline.cache_policy {
            CachePolicy::WhereStateIsLost => Some("runner.environment != 'self-hosted'"),
            CachePolicy::Always | CachePolicy::Never => None,
        };

        let state = on_each_system(&job.systems, |os| {
            run_command(&job.commands.locate_caches, os)
                .with_id("state")
                .only_if(is_wanted)
        });
        steps.before_gates.extend(state.clone());

        if caches.tools {
            let prefix = key_prefix("tools", instance);
            let with = Table::default()
                .with("path", embed(&output(&state, "tools")))
                .with("key", prefix + &embed(&output(&state, "tools-key")));

            let restore = Step::uses(RESTORE_CACHE, with.clone());
            steps
                .before_gates
                .push(restore.with_id("tools").only_if(is_wanted));

            // Not after a failure: some tool may be missing, and an entry can never be added to.
            let save = Step::uses(SAVE_CACHE, with)
                .only_if(is_wanted)
                .only_if(["steps.tools.outputs.cache-hit != 'true'"])
                .only_if(self.may_save_caches());
            steps.after_gates.push(save);
        }

        if caches.builds {
            let prefix = key_prefix("builds", instance);
            let run = "${{ github.run_id }}-${{ github.run_attempt }}";
            let with = Table::default()
                .with("path", embed(&output(&state, "builds")))
                .with("key", format!("{prefix}{run}"));

            let restore = Step::uses(RESTORE_CACHE, with.clone().with("restore-keys", prefix));
            steps
                .before_gates
                .push(restore.with_id("builds").only_if(is_wanted));

            let save = Step::uses(SAVE_CACHE, with)
                .only_if(["!cancelled()", "steps.builds.outcome == 'success'"])
                .only_if(self.may_save_caches());
            steps.after_gates.push(save);
        }

        if caches.is_limited {
            let size = self.pipeline.cache_limit_as_text();
            let limit = format!("steps.builds.outcome == 'success' && '{size}' || ''");
            steps.gates_env.set(CACHE_LIMIT_VARIABLE, embed(&limit));
        }
        steps
    }
}

fn key_prefix(cache: &str, instance: &str) -> String {
    format!("{cache}/{instance}/{}/", embed("runner.arch"))
}
