//! One file for each kind of step. `config::action_table` lists them.

mod archive;
mod audit;
mod bundle;
mod copy;
mod extract;
mod index;
mod script;
mod upload;

use std::collections::HashSet;
use std::path::PathBuf;

use crate::config::{Action, Templated, action_table};
use crate::host::{files, letter_case};
use crate::shell;
use crate::step::{Context, Failure, PreCommitAction, StepReport};

macro_rules! define_perform {
    ($($(#[$doc:meta])* $Keys:ident { key: $key:literal, module: $module:ident })*) => {
        pub fn perform(
            context: &Context,
            action: &Action,
            pre_commit: Option<&PreCommitAction>,
        ) -> Result<StepReport, Failure> {
            letter_case::check(context.root(), context.scope.dir())?;
            let os = context.scope.facts().os;
            match action {
                Action::Run(command) => return shell::run(context, command.require(os)?),
                Action::PreCommit(keys) => {
                    let Some(run_hooks) = pre_commit else {
                        return Err(Failure::CannotStart("`pre-commit` cannot run here".to_owned()));
                    };
                    return run_hooks(context, keys);
                }
                Action::Script { text, shell } => script::run(context, text.require(os)?, shell)?,
                $(Action::$Keys(keys) => $module::run(context, keys)?,)*
            }
            Ok(StepReport::default())
        }
    };
}
action_table!(define_perform);

/// The files that a `from` names. Each path or glob must match something.
fn expand_from(context: &Context, from: &Templated) -> Result<Vec<PathBuf>, Failure> {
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
