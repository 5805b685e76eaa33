//! `xtask gate`.

use gates::run::Options;

use crate::cli::{GateArgs, Global};
use crate::error::Error;
use crate::judge::Judge;
use crate::project::Project;
use crate::report;
use crate::subject::Subject;

pub fn run(global: &Global, args: &GateArgs) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    report::with_events(global, Some(args), |events| {
        let subject = Subject::from_flags(&project, &args.select, Some(events))?;
        let selection = args.select.selection();
        let options = Options { keep_going: args.keep_going, most_at_once: selection.jobs, force: args.select.force };
        let judge = Judge { project: &project, subject: &subject, selection, options, events };
        Ok(judge.run(subject.require_config(&project)?, |_| {})?.exit_code)
    })
}
