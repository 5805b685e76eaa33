//! `xtask plan`. It writes nothing.

use crate::cli::{Global, PlanArgs};
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::subject::Subject;

pub fn run(global: &Global, args: &PlanArgs) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    let subject = Subject::from_flags(&project, &args.select, None)?;
    let plan = subject.plan(&project, subject.require_config(&project)?, &project.root, &args.select.selection())?;
    report::plan::print(global, &plan, args.format);
    Ok(0)
}
