//! The caches of one run: gate results, the remote store, and the compiler cache around all gates.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::scheduler::Options;
use super::state::Run;
use super::steps::StepRunner;
use gates_compiler_cache::CompilerCache;
use gates_compiler_cache::Launcher;
use gates_config::eval::Scope;
use gates_config::plan::{Job, Plan};
use gates_exec::events::Work;
use gates_exec::remote::Remote;
use gates_exec::step::Failure;
use gates_reuse::results::Results;

pub(super) struct Caches<'a> {
    pub results: Results<'a>,
    /// Ignore remembered results.
    pub force: bool,
    shared: BuildCaches<'a>,
    /// By their slugs, where each cell has a place of its own in the remote store.
    of_cells: BTreeMap<&'a str, BuildCaches<'a>>,
}

/// One place in the remote store, and the compiler cache that uses it.
pub(super) struct BuildCaches<'a> {
    run: &'a Run,
    scope: Scope,
    pub remote: Remote<'a>,
    /// Set when the first gate that could compile starts.
    compiler: OnceLock<Option<CompilerCache>>,
    /// A gate has made objects, so the compiler cache should have had work.
    has_compiled: AtomicBool,
}

impl<'a> Caches<'a> {
    pub fn new(
        run: &'a Run,
        plan: &'a Plan,
        scope: &Scope,
        Options { force, kind, .. }: Options,
    ) -> Caches<'a> {
        let with = |scope: Scope, remote| BuildCaches {
            run,
            scope,
            remote,
            compiler: OnceLock::new(),
            has_compiled: AtomicBool::new(false),
        };

        let shared = with(scope.clone(), Remote::new(&plan.scope, &run.events));
        let mut of_cells = BTreeMap::new();
        if plan.config.has_remote_for_each_cell() {
            for cell in &plan.config.cells {
                of_cells.insert(
                    cell.slug.as_str(),
                    with(scope.in_cell(Some(cell)), shared.remote.in_cell(cell)),
                );
            }
        }

        Caches {
            results: Results::new(&run.home, plan, kind),
            force,
            shared,
            of_cells,
        }
    }

    pub fn of(&self, job: &Job) -> &BuildCaches<'a> {
        job.label
            .cell
            .as_deref()
            .and_then(|slug| self.of_cells.get(slug))
            .unwrap_or(&self.shared)
    }

    /// After the last gate. `log_number` is for what this has to say.
    pub fn close(&self, log_number: usize) {
        self.results.save_hashes();
        let mut steps = StepRunner::for_internal_steps(self.shared.run, log_number, "[cache]");
        for caches in self.of_cells.values().chain([&self.shared]) {
            caches.close(&mut steps);
        }
    }
}

impl BuildCaches<'_> {
    fn compiler(&self) -> Option<&CompilerCache> {
        self.compiler.get()?.as_ref()
    }

    /// The first call starts it, and the others wait for that one. A failure costs only a warning.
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
        let Some((kind, program)) = CompilerCache::choose(&scope)? else {
            return Ok(None);
        };

        let Some(program) = program else {
            return Err(Failure::Error(format!(
                "{kind} is not on PATH; install it, or add it to [tools]"
            )));
        };

        let start = |context: &gates_exec::step::Context| {
            CompilerCache::start(context, kind, program, &self.remote)
        };

        steps
            .internal_step(Work::CompilerCache, &scope, start)
            .map(Some)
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

    pub fn launcher(&self) -> Option<Launcher> {
        self.compiler().map(|cache| cache.launcher.clone())
    }

    /// The folder and the variables that a container needs for the compiler cache.
    pub fn for_container(&self) -> (Option<&Path>, &[(String, String)]) {
        match self
            .compiler()
            .and_then(|cache| Some((cache.shared_folder()?, &cache.variables)))
        {
            Some((folder, variables)) => (Some(folder), variables),
            None => (None, &[]),
        }
    }

    fn close(&self, steps: &mut StepRunner) {
        let Some(cache) = self.compiler() else { return };

        // A cancel skips or stops this, since CI allows only seconds after one. The store warns of other failures.
        let _ = steps.internal_step(Work::CompilerCache, &self.scope, |context| {
            cache.share(context, &self.remote);
            Ok(())
        });
        if let Err(failure) =
            steps.internal_step_ignoring_cancel(Work::CompilerCache, &self.scope, |context| {
                cache.stop(context, self.has_compiled.load(Ordering::Relaxed))
            })
        {
            self.run
                .events
                .warn(format!("{} did not stop in order: {failure}", cache.kind()));
        }
    }
}
