//! The compiler cache of one run: how steps find it, and what it did.

use std::path::{Path, PathBuf};

use gates_exec::container::SharedCache;
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::Command;
use tracing::debug;

use crate::ccache::Ccache;
use crate::choice::find_program;
use crate::cluster::{self, Cluster};
use crate::kind::CacheKind;
use crate::sccache::Sccache;
use crate::statistics;
use crate::trial;
use crate::variables::{CCACHE_PREFIX, OFF_BY_XTASK, RUN_FOLDER, Variables, set};
use crate::wrappers::{self, Launcher};

enum Running {
    Ccache(Ccache),
    Sccache(Box<Sccache>),
}

impl Running {
    fn kind(&self) -> CacheKind {
        match self {
            Running::Ccache(_) => CacheKind::Ccache,
            Running::Sccache(_) => CacheKind::Sccache,
        }
    }

    /// Whether nvcc's compiles should go through the cache too.
    fn takes_cuda(
        &self,
        context: &Context,
        program: &Path,
        variables: &Variables,
    ) -> Result<bool, Failure> {
        let kind = self.kind();
        let config = &context.scope.config;
        if let Some(condition) = &config.cache.cuda
            && !context.scope.holds(condition)?
        {
            debug!("nvcc runs without {kind}, since `cuda` in [cache] is false");
            return Ok(false);
        }
        if config.tools.get("cuda").is_none() {
            return Ok(true);
        }

        let problem = trial::problem(context, program, variables)?;
        if let Some(problem) = &problem {
            context.events.warn(format!(
                "nvcc fails through {kind} ({problem}), so it runs without; `cuda = false` in \
                 [cache] makes that last"
            ));
        }

        // The trial is no part of the build.
        if let Running::Sccache(sccache) = self {
            sccache.forget_statistics(context)?;
        }
        Ok(problem.is_none())
    }
}

/// The compiles whose memory does not show in any step's, because of the cache.
#[derive(Clone, Copy, Default)]
pub struct HiddenCompiles {
    /// Of those that ran in the cache's server.
    pub largest_bytes: u64,
    /// Some compiles were hits or could not be measured, so the peak may be too low.
    pub some_are_unmeasured: bool,
}

/// A compiler cache that has been started for a run.
pub struct CompilerCache {
    running: Running,
    /// The variables that every later step gets. An empty value unsets its variable.
    pub variables: Variables,
    /// The same for the steps in a container.
    variables_in_images: Variables,
    pub launcher: Launcher,
    /// Where the launcher notes the compiles that bypass the cache.
    run_folder: PathBuf,
}

impl CompilerCache {
    /// Starts the cache that [`Choice`](crate::Choice) names.
    pub fn start(
        context: &Context,
        kind: CacheKind,
        program: PathBuf,
        remote: &Remote,
        cluster: Option<&Cluster>,
    ) -> Result<CompilerCache, Failure> {
        let scope = context.scope;
        if scope.config.cache.dist.is_none()
            && let Some(file) = cluster::users_settings(scope)
        {
            context.events.info(format!(
                "the cluster in {} is passed over, since this run has a cache of its own; name it \
                 in [cache.dist]",
                files::slashed(&file)
            ));
        }

        let most_bytes = scope.cache_size(scope.config.cache.max_size.as_ref())?;
        let command = Command::new(&program, context.root(), &context.env);

        let (running, mut variables) = match kind {
            CacheKind::Ccache => {
                let (ccache, variables) = Ccache::start(context, command, most_bytes, remote)?;
                (Running::Ccache(ccache), variables)
            }
            CacheKind::Sccache => {
                let (sccache, variables) =
                    Sccache::start(context, command, most_bytes, remote, cluster)?;
                (Running::Sccache(Box::new(sccache)), variables)
            }
        };

        let takes_cuda = running.takes_cuda(context, &program, &variables)?;
        let mut launcher = Launcher::install(context, kind, &program, takes_cuda)?;
        let run_folder = context.scratch.unused_path(".compiles");
        files::create_dir_all(&run_folder)?;
        variables.push(set(RUN_FOLDER, files::slashed(&run_folder)));

        let mut variables_in_images = variables.clone();
        variables_in_images.extend(cmake_variables(&launcher.in_images, takes_cuda));
        variables_in_images.extend(ccache_hand_over(&launcher.in_images, &context.env));

        variables.extend(cmake_variables(&launcher.program, takes_cuda));
        match kind {
            CacheKind::Ccache => {
                variables.extend(ccache_hand_over(&launcher.program, &context.env))
            }
            CacheKind::Sccache => variables.push(set(kind.off_switch(), OFF_BY_XTASK)),
        }

        // A build may pick the other cache by itself, as Meson does, and its hits must be right
        // too. The user's own sccache stays on, since Rust's compiles may reach it by its path.
        let other_kind = kind.other();
        if let Some(program) = find_program(other_kind, scope) {
            let other = Launcher::install(context, other_kind, &program, takes_cuda)?;
            if other_kind == CacheKind::Ccache {
                variables.extend(ccache_hand_over(&other.program, &context.env));
            }
            launcher.bring_along(other);
        }

        Ok(CompilerCache {
            running,
            variables,
            variables_in_images,
            launcher,
            run_folder,
        })
    }

    pub fn kind(&self) -> CacheKind {
        self.running.kind()
    }

    /// What a container needs to use the cache. sccache has nothing to share: its server is on the
    /// host, and would run the host's compilers.
    pub fn shared(&self) -> Option<SharedCache<'_>> {
        let Running::Ccache(ccache) = &self.running else {
            return None;
        };

        Some(SharedCache {
            folder: ccache.folder(),
            launcher: &self.launcher.in_images,
            variables: &self.variables_in_images,
        })
    }

    /// Sends what is new to the remote store. sccache has done so by itself.
    pub fn share(&self, context: &Context, remote: &Remote) {
        if let Running::Ccache(ccache) = &self.running {
            ccache.share(context, remote);
        }
    }

    /// Stops the cache and reports what it did. `has_compiled` says that some step has compiled, so
    /// that the cache should have seen something.
    pub fn stop(&self, context: &Context, has_compiled: bool) -> Result<HiddenCompiles, Failure> {
        let mut statistics = match &self.running {
            Running::Ccache(ccache) => ccache.statistics(),
            Running::Sccache(sccache) => sccache.stop(context)?,
        };

        statistics.bypassed = statistics::read_bypasses(&self.run_folder);
        statistics.report(self.kind().name(), has_compiled, context.events);

        let in_server = match &self.running {
            Running::Sccache(sccache) if statistics.misses + statistics.uncacheable > 0 => {
                sccache.largest_compile()?
            }
            Running::Sccache(_) | Running::Ccache(_) => Some(0),
        };
        Ok(HiddenCompiles {
            largest_bytes: in_server.unwrap_or(0),
            some_are_unmeasured: statistics.hits > 0 || in_server.is_none(),
        })
    }
}

fn cmake_variables(launcher: &Path, takes_cuda: bool) -> Variables {
    let program = files::slashed(launcher);

    let mut variables = vec![
        set("CMAKE_C_COMPILER_LAUNCHER", &program),
        set("CMAKE_CXX_COMPILER_LAUNCHER", &program),
    ];
    if takes_cuda {
        variables.push(set("CMAKE_CUDA_COMPILER_LAUNCHER", &program));
    }
    variables
}

/// The variables under which the real ccache answers no call, and hands each to its launcher.
fn ccache_hand_over(launcher: &Path, env: &Env) -> Variables {
    let mut variables = Vec::new();

    // The user's own CCACHE_DISABLE holds for the launcher too.
    let off_switch = CacheKind::Ccache.off_switch();
    if env.get(off_switch).is_none() {
        variables.push(set(off_switch, OFF_BY_XTASK));
    }

    // ccache splits its prefix at blanks, and the user may have one of their own, such as distcc.
    let program = files::slashed(launcher);
    let is_prefix_free = env
        .get(CCACHE_PREFIX)
        .is_none_or(wrappers::is_installed_launcher);
    if is_prefix_free && !program.contains(char::is_whitespace) {
        variables.push(set(CCACHE_PREFIX, program));
    }
    variables
}
