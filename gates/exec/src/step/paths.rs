//! The files that an action is told to work on.

use std::collections::HashSet;
use std::path::PathBuf;

use gates_config::Templated;
use gates_host::glob::Pattern;
use gates_host::{files, letter_case};

use super::{Context, Failure};

#[derive(Debug, thiserror::Error)]
enum NoMatch {
    #[error("nothing matches `{pattern}` in {dir}")]
    Plain { pattern: String, dir: String },
    #[error(
        "nothing matches `{pattern}` in {dir}; a `*` inside a value is plain text, so write the \
         glob in the step"
    )]
    StarInValue { pattern: String, dir: String },
}

/// The files that a `from` names, each once. Every path or glob must match something.
pub fn expand_from(context: &Context, from: &Templated) -> Result<Vec<PathBuf>, Failure> {
    let dir = context.scope.dir();
    let mut paths = Vec::new();
    let mut seen = HashSet::new();

    for pattern in context.scope.patterns(from)? {
        for found in expand_to_some(context, &pattern)? {
            let path = files::normalize(&dir.join(found));
            letter_case::check(context.root(), &path)?;

            if seen.insert(path.clone()) {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

/// The matches of one pattern, of which there must be at least one.
fn expand_to_some(context: &Context, pattern: &Pattern) -> Result<Vec<PathBuf>, Failure> {
    let dir = context.scope.dir();
    let text = pattern.text();

    if !text.is_empty() {
        let found = pattern.expand(dir, context.cancel())?;
        if !found.is_empty() {
            return Ok(found);
        }
    }

    let has_star_in_value = pattern
        .pieces()
        .any(|(piece, is_wild)| !is_wild && piece.contains('*'));

    let dir = context.shown(dir);
    Err(Failure::error(if has_star_in_value {
        NoMatch::StarInValue { pattern: text, dir }
    } else {
        NoMatch::Plain { pattern: text, dir }
    }))
}
