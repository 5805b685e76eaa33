//! The state that all hooks of one step share.

use std::path::PathBuf;

use gates_exec::step::Context;
use gates_host::files;
use gates_host::store::{Cached, StatCache};

use super::config;
use super::hook::Hook;
use super::tree::Tree;
use crate::Checked;

/// It rises when a check comes to fail a file that it used to pass.
const CHECKS_VERSION: &str = "2";

/// One run of the action.
pub struct HookRun<'a> {
    pub context: &'a Context<'a>,
    pub checked: &'a Checked,
    pub config: &'a config::Config,
    pub config_file: PathBuf,
    pub tree: Tree,
}

impl HookRun<'_> {
    /// The cache of files that passed. `key` covers the hook's settings, so a changed hook gets an empty cache.
    pub fn open_cache<T: Cached>(&self, key: &str) -> StatCache<T> {
        let key = gates_host::hash::of_texts([
            env!("CARGO_PKG_VERSION"),
            CHECKS_VERSION,
            &files::slashed(&self.tree.base),
            key,
        ]);
        StatCache::open(
            &self
                .context
                .home
                .checkout(self.context.root())
                .join(format!("clean-{key}")),
        )
    }

    /// Whether a failure of this hook ends the step.
    pub fn stops_after(&self, hook: &Hook) -> bool {
        self.config.fail_fast || hook.keys.fail_fast == Some(true)
    }
}
