//! Configs in subfolders.
//!
//! prek runs them as well, so a team that comes from prek would lose those checks without noticing.
//! They are not simply run, since one in vendored code would then rewrite that code.

use std::path::PathBuf;

use gates_config::{Action, Templated};
use gates_exec::step::Failure;
use gates_host::files;
use tracing::debug;

use super::config;
use super::hook_run::HookRun;
use super::tree::TreeFile;
use crate::Files;

#[derive(Debug, thiserror::Error)]
#[error(
    "the hooks of {file} do not run; add a step {{ pre-commit = true, dir = \"{folder}\" }}, or \
     match that file in the top-level `exclude`"
)]
struct ConfigNotRun {
    file: String,
    folder: String,
}

impl HookRun<'_> {
    /// Fails for a config in a subfolder that has files in this run, and that no step may run.
    pub(super) fn require_nested_configs_run(&self) -> Result<(), Failure> {
        for file in &self.tree.files {
            let Some((folder, config::FILE | "prek.toml")) = file.name.rsplit_once('/') else {
                continue;
            };

            let is_left_out = file.path != self.config_path
                && file.path.exists()
                && self.checks_files_beside(file, folder)
                && !self.is_excluded(file)
                && !self.is_another_project(folder)
                && !self.may_be_run_by_a_step(file);
            if is_left_out {
                return Err(Failure::error(ConfigNotRun {
                    file: file.name.clone(),
                    folder: folder.to_owned(),
                }));
            }
        }
        Ok(())
    }

    fn may_be_run_by_a_step(&self, file: &TreeFile) -> bool {
        for gate in &self.context.scope.config.gates {
            for step in gate.all_steps() {
                let Action::PreCommit(keys) = &step.action else {
                    continue;
                };

                let Some(mut path) = self.literal_path([&gate.dir, &step.dir, &keys.config]) else {
                    return true;
                };
                if keys.config.is_none() {
                    path.push(config::FILE);
                }
                if files::canonical(&path).ok() == files::canonical(&file.path).ok() {
                    return true;
                }
            }
        }
        false
    }

    /// The parts joined to the root. `None` if one is a template, which may lead anywhere.
    fn literal_path(&self, parts: [&Option<Templated>; 3]) -> Option<PathBuf> {
        let mut path = self.context.root().to_owned();
        for part in parts.into_iter().flatten() {
            path.push(part.literal()?);
        }
        Some(path)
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
