//! `xtask gate`.

use gates::run::Options;

use crate::cli::{GateArgs, Global};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::report;
use crate::target::Target;

pub fn run(global: &Global, project: &Project, args: &GateArgs) -> Result<u8, Error> {
    report::with_events(global, Some(args), project.engine, || {
        let target = Target::from_flags(project, &args.select)?;
        let request = args.select.request();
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
