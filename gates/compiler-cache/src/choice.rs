//! Which compiler cache a run uses, and where its program comes from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_config::eval::{EvalError, Scope};
use gates_config::{COMPILER_CACHES, Shape};
use gates_exec::step::{Context, Failure};
use gates_host::files;
use gates_host::process::Command;
use gates_host::store::{Home, InstallDir};
use tracing::debug;

use crate::kind::CacheKind;
use crate::{sccache, wrappers};

/// Its makers publish it on PyPI, which those of ccache do not.
const SCCACHE_PACKAGE: &str = "sccache==0.16.0";

/// A host without a network would otherwise wait for pip in every run.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(24 * 60 * 60);

/// What `[cache] compiler` comes to on this host.
pub enum Choice {
    None,
    Found(CacheKind, PathBuf),
    /// The config names it, and the host lacks it.
    Missing(CacheKind),
    /// The config takes any, and the host has none. See [`install_sccache`].
    ToInstall,
}

impl Choice {
    pub fn of(scope: &Scope) -> Result<Choice, EvalError> {
        let key = scope.config.cache.compiler.as_ref();
        let key = key.and_then(|key| scope.on_this_system(key));
        let name = key.map(|key| scope.text(key)).transpose()?;

        let takes_any = name.as_ref().is_none_or(|name| name == "auto");
        let scheduler = scope.config.cache.dist.as_ref().map(|dist| &dist.scheduler);
        let has_cluster = matches!(scope.optional_text(scheduler), Ok(Some(it)) if !it.is_empty());
        if takes_any && has_cluster {
            debug!("the compiler cache is sccache, since no other reaches the cluster");
            let program = find_program(CacheKind::Sccache, scope);
            return Ok(program.map_or(Choice::ToInstall, |it| {
                Choice::Found(CacheKind::Sccache, it)
            }));
        }

        let (Some(key), Some(name)) = (key, name) else {
            debug!("no compiler cache is used, since [cache] has no `compiler` for this system");
            return Ok(Choice::None);
        };

        let kind = match name.as_str() {
            "sccache" => CacheKind::Sccache,
            "ccache" => CacheKind::Ccache,
            "auto" => {
                return Ok(match best_on_host(scope) {
                    Some((kind, program)) => Choice::Found(kind, program),
                    None => Choice::ToInstall,
                });
            }
            "none" => {
                debug!("no compiler cache is used, since `compiler` is \"none\"");
                return Ok(Choice::None);
            }
            _ => return Err(Shape::OneOf(COMPILER_CACHES).problem(&key.span).into()),
        };

        debug!("the compiler cache is {kind}, since `compiler` names it");
        Ok(match find_program(kind, scope) {
            Some(program) => Choice::Found(kind, program),
            None => Choice::Missing(kind),
        })
    }
}

/// Returns the program, and the folder to keep while it runs. `None` if that has failed lately.
pub fn install_sccache(context: &Context) -> Result<Option<(PathBuf, InstallDir)>, Failure> {
    let marker = failure_marker(context.home);
    if is_recent(&marker) {
        debug!("sccache is not installed, since that has failed within the last day");
        return Ok(None);
    }

    match gates_toolchain::install_from_pypi(context, "sccache", SCCACHE_PACKAGE) {
        Ok((folder, command)) => Ok(Some((command.program, folder))),
        Err(failure) => {
            context.cancel().check()?;
            files::write_atomic(&marker, b"")?;
            Err(failure)
        }
    }
}

fn failure_marker(home: &Home) -> PathBuf {
    home.compiler().join("install-failed")
}

fn is_recent(file: &Path) -> bool {
    let written = file.metadata().and_then(|meta| meta.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < PAUSE_AFTER_FAILURE))
}

/// The program from `[tools]`, or else the one on PATH.
pub(crate) fn find_program(kind: CacheKind, scope: &Scope) -> Option<PathBuf> {
    if let Some(tool) = scope.found_tools().tools.get(kind.name()) {
        debug!("{kind} is {}, from [tools]", tool.program.display());
        return Some(tool.program.clone());
    }

    let mut env = scope.env().clone();
    if let Err(error) = wrappers::take_off_path(&mut env) {
        debug!("the launcher of a run around this one may be taken for {kind}: {error}");
    }

    let program = env.which(kind.name(), scope.root());
    match &program {
        Some(program) => debug!("{kind} is {}, from PATH", program.display()),
        None => debug!("{kind} is neither among the run's tools nor on PATH"),
    }
    program
}

/// The cache that `compiler = "auto"` means.
fn best_on_host(scope: &Scope) -> Option<(CacheKind, PathBuf)> {
    let sccache = find_program(CacheKind::Sccache, scope);
    let ccache = find_program(CacheKind::Ccache, scope);

    match (sccache, ccache) {
        (Some(sccache), Some(ccache))
            if !sccache::knows_nvcc(Command::new(&sccache, scope.root(), scope.env())) =>
        {
            debug!("\"auto\" takes ccache, since sccache is too old to follow nvcc's passes");
            Some((CacheKind::Ccache, ccache))
        }
        (Some(sccache), _) => Some((CacheKind::Sccache, sccache)),
        (None, ccache) => Some((CacheKind::Ccache, ccache?)),
    }
}
