//! `xtask plan`. It writes nothing.

use crate::cli::{Global, PlanArgs, PlanFormat};
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::target::{Target, TargetKind};

pub fn run(global: &Global, args: &PlanArgs) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    let target = Target::from_flags(&project, &args.select, None)?;
    if args.format == PlanFormat::GithubMatrix {
        // The job that asks has neither the cells' tools nor their params.
        let config = target.require_config(&project)?;
        let facts = gates::toolchain::facts(&config, &project.root, &project.env)?;
        report::plan::matrix(global, &gates::plan::Plan::draft(config, facts, &project.env, &args.select.request())?);
        return Ok(0);
    }
    let (plan, survey) =
        target.plan(&project, target.require_config(&project)?, &project.root, &args.select.request(), false)?;
    let mut predictions = Default::default();
    if matches!(target.kind, TargetKind::WorkingTree) {
        predictions = gates::run::predict_cache_hits(&plan, &project.home()?, args.select.force);
    }
    report::plan::print(global, &plan, &survey, &predictions, args.format);
    Ok(0)
}
