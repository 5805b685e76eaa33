//! Warning of configs in subfolders.
//!
//! prek runs them as well, so a team that comes from prek would lose those checks without noticing.

use tracing::debug;

use super::config;
use super::hook_run::HookRun;
use super::tree::TreeFile;
use crate::Files;

impl HookRun<'_> {
    /// Warns of each config in a subfolder that has files in this run, unless something else is
    /// known to run that config.
    pub(super) fn warn_of_nested_configs(&self) {
        let gates_config = &self.context.scope.config;

        // The other steps may be those that run the nested configs.
        if gates_config.count_pre_commit_steps() > 1 {
            return;
        }

        for file in &self.tree.files {
            let Some((folder, config::FILE | "prek.toml")) = file.name.rsplit_once('/') else {
                continue;
            };

            let needs_warning = file.path != self.config_path
                && self.checks_files_beside(file, folder)
                && !self.is_excluded(file)
                && !self.is_another_project(folder);
            if needs_warning {
                self.context.events.warn(format!(
                    "the hooks of {} do not run; \
                     add a step {{ pre-commit = true, dir = \"{folder}\" }}, \
                     or match that file in the top-level `exclude`",
                    file.name
                ));
            }
        }
    }

    /// Whether this run checks a file in `folder`, which holds `nested_config`.
    fn checks_files_beside(&self, nested_config: &TreeFile, folder: &str) -> bool {
        match &self.hook_input.files {
            Files::All => true,
            Files::Changed(paths) => {
                // These paths start at the repository's top, and `folder` at the tree's base.
                let Some(folder) = nested_config.entry.path.parent() else {
                    return false;
                };
                paths
                    .iter()
                    .any(|path| *path != folder && path.is_within(&folder))
            }
            Files::Named(paths) => {
                let folder = self.tree.base.join(folder);
                paths.iter().any(|path| path.starts_with(&folder))
            }
            Files::Message(_) => false,
        }
    }

    /// Whether the top-level `exclude` matches the file.
    fn is_excluded(&self, file: &TreeFile) -> bool {
        let Some(exclude) = &self.config.exclude else {
            return false;
        };

        exclude.matches(&file.name).unwrap_or_else(|error| {
            debug!("a nested config counts as not excluded: {error}");
            false
        })
    }

    fn is_another_project(&self, folder: &str) -> bool {
        let folder = self.tree.base.join(folder);
        folder.join(gates_config::FILE).exists()
    }
}
