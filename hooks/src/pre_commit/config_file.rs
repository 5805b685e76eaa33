//! What other commands ask of a `.pre-commit-config.yaml` before a run.

use std::path::{Path, PathBuf};

use gates_config::PreCommit;
use gates_config::eval::Scope;
use gates_host::{files, git};
use tracing::debug;

use super::config::{self, Config, ConfigError};
use super::{locate, resolve, schedule};
use crate::{HookInput, Stage};

/// A `.pre-commit-config.yaml` that has been parsed.
pub struct ConfigFile {
    pub path: PathBuf,
    config: Config,
}

impl ConfigFile {
    /// Reads the file of a step with this scope. `None` if the file's name cannot be evaluated yet.
    pub fn for_step(scope: &Scope, keys: &PreCommit) -> Option<Result<ConfigFile, ConfigError>> {
        let dir = scope.dir();
        let top = git::top_or_itself(dir);

        match locate::config_of_step(scope, keys, dir, top) {
            Ok(path) => Some(ConfigFile::read(path, scope.root())),
            Err(_) => {
                debug!("the `config` of a pre-commit step cannot be evaluated before the run");
                None
            }
        }
    }

    /// Reads the file in a project's root, or else at the top of its repository. `None` if neither
    /// exists.
    pub fn for_project(root: &Path) -> Option<Result<ConfigFile, ConfigError>> {
        let top = git::top_or_itself(root);
        let path = locate::default_config(root, top);
        if !path.exists() {
            return None;
        }

        Some(ConfigFile::read(path, root))
    }

    /// Parses the content that the index or a commit has for `path`.
    pub fn from_bytes(path: PathBuf, bytes: &[u8]) -> Result<ConfigFile, ConfigError> {
        let config = config::parse(bytes, config::FILE)?;
        Ok(ConfigFile { path, config })
    }

    fn read(path: PathBuf, root: &Path) -> Result<ConfigFile, ConfigError> {
        let config = config::read(&path, &files::shown(&path, root))?;
        Ok(ConfigFile { path, config })
    }

    /// `default_install_hook_types`, if the file has that key.
    pub fn hook_types(&self) -> Option<&[Stage]> {
        self.config.default_install_hook_types.as_deref()
    }

    /// Whether some hook runs for a push and not for a commit.
    pub fn has_hook_for_pushes_alone(&self) -> bool {
        self.config
            .hooks()
            .any(|(_, entry)| self.config.is_for_pushes_alone(entry))
    }

    /// Fails unless each name is the id or the alias of a hook.
    pub fn check_hook_names(&self, names: &[String]) -> Result<(), ConfigError> {
        self.config.check_hook_names(names)
    }

    /// Whether the hooks that would run read no file but those that they are given.
    pub fn reads_only_checked_files(&self, hook_input: &HookInput) -> bool {
        let stages = schedule::stages_of(hook_input);

        for (repository, entry) in self.config.hooks() {
            // A hook that the user has named runs whatever its stages are.
            let cannot_run = entry.stages.is_some()
                && !self.config.runs_in(entry, &stages)
                && hook_input.named_hooks.is_empty();

            if !cannot_run && !resolve::reads_only_its_files(repository, entry) {
                debug!("hook {} may read files that it is not given", entry.id);
                return false;
            }
        }
        true
    }
}
