//! The `pre-commit` action: the hooks of a `.pre-commit-config.yaml`, in order.

mod batch;
mod changes;
mod clang_format;
mod config;
mod external;
mod hook;
mod meta;
mod native;
mod regex;
mod result;
mod tree;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gates::config::{HookKind, PreCommit, Templated};
use gates::eval::{EvalError, Scope};
use gates::host::files;
use gates::host::git::{self, Repo};
use gates::step::{Context, Failure, PreCommitAction};
use gates::store::StatCache;
use gates::syntax;

pub use self::config::FILE as CONFIG_FILE;
use self::hook::{Hook, Runner};
use self::result::{HookResult, Violation};
use self::tree::Tree;
use crate::Checked;

/// One run of the action.
struct HookRun<'a> {
    context: &'a Context<'a>,
    checked: &'a Checked,
    config: &'a config::File,
    config_file: PathBuf,
    tree: Tree,
}

/// A hook, or the name of one that `SKIP` or `skip` leaves out.
type Turn = Result<Hook, String>;

pub fn action(checked: Arc<Checked>) -> PreCommitAction {
    Arc::new(move |context, keys| with_session(context, keys, &checked, |session, turns| session.run(&turns)))
}

/// An action that builds every hook's environment, and runs none.
pub fn installer() -> PreCommitAction {
    Arc::new(|context, keys| {
        with_session(
            context,
            keys,
            &Checked { hook: Some(HookKind::PrePush), ..Checked::default() },
            |session, turns| {
                turns.iter().flatten().try_for_each(|hook| match &hook.runner {
                    Runner::External(clone) => session.install(hook, clone.as_deref()),
                    Runner::Native(_) | Runner::Meta(_) => Ok(()),
                })
            },
        )
    })
}

/// Why a step's config cannot be read.
pub fn config_fault(scope: &Scope, keys: &PreCommit) -> Option<String> {
    let file = config_file(scope, keys, scope.dir(), git::top_of(scope.dir()).unwrap_or(scope.dir())).ok()?;
    config::read::<config::File>(&file, &files::shown(&file, scope.root())).err()
}

fn config_file(scope: &Scope, keys: &PreCommit, dir: &Path, top: &Path) -> Result<PathBuf, EvalError> {
    let usual = [dir, top].map(|folder| folder.join(config::FILE));
    Ok(match &keys.config {
        Some(file) => files::normalize(&dir.join(scope.path_text(file)?)),
        None => usual.iter().find(|file| file.exists()).unwrap_or(&usual[0]).clone(),
    })
}

fn with_session(
    context: &Context,
    keys: &PreCommit,
    checked: &Checked,
    work: impl FnOnce(&mut HookRun, Vec<Turn>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let dir = &files::canonical(context.scope.dir())?;
    let repo = Repo::discover(dir, &context.env)?;
    let top = repo.as_ref().map_or(dir, |repo| &repo.top);
    let config_file = config_file(context.scope, keys, dir, top)?;
    // A config at the top of a repository names its files from there, wherever the project is.
    let base = if config_file.starts_with(dir) { dir } else { top }.clone();
    let config: config::File =
        config::read(&config_file, &files::shown(&config_file, &base)).map_err(Failure::Error)?;
    let mut session = HookRun { context, checked, config: &config, config_file, tree: Tree::read(&base, repo)? };
    let turns = session.turns(keys)?;
    work(&mut session, turns)
}

impl HookRun<'_> {
    fn names(&self, key: Option<&Templated>) -> Result<Vec<String>, Failure> {
        let names = key.map(|key| self.context.scope.texts(key)).transpose()?.unwrap_or_default();
        let entries = || self.config.repos.iter().flat_map(|repository| &repository.hooks);
        match names.iter().find(|name| !entries().any(|entry| entry.is_named(std::slice::from_ref(name)))) {
            Some(name) => Err(Failure::Error(format!(
                "the config has no hook `{name}`; {}",
                syntax::suggest(name, entries().map(|entry| entry.id.as_str()))
            ))),
            None => Ok(names),
        }
    }

    fn turns(&self, keys: &PreCommit) -> Result<Vec<Turn>, Failure> {
        let (only, skip) = (self.names(keys.only.as_ref())?, self.names(keys.skip.as_ref())?);
        let by_variable: Vec<String> =
            self.context.env.text("SKIP").unwrap_or_default().split(',').map(|name| name.trim().to_owned()).collect();
        // A push is judged by all that the gate checks anywhere else, too.
        let stages: &[&str] = match self.checked.hook {
            Some(HookKind::CommitMsg) => &["commit-msg"],
            Some(HookKind::PrePush) => &["pre-commit", "pre-push"],
            Some(HookKind::PreCommit) | None => &["pre-commit"],
        };
        let is_due = |keys: &config::Keys| {
            let due = keys.is_named(&only) || hook::in_stages(keys.stages.as_ref(), self.config, stages);
            self.checked
                .left_hooks_out
                .fetch_or(!due && hook::in_stages(keys.stages.as_ref(), self.config, &["pre-push"]), Ordering::Relaxed);
            due
        };
        let mut turns = Vec::new();
        for repository in &self.config.repos {
            // What the config alone rules out is never fetched.
            for entry in repository.hooks.iter().filter(|entry| {
                (keys.only.is_none() || entry.is_named(&only)) && (entry.stages.is_none() || is_due(entry))
            }) {
                if entry.is_named(&skip) || entry.is_named(&by_variable) {
                    self.checked.left_hooks_out.fetch_or(!entry.is_named(&skip), Ordering::Relaxed);
                    turns.push(Err(entry.name.clone().unwrap_or_else(|| entry.id.clone())));
                } else {
                    turns.extend(
                        Some(hook::resolve(self.context, &self.tree.base, repository, entry)?)
                            .filter(|hook| is_due(&hook.keys))
                            .map(Ok),
                    );
                }
            }
        }
        Ok(turns)
    }

    /// Clean results under one key. A change to a hook changes the key, and so starts a new memory.
    fn memory(&self, key: &str) -> StatCache {
        let key = gates::host::hash::of_texts([env!("CARGO_PKG_VERSION"), &files::slashed(&self.tree.base), key]);
        StatCache::open(&self.context.session.home.checkout(self.context.root()).join(format!("clean-{key}")))
    }

    fn stops_after(&self, hook: &Hook) -> bool {
        self.config.fail_fast || hook.keys.fail_fast == Some(true)
    }

    fn run(&mut self, turns: &[Turn]) -> Result<(), Failure> {
        let is_native = |turn: &Turn| matches!(turn, Ok(Hook { runner: Runner::Native(_), .. }));
        let mut failed = Vec::new();
        let mut identified = false;
        'hooks: for group in turns.chunk_by(|a, b| is_native(a) && is_native(b)) {
            let hooks: Vec<&Hook> = group.iter().flatten().collect();
            // Opened before the stamps are taken, which its rule for brand-new files needs.
            let memory = is_native(&group[0]).then(|| self.memory(&native::key(&hooks)));
            if !hooks.is_empty() && (memory.is_some() || !identified) {
                self.identify()?;
                identified = true;
            }
            let results = match (&group[0], memory) {
                (Err(name), _) => {
                    self.context.say(&self.headline(name, "skipped"));
                    continue;
                }
                (Ok(_), Some(memory)) => self.native(&hooks, memory)?,
                (Ok(hook), None) => vec![self.other(hook)?],
            };
            for (hook, result) in hooks.into_iter().zip(results) {
                let Some(result) = result else {
                    self.context.say(&self.headline(hook.name(), "no files"));
                    continue;
                };
                self.tell(hook, &result);
                identified &= !result.changed;
                failed.extend(result.failed.then_some(hook.keys.id.as_str()));
                if result.failed && self.stops_after(hook) {
                    break 'hooks;
                }
            }
        }
        if failed.is_empty() {
            Ok(())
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
    fn other(&mut self, hook: &Hook) -> Result<Option<HookResult>, Failure> {
        let files = self.tree.select(&hook.keys).map_err(Failure::Error)?;
        match &hook.runner {
            _ if files.is_empty() && hook.keys.always_run != Some(true) => Ok(None),
            Runner::Meta(meta) => self.meta(hook, *meta, &files).map(Some),
            Runner::External(clone) => self.external(hook, clone.as_deref(), files).map(Some),
            Runner::Native(_) => Ok(None),
        }
    }
}
