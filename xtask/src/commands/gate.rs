//! `xtask gate`.

use std::path::PathBuf;

use gates_config::plan::{Handover, Request};
use gates_engine::Options;
use gates_host::files;

use crate::cli::{GateArgs, Global, HandoverArgs, SelectArgs};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::report;
use crate::target::Target;

pub fn run(global: &Global, project: &Project, args: &GateArgs) -> Result<u8, Error> {
    report::with_events(global, Some(args), project.engine, || {
        let target = Target::from_flags(project, &args.select)?;
        let config = target.require_config(project)?;
        let flags_to_repeat = Some(flags_to_repeat(global, &args.select));
        let request = Request {
            handover: handover(global, &args.handover)?,
            flags_to_repeat,
            ..args.select.request(&config)
        };
        let options = Options {
            keep_going: args.keep_going,
            most_at_once: request.jobs,
            force: args.select.force,
            ..Options::default()
        };
        let invocation = Invocation {
            project,
            target: &target,
            request,
            options,
        };
        Ok(invocation.run(config, |_| {})?.exit_code)
    })
}

/// Not `--only`, since the gates that other jobs of a workflow have run must run too.
fn flags_to_repeat(global: &Global, args: &SelectArgs) -> Vec<String> {
    let shown = |path: &Option<PathBuf>| path.as_deref().map(files::slashed);
    let single = [
        ("-C", shown(&global.dir)),
        ("--config", shown(&global.config)),
        ("--since", args.since.clone()),
        ("--rev", args.rev.clone()),
    ];
    let mut words = Vec::new();
    for (flag, value) in single
        .into_iter()
        .chain(args.skip.iter().map(|gate| ("--skip", Some(gate.clone()))))
    {
        if let Some(value) = value {
            words.extend([flag.to_owned(), value]);
        }
    }

    if args.staged {
        words.push("--staged".to_owned());
    }
    words
}

fn handover(global: &Global, args: &HandoverArgs) -> Result<Handover, Error> {
    let start = global.start_dir();
    let absolute = |path: &Option<PathBuf>| {
        path.as_ref()
            .map(|path| std::path::absolute(start.join(path)))
            .transpose()
    };

    Ok(Handover {
        receive: absolute(&args.receive)?,
        expected: args.expect.unwrap_or(1),
        send: absolute(&args.send)?,
        sends_outputs: args.send_outputs,
    })
}
