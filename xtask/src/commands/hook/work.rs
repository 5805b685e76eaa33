//! What a git hook has to run.

use gates_config::{Config, HookKind};
use hooks::Stage;
use hooks::install::HookFile;
use hooks::pre_commit::ConfigFile;

use crate::error::Error;
use crate::project::Project;
use crate::target::Target;

pub struct HookWork {
    pub gates: Vec<String>,
    /// After the gates, this stage's hooks of `.pre-commit-config.yaml` run: pre-commit would run
    /// them, and none of the gates does.
    pub lints: bool,
}

impl HookWork {
    /// `config` is the target's own.
    pub fn of(
        project: &Project,
        target: &Target,
        config: Option<&Config>,
        hook: HookKind,
    ) -> Result<HookWork, Error> {
        let mut gates = Vec::new();
        if let Some(config) = config {
            gates = config.hook_gates(hook);
            if config.turns_off(hook) || config.any_runs_pre_commit(&gates) {
                return Ok(HookWork {
                    gates,
                    lints: false,
                });
            }
        }

        let lints = would_pre_commit_run(project, target, config.is_some(), hook)?;
        Ok(HookWork { gates, lints })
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
        // A file with a mistake may ask for this hook. The run then reports the mistake.
        Err(_) => target.hook.is_some_and(|hook| hook != HookKind::PrePush),
    };
    if is_listed {
        return Ok(true);
    }

    let repo = project.require_repo("a git hook")?;
    Ok(HookFile::of(repo, hook)?.has_replaced_pre_commit())
}
