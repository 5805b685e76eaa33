//! The compiler cache of one run: which one, how steps find it, and what it did.

use std::fmt;
use std::path::{Path, PathBuf};

use super::ccache::Ccache;
use super::launcher::{Statistics, Variables};
use super::sccache::Sccache;
use super::trial;
use super::wrappers::Launcher;
use gates_config::eval::{EvalError, Scope};
use gates_config::{COMPILER_CACHES, Shape};
use gates_exec::events::Event;
use gates_exec::remote::Remote;
use gates_exec::step::{Context, Failure};
use gates_host::files;
use gates_host::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheKind {
    Sccache,
    Ccache,
}

impl CacheKind {
    /// Its program's name too.
    fn name(self) -> &'static str {
        match self {
            CacheKind::Sccache => "sccache",
            CacheKind::Ccache => "ccache",
        }
    }
}

impl fmt::Display for CacheKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

enum StartedCache {
    Ccache(Ccache),
    Sccache(Sccache),
}

pub struct CompilerCache {
    running: StartedCache,
    /// What every step gets from now on.
    pub variables: Variables,
    pub launcher: Launcher,
}

impl CompilerCache {
    /// The cache that the config asks for, and its program if that is there.
    pub fn choose(scope: &Scope) -> Result<Option<(CacheKind, Option<PathBuf>)>, EvalError> {
        let Some(key) = scope
            .config
            .cache
            .compiler
            .as_ref()
            .and_then(|key| scope.on_this_system(key))
        else {
            return Ok(None);
        };

        let with_program = |kind: CacheKind| match scope.found_tools().tools.get(kind.name()) {
            Some(tool) => (kind, Some(tool.program.clone())),
            None => (kind, scope.env().which(kind.name(), scope.root())),
        };

        let mut all = [CacheKind::Sccache, CacheKind::Ccache]
            .into_iter()
            .map(with_program);
        match scope.text(key)?.as_str() {
            "none" => Ok(None),
            "auto" => Ok(all.find(|(_, program)| program.is_some())),
            "sccache" => Ok(Some(with_program(CacheKind::Sccache))),
            "ccache" => Ok(Some(with_program(CacheKind::Ccache))),
            _ => Err(Shape::OneOf(COMPILER_CACHES).problem(&key.span).into()),
        }
    }

    pub fn start(
        context: &Context,
        kind: CacheKind,
        program: PathBuf,
        remote: &Remote,
    ) -> Result<CompilerCache, Failure> {
        let command = Command::new(&program, context.root(), &context.env);
        let most_bytes = context
            .scope
            .cache_size(context.scope.config.cache.max_size.as_ref())?;
        let launcher = Launcher {
            program: program.clone(),
            takes_cuda: false,
        };
        let mut cache = match kind {
            CacheKind::Ccache => {
                let (ccache, variables) = Ccache::start(context, command, most_bytes, remote)?;
                CompilerCache {
                    running: StartedCache::Ccache(ccache),
                    variables,
                    launcher,
                }
            }
            CacheKind::Sccache => {
                let (sccache, variables) = Sccache::start(context, command, most_bytes, remote)?;
                CompilerCache {
                    running: StartedCache::Sccache(sccache),
                    variables,
                    launcher,
                }
            }
        };

        let mut languages = vec!["C", "CXX"];
        cache.launcher.takes_cuda = cache.takes_cuda(context, &program)?;
        if cache.launcher.takes_cuda {
            languages.push("CUDA");
        }

        for language in languages {
            cache.variables.push((
                format!("CMAKE_{language}_COMPILER_LAUNCHER"),
                files::slashed(&program),
            ));
        }
        Ok(cache)
    }

    fn takes_cuda(&self, context: &Context, program: &Path) -> Result<bool, Failure> {
        let scope = context.scope;
        let is_wanted = scope
            .config
            .cache
            .cuda
            .as_ref()
            .map_or(Ok(true), |cuda| scope.holds(cuda))?;
        if !is_wanted || scope.config.tools.get("cuda").is_none() {
            return Ok(is_wanted);
        }

        let problem = trial::problem(context, program, &self.variables)?;
        if let Some(problem) = &problem {
            let advice = "`cuda = false` in [cache] makes that last";
            context.events.warn(format!(
                "nvcc fails through {} ({problem}), so it runs without; {advice}",
                self.kind()
            ));
        }

        if let StartedCache::Sccache(cache) = &self.running {
            cache.forget_statistics(context)?;
        }
        Ok(problem.is_none())
    }

    pub fn kind(&self) -> CacheKind {
        match self.running {
            StartedCache::Ccache(_) => CacheKind::Ccache,
            StartedCache::Sccache(_) => CacheKind::Sccache,
        }
    }

    /// The folder through which a container can use the cache. sccache has none: its server is on the host,
    /// and would run the host's compilers.
    pub fn shared_folder(&self) -> Option<&Path> {
        match &self.running {
            StartedCache::Ccache(cache) => Some(cache.folder()),
            StartedCache::Sccache(_) => None,
        }
    }

    /// Sends what is new to the remote store. sccache has done so by itself.
    pub fn share(&self, context: &Context, remote: &Remote) {
        if let StartedCache::Ccache(cache) = &self.running {
            cache.share(context, remote);
        }
    }

    pub fn stop(&self, context: &Context, has_compiled: bool) -> Result<(), Failure> {
        let Statistics {
            hits,
            misses,
            uncacheable,
        } = match &self.running {
            StartedCache::Ccache(cache) => cache.statistics(),
            StartedCache::Sccache(cache) => cache.stop(context)?,
        };

        let name = self.kind().name();
        context.events.send(Event::CompilerCache {
            name,
            hits,
            misses,
            uncacheable,
        });
        if has_compiled && hits + misses + uncacheable == 0 {
            context.events.info(format!(
                "{name}: no compile went through it. CMake takes its launcher at a build folder's first configure, with \
                 Ninja or make; other builds need wrap-compilers = true"
            ));
        }

        if uncacheable > hits + misses && uncacheable >= 10 {
            context.events.warn(format!(
                "{name} could not cache most compiles; with MSVC use /Z7, not a shared PDB"
            ));
        }
        Ok(())
    }
}
