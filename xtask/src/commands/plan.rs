//! `xtask plan`. It writes nothing.

use crate::cli::{Global, PlanArgs, PlanFormat};
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::subject::{Content, Subject};

pub fn run(global: &Global, args: &PlanArgs) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    let subject = Subject::from_flags(&project, &args.select, None)?;
    if args.format == PlanFormat::GithubMatrix {
        // The job that asks has neither the cells' tools nor their params.
        let config = subject.require_config(&project)?;
        let facts = gates::toolchain::facts(&config, &project.root, &project.env)?;
        report::plan::matrix(global, &gates::plan::Plan::draft(config, facts, &project.env, &args.select.selection())?);
        return Ok(0);
    }
    let (mut plan, survey) =
        subject.plan(&project, subject.require_config(&project)?, &project.root, &args.select.selection(), false)?;
    if matches!(subject.content, Content::WorkingTree) {
        gates::run::foresee(&mut plan, &project.home()?, args.select.force);
    }
    report::plan::print(global, &plan, &survey, args.format);
    Ok(0)
}
