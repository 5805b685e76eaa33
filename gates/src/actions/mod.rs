//! One file for each kind of step.

mod archive;
mod bundle;
mod copy;
mod extract;
mod index;
mod script;
mod upload;

use std::path::PathBuf;

use crate::config::{Action, Templated};
use crate::shell;
use crate::step::{Context, Failure};

pub fn perform(context: &Context, action: &Action) -> Result<(), Failure> {
    let os = context.scope.facts().os;
    match action {
        Action::Run(command) => shell::run(context, command.require(os)?),
        Action::Script { text, shell } => script::run(context, text.require(os)?, shell),
        Action::PreCommit(keys) => match &context.session.pre_commit {
            Some(action) => action(context, keys),
            None => Err(Failure::CannotStart("`pre-commit` cannot run here".to_owned())),
        },
        Action::Bundle(keys) => bundle::run(context, keys),
        Action::Index(keys) => index::run(context, keys),
        Action::Upload(keys) => upload::run(context, keys),
        Action::Extract(keys) => extract::run(context, keys),
        Action::Copy(copy) => copy::run(context, copy),
        Action::Archive(archive) => archive::run(context, archive),
    }
}

/// The files that a `from` names. Each path or glob must match something.
fn matches(context: &Context, from: &Templated) -> Result<Vec<PathBuf>, Failure> {
    let dir = context.scope.dir();
    let mut paths = Vec::new();
    for pattern in context.scope.patterns(from)? {
        let text = pattern.text();
        let found = if text.is_empty() { Vec::new() } else { pattern.expand(dir)? };
        if found.is_empty() {
            let in_value = pattern.pieces().any(|(text, wild)| !wild && text.contains('*'));
            let note =
                if in_value { "; a `*` inside a value is plain text, so write the glob in the step" } else { "" };
            return Err(Failure::Error(format!("nothing matches `{text}` in {}{note}", context.shown(dir))));
        }
        for path in found.into_iter().map(|path| crate::host::files::normalize(&dir.join(path))) {
            paths.push(path);
        }
    }
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    Ok(paths)
}
