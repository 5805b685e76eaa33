//! `.pre-commit-config.yaml` and the manifests of hooks, as pre-commit defines them.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use file_identify::{Tag, TagSet};
use gates_config::syntax;
use gates_exec::step::Failure;
use gates_host::files::At;
use gates_host::text;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::DuplicateKeyPolicy;

use super::lenient_yaml;
use super::pattern::{self, MatchError, Pattern};
use crate::Stage;

/// The name of pre-commit's config file.
pub const FILE: &str = gates_config::PRE_COMMIT_FILE;
/// The file in which a repository describes its hooks.
pub(crate) const MANIFEST: &str = ".pre-commit-hooks.yaml";

/// Why a pre-commit config or a manifest cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("{file} is not {encoding}; save it as UTF-8")]
    Encoding {
        file: String,
        encoding: &'static str,
    },
    #[error("{file}: {error}")]
    Invalid {
        file: String,
        error: Box<serde_saphyr::Error>,
    },
    #[error("the config has no hook `{name}`; {suggestion}")]
    NoSuchHook { name: String, suggestion: String },
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Failure {
        Failure::error(error)
    }
}

/// The top level of `.pre-commit-config.yaml`.
#[derive(Deserialize)]
pub(crate) struct Config {
    pub repos: Vec<Repository>,
    #[serde(default)]
    pub default_language_version: BTreeMap<String, String>,
    #[serde(default)]
    pub default_stages: Vec<Stage>,
    pub default_install_hook_types: Option<Vec<Stage>>,
    pub files: Option<Pattern>,
    pub exclude: Option<Pattern>,
    #[serde(default)]
    pub fail_fast: bool,
}

impl Config {
    /// Every hook's entry in order, with its repository.
    pub(crate) fn hooks(&self) -> impl Iterator<Item = (&Repository, &HookKeys)> {
        self.repos.iter().flat_map(|repository| {
            let entries = repository.hooks.iter();
            entries.map(move |entry| (repository, entry))
        })
    }

    /// Fails unless each name is the id or the alias of a hook.
    pub(crate) fn check_hook_names(&self, names: &[String]) -> Result<(), ConfigError> {
        for name in names {
            if self.hooks().any(|(_, entry)| entry.has_name(name)) {
                continue;
            }

            let ids = self.hooks().map(|(_, entry)| entry.id.as_str());
            return Err(ConfigError::NoSuchHook {
                name: name.clone(),
                suggestion: syntax::suggest(name, ids),
            });
        }
        Ok(())
    }

    /// Whether a hook runs in one of the `wanted` stages.
    pub(crate) fn runs_in(&self, hook: &HookKeys, wanted: &[Stage]) -> bool {
        let stages = match &hook.stages {
            Some(stages) if !stages.is_empty() => stages,
            _ => &self.default_stages,
        };

        stages.is_empty() || stages.iter().any(|stage| wanted.contains(stage))
    }

    /// Such a hook may refuse a push for its destination.
    pub(crate) fn is_for_pushes_alone(&self, hook: &HookKeys) -> bool {
        self.runs_in(hook, &[Stage::PRE_PUSH]) && !self.runs_in(hook, &[Stage::PRE_COMMIT])
    }

    /// Whether the top-level `files` and `exclude` let hooks see a file.
    pub(crate) fn includes(&self, name: &str) -> Result<bool, MatchError> {
        pattern::is_included(self.files.as_ref(), self.exclude.as_ref(), name)
    }
}

/// An item of `repos`.
#[derive(Deserialize)]
pub(crate) struct Repository {
    pub repo: String,
    pub rev: Option<String>,
    pub hooks: Vec<HookKeys>,
}

/// A hook's keys, in the config or in a manifest. The config's override the manifest's.
///
/// They are serialized only for the config of a delegate, which gets no filters.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct HookKeys {
    pub id: String,
    pub alias: Option<String>,
    pub name: Option<String>,
    pub entry: Option<String>,
    pub language: Option<String>,
    pub language_version: Option<String>,
    #[serde(skip_serializing)]
    pub files: Option<Pattern>,
    #[serde(skip_serializing)]
    pub exclude: Option<Pattern>,
    #[serde(skip_serializing)]
    pub types: Option<Types>,
    #[serde(skip_serializing)]
    pub types_or: Option<Types>,
    #[serde(skip_serializing)]
    pub exclude_types: Option<Types>,
    pub args: Option<Vec<String>>,
    pub additional_dependencies: Option<Vec<String>>,
    #[serde(skip_serializing)]
    pub stages: Option<Vec<Stage>>,
    pub always_run: Option<bool>,
    pub pass_filenames: Option<bool>,
    pub require_serial: Option<bool>,
    pub fail_fast: Option<bool>,
    pub verbose: Option<bool>,
    pub log_file: Option<String>,
}

impl HookKeys {
    /// Takes each key that is not set from `defaults`.
    pub(crate) fn with_defaults(self, defaults: HookKeys) -> HookKeys {
        HookKeys {
            id: self.id,
            alias: self.alias.or(defaults.alias),
            name: self.name.or(defaults.name),
            entry: self.entry.or(defaults.entry),
            language: self.language.or(defaults.language),
            language_version: self.language_version.or(defaults.language_version),
            files: self.files.or(defaults.files),
            exclude: self.exclude.or(defaults.exclude),
            types: self.types.or(defaults.types),
            types_or: self.types_or.or(defaults.types_or),
            exclude_types: self.exclude_types.or(defaults.exclude_types),
            args: self.args.or(defaults.args),
            additional_dependencies: self
                .additional_dependencies
                .or(defaults.additional_dependencies),
            stages: self.stages.or(defaults.stages),
            always_run: self.always_run.or(defaults.always_run),
            pass_filenames: self.pass_filenames.or(defaults.pass_filenames),
            require_serial: self.require_serial.or(defaults.require_serial),
            fail_fast: self.fail_fast.or(defaults.fail_fast),
            verbose: self.verbose.or(defaults.verbose),
            log_file: self.log_file.or(defaults.log_file),
        }
    }

    /// The hook's `name`, or else its id.
    pub(crate) fn display_name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }

    /// Whether `name` is the hook's id or its alias.
    fn has_name(&self, name: &str) -> bool {
        self.id == name || self.alias.as_deref() == Some(name)
    }

    /// Whether `names` holds the hook's id or its alias.
    pub(crate) fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.has_name(name))
    }

    pub(crate) fn args(&self) -> &[String] {
        self.args.as_deref().unwrap_or_default()
    }

    /// Whether the hook's `files` and `exclude` let it see a file.
    pub(crate) fn includes(&self, name: &str) -> Result<bool, MatchError> {
        pattern::is_included(self.files.as_ref(), self.exclude.as_ref(), name)
    }

    /// Whether the hook's `types`, `types_or` and `exclude_types` accept a file with these tags.
    pub(crate) fn accepts_tags(&self, tags: TagSet) -> bool {
        let Types(all_of) = self.types.unwrap_or(Types(TagSet::from_tag(Tag::FILE)));
        let Types(any_of) = self.types_or.unwrap_or(Types::NONE);
        let Types(none_of) = self.exclude_types.unwrap_or(Types::NONE);

        tags.matches_types(&all_of, &any_of, &none_of)
    }
}

/// A list of file types, as Python's `identify` package names them.
#[derive(Clone, Copy)]
pub(crate) struct Types(pub TagSet);

impl Types {
    /// The empty list, which rules out no file.
    pub(crate) const NONE: Types = Types(TagSet::new());
}

#[derive(Debug, thiserror::Error)]
#[error("unknown file type `{name}`; {suggestion}")]
struct UnknownType {
    name: String,
    suggestion: String,
}

impl<'de> Deserialize<'de> for Types {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tags = TagSet::new();
        for name in Vec::<String>::deserialize(deserializer)? {
            let Some(tag) = Tag::from_name(&name) else {
                let suggestion = syntax::suggest(&name, file_identify::ALL_TAGS);
                return Err(D::Error::custom(UnknownType { name, suggestion }));
            };
            tags.insert(tag);
        }

        Ok(Types(tags))
    }
}

/// Reads a config or a manifest. `shown` names the file in errors.
pub(crate) fn read<T: DeserializeOwned>(path: &Path, shown: &str) -> Result<T, ConfigError> {
    let bytes = fs::read(path).at("read", Path::new(shown))?;
    parse(&bytes, shown)
}

/// Parses a config or a manifest. `shown` names the file in errors.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8], shown: &str) -> Result<T, ConfigError> {
    let decoded = text::decode(bytes);
    if decoded.is_malformed {
        return Err(ConfigError::Encoding {
            file: shown.to_owned(),
            encoding: decoded.encoding,
        });
    }

    // As in PyYAML, the last of two equal keys wins.
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false
    };
    let yaml = lenient_yaml::repaired(&decoded.text);

    serde_saphyr::from_str_with_options(&yaml, options).map_err(|error| ConfigError::Invalid {
        file: shown.to_owned(),
        error: Box::new(error),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_looks_like_a_number_stays_as_written() {
        let yaml = b"repos: [{repo: x, rev: 24.10, hooks: [{id: a, args: [-l, 100]}]}]";

        let config: Config = parse(yaml, FILE).unwrap();

        assert_eq!(config.repos[0].rev.as_deref(), Some("24.10"));
        assert_eq!(config.repos[0].hooks[0].args(), ["-l", "100"]);
    }
}
