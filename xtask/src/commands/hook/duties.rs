//! What a git hook has to run.

use gates_config::{Config, HookKind};
use hooks::Stage;
use hooks::install::HookFile;
use hooks::pre_commit::ConfigFile;

use crate::error::Error;
use crate::project::Project;
use crate::target::Target;

pub struct Duties {
    pub gates: Vec<String>,
    /// Then this stage's hooks of `.pre-commit-config.yaml`: pre-commit would run them, and none of the gates does.
    pub lints: bool,
}

impl Duties {
    /// `config` is the target's.
    pub fn of(
        project: &Project,
        target: &Target,
        config: Option<&Config>,
        hook: HookKind,
    ) -> Result<Duties, Error> {
        let gates = config
            .map(|config| config.hook_gates(hook))
            .unwrap_or_default();
        let is_settled = config
            .is_some_and(|config| config.turns_off(hook) || config.any_runs_pre_commit(&gates));
        let lints = !is_settled && would_pre_commit_run(project, target, config.is_some(), hook)?;
        Ok(Duties { gates, lints })
    }

    pub fn is_empty(&self) -> bool {
        self.gates.is_empty() && !self.lints
    }
}

fn would_pre_commit_run(
    project: &Project,
    target: &Target,
    has_config: bool,
    hook: HookKind,
) -> Result<bool, Error> {
    let Some(file) = target.hooks_file(project)? else {
        return Ok(false);
    };

    let is_listed = match file.as_ref().map(ConfigFile::hook_types) {
        Ok(Some(types)) => types.contains(&Stage::Hook(hook)),
        Ok(None) => !has_config && hook == HookKind::PreCommit,
        // It may ask for this hook. The run then reports the mistake.
        Err(_) => target.hook.is_some_and(|hook| hook != HookKind::PrePush),
    };

    Ok(is_listed
        || HookFile::of(project.require_repo("a git hook")?, hook)?.has_replaced_pre_commit())
}
