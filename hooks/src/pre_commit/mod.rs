//! The `pre-commit` action: the hooks of a `.pre-commit-config.yaml`, in order.
//!
//! `schedule` picks the hooks, and `execute` hands each to `native`, `meta` or `external`.

mod batch;
mod changes;
mod clang_format;
mod command;
mod config;
mod entry;
mod execute;
mod external;
mod hook;
mod hook_run;
mod lenient_yaml;
mod meta;
mod native;
mod regex;
mod report;
mod result;
mod schedule;
mod tree;

use std::path::{Path, PathBuf};

use gates::config::{HookKind, PreCommit};
use gates::eval::{EvalError, Scope};
use gates::host::files;
use gates::host::git::{self, Repo};
use gates::step::{Context, Failure, StepReport};

use self::config::Config;
pub use self::config::FILE as CONFIG_FILE;
use self::hook::Runner;
use self::hook_run::HookRun;
use self::schedule::{Schedule, Scheduled};
use self::tree::Tree;
use crate::Checked;

/// The `pre-commit` action.
pub fn run(context: &Context, keys: &PreCommit, checked: &Checked) -> Result<StepReport, Failure> {
    with_hooks(context, keys, checked, |run, schedule| run.execute(schedule))
}

/// Builds every hook's environment, and runs none.
pub fn install(context: &Context, keys: &PreCommit) -> Result<(), Failure> {
    let as_for_a_push = Checked { hook: Some(HookKind::PrePush), ..Checked::default() };
    with_hooks(context, keys, &as_for_a_push, |run, schedule| {
        for hook in schedule.entries.iter().filter_map(Scheduled::hook) {
            if let Runner::External(clone) = &hook.runner {
                run.install(hook, clone.as_deref())?;
            }
        }
        Ok(())
    })
}

/// Why a step's config cannot be read.
pub fn config_error(scope: &Scope, keys: &PreCommit) -> Option<String> {
    let top = git::top_of(scope.dir()).unwrap_or(scope.dir());
    let file = config_file(scope, keys, scope.dir(), top).ok()?;
    config::read::<Config>(&file, &files::shown(&file, scope.root())).err()
}

fn config_file(scope: &Scope, keys: &PreCommit, dir: &Path, top: &Path) -> Result<PathBuf, EvalError> {
    if let Some(file) = &keys.config {
        return Ok(files::normalize(&dir.join(scope.path_text(file)?)));
    }
    let in_dir = dir.join(config::FILE);
    let at_top = top.join(config::FILE);
    if !in_dir.exists() && at_top.exists() { Ok(at_top) } else { Ok(in_dir) }
}

fn with_hooks<T>(
    context: &Context,
    keys: &PreCommit,
    checked: &Checked,
    work: impl FnOnce(&mut HookRun, &Schedule) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let dir = &files::canonical(context.scope.dir())?;
    let repo = Repo::discover(dir, &context.env, context.owner)?;
    let top = repo.as_ref().map_or(dir, |repo| &repo.top);
    let config_file = config_file(context.scope, keys, dir, top)?;
    // A config at the top of a repository names its files from there, wherever the project is.
    let base = if config_file.starts_with(dir) { dir.clone() } else { top.clone() };
    let config: Config = config::read(&config_file, &files::shown(&config_file, &base)).map_err(Failure::Error)?;
    let tree = Tree::read(&base, repo, context.owner)?;
    let mut run = HookRun { context, checked, config: &config, config_file, tree };
    let schedule = run.schedule(keys)?;
    work(&mut run, &schedule)
}
