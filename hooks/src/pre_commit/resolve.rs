//! From an entry of the config to a hook that can run: its default keys, and its runner.

use std::fmt;
use std::path::Path;

use gates_config::syntax;
use gates_exec::step::{Context, Failure};
use gates_host::store::InstallDir;
use tracing::debug;

use super::config::{self, ConfigError, HookKeys, Repository};
use super::fetch::fetch;
use super::hook::{Hook, Language, Meta, Runner, Source};
use super::native::{self, PygrepError, StockHook};
use super::pattern::Pattern;
use super::regex::InvalidRegex;

const STOCK_URL: &str = "https://github.com/pre-commit/pre-commit-hooks";
/// The revision that `repo: builtin` falls back on, and that the native hooks are tested against.
const STOCK_REV: &str = "v6.0.0";

const META_HOOKS: [(&str, Meta); 3] = [
    ("check-hooks-apply", Meta::HooksApply),
    ("check-useless-excludes", Meta::UselessExcludes),
    ("identity", Meta::Identity),
];

/// An entry that makes no hook.
#[derive(Debug, thiserror::Error)]
#[error("hook `{id}`: {mistake}")]
struct InvalidHook {
    id: String,
    mistake: Mistake,
}

#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error("there is no such meta hook; {suggestion}")]
    NoSuchMetaHook { suggestion: String },
    #[error("the repository {url} has no `rev`")]
    NoRev { url: String },
    #[error("{url} has no such hook at {rev}; {suggestion}")]
    NotInManifest {
        url: String,
        rev: String,
        suggestion: String,
    },
    #[error("it needs an `entry` and a `language`")]
    NoProgram,
    #[error(transparent)]
    Manifest(#[from] ConfigError),
    #[error(transparent)]
    Pygrep(#[from] PygrepError),
    #[error(transparent)]
    Regex(#[from] InvalidRegex),
}

impl Mistake {
    fn in_entry(self, entry: &HookKeys) -> Failure {
        Failure::error(InvalidHook {
            id: entry.id.clone(),
            mistake: self,
        })
    }
}

/// Why an entry is not one of the native stock hooks.
enum NotStock {
    OtherRepository,
    OwnProgram,
    NoNativeCheck,
}

impl fmt::Display for NotStock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            NotStock::OtherRepository => "it is not from pre-commit-hooks",
            NotStock::OwnProgram => "the config gives it an `entry` or a `language`",
            NotStock::NoNativeCheck => "no native check has its id and takes all its arguments",
        })
    }
}

/// Completes one entry of the config. Its repository is fetched unless a native stock hook stands
/// in for it. `base` is the folder in which hooks run.
pub(crate) fn resolve(
    context: &Context,
    base: &Path,
    repository: &Repository,
    entry: &HookKeys,
) -> Result<Hook, Failure> {
    let mut source = Source {
        repo: repository.repo.clone(),
        rev: repository.rev.clone(),
    };

    if source.repo == "meta" {
        return meta_hook(entry, source).map_err(|mistake| mistake.in_entry(entry));
    }

    match find_stock(repository, entry) {
        Ok(stock) => {
            debug!(
                "hook {} runs natively: it is a stock hook with known arguments",
                entry.id
            );
            return Ok(Hook {
                keys: entry.clone().with_defaults(stock.defaults),
                runner: Runner::Native(stock.check),
                source,
            });
        }
        Err(NotStock::OtherRepository) => {}
        Err(reason) => debug!(
            "hook {} does not use a native stock check: {reason}",
            entry.id
        ),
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
        let url = context.shown_url(&source.repo);
        let Some(rev) = &source.rev else {
            return Err(Mistake::NoRev { url }.in_entry(entry));
        };

        let fetched = fetch(context, base, &source.repo, rev)?;
        let defaults = manifest_entry(&fetched, &url, rev, &entry.id)
            .map_err(|mistake| mistake.in_entry(entry))?;
        keys = keys.with_defaults(defaults);
        clone = Some(fetched);
    }

    let runner = runner_by_language(&keys, clone).map_err(|mistake| mistake.in_entry(entry))?;
    Ok(Hook {
        keys,
        runner,
        source,
    })
}

/// Whether the entry alone shows that the hook reads no file but those that it is given.
pub(crate) fn reads_only_its_files(repository: &Repository, entry: &HookKeys) -> bool {
    matches!(Language::of(entry), Language::Pygrep | Language::Fail)
        || find_stock(repository, entry).is_ok()
}

fn find_stock(repository: &Repository, entry: &HookKeys) -> Result<StockHook, NotStock> {
    if !is_stock_repository(&repository.repo) {
        return Err(NotStock::OtherRepository);
    }
    if entry.entry.is_some() || entry.language.is_some() {
        return Err(NotStock::OwnProgram);
    }

    StockHook::find(&entry.id, entry.args()).ok_or(NotStock::NoNativeCheck)
}

/// Whether a `repo` is pre-commit-hooks, by any of its addresses or as prek's `builtin`.
fn is_stock_repository(url: &str) -> bool {
    let url = url
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .to_lowercase()
        .replace(':', "/");

    url == "builtin" || url.ends_with("github.com/pre-commit/pre-commit-hooks")
}

/// A hook of `repo: meta`.
fn meta_hook(entry: &HookKeys, source: Source) -> Result<Hook, Mistake> {
    let Some(&(_, meta)) = META_HOOKS.iter().find(|(id, _)| *id == entry.id) else {
        let suggestion = syntax::suggest(&entry.id, META_HOOKS.map(|(id, _)| id));
        return Err(Mistake::NoSuchMetaHook { suggestion });
    };
    debug!("hook {} runs natively: it is a meta hook", entry.id);

    let mut defaults = HookKeys::default();
    match meta {
        Meta::Identity => defaults.verbose = Some(true),
        _ => defaults.files = Some(Pattern::new(r"^\.pre-commit-config\.yaml$")?),
    }

    Ok(Hook {
        keys: entry.clone().with_defaults(defaults),
        runner: Runner::Meta(meta),
        source,
    })
}

/// The keys that a repository's manifest gives a hook.
fn manifest_entry(clone: &InstallDir, url: &str, rev: &str, id: &str) -> Result<HookKeys, Mistake> {
    let shown = format!("{} of {url}", config::MANIFEST);
    let manifest: Vec<HookKeys> = config::read(&clone.folder.join(config::MANIFEST), &shown)?;

    match manifest.iter().find(|hook| hook.id == id) {
        Some(keys) => Ok(keys.clone()),
        None => Err(Mistake::NotInManifest {
            url: url.to_owned(),
            rev: rev.to_owned(),
            suggestion: syntax::suggest(id, manifest.iter().map(|hook| hook.id.as_str())),
        }),
    }
}

fn runner_by_language(keys: &HookKeys, clone: Option<InstallDir>) -> Result<Runner, Mistake> {
    let id = &keys.id;
    let (Some(language), Some(entry)) = (&keys.language, &keys.entry) else {
        return Err(Mistake::NoProgram);
    };

    match Language::of(keys) {
        Language::Pygrep => {
            debug!("hook {id} runs natively: its language is {language}");
            Ok(Runner::Native(native::pygrep(entry, keys.args())?))
        }
        Language::Fail => {
            debug!("hook {id} runs natively: its language is {language}");
            Ok(Runner::Meta(Meta::Fail))
        }
        Language::Python | Language::System | Language::Script => {
            debug!("hook {id} runs as a program: its language is {language}");
            Ok(Runner::External(clone))
        }
        Language::Other => {
            debug!("hook {id} is delegated: xtask does not install the language {language}");
            Ok(Runner::External(clone))
        }
    }
}
