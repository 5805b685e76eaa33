//! A pipeline as a workflow of GitHub Actions.
//!
//! `events` describes a workflow's `on` to the planner. `workflow` turns the planned
//! pipeline into the types of `model`, with `job` and `steps` for its parts.

mod artifacts;
mod caches;
mod events;
mod expression;
mod freshness;
mod generator;
mod inputs;
mod install;
mod job;
mod model;
mod permissions;
mod runs_on;
mod secrets;
mod settings;
mod shell;
mod steps;
#[cfg(test)]
mod tests;
mod workflow;

use std::sync::Arc;
use std::time::Duration;

use gates_config::{Config, WorkflowKeys};
use gates_host::Os;

use self::generator::Generator;
use self::settings::WrittenSettings;
use crate::generated::{Error, Generated};
use crate::pipeline::events::Events;
use crate::pipeline::{self, ProviderProfile, Repository, Request, Selection};
use crate::yaml;

const GITHUB: ProviderProfile = ProviderProfile {
    name: "GitHub",
    command: COMMAND,
    default_label: |os| Some(hosted_runner(os)),
    default_cuda_label: |os| Some(hosted_cuda_runner(os)),
    cache_bytes: 10_000_000_000,
    max_instances: 256,
    default_timeout: Duration::from_secs(6 * 60 * 60),
    max_timeout: Duration::from_secs(5 * 24 * 60 * 60),
    reserved_prefixes: &["GITHUB_", "RUNNER_"],
};

/// The word after `xtask ci`.
pub const COMMAND: &str = "github";

pub struct GeneratedWorkflow {
    pub file: Generated,
    /// Stands for which gates run in which jobs and cells. `--check-jobs` is given it.
    pub jobs_digest: String,
}

/// Generates one workflow. `name` is one of [`workflow_names`](crate::workflow_names).
pub fn generate(
    config: &Arc<Config>,
    repository: &Repository,
    name: &str,
) -> Result<GeneratedWorkflow, Error> {
    if let Some(folder) = &repository.location.folder
        && folder.contains("${{")
    {
        return Err(Error::FolderIsExpression(folder.clone()));
    }

    let default_keys = WorkflowKeys::default();
    let keys = config.ci.workflow.get(name).unwrap_or(&default_keys);
    let selection = Selection::new(config, name).map_err(Error::Plan)?;
    let events = Events::new(keys, &selection).with_activities_of(keys);
    let triggers = events.triggers(keys);
    let settings = WrittenSettings::new(keys, &selection);

    let params = config.params.keys();
    let request = Request {
        name,
        repository,
        provider: &GITHUB,
        triggers: &triggers,
        params_in_settings: params.filter(|name| settings.read_input(name)).collect(),
    };
    let pipeline =
        pipeline::plan(&selection, &request).map_err(|problem| Error::refusal(config, problem))?;

    let generator = Generator {
        name,
        is_for_enterprise_server: config.ci.enterprise_server,
        pipeline: &pipeline,
        keys,
        events: &events,
        triggers: &triggers,
        settings: &settings,
    };
    let workflow = generator
        .workflow()
        .map_err(|problem| Error::refusal(config, problem))?;

    let header = yaml::header(COMMAND, &repository.location);
    Ok(GeneratedWorkflow {
        file: Generated::new(header, &workflow, &[&pipeline], Vec::new())?,
        jobs_digest: generator.jobs_digest(),
    })
}

/// The label of GitHub's own runner.
pub fn hosted_runner(os: Os) -> &'static str {
    match os {
        Os::Linux => "ubuntu-latest",
        Os::Windows => "windows-latest",
    }
}

/// An image whose compiler CUDA 12.4 accepts. `-latest` moves on to compilers that it refuses.
pub fn hosted_cuda_runner(os: Os) -> &'static str {
    match os {
        Os::Linux => "ubuntu-24.04",
        Os::Windows => "windows-2022",
    }
}
