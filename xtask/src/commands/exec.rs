//! `xtask exec`: a command or a shell, with what a gate's steps get.

use std::path::Path;
use std::sync::Arc;

use gates_config::plan::{Plan, Request};
use gates_config::{Config, Exec};
use gates_engine::Options;
use gates_host::env::Env;
use gates_host::{Os, files};

use crate::cli::{ExecArgs, Global};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::report;
use crate::target::{Target, Task};

/// A shell's, for a program that cannot be started.
const NOT_STARTED: u8 = 127;

pub fn run(global: &Global, project: &Project, args: &ExecArgs) -> Result<u8, Error> {
    report::with_notices(global, project.engine, || {
        let dir = files::canonical(global.start_dir())?;
        let shell = users_shell(&project.env, &dir);
        let exec = Exec {
            gate: args.gate.clone(),
            command: args.command.clone(),
            shell,
            dir: files::slashed(&dir),
        };
        let target = Target {
            task: Task::Exec(exec),
            ..Target::working_tree()
        };
        let config = target.require_config(project)?;
        let mut request = Request {
            params: args.params.clone(),
            cells: args.cells.clone(),
            ..Request::default()
        };
        request.cells = one_cell(project, &config, &request)?;
        let conclusion = Invocation {
            project,
            target: &target,
            request,
            options: Options::default(),
        }
        .run(config, |_| {})?;
        Ok(match conclusion.program_exit_code {
            // Windows has larger codes, none of which may pass for 0.
            Some(code) => u8::try_from(code).unwrap_or(1),
            None if conclusion.failed.is_empty() => conclusion.exit_code,
            None => NOT_STARTED,
        })
    })
}

fn users_shell(env: &Env, dir: &Path) -> String {
    let shell = match Os::HERE {
        Os::Linux => env.text("SHELL").unwrap_or("sh"),
        // Git's bash sets this, and nothing else does.
        Os::Windows if env.get("MSYSTEM").is_some() => "bash",
        Os::Windows => ["pwsh", "powershell"]
            .into_iter()
            .find(|name| env.which(name, dir).is_some())
            .unwrap_or("cmd"),
    };
    shell.to_owned()
}

/// The command runs once, so of several cells it gets the first.
fn one_cell(
    project: &Project,
    config: &Arc<Config>,
    request: &Request,
) -> Result<Vec<String>, Error> {
    if config.cells.len() < 2 {
        return Ok(request.cells.clone());
    }

    let plan = Plan::draft(
        config.clone(),
        project.facts(config)?,
        &project.env,
        request,
    )?;
    let slugs = Vec::from_iter(
        plan.jobs
            .iter()
            .filter(|job| job.runs())
            .filter_map(|job| job.label.cell.clone()),
    );
    let [first, _, ..] = &slugs[..] else {
        return Ok(request.cells.clone());
    };

    project
        .engine
        .events()
        .info(format!("using the cell {first}; --cell chooses another"));
    Ok(vec![first.clone()])
}
