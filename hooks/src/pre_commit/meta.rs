//! Hooks that look at names alone: `repo: meta`, and the language `fail`.

use gates::step::Failure;

use super::config::{self, HookKeys, Pattern};
use super::hook::{Hook, Meta};
use super::hook_run::HookRun;
use super::result::HookResult;
use super::tree::Tree;

impl HookRun<'_> {
    pub(super) fn run_meta(&self, hook: &Hook, meta: Meta, files: &[usize]) -> Result<HookResult, Failure> {
        let names = || files.iter().map(|&index| format!("{}\n", self.tree.files[index].name)).collect::<String>();
        let (failed, output) = match meta {
            Meta::Identity => (false, names()),
            Meta::Fail => (true, format!("{}\n\n{}", hook.keys.entry.as_deref().unwrap_or_default(), names())),
            Meta::HooksApply | Meta::UselessExcludes => {
                let complaints = self.review_config(matches!(meta, Meta::HooksApply))?;
                (!complaints.is_empty(), complaints)
            }
        };
        Ok(HookResult { failed, output, ..HookResult::default() })
    }

    /// These judge the config against all files, whichever this run checks.
    fn review_config(&self, hooks_apply: bool) -> Result<String, Failure> {
        let repo = gates::host::git::Repo::discover(&self.tree.base, &self.context.env, self.context.owner)?;
        let mut all = Tree::read(&self.tree.base, repo, self.context.owner)?;
        all.identify(None, self.config).map_err(Failure::Error)?;
        let mut complaints = String::new();
        let is_useless = |exclude: &Pattern, mut names: &mut dyn Iterator<Item = &str>| {
            exclude.source != "^$"
                && !(&mut names).any(|name| self.context.cancel().is_stopped() || exclude.matches(name) == Ok(true))
        };
        if let Some(exclude) = self.config.exclude.as_ref().filter(|_| !hooks_apply)
            && is_useless(exclude, &mut all.files.iter().map(|file| file.name.as_str()))
        {
            complaints += &format!("the top-level `exclude` matches no file: {}\n", exclude.source.trim());
        }
        for (repository, entry) in self
            .config
            .repos
            .iter()
            .flat_map(|repository| repository.hooks.iter().map(move |entry| (repository, entry)))
        {
            if hooks_apply {
                let hook = super::hook::resolve(self.context, &all.base, repository, entry)?;
                if hook.keys.always_run != Some(true)
                    && hook.language() != "fail"
                    && all.select(&hook.keys).map_err(Failure::Error)?.is_empty()
                {
                    complaints += &format!("{} applies to no file of this repository\n", entry.id);
                }
            } else if let Some(exclude) = &entry.exclude {
                let without = HookKeys {
                    exclude: None,
                    types: entry.types.or(Some(config::Types(Default::default()))),
                    ..entry.clone()
                };
                if is_useless(
                    exclude,
                    &mut all
                        .select(&without)
                        .map_err(Failure::Error)?
                        .into_iter()
                        .map(|index| all.files[index].name.as_str()),
                ) {
                    complaints +=
                        &format!("the `exclude` of {} matches no file: {}\n", entry.id, exclude.source.trim());
                }
            }
        }
        Ok(complaints)
    }
}
