//! `xtask plan`. It writes nothing.

use std::collections::BTreeMap;
use std::io;

use gates_config::plan::Purpose;
use gates_reuse::results::{RunKind, predict_cache_hits};
use gates_toolchain::ProbeFor;

use crate::cli::{Global, PlanArgs, PlanFormat};
use crate::error::Error;
use crate::project::Project;
use crate::target::{Target, TargetKind, hook_files_digest};
use crate::{exit_code, report};

pub fn run(global: &Global, project: &Project, args: &PlanArgs) -> Result<u8, Error> {
    let target = Target::from_flags(project, &args.select)?;

    // The reporter runs only to print the warnings about the target, which wait in the queue.
    report::with_events(global, None, project.engine, || Ok(exit_code::PASSED))?;

    let config = target.require_config(project)?;
    let mut request = args.select.request();
    if request.gates.iter().any(|name| config.is_task(name)) {
        request.purpose = Purpose::Work;
    }

    // The CI job that asks for the matrix has neither the cells' tools nor their params.
    if args.format == PlanFormat::GithubMatrix {
        request.all_cells = true;
        report::plan::matrix(global, &project.draft_without_hosts(config, &request)?)?;
        return Ok(exit_code::PASSED);
    }

    let owner = project.engine.owner();
    let (plan, tools) = target.plan(project, config, &project.root, &request, ProbeFor::Plan)?;

    let mut predictions = BTreeMap::new();
    if let TargetKind::WorkingTree = target.kind {
        let hook_files = hook_files_digest(project, &plan.config, &target.hook_input(project)?)?;
        let kind = RunKind {
            hook_files,
            purpose: request.purpose,
            ..RunKind::default()
        };
        predictions = predict_cache_hits(&plan, &project.home()?, kind, args.select.force, owner);
    }
    owner.cancel.check().map_err(io::Error::from)?;

    report::plan::print(global, &plan, &tools, &predictions, args.format)?;
    Ok(exit_code::PASSED)
}
