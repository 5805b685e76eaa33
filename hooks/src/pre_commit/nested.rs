//! Configs in subfolders. prek runs them as well, and a team that comes from it would lose those checks unawares.

use super::config::{FILE, passes_filters};
use super::hook_run::HookRun;
use crate::Files;

impl HookRun<'_> {
    /// Only of those that have files in this run, and that nothing else is known to run.
    pub(super) fn warn_of_nested_configs(&self) {
        let own = &self.context.scope.config;
        if own.has_dropped_pre_commit_steps {
            self.context.events.warn(
                "this runs only the first `pre-commit` step of the config; `xtask gate` runs all",
            );
        }

        if own.has_dropped_pre_commit_steps || own.count_pre_commit_steps() > 1 {
            return;
        }

        for file in &self.tree.files {
            let Some((folder, FILE | "prek.toml")) = file.name.rsplit_once('/') else {
                continue;
            };

            let in_git = file.entry.path.parent().unwrap_or_default();
            let has_files = match &self.checked.files {
                Files::All => true,
                Files::Changed(paths) => paths
                    .iter()
                    .any(|path| *path != in_git && path.is_within(&in_git)),
                Files::Named(paths) => paths
                    .iter()
                    .any(|path| path.starts_with(self.tree.base.join(folder))),
                Files::Message(_) => false,
            };

            let is_excluded =
                passes_filters(None, self.config.exclude.as_ref(), &file.name) == Ok(false);
            let is_another_projects = self
                .tree
                .base
                .join(folder)
                .join(gates_config::FILE)
                .exists();
            if has_files && !is_excluded && !is_another_projects && file.path != self.config_file {
                self.context.events.warn(format!(
                    "the hooks of {} do not run; add a step {{ pre-commit = true, dir = \"{folder}\" }}, \
                     or match that file in the top-level `exclude`",
                    file.name
                ));
            }
        }
    }
}
