//! A pipeline as a workflow of GitHub Actions.
//!
//! `events` reads a workflow's `on`, and describes it to the planner. `workflow` turns the planned
//! pipeline into the types of `model`, with `job` and `steps` for its parts, and `document` writes
//! those as YAML.

mod artifacts;
mod caches;
mod document;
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
mod value;
mod workflow;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gates_config::plan::PlanError;
use gates_config::{Config, ConfigError, Problem, WorkflowKeys};
use gates_host::Os;

pub use self::document::{header, is_same_workflow};
use self::events::Events;
use self::generator::Generator;
use self::settings::WrittenSettings;
use crate::pipeline::{self, Install, Provider, Repository, Request, Selection};

const GITHUB: Provider = Provider {
    name: "GitHub",
    default_label: hosted_runner,
    default_cuda_label: hosted_cuda_runner,
    cache_bytes: 10_000_000_000,
    max_instances: 256,
    default_timeout: Duration::from_secs(6 * 60 * 60),
    max_timeout: Duration::from_secs(5 * 24 * 60 * 60),
    reserved_prefixes: &["GITHUB_", "RUNNER_"],
};

const NEEDS_XTASK_ON_PATH: &str =
    "The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.";

/// One workflow file.
pub struct Generated {
    pub text: String,
    /// What a local run does and this workflow does not.
    pub warnings: Vec<String>,
    /// Whether nothing says where the runners get xtask.
    pub needs_xtask_on_path: bool,
    /// Stands for which gates run in which jobs and cells.
    pub jobs_digest: String,
}

/// Why there is no workflow.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("GitHub would take the folder {0} for an expression; rename it")]
    FolderIsExpression(String),
    #[error("{0}")]
    Plan(PlanError),
    #[error("{0}")]
    Config(ConfigError),
    #[error("cannot write the workflow as YAML: {0}")]
    Yaml(#[from] serde_saphyr::SerializeError),
}

/// Generates one workflow. `name` is one of [`workflow_names`](crate::workflow_names).
pub fn generate(
    config: &Arc<Config>,
    repository: &Repository,
    name: &str,
) -> Result<Generated, Error> {
    if let Some(folder) = &repository.location.folder
        && folder.contains("${{")
    {
        return Err(Error::FolderIsExpression(folder.clone()));
    }

    let default_keys = WorkflowKeys::default();
    let keys = config.ci.workflow.get(name).unwrap_or(&default_keys);
    let selection = Selection::new(config, name).map_err(Error::Plan)?;
    let events = Events::new(keys, &selection);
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
        pipeline::plan(&selection, &request).map_err(|problem| refusal(config, problem))?;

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
        .map_err(|problem| refusal(config, problem))?;

    let warnings = warnings(&generator);
    let needs_xtask_on_path = pipeline
        .jobs
        .iter()
        .any(|job| matches!(job.install, Install::OnPath));

    let mut notes = Vec::new();
    if needs_xtask_on_path {
        notes.push(NEEDS_XTASK_ON_PATH);
    }
    notes.extend(warnings.iter().map(String::as_str));

    Ok(Generated {
        text: document::write(&repository.location, &notes, &workflow)?,
        warnings,
        needs_xtask_on_path,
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

fn refusal(config: &Config, problem: Problem) -> Error {
    Error::Config(config.files.error(vec![problem]))
}

/// Sorted, and each once.
fn warnings(generator: &Generator) -> Vec<String> {
    let of_pipeline = generator.pipeline.warnings.iter();
    let warnings: BTreeSet<String> = of_pipeline.map(ToString::to_string).collect();
    warnings.into_iter().collect()
}
