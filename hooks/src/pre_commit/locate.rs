//! Finding a `.pre-commit-config.yaml`.

use std::path::{Path, PathBuf};

use gates_config::PreCommit;
use gates_config::eval::{EvalError, Scope};
use gates_host::files;

use super::config;

/// The path of a step's config. `dir` is the step's folder, and `top` the top of its repository.
pub(super) fn config_of_step(
    scope: &Scope,
    keys: &PreCommit,
    dir: &Path,
    top: &Path,
) -> Result<PathBuf, EvalError> {
    let Some(template) = &keys.config else {
        return Ok(default_config(dir, top));
    };

    let name = scope.path_text(template)?;
    Ok(files::normalize(&dir.join(name)))
}

/// The file in `dir`, unless only `top` has one.
pub(super) fn default_config(dir: &Path, top: &Path) -> PathBuf {
    let in_dir = dir.join(config::FILE);
    let at_top = top.join(config::FILE);

    if !in_dir.exists() && at_top.exists() {
        at_top
    } else {
        in_dir
    }
}
