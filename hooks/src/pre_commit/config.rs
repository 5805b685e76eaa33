//! `.pre-commit-config.yaml` and hook manifests, as pre-commit defines them.

use std::collections::BTreeMap;
use std::path::Path;

use fancy_regex::Regex;
use file_identify::TagSet;
use gates::host::files::At;
use gates::syntax;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

pub const FILE: &str = ".pre-commit-config.yaml";
pub const MANIFEST: &str = ".pre-commit-hooks.yaml";

const STAGES: &[&str] = &[
    "commit-msg",
    "manual",
    "post-checkout",
    "post-commit",
    "post-merge",
    "post-rewrite",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "prepare-commit-msg",
];

#[derive(Deserialize)]
pub struct Config {
    pub repos: Vec<Repository>,
    #[serde(default)]
    pub default_language_version: BTreeMap<String, String>,
    #[serde(default)]
    pub default_stages: Vec<Stage>,
    pub files: Option<Pattern>,
    pub exclude: Option<Pattern>,
    #[serde(default)]
    pub fail_fast: bool,
}

#[derive(Deserialize)]
pub struct Repository {
    pub repo: String,
    pub rev: Option<String>,
    pub hooks: Vec<HookKeys>,
}

/// A hook's keys. Those of the config lie over those of the manifest.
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
    pub fn over(self, base: HookKeys) -> HookKeys {
        macro_rules! merged {
            ($($key:ident)*) => { HookKeys { id: self.id, $($key: self.$key.or(base.$key)),* } };
        }
        merged!(alias name entry language language_version files exclude types types_or exclude_types args additional_dependencies stages always_run pass_filenames require_serial fail_fast verbose log_file)
    }

    pub fn is_named(&self, names: &[String]) -> bool {
        names.iter().any(|name| *name == self.id || Some(name) == self.alias.as_ref())
    }

    pub fn args(&self) -> &[String] {
        self.args.as_deref().unwrap_or_default()
    }

    pub fn has_types(&self, tags: TagSet) -> bool {
        let set = |types: &Option<Types>| types.map(|types| types.0);
        let file = TagSet::from_tag(file_identify::Tag::FILE);
        tags.matches_types(
            &set(&self.types).unwrap_or(file),
            &set(&self.types_or).unwrap_or_default(),
            &set(&self.exclude_types).unwrap_or_default(),
        )
    }
}

#[derive(Clone)]
pub struct Pattern {
    pub source: String,
    regex: Regex,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Pattern, String> {
        Ok(Pattern { source: source.to_owned(), regex: super::regex::for_names(source)? })
    }

    pub fn matches(&self, name: &str) -> Result<bool, String> {
        self.regex
            .is_match(name)
            .map_err(|error| format!("the regex `{}` gave up on {name}: {error}", self.source.trim()))
    }
}

/// Whether a name passes a `files` and an `exclude`.
pub fn passes_filters(files: Option<&Pattern>, exclude: Option<&Pattern>, name: &str) -> Result<bool, String> {
    Ok(files.map_or(Ok(true), |files| files.matches(name))?
        && !exclude.map_or(Ok(false), |exclude| exclude.matches(name))?)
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
        let tag = |name: &String| {
            let unknown = || {
                D::Error::custom(format!(
                    "unknown file type `{name}`; {}",
                    syntax::suggest(name, file_identify::ALL_TAGS)
                ))
            };
            file_identify::Tag::from_name(name).ok_or_else(unknown)
        };
        Vec::<String>::deserialize(deserializer)?.iter().map(tag).collect::<Result<_, _>>().map(Types)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Stage(pub &'static str);

impl<'de> Deserialize<'de> for Stage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        // `commit`, `push` and `merge-commit` are the older names.
        let found = STAGES
            .iter()
            .find(|stage| **stage == name || (name != "rebase" && stage.strip_prefix("pre-") == Some(&name)));
        found.map(|stage| Stage(stage)).ok_or_else(|| {
            D::Error::custom(format!("unknown stage `{name}`; {}", syntax::suggest(&name, STAGES.iter().copied())))
        })
    }
}

/// Reads a YAML file. `shown` names it in errors.
pub fn read<T: DeserializeOwned>(path: &Path, shown: &str) -> Result<T, String> {
    let bytes = std::fs::read(path).at("read", shown.as_ref()).map_err(|error| error.to_string())?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(format!("{shown} is not {}; save it as UTF-8", encoding.name()));
    }
    // As in PyYAML, the last of two equal keys wins.
    let options =
        serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins, with_snippet: false };
    serde_saphyr::from_str_with_options(&text, options).map_err(|error| format!("{shown}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_looks_like_a_number_stays_as_written() {
        let file: Config =
            serde_saphyr::from_str("repos: [{repo: x, rev: 24.10, hooks: [{id: a, args: [-l, 100]}]}]").unwrap();
        assert_eq!(
            (file.repos[0].rev.as_deref(), file.repos[0].hooks[0].args()),
            (Some("24.10"), &["-l".to_owned(), "100".to_owned()][..])
        );
    }
}
