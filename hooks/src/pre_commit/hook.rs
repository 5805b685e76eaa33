//! From a config's entries to hooks that can run: their manifests, and what runs each.

use std::path::Path;
use std::sync::Arc;

use gates_config::syntax;
use gates_exec::step::{Context, Failure};
use gates_host::store::InstallDir;
use gates_host::{files, hash};

use super::config::{self, HookKeys, Pattern, Repository};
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

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    System,
    Script,
    Pygrep,
    Fail,
    /// One that is left to prek or pre-commit.
    Other,
}

impl Language {
    fn from_name(name: &str) -> Language {
        match name {
            "python" | "python_venv" => Language::Python,
            "system" | "unsupported" => Language::System,
            "script" | "unsupported_script" => Language::Script,
            "pygrep" => Language::Pygrep,
            "fail" => Language::Fail,
            _ => Language::Other,
        }
    }
}

/// Where a hook comes from.
pub struct Source {
    /// An address, a folder, `local`, `meta` or `builtin`.
    pub repo: String,
    pub rev: Option<String>,
}

pub struct Hook {
    pub keys: HookKeys,
    pub runner: Runner,
    pub source: Source,
}

impl Hook {
    pub fn name(&self) -> &str {
        self.keys.display_name()
    }

    pub fn language(&self) -> Language {
        Language::from_name(self.keys.language.as_deref().unwrap_or_default())
    }

    pub fn always_runs(&self) -> bool {
        self.keys.always_run == Some(true)
    }

    pub fn is_verbose(&self) -> bool {
        self.keys.verbose == Some(true)
    }

    pub fn passes_filenames(&self) -> bool {
        self.keys.pass_filenames != Some(false)
    }
}

fn is_stock(url: &str) -> bool {
    let url = url
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .to_lowercase()
        .replace(':', "/");
    url == "builtin" || url.ends_with("github.com/pre-commit/pre-commit-hooks")
}

fn find_stock(repository: &Repository, entry: &HookKeys) -> Option<(HookKeys, Check)> {
    let overrides_program = entry.entry.is_some() || entry.language.is_some();
    if is_stock(&repository.repo) && !overrides_program {
        stock::find(&entry.id, entry.args())
    } else {
        None
    }
}

/// Whether the entry alone shows that the hook reads no file but those that it is given.
pub fn reads_only_its_files(repository: &Repository, entry: &HookKeys) -> bool {
    let language = entry.language.as_deref().map(Language::from_name);
    matches!(language, Some(Language::Pygrep | Language::Fail))
        || find_stock(repository, entry).is_some()
}

/// Completes one entry of the config. Only a hook that is not native needs its repository.
pub fn resolve(
    context: &Context,
    base: &Path,
    repository: &Repository,
    entry: &HookKeys,
) -> Result<Hook, Failure> {
    let id = &entry.id;
    let mut source = Source {
        repo: repository.repo.clone(),
        rev: repository.rev.clone(),
    };
    if let Some((defaults, check)) = find_stock(repository, entry) {
        return Ok(Hook {
            keys: entry.clone().with_defaults(defaults),
            runner: Runner::Native(check),
            source,
        });
    }

    if source.repo == "meta" {
        let (defaults, meta) = meta_hook(id).map_err(|message| invalid(id, &message))?;
        return Ok(Hook {
            keys: entry.clone().with_defaults(defaults),
            runner: Runner::Meta(meta),
            source,
        });
    }

    if source.repo == "builtin" {
        source = Source {
            repo: STOCK_URL.to_owned(),
            rev: Some(STOCK_REV.to_owned()),
        };
    }

    let mut keys = entry.clone();
    let mut clone = None;
    if source.repo != "local" {
        let url = &source.repo;
        let Some(rev) = &source.rev else {
            return Err(invalid(id, &format!("the repository {url} has no `rev`")));
        };

        let fetched = fetch(context, &absolute_url(base, url), rev)?;
        let defaults =
            manifest_entry(&fetched, url, rev, id).map_err(|message| invalid(id, &message))?;
        keys = keys.with_defaults(defaults);
        clone = Some(Arc::new(fetched));
    }

    let (Some(language), Some(command)) = (&keys.language, &keys.entry) else {
        return Err(invalid(id, "it needs an `entry` and a `language`"));
    };

    let runner = match Language::from_name(language) {
        Language::Pygrep => Runner::Native(
            stock::pygrep(command, keys.args()).map_err(|message| invalid(id, &message))?,
        ),
        Language::Fail => Runner::Meta(Meta::Fail),
        _ => Runner::External(clone),
    };

    Ok(Hook {
        keys,
        runner,
        source,
    })
}

fn invalid(id: &str, message: &str) -> Failure {
    Failure::Error(format!("hook `{id}`: {message}"))
}

/// A hook of `repo: meta`, with its default keys.
fn meta_hook(id: &str) -> Result<(HookKeys, Meta), String> {
    let meta = match id {
        "check-hooks-apply" => Meta::HooksApply,
        "check-useless-excludes" => Meta::UselessExcludes,
        "identity" => {
            return Ok((
                HookKeys {
                    verbose: Some(true),
                    ..HookKeys::default()
                },
                Meta::Identity,
            ));
        }
        _ => {
            let suggestion = syntax::suggest(
                id,
                ["check-hooks-apply", "check-useless-excludes", "identity"],
            );
            return Err(format!("there is no such meta hook; {suggestion}"));
        }
    };

    let config_file = Pattern::new(r"^\.pre-commit-config\.yaml$")?;
    Ok((
        HookKeys {
            files: Some(config_file),
            ..HookKeys::default()
        },
        meta,
    ))
}

/// The keys that a repository's manifest gives a hook.
fn manifest_entry(clone: &InstallDir, url: &str, rev: &str, id: &str) -> Result<HookKeys, String> {
    let shown = format!("{} of {url}", config::MANIFEST);
    let manifest: Vec<HookKeys> = config::read(&clone.folder.join(config::MANIFEST), &shown)?;
    if let Some(keys) = manifest.iter().find(|hook| hook.id == id) {
        return Ok(keys.clone());
    }

    let suggestion = syntax::suggest(id, manifest.iter().map(|hook| hook.id.as_str()));
    Err(format!("{url} has no such hook at {rev}; {suggestion}"))
}

/// A `repo` may be a folder relative to `base`, and git runs in another one.
fn absolute_url(base: &Path, url: &str) -> String {
    let local = base.join(url);
    if local.is_dir() {
        files::slashed(&files::normalize(&local))
    } else {
        url.to_owned()
    }
}

/// Clones a repository at a revision, unless that was done before.
fn fetch(context: &Context, url: &str, rev: &str) -> Result<InstallDir, Failure> {
    let folder = context
        .home
        .hooks()
        .join(format!("repo-{}", &hash::of_texts([url, rev])[..16]));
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
        let shallow_fetch =
            git.clone()
                .args(["fetch", "--quiet", "--depth=1", "--", "origin", rev]);
        let (exit, _) = context.collect(&shallow_fetch)?;

        // It fails for a short commit id, and on servers that refuse to fetch by id.
        if exit.success() {
            run(&["checkout", "--quiet", "FETCH_HEAD"])?;
        } else {
            run(&["fetch", "--quiet", "--tags", "origin"])?;
            let find = |name: String| {
                context.collect(&git.clone().args([
                    "rev-parse",
                    "--verify",
                    "--end-of-options",
                    &name,
                ]))
            };

            if !find(format!("{rev}^{{commit}}"))?.0.success() {
                return Err(Failure::Error(format!(
                    "{url} has no tag, branch or commit `{rev}`; correct its `rev`"
                )));
            }

            run(&["checkout", "--quiet", "--detach", rev])?;
        }

        run(&["submodule", "update", "--quiet", "--init", "--recursive"])
    })
}
