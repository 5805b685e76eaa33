//! `xtask cache`. It needs no project.

use gates_config::plan::Request;
use gates_engine::Engine;
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::Guardian;
use gates_host::store::Home;
use gates_host::store::prune::{self, Prune};
use tracing::debug;

use crate::cli::{CacheCommand, Global};
use crate::error::Error;
use crate::project::Project;
use crate::{exit_code, report};

pub fn run(global: &Global, command: &CacheCommand) -> Result<u8, Error> {
    let home = Home::locate(&Env::inherited())?;
    let place = files::slashed(home.path());

    match *command {
        CacheCommand::Stats => report::usage(global, &prune::usage(&home), &format!("in {place}"))?,
        CacheCommand::Prune { all, older_than } => {
            let which = if all {
                Prune::All
            } else {
                Prune::UnusedFor(older_than)
            };
            let results_size = results_size(global)
                .inspect_err(|error| debug!("no `results-size` applies: {error}"))
                .ok();

            let removed = prune::prune(&home, which, results_size)?;
            report::usage(global, &removed, &format!("removed from {place}"))?;
        }
    }
    Ok(exit_code::PASSED)
}

/// The cap on stored results in the project that the command is run in.
fn results_size(global: &Global) -> Result<u64, Error> {
    let engine = Engine::new(Guardian::this_program()?);
    let project = Project::locate(global, &engine)?;

    let plan = project.draft_without_hosts(project.config()?, &Request::default())?;
    let size = plan
        .scope
        .cache_size(plan.config.cache.results_size.as_ref());
    size.map_err(Error::usage)
}
