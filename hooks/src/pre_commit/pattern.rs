//! The regexes of `files` and `exclude`.

use fancy_regex::Regex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::regex::{self, InvalidRegex};

/// A Python regex for the names of files.
#[derive(Clone)]
pub(crate) struct Pattern {
    /// As the config has it.
    pub source: String,
    regex: Regex,
}

/// A regex that backtracked too much on a name.
#[derive(Debug, thiserror::Error)]
#[error("the regex `{}` gave up on {name}: {error}", pattern.trim())]
pub(crate) struct MatchError {
    pattern: String,
    name: String,
    error: Box<fancy_regex::Error>,
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Result<Pattern, InvalidRegex> {
        Ok(Pattern {
            source: source.to_owned(),
            regex: regex::for_names(source)?,
        })
    }

    /// Whether the regex matches anywhere in `name`.
    pub(crate) fn matches(&self, name: &str) -> Result<bool, MatchError> {
        self.regex.is_match(name).map_err(|error| MatchError {
            pattern: self.source.clone(),
            name: name.to_owned(),
            error: Box::new(error),
        })
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let source = String::deserialize(deserializer)?;
        Pattern::new(&source).map_err(D::Error::custom)
    }
}

/// Whether a name matches `files` and does not match `exclude`. Either may be absent.
pub(crate) fn is_included(
    files: Option<&Pattern>,
    exclude: Option<&Pattern>,
    name: &str,
) -> Result<bool, MatchError> {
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
