//! Which parts of the state folder a job keeps from run to run.

use gates_config::{Config, Gate, parse_size};
use gates_host::files;
use gates_host::store::Home;

use super::model::{CachePolicy, Caches, Job};
use super::planner::Planner;
use super::selection::workflow_names;

/// The folders that CI keeps. Only the runner knows where they are, so a job asks `xtask ci state`.
pub struct CachedFolders {
    /// Folders that change only with the config, and are saved once for each config.
    pub tools: Vec<String>,
    /// Folders that change with every run.
    pub builds: Vec<String>,
}

/// The secret that a pull request gets in place of `name`, which writes the remote cache.
pub fn read_only_name(name: &str) -> String {
    format!("{name}_READ_ONLY")
}

impl CachedFolders {
    pub fn of(config: &Config, home: &Home) -> CachedFolders {
        let mut builds = vec![home.dirs()];
        if config.cache.remote.is_none() {
            builds.extend([home.results(), home.reads(), home.compiler()]);
        }

        CachedFolders {
            tools: vec![files::slashed(&home.tools()), files::slashed(&home.hooks())],
            builds: builds.iter().map(|path| files::slashed(path)).collect(),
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
        let is_limited = self.stores_kept(&gates) > 0;
        let builds = is_limited || !self.config.cache.dirs.0.is_empty();

        (tools || builds).then_some(Caches {
            tools,
            builds,
            is_limited,
        })
    }

    /// Builds get half of the repository's space. The rest is for tools, and for the entries that
    /// pull requests save beside their base branch's.
    pub(super) fn cache_limit(&self, jobs: &[Job]) -> u64 {
        let written = self.config.ci.cache_size.as_ref();
        let space = written
            .and_then(|size| parse_size(size))
            .unwrap_or(self.provider.cache_bytes);

        let mut stores = 0;
        for job in jobs {
            stores += self.stores_kept(&job.gates) * job.instances.len();
        }

        let shares = stores.max(1) * workflow_names(self.config).len();
        space / 2 / shares as u64
    }

    pub(super) fn may_need_conda(&self, gates: &[usize]) -> bool {
        self.with_setup_and_cleanup(gates)
            .into_iter()
            .flat_map(|gate| self.config.tools_of(gate))
            .filter_map(|name| self.config.tools.get(name))
            .any(|tool| tool.conda.is_some())
    }

    fn installs_tools(&self, gate: &Gate) -> bool {
        let mut tools = self
            .config
            .tools_of(gate)
            .filter_map(|name| self.config.tools.get(name));

        gate.runs_pre_commit()
            || tools.any(|tool| tool.url.is_some() || tool.pypi.is_some() || tool.conda.is_some())
    }

    /// How many of the two stores, the results and the compiler cache, the gates fill.
    fn stores_kept(&self, gates: &[&Gate]) -> usize {
        let cache = &self.config.cache;

        // The remote store holds both.
        if cache.remote.is_some() {
            return 0;
        }

        let has_compiler_cache = cache
            .compiler
            .as_ref()
            .is_some_and(|name| name.literal() != Some("none"));
        let has_results = gates.iter().any(|gate| gate.sources.is_some());
        usize::from(has_compiler_cache) + usize::from(has_results)
    }
}
