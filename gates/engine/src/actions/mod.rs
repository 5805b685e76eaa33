//! One file for each kind of step.

mod copy;
mod extract;
mod index;
mod script;
mod upload;

use gates_config::Action;
use gates_exec::shell;
use gates_exec::step::{Context, Failure, PreCommitAction, StepReport};
use gates_host::letter_case;
use gates_package::{archive, audit, bundle};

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
                return Err(Failure::CannotStart(
                    "`pre-commit` cannot run here".to_owned(),
                ));
            };
            return run_hooks(context, keys);
        }
        Action::Script { text, shell } => script::run(context, text.require(os)?, shell)?,
        Action::Copy(keys) => copy::run(context, keys)?,
        Action::Archive(keys) => archive::run(context, keys)?,
        Action::Bundle(keys) => bundle::run(context, keys)?,
        Action::Audit(keys) => audit::run(context, keys)?,
        Action::Index(keys) => index::run(context, keys)?,
        Action::Upload(keys) => upload::run(context, keys)?,
        Action::Extract(keys) => extract::run(context, keys)?,
    }

    Ok(StepReport::default())
}
