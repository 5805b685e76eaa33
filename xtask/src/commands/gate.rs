//! `xtask gate`.

use std::path::{Path, PathBuf};

use gates::plan::{Handover, Request};
use gates::run::Options;

use crate::cli::{GateArgs, Global, HandoverArgs};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::report;
use crate::target::Target;

pub fn run(global: &Global, project: &Project, args: &GateArgs) -> Result<u8, Error> {
    report::with_events(global, Some(args), project.engine, || {
        let target = Target::from_flags(project, &args.select)?;
        let request = Request { handover: handover(global, &args.handover)?, ..args.select.request() };
        let options = Options {
            keep_going: args.keep_going,
            most_at_once: request.jobs,
            force: args.select.force,
            ..Options::default()
        };
        let invocation = Invocation { project, target: &target, request, options };
        Ok(invocation.run(target.require_config(project)?, |_| {})?.exit_code)
    })
}

fn handover(global: &Global, args: &HandoverArgs) -> Result<Handover, Error> {
    let start = global.dir.as_deref().unwrap_or(Path::new("."));
    let absolute = |path: &Option<PathBuf>| path.as_ref().map(|path| std::path::absolute(start.join(path))).transpose();
    Ok(Handover {
        receive: absolute(&args.receive)?,
        expected: args.expect.unwrap_or(1),
        send: absolute(&args.send)?,
        sends_outputs: args.send_outputs,
    })
}
