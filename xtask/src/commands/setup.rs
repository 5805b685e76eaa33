//! `xtask setup`: installs what the gates need, ahead of time.

use gates_config::plan::{Plan, Request};
use gates_config::{Action, Gate};
use gates_exec::step::{Context, Failure};
use gates_host::store::InstallDir;
use gates_toolchain::{MissingTool, ProbeFor};

use crate::cli::{Global, SetupArgs};
use crate::error::Error;
use crate::project::Project;
use crate::readiness::require_tools;
use crate::{exit_code, report};

pub fn run(global: &Global, project: &Project, args: &SetupArgs) -> Result<u8, Error> {
    report::with_events(global, None, project.engine, || {
        set_up(project, args)?;
        Ok(exit_code::PASSED)
    })
}

fn set_up(project: &Project, args: &SetupArgs) -> Result<(), Error> {
    let engine = project.engine;
    let (plan, missing) = missing_tools(project, args)?;
    let lock = project.lock(&project.root)?;

    // An install is a run with a log. An empty one would hide the last real run from `xtask logs`.
    let has_work = missing
        .iter()
        .any(|tool| !args.install_only || has_install_command(&plan, tool));
    let _installed = if has_work {
        engine.install(&plan.scope, &lock, |context| {
            install_tools(context, &missing)
        })?
    } else {
        Vec::new()
    };

    let (plan, missing) = missing_tools(project, args)?;
    if args.install_only {
        require_tools(
            missing
                .iter()
                .filter(|tool| has_install_command(&plan, tool)),
        )?;
        return Ok(());
    }
    require_tools(&missing)?;

    for gate in plan.running_gates().filter(|gate| gate.runs_pre_commit()) {
        engine.install(&plan.scope, &lock, |context| {
            install_hook_environments(context, gate)
        })?;
    }

    engine
        .events()
        .info("every tool and hook environment is in place");
    Ok(())
}

fn missing_tools(project: &Project, args: &SetupArgs) -> Result<(Plan, Vec<MissingTool>), Error> {
    let config = project.config()?;
    let facts = project.facts(&config)?;

    let mut request = Request {
        gates: args.gates.clone(),
        only: true,
        cells: args.cells.clone(),
        all_cells: args.all_cells,
        ..Request::default()
    };
    if request.gates.is_empty() {
        request.gates = config.names().map(str::to_owned).collect();
    }

    let (plan, tools) = project.draft(config, facts, &request, ProbeFor::Run)?;
    Ok((plan, tools.missing))
}

fn has_install_command(plan: &Plan, missing: &MissingTool) -> bool {
    let Some(tool) = plan.config.tools.get(&missing.name) else {
        return false;
    };

    let os = plan.scope.facts().os;
    tool.install
        .as_ref()
        .is_some_and(|command| command.on(os).is_some())
}

/// Tools are installed in the config's order, since one tool's command may need another tool.
fn install_tools(context: &Context, tools: &[MissingTool]) -> Result<Vec<InstallDir>, Failure> {
    let mut installed = Vec::new();
    for tool in tools {
        installed.extend(gates_toolchain::install(context, [tool])?);
        gates_toolchain::run_install_command(context, tool)?;
    }
    Ok(installed)
}

fn install_hook_environments(context: &Context, gate: &Gate) -> Result<(), Failure> {
    for step in gate.all_steps() {
        let Action::PreCommit(keys) = &step.action else {
            continue;
        };

        let scope = context.scope.inside(gate)?.enter(step.settings())?;
        let step_context = Context {
            scope: &scope,
            env: scope.step_env(),
            ..*context
        };
        hooks::pre_commit::install(&step_context, keys)?;
    }
    Ok(())
}
