//! One module for each command. Each returns the exit code.

mod cache;
mod ci;
mod cleanup;
mod doctor;
mod exec;
mod gate;
mod hook;
mod init;
mod lint;
mod logs;
mod plan;
mod run;
mod setup;
mod watch;

use std::sync::Arc;

use gates_engine::Engine;
use gates_host::process::Guardian;

use crate::cli::{Cli, Command, GateArgs, Global};
use crate::error::Error;
use crate::project::Project;
use crate::{completions, exit_code, report, signals};

pub fn dispatch(Cli { global, command }: &Cli) -> Result<u8, Error> {
    match command {
        Command::Gate(args) => in_project(global, |project| run_or_watch(global, &project, args)),
        Command::Run(args) => in_project(global, |project| run::run(global, &project, args)),
        Command::Name(words) => in_project(global, |project| run::refuse(&project, words)),
        Command::List => in_project(global, |project| list(global, &project)),
        Command::Exec(args) => in_project(global, |project| exec::run(global, &project, args)),
        Command::Plan(args) => in_project(global, |project| plan::run(global, &project, args)),
        Command::Lint(args) => in_project(global, |project| lint::run(global, project, args)),
        Command::Hook(command) => in_project(global, |project| hook::run(global, project, command)),
        Command::Doctor => in_project(global, |project| doctor::run(global, &project)),
        Command::Setup(args) => in_project(global, |project| setup::run(global, &project, args)),
        Command::Ci(command) => in_project(global, |project| ci::run(global, &project, command)),
        Command::Logs { gate, run } => in_project(global, |project| {
            logs::run(global, &project, gate.as_deref(), run.get())
        }),
        Command::Timings { format } => {
            in_project(global, |project| logs::timings(global, &project, *format))
        }
        Command::Cleanup { all, of } => in_project(global, |project| {
            cleanup::run(global, &project, *all, of.as_deref())
        }),
        Command::Cache(command) => cache::run(global, command),
        Command::Init { pin } => {
            in_project(global, |project| init::run(global, project, pin.as_deref()))
        }
        Command::Schema => Ok(report::text(global, &gates_config::schema())),
        Command::Completions { shell } => Ok(report::text(global, &completions::script(*shell)?)),
    }
}

fn run_or_watch(global: &Global, project: &Project, args: &GateArgs) -> Result<u8, Error> {
    if args.watch {
        watch::run(global, project, args)
    } else {
        gate::run(global, project, args)
    }
}

fn list(global: &Global, project: &Project) -> Result<u8, Error> {
    let config = project.config()?;
    report::list(global, &config)?;
    Ok(exit_code::PASSED)
}

/// Gives a command its project, with an engine that signals cancel.
fn in_project(
    global: &Global,
    command: impl FnOnce(Project) -> Result<u8, Error>,
) -> Result<u8, Error> {
    let engine = Arc::new(Engine::new(Guardian::this_program()?));
    signals::forward_to(&engine, |_| {})?;

    let result = Project::locate(global, &engine).and_then(command);
    match (engine.cancelled_by(), result) {
        // A failure that came before the cancel stands.
        (Some(_), Ok(exit_code::FAILED)) => Ok(exit_code::FAILED),
        // Whatever else the command returned, it was cut short.
        (Some(reason), _) => Ok(reason.exit_code()),
        (None, result) => result,
    }
}
