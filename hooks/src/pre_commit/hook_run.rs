//! The state that all hooks of one step share.

use std::path::PathBuf;

use gates_config::PreCommit;
use gates_exec::step::{Context, Failure};
use gates_host::git::Repo;
use gates_host::store::{Cached, StatCache};
use gates_host::{files, hash};
use tracing::debug;

use super::config::{self, Config};
use super::hook::Hook;
use super::locate;
use super::tree::Tree;
use crate::HookInput;

/// Part of every verdict cache's key. Raise it when you make a check stricter, so that files are
/// checked again.
const CHECKS_VERSION: &str = "2";

/// One run of the action.
pub(crate) struct HookRun<'a> {
    pub context: &'a Context<'a>,
    pub hook_input: &'a HookInput,
    pub config: Config,
    pub config_path: PathBuf,
    pub tree: Tree,
}

impl<'a> HookRun<'a> {
    /// Reads the step's config, and lists the files.
    pub(crate) fn new(
        context: &'a Context<'a>,
        keys: &PreCommit,
        hook_input: &'a HookInput,
    ) -> Result<HookRun<'a>, Failure> {
        let dir = files::canonical(context.scope.dir())?;
        let repo = Repo::discover(&dir, &context.env, context.owner)?;
        let top = match &repo {
            Some(repo) => &repo.top,
            None => &dir,
        };
        let config_path = locate::config_of_step(context.scope, keys, &dir, top)?;

        // A config at the top of a repository names its files from there, wherever the project is.
        let base = if config_path.starts_with(&dir) {
            dir.clone()
        } else {
            top.clone()
        };
        debug!(
            "the hooks of {} run in {}",
            config_path.display(),
            base.display()
        );

        let config = config::read(&config_path, &files::shown(&config_path, &base))?;
        let mut tree = Tree::read(&base, repo, context.owner)?;
        tree.add_untracked(&hook_input.files);

        Ok(HookRun {
            context,
            hook_input,
            config,
            config_path,
            tree,
        })
    }

    /// Opens a cache of clean verdicts. `hook_key` covers the hook's settings, so that a changed
    /// hook gets an empty cache.
    pub(crate) fn open_verdict_cache<T: Cached>(&self, hook_key: &str) -> StatCache<T> {
        let key = hash::of_texts([
            env!("CARGO_PKG_VERSION"),
            CHECKS_VERSION,
            &files::slashed(&self.tree.base),
            hook_key,
        ]);

        let folder = self.context.home.checkout(self.context.root());
        StatCache::open(&folder.join(format!("clean-{key}")))
    }

    /// Whether a failure of this hook ends the step.
    pub(crate) fn fails_fast(&self, hook: &Hook) -> bool {
        self.config.fail_fast || hook.keys.fail_fast == Some(true)
    }
}
