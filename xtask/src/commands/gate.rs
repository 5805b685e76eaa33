//! `xtask gate`, and `xtask run`, which differs in its purpose.

use std::io;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use gates_config::plan::{Handover, Purpose, Request};
use gates_config::syntax;
use gates_host::files;

use crate::cli::{Cli, GateArgs, Global, HandoverArgs, SelectArgs};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::report;
use crate::target::Target;

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is a task, which gives no verdict; write `{command}`", command = command_for(.0))]
struct TaskForVerdict(String);

fn command_for(task: &str) -> String {
    let name = syntax::quote(task);
    match Cli::command().find_subcommand(task) {
        Some(_) => format!("xtask run {name}"),
        None => format!("xtask {name}"),
    }
}

pub fn run(global: &Global, project: &Project, args: &GateArgs) -> Result<u8, Error> {
    report::with_events(global, Some(args), project.engine, || {
        let target = Target::from_flags(project, &args.select)?;
        let config = target.require_config(project)?;

        if args.purpose == Purpose::Verdict
            && let Some(task) = args.select.gates.iter().find(|name| config.is_task(name))
        {
            return Err(Error::usage(TaskForVerdict(task.clone())));
        }

        let request = Request {
            purpose: args.purpose,
            handover: handover(global, &args.handover)?,
            flags_to_repeat: Some(flags_to_repeat(global, &args.select)),
            ..args.select.request()
        };

        let mut invocation = Invocation::new(project, &target, request);
        invocation.options.keep_going = args.keep_going;
        invocation.options.force = args.select.force;
        Ok(invocation.run(config, |_| {})?.exit_code)
    })
}

/// The flags for the command that repeats a failure. `--only` is not among them, since the gates
/// that other jobs of a workflow have run must run too.
fn flags_to_repeat(global: &Global, args: &SelectArgs) -> Vec<String> {
    let with_values = [
        ("-C", global.dir.as_deref().map(files::slashed)),
        ("--config", global.config.as_deref().map(files::slashed)),
        ("--since", args.since.clone()),
        ("--rev", args.rev.clone()),
    ];

    let mut words = Vec::new();
    for (flag, value) in with_values {
        if let Some(value) = value {
            words.extend([flag.to_owned(), value]);
        }
    }
    for gate in &args.skip {
        words.extend(["--skip".to_owned(), gate.clone()]);
    }
    if args.staged {
        words.push("--staged".to_owned());
    }
    words
}

fn handover(global: &Global, args: &HandoverArgs) -> io::Result<Handover> {
    Ok(Handover {
        receive: absolute(global, args.receive.as_deref())?,
        expected: args.expect.unwrap_or(1),
        send: absolute(global, args.send.as_deref())?,
        sends_outputs: args.send_outputs,
        ..Handover::default()
    })
}

fn absolute(global: &Global, path: Option<&Path>) -> io::Result<Option<PathBuf>> {
    let Some(path) = path else { return Ok(None) };
    std::path::absolute(global.start_dir().join(path)).map(Some)
}
