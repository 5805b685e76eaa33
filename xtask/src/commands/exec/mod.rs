//! `xtask exec`: a command or a shell, with what a gate's steps get.

mod elsewhere;

use std::path::Path;
use std::sync::Arc;

use gates_config::plan::Request;
use gates_config::{Config, Exec};
use gates_host::env::Env;
use gates_host::{Os, files};

use crate::cli::{ExecArgs, Global};
use crate::error::Error;
use crate::invocation::{Conclusion, Invocation};
use crate::project::Project;
use crate::target::{Mode, Target};
use crate::{exit_code, report};

pub fn run(global: &Global, project: &Project, args: &ExecArgs) -> Result<u8, Error> {
    report::with_notices(global, project.engine, || {
        let dir = files::canonical(global.start_dir())?;
        let exec = Exec {
            gate: args.gate.clone(),
            command: args.command.clone(),
            shell: users_shell(&project.env, &dir).to_owned(),
            dir: files::slashed(&dir),
        };
        let target = Target::working_tree().with_mode(Mode::Exec(exec));
        let config = target.require_config(project)?;

        let mut request = Request {
            params: args.params.clone(),
            cells: args.cells.clone(),
            host: args.host.clone(),
            ..Request::default()
        };
        if let Some(cell) = first_of_several_cells(project, &config, &request)? {
            let events = project.engine.events();
            events.info(format!("using the cell {cell}; --cell chooses another"));
            request.cells = vec![cell];
        }

        if args.host.is_some() || config.gates.iter().any(|gate| gate.host.is_some()) {
            let plan =
                project.draft_without_tools(config.clone(), project.facts(&config)?, &request)?;
            if let Some(site) = plan.sites.first() {
                return elsewhere::run(project, &plan, site, args, &dir);
            }
        }

        let conclusion = Invocation::new(project, &target, request).run(config, |_| {})?;
        Ok(exit_code_of(&conclusion))
    })
}

fn exit_code_of(conclusion: &Conclusion) -> u8 {
    match conclusion.program_exit_code {
        // Windows has larger codes, none of which may pass for 0.
        Some(code) => u8::try_from(code).unwrap_or(exit_code::FAILED),
        None if conclusion.failed.is_empty() => conclusion.exit_code,
        None => exit_code::NOT_STARTED,
    }
}

fn users_shell<'a>(env: &'a Env, dir: &Path) -> &'a str {
    match Os::HERE {
        Os::Linux => env.text("SHELL").unwrap_or("sh"),
        // Git's bash sets this, and nothing else does.
        Os::Windows if env.get("MSYSTEM").is_some() => "bash",
        Os::Windows if env.which("pwsh", dir).is_some() => "pwsh",
        Os::Windows if env.which("powershell", dir).is_some() => "powershell",
        Os::Windows => "cmd",
    }
}

/// The command runs once, so if the request selects several cells, it gets the first.
fn first_of_several_cells(
    project: &Project,
    config: &Arc<Config>,
    request: &Request,
) -> Result<Option<String>, Error> {
    if config.cells.len() < 2 {
        return Ok(None);
    }

    let plan = project.draft_without_hosts(config.clone(), request)?;
    let running = plan.running_jobs();
    let cells: Vec<&String> = running.filter_map(|job| job.label.cell.as_ref()).collect();

    match cells[..] {
        [first, _, ..] => Ok(Some(first.clone())),
        _ => Ok(None),
    }
}
