//! Hooks that look at names alone: `repo: meta`, and the language `fail`.

use gates_exec::step::Failure;
use gates_host::git::Repo;

use super::config::{HookKeys, Pattern, Types};
use super::hook::{self, Hook, Language, Meta};
use super::hook_run::HookRun;
use super::result::HookResult;
use super::tree::Tree;
use crate::Files;

impl HookRun<'_> {
    pub(super) fn run_meta(
        &self,
        hook: &Hook,
        meta: Meta,
        files: &[usize],
    ) -> Result<HookResult, Failure> {
        let output = match meta {
            Meta::Identity => self.name_lines(files),
            Meta::Fail => format!(
                "{}\n\n{}",
                hook.keys.entry.as_deref().unwrap_or_default(),
                self.name_lines(files)
            ),
            Meta::HooksApply => self.hooks_without_files()?,
            Meta::UselessExcludes => self.useless_excludes()?,
        };

        let failed = match meta {
            Meta::Identity => false,
            Meta::Fail => true,
            Meta::HooksApply | Meta::UselessExcludes => !output.is_empty(),
        };

        Ok(HookResult {
            failed,
            output,
            ..HookResult::default()
        })
    }

    fn name_lines(&self, files: &[usize]) -> String {
        files
            .iter()
            .map(|&index| format!("{}\n", self.tree.files[index].name))
            .collect()
    }

    /// The config is checked against all files, even when this run checks only some.
    fn whole_tree(&self) -> Result<Tree, Failure> {
        let repo = Repo::discover(&self.tree.base, &self.context.env, self.context.owner)?;
        let mut tree = Tree::read(&self.tree.base, repo, self.context.owner)?;
        tree.identify(&Files::All, self.config)
            .map_err(Failure::Error)?;
        Ok(tree)
    }

    /// A line for each hook that selects no file.
    fn hooks_without_files(&self) -> Result<String, Failure> {
        let tree = self.whole_tree()?;
        let mut output = String::new();
        for (repository, entry) in self.config.hooks() {
            let hook = hook::resolve(self.context, &tree.base, repository, entry)?;
            if hook.always_runs() || hook.language() == Language::Fail {
                continue;
            }
            if tree.select(&hook.keys).map_err(Failure::Error)?.is_empty() {
                output += &format!("{} applies to no file of this repository\n", entry.id);
            }
        }
        Ok(output)
    }

    /// A line for each `exclude` that matches no file.
    fn useless_excludes(&self) -> Result<String, Failure> {
        let tree = self.whole_tree()?;
        let mut output = String::new();
        if let Some(exclude) = &self.config.exclude
            && self.is_useless(exclude, tree.files.iter().map(|file| file.name.as_str()))
        {
            output += &format!(
                "the top-level `exclude` matches no file: {}\n",
                exclude.source.trim()
            );
        }

        for (_, entry) in self.config.hooks() {
            let Some(exclude) = &entry.exclude else {
                continue;
            };

            let types = entry.types.unwrap_or(Types(Default::default()));
            let without_exclude = HookKeys {
                exclude: None,
                types: Some(types),
                ..entry.clone()
            };
            let selected = tree.select(&without_exclude).map_err(Failure::Error)?;
            if self.is_useless(
                exclude,
                selected
                    .iter()
                    .map(|&index| tree.files[index].name.as_str()),
            ) {
                output += &format!(
                    "the `exclude` of {} matches no file: {}\n",
                    entry.id,
                    exclude.source.trim()
                );
            }
        }
        Ok(output)
    }

    fn is_useless<'a>(&self, exclude: &Pattern, names: impl Iterator<Item = &'a str>) -> bool {
        // This is pre-commit's default, which is meant to match nothing.
        if exclude.source == "^$" {
            return false;
        }

        for name in names {
            if self.context.cancel().is_stopped() || exclude.matches(name) == Ok(true) {
                return false;
            }
        }
        true
    }
}
