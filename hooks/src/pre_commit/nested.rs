//! Configs in subfolders. prek runs them as well, and a team that comes from it would lose those checks unawares.

use gates::config::{self, Action};

use super::config::{FILE, passes_filters};
use super::hook_run::HookRun;
use crate::Files;

impl HookRun<'_> {
    /// Only of those that have files in this run, and that nothing else is known to run.
    pub(super) fn warn_of_nested_configs(&self) {
        let gates = &self.context.scope.config.gates;
        let steps = gates.iter().flat_map(|gate| gate.all_steps());
        if steps.filter(|step| matches!(step.action, Action::PreCommit(_))).count() > 1 {
            return;
        }
        for file in &self.tree.files {
            let Some((folder, FILE | "prek.toml")) = file.name.rsplit_once('/') else { continue };
            let in_git = &file.entry.path[..=memchr::memrchr(b'/', &file.entry.path).unwrap_or_default()];
            let has_files = match &self.checked.files {
                Files::All => true,
                Files::Changed(paths) => paths.iter().any(|path| path.starts_with(in_git)),
                Files::Named(paths) => paths.iter().any(|path| path.starts_with(self.tree.base.join(folder))),
                Files::Message(_) => false,
            };
            let is_excluded = passes_filters(None, self.config.exclude.as_ref(), &file.name) == Ok(false);
            let is_another_projects = self.tree.base.join(folder).join(config::FILE).exists();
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
