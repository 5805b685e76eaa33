//! `xtask setup`: installs what every gate needs, ahead of time.

use gates::config::{Action, Gate};
use gates::step::{Context, Failure};
use gates::store::InstallDir;
use gates::toolchain::{self, MissingTool, ProbeFor};

use crate::cli::Global;
use crate::error::{Error, require_tools};
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, project: &Project) -> Result<u8, Error> {
    let engine = project.engine;
    report::with_events(global, None, engine, || {
        let (plan, tools) = project.draft_every_gate(ProbeFor::Run)?;
        let lock = project.lock(&project.root)?;
        // An install is a run with a log, which `xtask logs` would then show.
        let mut _installed = Vec::new();
        if !tools.missing.is_empty() {
            _installed = engine.install(&plan.scope, &lock, |context| install_tools(context, &tools.missing))?;
        }
        let (plan, tools) = project.draft_every_gate(ProbeFor::Run)?;
        require_tools(&tools.missing)?;
        for gate in plan.config.gate_ids().map(|id| plan.config.gate(id)).filter(|gate| gate.runs_pre_commit()) {
            engine.install(&plan.scope, &lock, |context| install_hook_environments(context, gate))?;
        }
        engine.events().info("every tool and hook environment is in place");
        Ok(0)
    })
}

/// In the config's order, since one tool's command may need another tool.
fn install_tools(context: &Context, tools: &[MissingTool]) -> Result<Vec<InstallDir>, Failure> {
    let mut installed = Vec::new();
    for tool in tools {
        installed.extend(toolchain::install(context, [tool])?);
        toolchain::run_install_command(context, tool)?;
    }
    Ok(installed)
}

fn install_hook_environments(context: &Context, gate: &Gate) -> Result<(), Failure> {
    for step in gate.all_steps() {
        if let Action::PreCommit(keys) = &step.action {
            let scope = context.scope.inside(gate)?.enter(step.settings())?;
            hooks::pre_commit::install(&Context { scope: &scope, env: scope.step_env(), ..*context }, keys)?;
        }
    }
    Ok(())
}
