//! Which parts of the state folder a job keeps from run to run.

use std::path::PathBuf;

use gates_config::{Config, Gate};
use gates_host::store::Home;

use super::model::{CachePolicy, Caches};
use super::planner::Planner;

/// The folders that CI keeps. Only the runner knows where they are, so a job asks `xtask ci state`.
pub struct CachedFolders {
    /// Folders that change only with the config, and are saved once for each config.
    pub tools: Vec<PathBuf>,
    /// Folders that change with every run.
    pub builds: Vec<PathBuf>,
}

impl CachedFolders {
    pub fn of(config: &Config, home: &Home) -> CachedFolders {
        let mut builds = vec![home.dirs()];
        if config.cache.remote.is_none() {
            builds.extend([home.results(), home.reads(), home.compiler()]);
        }

        CachedFolders {
            tools: vec![home.tools(), home.hooks()],
            builds,
        }
    }
}

impl Planner<'_> {
    pub(super) fn cache_policy(&self) -> CachePolicy {
        match self.config.ci.cache {
            Some(false) => CachePolicy::Never,
            Some(true) => CachePolicy::Always,
            None => CachePolicy::WhereStateIsLost,
        }
    }

    pub(super) fn caches(&self, gates: &[usize]) -> Option<Caches> {
        if self.cache_policy() == CachePolicy::Never {
            return None;
        }

        let gates = self.with_setup_and_cleanup(gates);
        let tools = gates.iter().any(|gate| self.installs_tools(gate));
        let builds = self.keeps_builds(&gates);

        (tools || builds).then_some(Caches { tools, builds })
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
        if !cache.dirs.0.is_empty() {
            return true;
        }

        // The remote store holds the results and the compiler cache.
        if cache.remote.is_some() {
            return false;
        }

        let has_compiler_cache = cache
            .compiler
            .as_ref()
            .is_some_and(|name| name.literal() != Some("none"));
        let has_results = gates.iter().any(|gate| gate.sources.is_some());
        has_compiler_cache || has_results
    }
}
