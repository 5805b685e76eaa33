//! `xtask plan`. It writes nothing.

use crate::cli::{Global, PlanArgs};
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::subject::{Content, Subject};

pub fn run(global: &Global, args: &PlanArgs) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    let subject = Subject::from_flags(&project, &args.select, None)?;
    let (mut plan, survey) =
        subject.plan(&project, subject.require_config(&project)?, &project.root, &args.select.selection(), false)?;
    if matches!(subject.content, Content::WorkingTree) {
        gates::run::foresee(&mut plan, &project.home()?, args.select.force);
    }
    report::plan::print(global, &plan, &survey, args.format);
    Ok(0)
}
