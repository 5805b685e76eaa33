//! The compiler cache of one run: which one it is, how steps find it, and what it did.

use std::fmt;
use std::path::{Path, PathBuf};

use gates_config::eval::{EvalError, Scope};
use gates_config::{COMPILER_CACHES, Shape};
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::files;
use gates_host::process::Command;
use tracing::debug;

use crate::ccache::Ccache;
use crate::sccache::Sccache;
use crate::trial;
use crate::variables::{Variables, set};
use crate::wrappers::Launcher;

/// The compiler caches that xtask can drive. Each is shown as its program's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheKind {
    Sccache,
    Ccache,
}

impl CacheKind {
    fn name(self) -> &'static str {
        match self {
            CacheKind::Sccache => "sccache",
            CacheKind::Ccache => "ccache",
        }
    }

    /// The program from `[tools]`, or else the one on PATH.
    fn find_program(self, scope: &Scope) -> Option<PathBuf> {
        if let Some(tool) = scope.found_tools().tools.get(self.name()) {
            debug!("{self} is {}, from [tools]", tool.program.display());
            return Some(tool.program.clone());
        }

        let program = scope.env().which(self.name(), scope.root());
        match &program {
            Some(program) => debug!("{self} is {}, from PATH", program.display()),
            None => debug!("{self} is neither among the run's tools nor on PATH"),
        }
        program
    }
}

impl fmt::Display for CacheKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

enum Running {
    Ccache(Ccache),
    Sccache(Sccache),
}

/// A compiler cache that has been started for a run.
pub struct CompilerCache {
    running: Running,
    /// The variables that every later step gets. An empty value unsets its variable.
    pub variables: Variables,
    pub launcher: Launcher,
}

impl CompilerCache {
    /// The cache that the config asks for, and its program if the host has that.
    pub fn choose(scope: &Scope) -> Result<Option<(CacheKind, Option<PathBuf>)>, EvalError> {
        let key = scope.config.cache.compiler.as_ref();
        let Some(key) = key.and_then(|key| scope.on_this_system(key)) else {
            debug!("no compiler cache is used, since [cache] has no `compiler` for this system");
            return Ok(None);
        };

        let kind = match scope.text(key)?.as_str() {
            "sccache" => CacheKind::Sccache,
            "ccache" => CacheKind::Ccache,
            "auto" => return Ok(first_on_host(scope).map(|(kind, program)| (kind, Some(program)))),
            "none" => {
                debug!("no compiler cache is used, since `compiler` is \"none\"");
                return Ok(None);
            }
            _ => return Err(Shape::OneOf(COMPILER_CACHES).problem(&key.span).into()),
        };

        debug!("the compiler cache is {kind}, since `compiler` names it");
        Ok(Some((kind, kind.find_program(scope))))
    }

    /// Starts the cache that [`choose`](Self::choose) gave.
    pub fn start(
        context: &Context,
        kind: CacheKind,
        program: PathBuf,
        remote: &Remote,
    ) -> Result<CompilerCache, Failure> {
        let scope = context.scope;
        let most_bytes = scope.cache_size(scope.config.cache.max_size.as_ref())?;
        let command = Command::new(&program, context.root(), &context.env);

        let (running, variables) = match kind {
            CacheKind::Ccache => {
                let (ccache, variables) = Ccache::start(context, command, most_bytes, remote)?;
                (Running::Ccache(ccache), variables)
            }
            CacheKind::Sccache => {
                let (sccache, variables) = Sccache::start(context, command, most_bytes, remote)?;
                (Running::Sccache(sccache), variables)
            }
        };

        let mut cache = CompilerCache {
            running,
            variables,
            launcher: Launcher {
                program,
                takes_cuda: false,
            },
        };
        cache.launcher.takes_cuda = cache.takes_cuda(context)?;
        cache.variables.extend(cmake_variables(&cache.launcher));
        Ok(cache)
    }

    /// Whether nvcc's compiles should go through the cache too.
    fn takes_cuda(&self, context: &Context) -> Result<bool, Failure> {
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

        let problem = trial::problem(context, &self.launcher.program, &self.variables)?;
        if let Some(problem) = &problem {
            context.events.warn(format!(
                "nvcc fails through {kind} ({problem}), so it runs without; `cuda = false` in \
                 [cache] makes that last"
            ));
        }

        // The trial is no part of the build.
        if let Running::Sccache(sccache) = &self.running {
            sccache.forget_statistics(context)?;
        }
        Ok(problem.is_none())
    }

    pub fn kind(&self) -> CacheKind {
        match self.running {
            Running::Ccache(_) => CacheKind::Ccache,
            Running::Sccache(_) => CacheKind::Sccache,
        }
    }

    /// The folder through which a container can use the cache. sccache has none: its server is on
    /// the host, and would run the host's compilers.
    pub fn shared_folder(&self) -> Option<&Path> {
        match &self.running {
            Running::Ccache(ccache) => Some(ccache.folder()),
            Running::Sccache(_) => None,
        }
    }

    /// Sends what is new to the remote store. sccache has done so by itself.
    pub fn share(&self, context: &Context, remote: &Remote) {
        if let Running::Ccache(ccache) = &self.running {
            ccache.share(context, remote);
        }
    }

    /// Stops the cache and reports what it did. `has_compiled` says that some step has compiled, so
    /// that the cache should have seen something.
    pub fn stop(&self, context: &Context, has_compiled: bool) -> Result<(), Failure> {
        let statistics = match &self.running {
            Running::Ccache(ccache) => ccache.statistics(),
            Running::Sccache(sccache) => sccache.stop(context)?,
        };

        statistics.report(self.kind().name(), has_compiled, context.events);
        Ok(())
    }
}

/// The cache that `compiler = "auto"` means.
fn first_on_host(scope: &Scope) -> Option<(CacheKind, PathBuf)> {
    for kind in [CacheKind::Sccache, CacheKind::Ccache] {
        if let Some(program) = kind.find_program(scope) {
            debug!("the compiler cache is {kind}, the first that \"auto\" found");
            return Some((kind, program));
        }
    }

    debug!("no compiler cache is used, since \"auto\" found none");
    None
}

fn cmake_variables(launcher: &Launcher) -> Variables {
    let program = files::slashed(&launcher.program);

    let mut variables = vec![
        set("CMAKE_C_COMPILER_LAUNCHER", &program),
        set("CMAKE_CXX_COMPILER_LAUNCHER", &program),
    ];
    if launcher.takes_cuda {
        variables.push(set("CMAKE_CUDA_COMPILER_LAUNCHER", &program));
    }
    variables
}
