//! The files that an action is told to work on.

use std::collections::HashSet;
use std::path::PathBuf;

use gates_config::Templated;
use gates_host::{files, letter_case};

use super::{Context, Failure};

/// The files that a `from` names. Each path or glob must match something.
pub fn expand_from(context: &Context, from: &Templated) -> Result<Vec<PathBuf>, Failure> {
    let dir = context.scope.dir();
    let mut paths = Vec::new();
    let mut seen = HashSet::new();
    for pattern in context.scope.patterns(from)? {
        let text = pattern.text();
        let found = if text.is_empty() {
            Vec::new()
        } else {
            pattern.expand(dir, context.cancel())?
        };

        if found.is_empty() {
            let in_value = pattern
                .pieces()
                .any(|(text, wild)| !wild && text.contains('*'));
            let note = if in_value {
                "; a `*` inside a value is plain text, so write the glob in the step"
            } else {
                ""
            };

            return Err(Failure::Error(format!(
                "nothing matches `{text}` in {}{note}",
                context.shown(dir)
            )));
        }

        for path in found
            .into_iter()
            .map(|path| files::normalize(&dir.join(path)))
        {
            letter_case::check(context.root(), &path)?;
            if seen.insert(path.clone()) {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}
