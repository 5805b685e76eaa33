//! The hooks that look only at the names of files: those of `repo: meta`, and the language `fail`.

use gates_exec::step::Failure;
use gates_host::git::Repo;
use tracing::debug;

use super::config::{HookKeys, Types};
use super::hook::{Hook, Language, Meta};
use super::hook_run::HookRun;
use super::pattern::Pattern;
use super::resolve::resolve;
use super::result::HookResult;
use super::tree::{Tree, TreeFile};
use crate::Files;

/// pre-commit's default for `exclude`, which is meant to match nothing.
const DEFAULT_EXCLUDE: &str = "^$";

impl HookRun<'_> {
    /// Runs a meta hook on the files at these positions of the tree.
    pub(super) fn run_meta(
        &self,
        hook: &Hook,
        meta: Meta,
        files: &[usize],
    ) -> Result<HookResult, Failure> {
        let mut result = HookResult::default();

        match meta {
            Meta::Identity => result.output = self.name_lines(files),
            Meta::Fail => {
                if let Some(message) = &hook.keys.entry {
                    result.output = format!("{message}\n\n");
                }
                result.output += &self.name_lines(files);
                result.failed = true;
            }
            Meta::HooksApply => {
                result.output = self.hooks_without_files()?;
                result.failed = !result.output.is_empty();
            }
            Meta::UselessExcludes => {
                result.output = self.useless_excludes()?;
                result.failed = !result.output.is_empty();
            }
        }
        Ok(result)
    }

    fn name_lines(&self, files: &[usize]) -> String {
        let mut lines = String::new();
        for &position in files {
            lines += &self.tree.files[position].name;
            lines.push('\n');
        }
        lines
    }

    /// A tree in which every file is identified. The config is checked against all files, even when
    /// this run checks only some.
    fn whole_tree(&self) -> Result<Tree, Failure> {
        let repo = Repo::discover(&self.tree.base, &self.context.env, self.context.owner)?;
        let mut tree = Tree::read(&self.tree.base, repo, self.context.owner)?;

        tree.identify(&Files::All, &self.config)?;
        Ok(tree)
    }

    /// A line for each hook that selects no file.
    fn hooks_without_files(&self) -> Result<String, Failure> {
        let tree = self.whole_tree()?;

        let mut lines = String::new();
        for (repository, entry) in self.config.hooks() {
            let hook = resolve(self.context, &tree.base, repository, entry)?;
            if hook.always_runs() || hook.language() == Language::Fail {
                continue;
            }

            if tree.select(&hook.keys)?.is_empty() {
                lines += &format!("{} applies to no file of this repository\n", entry.id);
            }
        }
        Ok(lines)
    }

    /// A line for each `exclude` that matches no file.
    fn useless_excludes(&self) -> Result<String, Failure> {
        let tree = self.whole_tree()?;

        let mut lines = String::new();
        if let Some(exclude) = &self.config.exclude
            && self.is_useless(exclude, &tree.files)
        {
            let pattern = exclude.source.trim();
            lines += &format!("the top-level `exclude` matches no file: {pattern}\n");
        }

        for (_, entry) in self.config.hooks() {
            let Some(exclude) = &entry.exclude else {
                continue;
            };

            let without_exclude = HookKeys {
                exclude: None,
                types: entry.types.or(Some(Types::NONE)),
                ..entry.clone()
            };
            let selected = tree.select(&without_exclude)?;
            let files = selected.iter().map(|&position| &tree.files[position]);

            if self.is_useless(exclude, files) {
                let pattern = exclude.source.trim();
                lines += &format!("the `exclude` of {} matches no file: {pattern}\n", entry.id);
            }
        }
        Ok(lines)
    }

    /// Whether `exclude` matches none of the files. A cancel cuts the search short with `false`.
    fn is_useless<'a>(
        &self,
        exclude: &Pattern,
        files: impl IntoIterator<Item = &'a TreeFile>,
    ) -> bool {
        if exclude.source == DEFAULT_EXCLUDE {
            return false;
        }

        for file in files {
            if self.context.cancel().is_stopped() {
                return false;
            }

            match exclude.matches(&file.name) {
                Ok(true) => return false,
                Ok(false) => {}
                Err(error) => debug!("a file counts as not excluded: {error}"),
            }
        }
        true
    }
}
