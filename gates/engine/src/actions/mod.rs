//! One file for each kind of step.

mod copy;
mod extract;
mod index;
mod script;
mod upload;

use gates_config::Action;
use gates_exec::executor::Executor;
use gates_exec::shell;
use gates_exec::step::{Context, Failure, PreCommitAction, StepReport};
use gates_host::letter_case;
use gates_package::{archive, audit, bundle};

use crate::state::Run;

/// Recovery runs without the `pre-commit` action.
#[derive(Debug, thiserror::Error)]
#[error("`pre-commit` cannot run here")]
struct NoPreCommit;

/// Does what a step says. Only `run` and `script` use the executor; all else works on the host.
pub(super) fn perform(
    context: &Context,
    run: &Run,
    executor: &Executor,
    action: &Action,
    pre_commit: Option<&PreCommitAction>,
) -> Result<StepReport, Failure> {
    letter_case::check(context.root(), context.scope.dir())?;

    let os = context.scope.facts().os;
    match action {
        Action::Run(command) => return shell::run(context, executor, command.require(os)?),
        Action::PreCommit(keys) => {
            let run_hooks = pre_commit.ok_or_else(|| Failure::cannot_start(NoPreCommit))?;
            return run_hooks(context, keys);
        }
        Action::Script { text, shell } => script::run(context, executor, text.require(os)?, shell)?,
        Action::Copy(keys) => copy::run(context, keys)?,
        Action::Archive(keys) => {
            let written = archive::run(context, keys)?;
            let of_job = written
                .into_iter()
                .map(|path| (context.label.clone(), path));
            gates_host::lock(&run.archives).extend(of_job);
        }
        Action::Bundle(keys) => bundle::run(context, keys)?,
        Action::Audit(keys) => audit::run(context, keys)?,
        Action::Index(keys) => index::run(context, keys)?,
        Action::Upload(keys) => upload::run(context, keys)?,
        Action::Extract(keys) => extract::run(context, run, keys)?,
    }

    Ok(StepReport::default())
}
