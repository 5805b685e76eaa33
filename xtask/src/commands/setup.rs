//! `xtask setup`: installs what the gates need, ahead of time.

use gates_config::plan::{Plan, Request};
use gates_config::{Action, Gate};
use gates_exec::step::{Context, Failure};
use gates_host::store::InstallDir;
use gates_toolchain::{MissingTool, ProbeFor};

use crate::cli::{Global, SetupArgs};
use crate::error::{Error, require_tools};
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, project: &Project, args: &SetupArgs) -> Result<u8, Error> {
    let engine = project.engine;
    report::with_events(global, None, engine, || {
        let (plan, missing) = missing_tools(project, args)?;
        let lock = project.lock(&project.root)?;

        // An install is a run with a log, which `xtask logs` would then show.
        let mut _installed = Vec::new();
        if missing
            .iter()
            .any(|tool| !args.install_only || has_command(&plan, tool))
        {
            _installed = engine.install(&plan.scope, &lock, |context| {
                install_tools(context, &missing)
            })?;
        }

        let (plan, missing) = missing_tools(project, args)?;
        if args.install_only {
            require_tools(missing.iter().filter(|tool| has_command(&plan, tool)))?;
            return Ok(0);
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
        Ok(0)
    })
}

fn missing_tools(project: &Project, args: &SetupArgs) -> Result<(Plan, Vec<MissingTool>), Error> {
    let config = project.config()?;
    let gates = if args.gates.is_empty() {
        config.gate_names().map(str::to_owned).collect()
    } else {
        args.gates.clone()
    };

    let request = Request {
        gates,
        only: true,
        cells: args.cells.clone(),
        ..Request::default()
    };
    let (plan, tools) = project.draft(
        config.clone(),
        project.facts(&config)?,
        &request,
        ProbeFor::Run,
    )?;
    Ok((plan, tools.missing))
}

fn has_command(plan: &Plan, tool: &MissingTool) -> bool {
    let command = plan
        .config
        .tools
        .get(&tool.name)
        .and_then(|tool| tool.install.as_ref());
    command.is_some_and(|command| command.on(plan.scope.facts().os).is_some())
}

/// In the config's order, since one tool's command may need another tool.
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
        if let Action::PreCommit(keys) = &step.action {
            let scope = context.scope.inside(gate)?.enter(step.settings())?;
            hooks::pre_commit::install(
                &Context {
                    scope: &scope,
                    env: scope.step_env(),
                    ..*context
                },
                keys,
            )?;
        }
    }
    Ok(())
}
