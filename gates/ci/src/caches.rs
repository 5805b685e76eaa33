//! Keeping parts of the state folder from run to run, with actions/cache.

use std::path::PathBuf;

use super::Generator;
use super::expression::all_of;
use super::model::{RESTORE_CACHE, SAVE_CACHE, Step};
use super::shell::{self, Systems};
use super::triggers::CALLED;
use super::yaml::Table;
use gates_config::EVENTS_AFTER_A_FORK;
use gates_config::{Config, Gate};
use gates_host::store::Home;

/// The folders that a workflow keeps. Only the runner knows where they are, so a step asks `xtask ci state`.
pub struct State {
    /// They change only with the config, and are saved once for each.
    pub tools: Vec<PathBuf>,
    /// They change with every run.
    pub builds: Vec<PathBuf>,
}

impl State {
    pub fn of(config: &Config, home: &Home) -> State {
        let mut builds = vec![home.dirs()];
        if config.cache.remote.is_none() {
            builds.extend([home.results(), home.reads(), home.compiler()]);
        }

        State {
            tools: vec![home.tools(), home.hooks()],
            builds,
        }
    }
}

#[derive(Default)]
pub struct CacheSteps {
    pub before: Vec<Step>,
    pub after: Vec<Step>,
}

impl Generator<'_> {
    /// What these events save counts as the base branch's, though a stranger's code may have made it.
    pub(super) fn may_save_caches(&self) -> Option<String> {
        let at_risk = EVENTS_AFTER_A_FORK
            .iter()
            .filter(|event| self.triggers.has(event) || self.triggers.has(CALLED));
        all_of(at_risk.map(|event| format!("github.event_name != '{event}'")))
    }

    fn installs_tools(&self, gate: &Gate) -> bool {
        let mut tools = self
            .config
            .tools_of(gate)
            .filter_map(|name| self.config.tools.get(name));
        gate.runs_pre_commit()
            || tools.any(|tool| tool.url.is_some() || tool.pypi.is_some() || tool.conda.is_some())
    }

    fn keeps_builds(&self, gates: &[&Gate]) -> bool {
        let cache = &self.config.cache;
        let has_compiler_cache = cache
            .compiler
            .as_ref()
            .is_some_and(|name| name.literal() != Some("none"));
        let has_results = gates.iter().any(|gate| gate.sources.is_some());
        !cache.dirs.0.is_empty() || (cache.remote.is_none() && (has_compiler_cache || has_results))
    }

    /// `instance` tells the job, the cell and the system from all others.
    pub(super) fn cache_steps(
        &self,
        gates: &[usize],
        instance: &str,
        systems: &Systems,
    ) -> CacheSteps {
        let gates = self.with_setup_and_cleanup(gates);
        let keeps_tools = gates.iter().any(|gate| self.installs_tools(gate));
        let keeps_builds = self.keeps_builds(&gates);

        // A self-hosted runner keeps its state folder by itself.
        let wanted = match self.config.ci.cache {
            _ if !keeps_tools && !keeps_builds => return CacheSteps::default(),
            Some(false) => return CacheSteps::default(),
            Some(true) => None,
            None => Some("runner.environment != 'self-hosted'"),
        };

        let words = self.xtask(&["ci", "state"]);
        let state = systems.steps(|os| {
            Step::run(shell::command_line(&words, os))
                .with_id("state")
                .only_if(wanted)
        });
        let mut steps = CacheSteps {
            before: state.clone(),
            after: Vec::new(),
        };
        let entry = |name: &str, key: &str| {
            let prefix = format!("{name}/{instance}/${{{{ runner.arch }}}}/");
            let path = shell::embedded_output(&state, name);
            (
                Table::default()
                    .with("path", path)
                    .with("key", format!("{prefix}{key}")),
                prefix,
            )
        };

        if keeps_tools {
            let (with, _) = entry("tools", &shell::embedded_output(&state, "tools-key"));
            steps.before.push(
                Step::uses(RESTORE_CACHE, with.clone())
                    .with_id("tools")
                    .only_if(wanted),
            );

            // After a failure some tool may be missing, and an entry can never be added to.
            let save = Step::uses(SAVE_CACHE, with)
                .only_if(wanted)
                .only_if(["steps.tools.outputs.cache-hit != 'true'"]);
            steps.after.push(save.only_if(self.may_save_caches()));
        }

        if keeps_builds {
            let (with, prefix) = entry("builds", "${{ github.run_id }}-${{ github.run_attempt }}");
            let restore = Step::uses(RESTORE_CACHE, with.clone().with("restore-keys", prefix));
            steps.before.push(restore.with_id("builds").only_if(wanted));
            let save = Step::uses(SAVE_CACHE, with)
                .only_if(["!cancelled()", "steps.builds.outcome == 'success'"]);
            steps.after.push(save.only_if(self.may_save_caches()));
        }
        steps
    }
}
