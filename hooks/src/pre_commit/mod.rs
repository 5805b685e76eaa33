//! The `pre-commit` action: the hooks of a `.pre-commit-config.yaml`, in order.
//!
//! `schedule` picks the hooks, and `execute` hands each to `native`, `meta` or `external`.

mod batch;
mod changes;
mod clang_format;
mod command;
mod config;
mod delegate;
mod entry;
mod execute;
mod external;
mod hook;
mod hook_run;
mod lenient_yaml;
mod meta;
mod native;
mod nested;
mod regex;
mod report;
mod result;
mod schedule;
mod tree;

use std::path::{Path, PathBuf};

use gates_config::eval::{EvalError, Scope};
use gates_config::{HookKind, PreCommit};
use gates_exec::step::{Context, Failure, StepReport};
use gates_host::files;
use gates_host::git::{self, Repo};

use self::config::Config;
pub use self::config::FILE as CONFIG_FILE;
pub use self::delegate::update;
use self::hook::Runner;
use self::hook_run::HookRun;
use self::schedule::{Schedule, Scheduled};
use self::tree::Tree;
use crate::{Checked, Stage};

/// The `pre-commit` action.
pub fn run(context: &Context, keys: &PreCommit, checked: &Checked) -> Result<StepReport, Failure> {
    with_hooks(context, keys, checked, |run, schedule| {
        run.warn_of_nested_configs();
        run.execute(schedule)
    })
}

/// Builds every hook's environment, and runs none.
pub fn install(context: &Context, keys: &PreCommit) -> Result<(), Failure> {
    let as_for_a_push = Checked {
        hook: Some(HookKind::PrePush),
        ..Checked::default()
    };
    with_hooks(context, keys, &as_for_a_push, |run, schedule| {
        for hook in schedule.entries.iter().filter_map(Scheduled::hook) {
            if let Runner::External(clone) = &hook.runner {
                run.install(hook, clone.as_deref())?;
            }
        }
        Ok(())
    })
}

/// A `.pre-commit-config.yaml`, for the questions that come before a run.
pub struct ConfigFile {
    pub path: PathBuf,
    config: Config,
}

impl ConfigFile {
    /// The file of a step with this scope. `None` if its name cannot be told yet.
    pub fn of_step(scope: &Scope, keys: &PreCommit) -> Option<Result<ConfigFile, String>> {
        let top = git::top_of(scope.dir()).unwrap_or(scope.dir());
        Some(ConfigFile::read(
            config_file(scope, keys, scope.dir(), top).ok()?,
            scope.root(),
        ))
    }

    /// The one in a project's root, or else at the top of its repository. `None` if there is none.
    pub fn of_project(root: &Path) -> Option<Result<ConfigFile, String>> {
        let path = usual_file(root, git::top_of(root).unwrap_or(root));
        path.exists().then(|| ConfigFile::read(path, root))
    }

    /// The content of one in the index or a commit.
    pub fn parse(path: PathBuf, bytes: &[u8]) -> Result<ConfigFile, String> {
        Ok(ConfigFile {
            config: config::parse(bytes, CONFIG_FILE)?,
            path,
        })
    }

    fn read(path: PathBuf, root: &Path) -> Result<ConfigFile, String> {
        Ok(ConfigFile {
            config: config::read(&path, &files::shown(&path, root))?,
            path,
        })
    }

    /// `default_install_hook_types`, if the file has that key.
    pub fn hook_types(&self) -> Option<&[Stage]> {
        self.config.default_install_hook_types.as_deref()
    }

    pub fn require_hooks(&self, names: &[String]) -> Result<(), String> {
        self.config.require_hooks(names)
    }

    /// Whether the hooks that would run read no file but those that they are given.
    pub fn reads_only_checked_files(&self, checked: &Checked) -> bool {
        let stages = schedule::stages_of(checked);
        self.config.hooks().all(|(repository, entry)| {
            let is_for_another_stage =
                entry.stages.is_some() && !self.config.runs_in(entry, &stages);
            hook::reads_only_its_files(repository, entry)
                || (is_for_another_stage && checked.named_hooks.is_empty())
        })
    }
}

fn usual_file(dir: &Path, top: &Path) -> PathBuf {
    let in_dir = dir.join(config::FILE);
    let at_top = top.join(config::FILE);
    if !in_dir.exists() && at_top.exists() {
        at_top
    } else {
        in_dir
    }
}

fn config_file(
    scope: &Scope,
    keys: &PreCommit,
    dir: &Path,
    top: &Path,
) -> Result<PathBuf, EvalError> {
    if let Some(file) = &keys.config {
        return Ok(files::normalize(&dir.join(scope.path_text(file)?)));
    }
    Ok(usual_file(dir, top))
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
    let base = if config_file.starts_with(dir) {
        dir.clone()
    } else {
        top.clone()
    };

    let config: Config =
        config::read(&config_file, &files::shown(&config_file, &base)).map_err(Failure::Error)?;
    let mut tree = Tree::read(&base, repo, context.owner)?;
    tree.add_untracked(&checked.files);
    let mut run = HookRun {
        context,
        checked,
        config: &config,
        config_file,
        tree,
    };
    let schedule = run.schedule(keys)?;
    work(&mut run, &schedule)
}
