//! The `pre-commit` action: the hooks of a `.pre-commit-config.yaml`, in order.

mod batch;
mod changes;
mod clang_format;
mod command;
mod config;
mod external;
mod hook;
mod hook_run;
mod meta;
mod native;
mod regex;
mod result;
mod tree;

use std::path::{Path, PathBuf};

use gates::config::{HookKind, PreCommit, Templated};
use gates::eval::{EvalError, Scope};
use gates::host::files;
use gates::host::git::{self, Repo};
use gates::step::{Context, Failure, StepReport};
use gates::syntax;

pub use self::config::FILE as CONFIG_FILE;
use self::hook::{Hook, Runner};
use self::hook_run::HookRun;
use self::result::HookResult;
use self::tree::Tree;
use crate::Checked;

enum Scheduled {
    Run(Box<Hook>),
    /// The name of a hook that `SKIP` or `skip` leaves out.
    Skipped(String),
}

impl Scheduled {
    fn hook(&self) -> Option<&Hook> {
        match self {
            Scheduled::Run(hook) => Some(hook),
            Scheduled::Skipped(_) => None,
        }
    }

    fn is_native(&self) -> bool {
        self.hook().is_some_and(|hook| matches!(hook.runner, Runner::Native(_)))
    }
}

/// The hooks of one step, in order.
#[derive(Default)]
struct Schedule {
    entries: Vec<Scheduled>,
    /// A hook is missing that a push would run.
    partial: bool,
}

/// The `pre-commit` action.
pub fn run(context: &Context, keys: &PreCommit, checked: &Checked) -> Result<StepReport, Failure> {
    with_hooks(context, keys, checked, |run, Schedule { entries, partial }| {
        let checked_less = run.run(&entries)?;
        Ok(StepReport { partial: partial || checked_less, ..StepReport::default() })
    })
}

/// Builds every hook's environment, and runs none.
pub fn install(context: &Context, keys: &PreCommit) -> Result<(), Failure> {
    let as_for_a_push = Checked { hook: Some(HookKind::PrePush), ..Checked::default() };
    with_hooks(context, keys, &as_for_a_push, |run, Schedule { entries, .. }| {
        for hook in entries.iter().filter_map(Scheduled::hook) {
            if let Runner::External(clone) = &hook.runner {
                run.install(hook, clone.as_deref())?;
            }
        }
        Ok(())
    })
}

/// Why a step's config cannot be read.
pub fn config_fault(scope: &Scope, keys: &PreCommit) -> Option<String> {
    let file = config_file(scope, keys, scope.dir(), git::top_of(scope.dir()).unwrap_or(scope.dir())).ok()?;
    config::read::<config::Config>(&file, &files::shown(&file, scope.root())).err()
}

fn config_file(scope: &Scope, keys: &PreCommit, dir: &Path, top: &Path) -> Result<PathBuf, EvalError> {
    let usual = [dir, top].map(|folder| folder.join(config::FILE));
    Ok(match &keys.config {
        Some(file) => files::normalize(&dir.join(scope.path_text(file)?)),
        None => usual.iter().find(|file| file.exists()).unwrap_or(&usual[0]).clone(),
    })
}

fn with_hooks<T>(
    context: &Context,
    keys: &PreCommit,
    checked: &Checked,
    work: impl FnOnce(&mut HookRun, Schedule) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let dir = &files::canonical(context.scope.dir())?;
    let repo = Repo::discover(dir, &context.env, context.owner)?;
    let top = repo.as_ref().map_or(dir, |repo| &repo.top);
    let config_file = config_file(context.scope, keys, dir, top)?;
    // A config at the top of a repository names its files from there, wherever the project is.
    let base = if config_file.starts_with(dir) { dir } else { top }.clone();
    let config: config::Config =
        config::read(&config_file, &files::shown(&config_file, &base)).map_err(Failure::Error)?;
    let mut run =
        HookRun { context, checked, config: &config, config_file, tree: Tree::read(&base, repo, context.owner)? };
    let entries = run.schedule(keys)?;
    work(&mut run, entries)
}

impl HookRun<'_> {
    fn names(&self, key: Option<&Templated>) -> Result<Vec<String>, Failure> {
        let names = key.map(|key| self.context.scope.texts(key)).transpose()?.unwrap_or_default();
        let configured = || self.config.repos.iter().flat_map(|repository| &repository.hooks);
        match names.iter().find(|name| !configured().any(|entry| entry.is_named(std::slice::from_ref(name)))) {
            Some(name) => Err(Failure::Error(format!(
                "the config has no hook `{name}`; {}",
                syntax::suggest(name, configured().map(|entry| entry.id.as_str()))
            ))),
            None => Ok(names),
        }
    }

    fn schedule(&self, keys: &PreCommit) -> Result<Schedule, Failure> {
        let (only, skip) = (self.names(keys.only.as_ref())?, self.names(keys.skip.as_ref())?);
        let by_variable: Vec<String> =
            self.context.env.text("SKIP").unwrap_or_default().split(',').map(|name| name.trim().to_owned()).collect();
        // A push is judged by all that the gate checks anywhere else, too.
        let stages: &[&str] = match self.checked.hook {
            Some(HookKind::CommitMsg) => &["commit-msg"],
            Some(HookKind::PrePush) => &["pre-commit", "pre-push"],
            Some(HookKind::PreCommit) | None => &["pre-commit"],
        };
        let is_in = |keys: &config::HookKeys, stages| hook::in_stages(keys.stages.as_ref(), self.config, stages);
        let is_due = |keys: &config::HookKeys| keys.is_named(&only) || is_in(keys, stages);
        let mut found = Schedule::default();
        for repository in &self.config.repos {
            for entry in repository.hooks.iter().filter(|entry| keys.only.is_none() || entry.is_named(&only)) {
                // What the config alone rules out is never fetched.
                if entry.stages.is_some() && !is_due(entry) {
                    found.partial |= is_in(entry, &["pre-push"]);
                } else if entry.is_named(&skip) || entry.is_named(&by_variable) {
                    found.partial |= !entry.is_named(&skip);
                    found.entries.push(Scheduled::Skipped(entry.name.clone().unwrap_or_else(|| entry.id.clone())));
                } else {
                    let hook = hook::resolve(self.context, &self.tree.base, repository, entry)?;
                    if is_due(&hook.keys) {
                        found.entries.push(Scheduled::Run(Box::new(hook)));
                    } else {
                        found.partial |= is_in(&hook.keys, &["pre-push"]);
                    }
                }
            }
        }
        Ok(found)
    }

    /// Says whether some hook checked less than it would for a push.
    fn run(&mut self, entries: &[Scheduled]) -> Result<bool, Failure> {
        let mut failed = Vec::new();
        let (mut identified, mut partial) = (false, false);
        'hooks: for group in entries.chunk_by(|a, b| a.is_native() && b.is_native()) {
            let hooks: Vec<&Hook> = group.iter().filter_map(Scheduled::hook).collect();
            // Opened before the stamps are taken, which its rule for brand-new files needs.
            let cache = group[0].is_native().then(|| self.open_cache(&native::pass::cache_key(&hooks)));
            if !hooks.is_empty() && (cache.is_some() || !identified) {
                self.identify()?;
                identified = true;
            }
            let results = match (&group[0], cache) {
                (Scheduled::Skipped(name), _) => {
                    self.context.say(&self.headline(name, "skipped"));
                    continue;
                }
                (Scheduled::Run(_), Some(cache)) => self.run_native(&hooks, cache)?,
                (Scheduled::Run(hook), None) => vec![self.run_single(hook)?],
            };
            for (hook, result) in hooks.into_iter().zip(results) {
                let Some(result) = result else {
                    self.context.say(&self.headline(hook.name(), "no files"));
                    continue;
                };
                self.report(hook, &result);
                identified &= !result.changed;
                partial |= result.partial;
                failed.extend(result.failed.then_some(hook.keys.id.as_str()));
                if result.failed && self.stops_after(hook) {
                    break 'hooks;
                }
            }
        }
        if failed.is_empty() {
            Ok(partial)
        } else {
            Err(Failure::Error(format!("these hooks failed: {}", failed.join(", "))))
        }
    }

    fn identify(&mut self) -> Result<(), Failure> {
        match &self.checked.message_file {
            Some(file) => Ok(self.tree.only_message(file)?),
            None => self.tree.identify(Some(self.checked), self.config).map_err(Failure::Error),
        }
    }

    /// `None` when the hook has no files.
    fn run_single(&mut self, hook: &Hook) -> Result<Option<HookResult>, Failure> {
        let files = self.tree.select(&hook.keys).map_err(Failure::Error)?;
        match &hook.runner {
            _ if files.is_empty() && hook.keys.always_run != Some(true) => Ok(None),
            Runner::Meta(meta) => self.run_meta(hook, *meta, &files).map(Some),
            Runner::External(clone) => self.run_external(hook, clone.as_deref(), files).map(Some),
            Runner::Native(_) => Ok(None),
        }
    }
}
