//! GitHub's patterns for refs and paths, as GitLab's regexes and globs.

use crate::yaml::Value;

#[derive(Debug, thiserror::Error)]
pub enum NoRule {
    #[error("GitLab has no filter like `{0}`")]
    Filter(String),
    #[error("GitLab has no pattern like `{0}`")]
    Pattern(String),
}

pub fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Text(text) => vec![text],
        Value::List(items) => items.iter().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

/// In GitHub's patterns, `?`, `+`, `[ ]` and a backslash mean what they do in a regex.
pub fn regex_of(patterns: &Value) -> Result<String, NoRule> {
    let mut alternatives = Vec::new();
    for pattern in texts_in(patterns) {
        if pattern.starts_with('!') {
            return Err(NoRule::Pattern(pattern.to_owned()));
        }

        let mut regex = String::new();
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '*' if chars.next_if_eq(&'*').is_some() => regex += ".*",
                '*' => regex += "[^\\/]*",
                '\\' => regex.extend(['\\', chars.next().unwrap_or('\\')]),
                '.' | '/' | '(' | ')' | '{' | '}' | '|' | '^' | '$' => regex.extend(['\\', c]),
                _ => regex.push(c),
            }
        }
        alternatives.push(regex);
    }

    Ok(format!("/^({})$/", alternatives.join("|")))
}

/// GitLab's `**` crosses folders only before a slash.
pub fn glob_of(pattern: &str) -> Result<String, NoRule> {
    if pattern.contains(['!', '?', '+', '{', '$']) {
        return Err(NoRule::Pattern(pattern.to_owned()));
    }
    let Some((start, rest)) = pattern.split_once("**") else {
        return Ok(pattern.to_owned());
    };
    if !start.is_empty() && !start.ends_with('/') {
        return Err(NoRule::Pattern(pattern.to_owned()));
    }

    match rest.strip_prefix('/') {
        Some(below) => Ok(format!("{start}**/{}", glob_of(below)?)),
        None => Ok(format!("{start}**/*{}", glob_of(rest)?)),
    }
}
