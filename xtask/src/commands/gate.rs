//! `xtask gate`.

use gates::run::Options;

use crate::cli::{GateArgs, Global};
use crate::error::Error;
use crate::invocation::Invocation;
use crate::project::Project;
use crate::report;
use crate::target::Target;

pub fn run(global: &Global, args: &GateArgs) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    report::with_events(global, Some(args), |events| {
        let target = Target::from_flags(&project, &args.select, Some(events))?;
        let request = args.select.request();
        let options = Options { keep_going: args.keep_going, most_at_once: request.jobs, force: args.select.force };
        let invocation = Invocation { project: &project, target: &target, request, options, events };
        Ok(invocation.run(target.require_config(&project)?, |_| {})?.exit_code)
    })
}
