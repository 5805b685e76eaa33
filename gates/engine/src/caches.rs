//! The caches of one run: gate results, the remote store, and the compiler cache around all gates.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;

use gates_compiler_cache::{
    CacheKind, Choice, Cluster, ClusterError, CompilerCache, HiddenCompiles, Launcher,
    install_sccache,
};
use gates_config::eval::Scope;
use gates_config::plan::{Job, Plan};
use gates_exec::container::SharedCache;
use gates_exec::events::Work;
use gates_exec::remote::Remote;
use gates_exec::step::Failure;
use gates_host::store::InstallDir;
use gates_host::{files, lock};
use gates_reuse::results::{PendingResult, Purpose, Results, first_few};
use tracing::debug;

use super::job_memory::{JobMemory, Measured};
use super::logs;
use super::scheduler::Options;
use super::state::Run;
use super::steps::StepRunner;

#[derive(Debug, thiserror::Error)]
#[error("{program} is not on PATH; install it, or add it to [tools]")]
struct CacheNotInstalled {
    program: String,
}

pub(super) struct Caches<'a> {
    pub results: Results<'a>,
    /// Ignore remembered results.
    pub force: bool,
    pub purpose: Purpose,
    /// For every job that `of_cells` does not cover.
    common: BuildCaches<'a>,
    /// By the cell's slug. Filled only if each cell has a place of its own in the remote store.
    of_cells: BTreeMap<&'a str, BuildCaches<'a>>,
}

/// One place in the remote store, and the compiler cache that uses it.
pub(super) struct BuildCaches<'a> {
    run: &'a Run,
    scope: Scope,
    pub remote: Remote<'a>,
    /// Set when the first gate that could compile starts.
    compiler: OnceLock<Option<CompilerCache>>,
    /// Set when a gate first asks.
    cluster: OnceLock<Option<Cluster>>,
    /// Keeps a cache that xtask has installed from being pruned.
    installed: Mutex<Option<InstallDir>>,
    /// A gate has made objects, so the compiler cache should have had work.
    has_compiled: AtomicBool,
    /// What gates have measured. It waits for the compiler cache, which tells its part at the end.
    job_memory: Mutex<Vec<(JobMemory, Measured)>>,
}

impl<'a> Caches<'a> {
    pub fn new(run: &'a Run, plan: &'a Plan, scope: &Scope, options: Options) -> Caches<'a> {
        let remote = Remote::new(&plan.scope, &run.events, run.owner());

        let mut of_cells = BTreeMap::new();
        if plan.config.has_remote_for_each_cell() {
            for cell in plan.config.all_cells() {
                let caches = BuildCaches::new(run, scope.in_cell(Some(cell)), remote.in_cell(cell));
                of_cells.insert(cell.slug.as_str(), caches);
            }
        }

        Caches {
            results: Results::new(&run.home, plan, options.kind),
            force: options.force,
            purpose: options.kind.purpose,
            common: BuildCaches::new(run, scope.clone(), remote),
            of_cells,
        }
    }

    pub fn of(&self, job: &Job) -> &BuildCaches<'a> {
        let slug = job.label.cell.as_deref();
        let of_cell = slug.and_then(|slug| self.of_cells.get(slug));
        of_cell.unwrap_or(&self.common)
    }

    /// Finishes storing a job's result, beside the gates that follow. The remote store warns of its
    /// own failures.
    pub fn start_storing<'scope>(
        &'scope self,
        plan: &Plan,
        job: usize,
        result: PendingResult,
        threads: &'scope thread::Scope<'scope, '_>,
    ) {
        let caches = self.of(&plan.jobs[job]);
        let label = plan.jobs[job].label.clone();
        let scope = caches.scope.in_cell(plan.jobs[job].cell.as_ref());

        let log_number = logs::number_of_storing(plan, job);
        let work = move || {
            let mut steps = StepRunner::for_internal_steps(caches.run, log_number, "[cache]");
            let stored = steps.internal_step(Work::Store, &scope, |context| {
                result.finish(context, &caches.remote)
            });
            if let Err(failure) = stored
                && !caches.run.cancel.is_stopped()
            {
                let message = format!("the result of {label} is not kept: {failure}");
                caches.run.events.warn(message);
            }
        };

        if let Err(error) = gates_host::thread().spawn_scoped(threads, work) {
            caches
                .run
                .events
                .warn(format!("a result is not kept: {error}"));
        }
    }

    /// Saves and stops the caches after the last gate.
    pub fn close(&self, plan: &Plan, has_passed: bool) {
        if let Some(trashed) = self.results.close(!has_passed, &self.common.run.scratch) {
            let names = first_few(&trashed.names);
            let folder = files::slashed(&trashed.folder);
            self.common.run.events.info(format!(
                "cleaning has moved {names} to {folder}, for 30 days"
            ));
        }

        let log_number = logs::number_of_caches(plan);
        let mut steps = StepRunner::for_internal_steps(self.common.run, log_number, "[cache]");
        for caches in self.of_cells.values().chain([&self.common]) {
            caches.close(&mut steps);
        }
    }
}

impl<'a> BuildCaches<'a> {
    fn new(run: &'a Run, scope: Scope, remote: Remote<'a>) -> BuildCaches<'a> {
        BuildCaches {
            run,
            scope,
            remote,
            compiler: OnceLock::new(),
            cluster: OnceLock::new(),
            installed: Mutex::default(),
            has_compiled: AtomicBool::new(false),
            job_memory: Mutex::default(),
        }
    }

    fn compiler(&self) -> Option<&CompilerCache> {
        self.compiler.get()?.as_ref()
    }

    /// The cluster, if compiles can go there. The first call asks it, and warns if they cannot.
    pub fn cluster(&self) -> Option<&Cluster> {
        let reached = self.cluster.get_or_init(|| {
            self.scope.config.cache.dist.as_ref()?;
            let scope = self.scope.with_env().ok()?;

            let reached = match Choice::of(&scope).ok()? {
                Choice::Found(CacheKind::Sccache, _) | Choice::ToInstall => Cluster::reach(&scope),
                Choice::Found(CacheKind::Ccache, _) => Err(ClusterError::OtherCache),
                Choice::None | Choice::Missing(_) => return None,
            };
            reached.unwrap_or_else(|error| {
                let message = format!("compiling here, since the cluster cannot be used: {error}");
                self.run.events.warn(message);
                None
            })
        });
        reached.as_ref()
    }

    /// The first call starts the cache, and the others wait for it. A failure costs only a warning.
    pub fn start_compiler_cache(&self, steps: &mut StepRunner) {
        self.compiler
            .get_or_init(|| match self.try_compiler_cache(steps) {
                Ok(cache) => cache,
                Err(Failure::Stopped(_)) => None,
                Err(failure) => {
                    self.run
                        .events
                        .warn(format!("going on without a compiler cache: {failure}"));
                    None
                }
            });
    }

    fn try_compiler_cache(&self, steps: &mut StepRunner) -> Result<Option<CompilerCache>, Failure> {
        let scope = self.scope.with_env()?;
        let (kind, program) = match Choice::of(&scope)? {
            Choice::Found(kind, program) => (kind, program),
            Choice::None => return Ok(None),
            Choice::Missing(kind) => {
                let program = kind.to_string();
                return Err(Failure::error(CacheNotInstalled { program }));
            }
            Choice::ToInstall => {
                let installed =
                    steps.internal_step(Work::CompilerCache, &scope, install_sccache)?;
                let Some((program, folder)) = installed else {
                    return Ok(None);
                };
                *lock(&self.installed) = Some(folder);
                (CacheKind::Sccache, program)
            }
        };

        let cache = steps.internal_step(Work::CompilerCache, &scope, |context| {
            CompilerCache::start(context, kind, program, &self.remote, self.cluster())
        })?;
        Ok(Some(cache))
    }

    /// `scope` with the compiler cache's variables, once it has started.
    pub fn with_compiler_cache(&self, scope: &Scope) -> Scope {
        let mut scope = scope.clone();
        for (name, value) in self.compiler().iter().flat_map(|cache| &cache.variables) {
            scope.environment.variables.set_or_remove(name, value);
        }
        scope
    }

    pub fn note_compiles(&self) {
        self.has_compiled.store(true, Ordering::Relaxed);
    }

    pub fn note_job_memory(&self, memory: JobMemory, measured: Measured) {
        lock(&self.job_memory).push((memory, measured));
    }

    pub fn launcher(&self) -> Option<Launcher> {
        self.compiler().map(|cache| cache.launcher.clone())
    }

    /// The compiler cache, if an executor that has other programs than the host's can use it too.
    pub fn shared_compiler_cache(&self) -> Option<SharedCache<'_>> {
        self.compiler()?.shared()
    }

    fn close(&self, steps: &mut StepRunner) {
        let hidden = match self.compiler() {
            Some(cache) => self.close_compiler_cache(cache, steps),
            None => HiddenCompiles::default(),
        };

        // The cache does not know which gate a compile was for, so each counts for all.
        for (memory, measured) in lock(&self.job_memory).drain(..) {
            memory.learn(measured.with(hidden));
        }
    }

    fn close_compiler_cache(
        &self,
        cache: &CompilerCache,
        steps: &mut StepRunner,
    ) -> HiddenCompiles {
        // A cancel skips or stops the upload, since CI allows only seconds after one. The store
        // warns of its own failures.
        let uploaded = steps.internal_step(Work::CompilerCache, &self.scope, |context| {
            cache.share(context, &self.remote);
            Ok(())
        });
        if let Err(failure) = uploaded {
            debug!("the compiler cache is not uploaded: {failure}");
        }

        let has_compiled = self.has_compiled.load(Ordering::Relaxed);
        let stopped =
            steps.internal_step_ignoring_cancel(Work::CompilerCache, &self.scope, |context| {
                cache.stop(context, has_compiled)
            });
        stopped.unwrap_or_else(|failure| {
            let message = format!("{} did not stop in order: {failure}", cache.kind());
            self.run.events.warn(message);

            HiddenCompiles {
                some_are_unmeasured: true,
                ..HiddenCompiles::default()
            }
        })
    }
}
