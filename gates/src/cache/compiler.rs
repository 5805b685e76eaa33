//! The compiler cache of one run: which one, how steps find it, and what it did.

use std::path::PathBuf;

use super::Remote;
use super::ccache::Ccache;
use super::sccache::Sccache;
use crate::config::COMPILER_CACHES;
use crate::eval::{EvalError, Scope};
use crate::events::Event;
use crate::host::files;
use crate::host::process::Command;
use crate::step::{Context, Failure};

pub type Variables = Vec<(String, String)>;

#[derive(Default)]
pub(super) struct Statistics {
    pub hits: u64,
    pub misses: u64,
    pub uncacheable: u64,
}

enum Kind {
    Ccache(Ccache),
    Sccache(Sccache),
}

pub struct CompilerCache {
    kind: Kind,
    /// What every step gets from now on.
    pub variables: Variables,
}

impl CompilerCache {
    /// The cache that the config asks for, and its program if that is there.
    pub fn choose(scope: &Scope) -> Result<Option<(&'static str, Option<PathBuf>)>, EvalError> {
        let key = scope.config.cache.compiler.as_ref();
        let Some(wanted) = scope.optional_text(key)? else { return Ok(None) };
        let find = |name: &str| {
            scope
                .facts()
                .tools
                .get(name)
                .map(|tool| tool.program.clone())
                .or_else(|| scope.env().which(name, scope.root()))
        };
        match (COMPILER_CACHES.iter().find(|known| **known == wanted), key) {
            (Some(&"none"), _) | (None, None) => Ok(None),
            (Some(&"auto"), _) => {
                Ok(["sccache", "ccache"].into_iter().find_map(|name| Some((name, Some(find(name)?)))))
            }
            (Some(name), _) => Ok(Some((name, find(name)))),
            (None, Some(key)) => Err(crate::config::Shape::OneOf(COMPILER_CACHES).problem(&key.span).into()),
        }
    }

    pub fn start(context: &Context, name: &str, program: PathBuf, remote: &Remote) -> Result<CompilerCache, Failure> {
        let (scope, settings) = (context.scope, &context.scope.config.cache);
        let (command, most_bytes) =
            (Command::new(&program, context.root(), &context.env), super::size(scope, settings.max_size.as_ref())?);
        let (kind, mut variables) = match name {
            "ccache" => Ccache::start(context, command, most_bytes, remote)
                .map(|(cache, variables)| (Kind::Ccache(cache), variables))?,
            _ => Sccache::start(context, command, most_bytes, remote)
                .map(|(cache, variables)| (Kind::Sccache(cache), variables))?,
        };
        let mut cuda = settings.cuda.as_ref().map_or(Ok(true), |cuda| scope.holds(cuda))?;
        if cuda && scope.facts().tools.contains_key("cuda") {
            if let Some(fault) = super::trial::fault(context, &program, &variables)? {
                context.session.events.warn(format!(
                    "nvcc fails through {name} ({fault}), so it runs without; `cuda = false` in [cache] makes that last"
                ));
                cuda = false;
            }
            if let Kind::Sccache(cache) = &kind {
                cache.forget_statistics(context)?;
            }
        }
        let launcher = |language: &str| (format!("CMAKE_{language}_COMPILER_LAUNCHER"), files::slashed(&program));
        variables.extend(["C", "CXX", "CUDA"].into_iter().filter(|language| cuda || *language != "CUDA").map(launcher));
        Ok(CompilerCache { kind, variables })
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Ccache(_) => "ccache",
            Kind::Sccache(_) => "sccache",
        }
    }

    pub fn stop(&self, context: &Context, remote: &Remote) -> Result<(), Failure> {
        let Statistics { hits, misses, uncacheable } = match &self.kind {
            Kind::Ccache(cache) => cache.stop(context, remote),
            Kind::Sccache(cache) => cache.stop(context)?,
        };
        context.send(Event::CompilerCache { name: self.name(), hits, misses, uncacheable });
        if uncacheable > hits + misses && uncacheable >= 10 {
            context
                .session
                .events
                .warn(format!("{} could not cache most compiles; with MSVC use /Z7, not a shared PDB", self.name()));
        }
        Ok(())
    }
}
