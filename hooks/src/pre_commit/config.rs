//! `.pre-commit-config.yaml` and hook manifests, as pre-commit defines them.

use std::collections::BTreeMap;
use std::path::Path;

use fancy_regex::Regex;
use file_identify::TagSet;
use gates_config::syntax;
use gates_host::files::At;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

use super::{lenient_yaml, regex};
use crate::Stage;

pub const FILE: &str = ".pre-commit-config.yaml";
pub const MANIFEST: &str = ".pre-commit-hooks.yaml";

#[derive(Deserialize)]
pub struct Config {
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
    /// Every hook in order, with its repository.
    pub fn hooks(&self) -> impl Iterator<Item = (&Repository, &HookKeys)> {
        self.repos.iter().flat_map(|repository| {
            repository
                .hooks
                .iter()
                .map(move |entry| (repository, entry))
        })
    }

    /// Each name must be the id or the alias of a hook.
    pub fn require_hooks(&self, names: &[String]) -> Result<(), String> {
        let Some(name) = names
            .iter()
            .find(|name| !self.hooks().any(|(_, entry)| entry.has_name(name)))
        else {
            return Ok(());
        };

        let ids = self.hooks().map(|(_, entry)| entry.id.as_str());
        Err(format!(
            "the config has no hook `{name}`; {}",
            syntax::suggest(name, ids)
        ))
    }

    /// Whether a hook runs in one of the `wanted` stages.
    pub fn runs_in(&self, hook: &HookKeys, wanted: &[Stage]) -> bool {
        let stages = match &hook.stages {
            Some(stages) if !stages.is_empty() => stages,
            _ => &self.default_stages,
        };
        stages.is_empty() || stages.iter().any(|stage| wanted.contains(stage))
    }
}

#[derive(Deserialize)]
pub struct Repository {
    pub repo: String,
    pub rev: Option<String>,
    pub hooks: Vec<HookKeys>,
}

/// A hook's keys. The config's override the manifest's.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct HookKeys {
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
    /// Takes each key that is not set from `base`.
    pub fn with_defaults(self, base: HookKeys) -> HookKeys {
        macro_rules! merged {
            ($($key:ident)*) => { HookKeys { id: self.id, $($key: self.$key.or(base.$key)),* } };
        }
        merged!(alias name entry language language_version files exclude types types_or exclude_types args additional_dependencies stages always_run pass_filenames require_serial fail_fast verbose log_file)
    }

    pub fn display_name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }

    /// Whether this is its id or its alias.
    pub fn has_name(&self, name: &str) -> bool {
        self.id == name || self.alias.as_deref() == Some(name)
    }

    pub fn is_named(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.has_name(name))
    }

    pub fn args(&self) -> &[String] {
        self.args.as_deref().unwrap_or_default()
    }

    pub fn has_types(&self, tags: TagSet) -> bool {
        let all_of = self
            .types
            .map_or(TagSet::from_tag(file_identify::Tag::FILE), |types| types.0);
        let any_of = self.types_or.map(|types| types.0).unwrap_or_default();
        let none_of = self.exclude_types.map(|types| types.0).unwrap_or_default();
        tags.matches_types(&all_of, &any_of, &none_of)
    }
}

#[derive(Clone)]
pub struct Pattern {
    pub source: String,
    regex: Regex,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Pattern, String> {
        Ok(Pattern {
            source: source.to_owned(),
            regex: regex::for_names(source)?,
        })
    }

    pub fn matches(&self, name: &str) -> Result<bool, String> {
        self.regex.is_match(name).map_err(|error| {
            format!(
                "the regex `{}` gave up on {name}: {error}",
                self.source.trim()
            )
        })
    }
}

/// Whether a name passes a `files` and an `exclude`.
pub fn passes_filters(
    files: Option<&Pattern>,
    exclude: Option<&Pattern>,
    name: &str,
) -> Result<bool, String> {
    if let Some(files) = files
        && !files.matches(name)?
    {
        return Ok(false);
    }
    match exclude {
        Some(exclude) => Ok(!exclude.matches(name)?),
        None => Ok(true),
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Pattern::new(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[derive(Clone, Copy)]
pub struct Types(pub TagSet);

impl<'de> Deserialize<'de> for Types {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tags = TagSet::new();
        for name in Vec::<String>::deserialize(deserializer)? {
            let Some(tag) = file_identify::Tag::from_name(&name) else {
                let suggestion = syntax::suggest(&name, file_identify::ALL_TAGS);
                return Err(D::Error::custom(format!(
                    "unknown file type `{name}`; {suggestion}"
                )));
            };
            tags.insert(tag);
        }
        Ok(Types(tags))
    }
}

/// Reads a YAML file. `shown` names it in errors.
pub fn read<T: DeserializeOwned>(path: &Path, shown: &str) -> Result<T, String> {
    let bytes = std::fs::read(path)
        .at("read", shown.as_ref())
        .map_err(|error| error.to_string())?;
    parse(&bytes, shown)
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], shown: &str) -> Result<T, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(format!(
            "{shown} is not {}; save it as UTF-8",
            encoding.name()
        ));
    }

    // As in PyYAML, the last of two equal keys wins.
    let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins, with_snippet: false };
    serde_saphyr::from_str_with_options(&lenient_yaml::repaired(&text), options)
        .map_err(|error| format!("{shown}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_looks_like_a_number_stays_as_written() {
        let file: Config = serde_saphyr::from_str(
            "repos: [{repo: x, rev: 24.10, hooks: [{id: a, args: [-l, 100]}]}]",
        )
        .unwrap();
        assert_eq!(
            (file.repos[0].rev.as_deref(), file.repos[0].hooks[0].args()),
            (Some("24.10"), &["-l".to_owned(), "100".to_owned()][..])
        );
    }
}
