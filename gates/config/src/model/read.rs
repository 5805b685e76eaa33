//! From text to an unchecked config, and from TOML's and serde's errors to problems.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::de::JSON_PROBLEM_PREFIX;
use super::{Config, GateId, Problem};
use crate::syntax;

pub(super) fn config(text: &str) -> Result<Config, Problem> {
    let table = DeTable::parse(text).map_err(|error| syntax_problem(&error, text))?;

    // Versions come first: a file for a newer xtask should say so, and not fail on an unknown key.
    check_versions(table.get_ref())?;
    for value in table.get_ref().values() {
        check_value(value, text, 0)?;
    }

    Config::deserialize(toml::de::Deserializer::from(table)).map_err(|error| to_problem(&error))
}

/// Parts of the file as JSON, so without their layout and comments. Keys are made from these.
#[derive(Debug)]
pub struct Written {
    pub env: String,
    pub vars: BTreeMap<String, String>,
    setup: String,
    gates: Vec<String>,
}

impl Written {
    /// Empty for `[cleanup]`, which has no result to reuse.
    pub fn gate(&self, id: GateId) -> &str {
        match id {
            GateId::Setup => &self.setup,
            GateId::Gate(index) => &self.gates[index],
            GateId::Cleanup => "",
        }
    }
}

pub(super) fn written(text: &str) -> Written {
    let file: serde_json::Value = toml::from_str(text).unwrap_or_default();
    let vars = file["vars"].as_object().into_iter().flatten();
    Written {
        env: file["env"].to_string(),
        vars: vars
            .map(|(name, value)| (name.clone(), value.to_string()))
            .collect(),
        setup: file["setup"].to_string(),
        gates: file["gate"]
            .as_array()
            .into_iter()
            .flatten()
            .map(ToString::to_string)
            .collect(),
    }
}

fn check_versions(table: &DeTable) -> Result<(), Problem> {
    let Some(version) = table.get("version") else {
        return Err(Problem::new(
            &(0..0),
            "the config has no `version`",
            "make `version = 1` its first line",
        ));
    };

    if version
        .get_ref()
        .as_integer()
        .is_none_or(|number| number.as_str() != "1")
    {
        return Err(Problem::new(
            &version.span(),
            "this xtask reads only `version = 1`",
            "write just that, without quotes; a higher version needs a newer xtask",
        ));
    }

    let Some(oldest) = table.get("min-version") else {
        return Ok(());
    };

    let range = oldest
        .get_ref()
        .as_str()
        .and_then(|text| semver::VersionReq::parse(&format!(">={text}")).ok());
    let Some(range) = range else {
        return Err(Problem::new(
            &oldest.span(),
            "this is not a version",
            "write it like min-version = \"0.1\"",
        ));
    };

    let own = env!("CARGO_PKG_VERSION");
    if !semver::Version::parse(own).is_ok_and(|own| range.matches(&own)) {
        let message = format!("this config needs xtask {range}, and this is {own}");
        return Err(Problem::new(&oldest.span(), message, "update xtask"));
    }
    Ok(())
}

/// Refuses the values that are wrong under any key.
fn check_value(value: &Spanned<DeValue>, text: &str, depth: usize) -> Result<(), Problem> {
    let span = value.span();
    if depth > super::limits::NESTING {
        let message = format!(
            "this is nested deeper than the limit of {} levels",
            super::limits::NESTING
        );
        return Err(Problem::new(&span, message, "flatten it"));
    }

    match value.get_ref() {
        DeValue::Array(items) => {
            for item in items.iter() {
                check_value(item, text, depth + 1)?;
            }
        }
        DeValue::Table(table) => {
            for item in table.values() {
                check_value(item, text, depth + 1)?;
            }
        }
        DeValue::Datetime(_) => {
            return Err(Problem::new(
                &span,
                "a date is not allowed here",
                "put it in quotes",
            ));
        }
        DeValue::String(string) => {
            if string.contains('\0') {
                return Err(Problem::new(
                    &span,
                    "text cannot hold a NUL character",
                    "remove it",
                ));
            }
            if let Some(at) = text.get(span.clone()).and_then(swallowed_backslash) {
                let message =
                    "TOML reads this backslash as an escape, so it would vanish from the path";
                let hint = "use forward slashes, or a 'single-quoted' string; for a real tab write \\u0009";
                return Err(Problem::new(
                    &(span.start + at..span.start + at + 2),
                    message,
                    hint,
                ));
            }
        }
        _ => {}
    }
    Ok(())
}

/// Finds the likes of `"C:\new"` and `"build\tools"`, which are valid TOML and never what was meant.
fn swallowed_backslash(written: &str) -> Option<usize> {
    let bytes = written.as_bytes();
    let mut at = 0;
    while bytes.first() == Some(&b'"') && at + 2 < bytes.len() {
        if bytes[at] != b'\\' {
            at += 1;
            continue;
        }

        let after_drive = match bytes[..at] {
            [.., before, letter, b':'] => {
                letter.is_ascii_alphabetic() && !before.is_ascii_alphanumeric()
            }
            _ => false,
        };

        let after_name = bytes[at - 1].is_ascii_alphanumeric() || b".}".contains(&bytes[at - 1]);
        let before_name = bytes[at + 2].is_ascii_alphanumeric();
        let swallowed = match bytes[at + 1] {
            b'b' | b'f' | b'r' | b'e' => before_name && (after_drive || after_name),
            b't' => {
                before_name
                    && (after_drive
                        || (after_name && bytes.get(at + 3).is_some_and(u8::is_ascii_lowercase)))
            }
            b'n' => before_name && after_drive,
            _ => false,
        };

        if swallowed {
            return Some(at);
        }
        at += 2;
    }
    None
}

/// For text that is not TOML.
fn syntax_problem(error: &toml::de::Error, text: &str) -> Problem {
    let mut problem = to_problem(error);
    let line_index = text
        .get(..problem.span.start)
        .unwrap_or_default()
        .matches('\n')
        .count();
    let line = text.lines().nth(line_index).unwrap_or_default();
    if line.contains(['\u{a0}', '\u{201c}', '\u{2018}']) {
        problem.hint = "this line has a non-breaking space or a curly quote; retype it".to_owned();
    }
    problem
}

/// Serde's errors are only text, so this must read their wording.
fn to_problem(error: &toml::de::Error) -> Problem {
    let message = error.message();
    let span = error.span().unwrap_or(0..0);
    if let Some(json) = message.strip_prefix(JSON_PROBLEM_PREFIX)
        && let Ok(problem) = serde_json::from_str(json)
    {
        return problem;
    }

    for (opening, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        let Some(rest) = message.strip_prefix(opening) else {
            continue;
        };

        // The name is followed by "expected `a`, `b`", or by "there are no fields".
        let Some((name, expected)) = rest
            .split_once("`, expected")
            .or_else(|| rest.rsplit_once("`, "))
        else {
            continue;
        };

        let known = expected.split('`').skip(1).step_by(2);
        return Problem::new(
            &span,
            format!("unknown {noun} `{name}`"),
            syntax::suggest(name, known),
        );
    }

    let (message, hint) = match message.split_once('\n') {
        Some(parts) => parts,
        None if message.contains("escape") || message.contains("unicode") => (
            message,
            "for a Windows path, use forward slashes or a 'single-quoted' string",
        ),
        None => (message, ""),
    };

    let replacements = [
        ("missing field", "missing key"),
        ("invalid type: ", "found "),
        ("sequence", "list"),
        ("found map", "found table"),
        ("u32", "a whole number"),
    ];
    let mut message = message.to_owned();
    for (serde_term, toml_term) in replacements {
        message = message.replace(serde_term, toml_term);
    }

    Problem::new(&span, message, hint)
}
