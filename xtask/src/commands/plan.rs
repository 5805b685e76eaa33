//! `xtask plan`. It writes nothing.

use std::collections::BTreeMap;

use gates_config::plan::Plan;
use gates_reuse::results::{RunKind, predict_cache_hits};
use gates_toolchain::ProbeFor;

use crate::cli::{Global, PlanArgs, PlanFormat};
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::target::{Target, TargetKind};

pub fn run(global: &Global, project: &Project, args: &PlanArgs) -> Result<u8, Error> {
    let target = Target::from_flags(project, &args.select)?;

    // Prints the warnings about the target.
    report::with_events(global, None, project.engine, || Ok(0))?;
    let config = target.require_config(project)?;
    let request = args.select.request(&config);
    if args.format == PlanFormat::GithubMatrix {
        // The job that asks has neither the cells' tools nor their params.
        let facts = project.facts(&config)?;
        report::plan::matrix(global, &Plan::draft(config, facts, &project.env, &request)?)?;
        return Ok(0);
    }

    let (plan, tools) = target.plan(project, config, &project.root, &request, ProbeFor::Plan)?;
    let predictions = match target.kind {
        TargetKind::WorkingTree => {
            let hook_files = target.hook_files(project, &plan.config, &target.checked(project)?)?;
            let kind = RunKind {
                hook_files,
                ..RunKind::default()
            };
            predict_cache_hits(
                &plan,
                &project.home()?,
                kind,
                args.select.force,
                project.engine.owner(),
            )
        }
        TargetKind::Staged | TargetKind::Commit { .. } => BTreeMap::new(),
    };

    project
        .engine
        .owner()
        .cancel
        .check()
        .map_err(std::io::Error::from)?;
    report::plan::print(global, &plan, &tools, &predictions, args.format)?;
    Ok(0)
}
