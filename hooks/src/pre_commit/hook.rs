//! From a config's entries to hooks that can run: manifests, stages, and who runs each.

use std::path::Path;
use std::sync::Arc;

use gates::host::{files, hash};
use gates::step::{Context, Failure};
use gates::store::InstallDir;
use gates::syntax;

use super::config::{self, HookKeys, Pattern, Repository, Stage};
use super::native::check::Check;
use super::native::stock;

const STOCK_URL: &str = "https://github.com/pre-commit/pre-commit-hooks";
/// What `repo: builtin` falls back on, and what the native hooks are tested against.
const STOCK_REV: &str = "v6.0.0";

pub enum Runner {
    Native(Check),
    Meta(Meta),
    /// A program, with the hook's repository unless it is a local one.
    External(Option<Arc<InstallDir>>),
}

#[derive(Clone, Copy)]
pub enum Meta {
    HooksApply,
    UselessExcludes,
    Identity,
    Fail,
}

pub struct Hook {
    pub keys: HookKeys,
    pub runner: Runner,
    /// The repository's address and revision.
    pub source: (String, Option<String>),
}

impl Hook {
    pub fn name(&self) -> &str {
        self.keys.name.as_deref().unwrap_or(&self.keys.id)
    }

    pub fn language(&self) -> &str {
        self.keys.language.as_deref().unwrap_or_default()
    }
}

fn is_stock(url: &str) -> bool {
    let url = url.trim_end_matches('/').trim_end_matches(".git").to_lowercase().replace(':', "/");
    url == "builtin" || url.ends_with("github.com/pre-commit/pre-commit-hooks")
}

/// Whether a hook with these stages runs in one of the `wanted` ones.
pub fn in_stages(stages: Option<&Vec<Stage>>, config: &config::Config, wanted: &[&str]) -> bool {
    let stages = stages.filter(|stages| !stages.is_empty()).unwrap_or(&config.default_stages);
    stages.is_empty() || stages.iter().any(|stage| wanted.contains(&stage.0))
}

/// Completes one entry of the config. Only a hook that is not native needs its repository.
pub fn resolve(context: &Context, base: &Path, repository: &Repository, entry: &HookKeys) -> Result<Hook, Failure> {
    let id = &entry.id;
    let invalid = |message: String| Failure::Error(format!("hook `{id}`: {message}"));
    let mut source = (repository.repo.clone(), repository.rev.clone());
    if is_stock(&repository.repo) {
        let is_stock_code = entry.entry.is_none() && entry.language.is_none();
        if let Some((defaults, check)) = stock::find(id, entry.args()).filter(|_| is_stock_code) {
            return Ok(Hook { keys: entry.clone().over(defaults), runner: Runner::Native(check), source });
        }
        if repository.repo == "builtin" {
            source = (STOCK_URL.to_owned(), Some(STOCK_REV.to_owned()));
        }
    }
    let (keys, clone) = match (source.0.as_str(), &source.1) {
        ("meta", _) => {
            let (defaults, meta) = meta_hook(id).map_err(invalid)?;
            return Ok(Hook { keys: entry.clone().over(defaults), runner: Runner::Meta(meta), source });
        }
        ("local", _) => (entry.clone(), None),
        (url, None) => return Err(invalid(format!("the repository {url} has no `rev`"))),
        (url, Some(rev)) => {
            let local = base.join(url);
            let clone = clone(
                context,
                &if local.is_dir() { files::slashed(&files::normalize(&local)) } else { url.to_owned() },
                rev,
            )?;
            let manifest: Vec<HookKeys> =
                config::read(&clone.folder.join(config::MANIFEST), &format!("{} of {url}", config::MANIFEST))
                    .map_err(invalid)?;
            let Some(defaults) = manifest.iter().find(|hook| hook.id == *id) else {
                return Err(invalid(format!(
                    "{url} has no such hook at {rev}; {}",
                    syntax::suggest(id, manifest.iter().map(|hook| hook.id.as_str()))
                )));
            };
            (entry.clone().over(defaults.clone()), Some(Arc::new(clone)))
        }
    };
    let (Some(language), Some(command)) = (&keys.language, &keys.entry) else {
        return Err(invalid("it needs an `entry` and a `language`".to_owned()));
    };
    let runner = match language.as_str() {
        "pygrep" => Runner::Native(stock::pygrep(command, keys.args()).map_err(invalid)?),
        "fail" => Runner::Meta(Meta::Fail),
        _ => Runner::External(clone),
    };
    Ok(Hook { keys, runner, source })
}

fn meta_hook(id: &str) -> Result<(HookKeys, Meta), String> {
    let on_config = || {
        Pattern::new(r"^\.pre-commit-config\.yaml$").map(|files| HookKeys { files: Some(files), ..HookKeys::default() })
    };
    match id {
        "check-hooks-apply" => Ok((on_config()?, Meta::HooksApply)),
        "check-useless-excludes" => Ok((on_config()?, Meta::UselessExcludes)),
        "identity" => Ok((HookKeys { verbose: Some(true), ..HookKeys::default() }, Meta::Identity)),
        _ => Err(format!(
            "there is no such meta hook; {}",
            syntax::suggest(id, ["check-hooks-apply", "check-useless-excludes", "identity"])
        )),
    }
}

fn clone(context: &Context, url: &str, rev: &str) -> Result<InstallDir, Failure> {
    let folder = context.home.hooks().join(format!("repo-{}", &hash::of_texts([url, rev])[..16]));
    context.install_once(&folder, &|folder| folder.is_dir(), |folder| {
        context.say(&format!("fetching {url} at {rev}"));
        files::create_dir_all(folder)?;
        let mut git = context
            .command("git")?
            .args(["-c", "core.autocrlf=false", "-c", "core.hooksPath=no-hooks"])
            .env("GIT_TERMINAL_PROMPT", "0");
        git.dir = folder.to_owned();
        let run = |words: &[&str]| context.run_quietly(&git.clone().args(words));
        run(&["init", "--quiet", "--template="])?;
        run(&["remote", "add", "--", "origin", url])?;
        // A server need not hand out a commit by its id, and none does by a short one.
        if context.collect(&git.clone().args(["fetch", "--quiet", "--depth=1", "--", "origin", rev]))?.0.success() {
            run(&["checkout", "--quiet", "FETCH_HEAD"])?;
        } else {
            run(&["fetch", "--quiet", "--tags", "origin"])?;
            run(&["checkout", "--quiet", "--detach", rev])?;
        }
        run(&["submodule", "update", "--quiet", "--init", "--recursive"])
    })
}
