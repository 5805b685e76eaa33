//! All pipelines of a config as one `.gitlab-ci.yml`.
//!
//! `rules` turns a workflow's `on` into GitLab's rules, and describes those to the planner. `settings`
//! reads the user's other keys, and refuses what GitLab cannot express. `jobs` writes a job for each
//! instance, with `script`, `caches`, `tags` and `variables` for its parts.

mod caches;
mod generator;
mod jobs;
mod patterns;
mod rules;
mod script;
mod settings;
mod shell;
mod tags;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gates_config::{Config, Problem, WorkflowKeys};
use gates_host::Os;

use self::generator::Generator;
use self::rules::Rules;
use crate::generated::{Error, Generated};
use crate::pipeline::{self, ProviderProfile, Repository, Request, Selection, workflow_names};
use crate::yaml::{self, Table};

/// The word after `xtask ci`.
pub const COMMAND: &str = "gitlab";
pub const USUAL_FILE: &str = ".gitlab-ci.yml";

const GITLAB: ProviderProfile = ProviderProfile {
    name: "GitLab",
    command: COMMAND,
    default_label: hosted_runner,
    default_cuda_label: hosted_runner,
    cache_bytes: 10_000_000_000,
    max_instances: 200,
    default_timeout: Duration::from_secs(60 * 60),
    max_timeout: Duration::from_secs(29 * 24 * 60 * 60),
    reserved_prefixes: &["CI_", "GITLAB_"],
};

/// The tag of GitLab's own runner. Linux needs none, since a job without tags gets that runner.
pub fn hosted_runner(os: Os) -> Option<&'static str> {
    match os {
        Os::Linux => None,
        Os::Windows => Some("saas-windows-medium-amd64"),
    }
}

/// The generated file, from the top of the repository.
pub fn file_of(config: &Config) -> &str {
    config
        .ci
        .gitlab
        .file
        .as_ref()
        .map_or(USUAL_FILE, |file| file.trim_start_matches("./"))
}

/// One workflow, ready to be planned.
struct Workflow<'a> {
    name: &'a str,
    keys: &'a WorkflowKeys,
    selection: Selection,
    rules: Rules,
}

/// Whether the user's own .gitlab-ci.yml includes the file, perhaps beside those of other projects.
fn is_included(config: &Config) -> bool {
    file_of(config) != USUAL_FILE
}

/// All workflows share the file, in which their jobs go by a slug.
fn check_workflow_names(config: &Config) -> Result<(), Problem> {
    let mut slugs = BTreeSet::new();
    for (name, _) in &config.ci.workflow.0 {
        if !slugs.insert(pipeline::slug(name)) {
            let message =
                "on GitLab, the jobs of this workflow and of another would have the same name";
            return Err(Problem::new(&name.span, message, "rename one"));
        }
    }
    Ok(())
}

pub fn generate(config: &Arc<Config>, repository: &Repository) -> Result<Generated, Error> {
    let refusal = |problem: Problem| Error::refusal(config, problem);
    let default_keys = WorkflowKeys::default();

    rules::check_event_names(config).map_err(refusal)?;
    check_workflow_names(config).map_err(refusal)?;

    let mut workflows = Vec::new();
    for name in workflow_names(config) {
        let keys = config.ci.workflow.get(name).unwrap_or(&default_keys);
        let selection = Selection::new(config, name).map_err(Error::Plan)?;
        let rules = Rules::of(config, name, keys, &selection).map_err(refusal)?;
        workflows.push(Workflow {
            name,
            keys,
            selection,
            rules,
        });
    }

    let mut pipelines = Vec::new();
    for workflow in &workflows {
        let request = Request {
            name: workflow.name,
            repository,
            provider: &GITLAB,
            triggers: &workflow.rules.triggers,
            params_in_settings: BTreeSet::new(),
        };
        pipelines.push(pipeline::plan(&workflow.selection, &request).map_err(refusal)?);
    }

    let mut stages = Vec::new();
    let mut jobs = Table::default();
    let mut warnings = Vec::new();
    for (workflow, pipeline) in workflows.iter().zip(&pipelines) {
        let generator = Generator {
            config,
            location: &repository.location,
            pipeline,
            keys: workflow.keys,
            rules: &workflow.rules,
        };
        generator.check_settings().map_err(refusal)?;

        stages.extend(generator.stages());
        jobs.0.extend(generator.jobs().map_err(refusal)?.0);
        warnings.extend(generator.warnings());
    }

    let mut document = Table::default();
    if !stages.is_empty() {
        document.set("stages", stages);
    }

    let params = variables::of_params(&pipelines);
    if !params.is_empty() && !is_included(config) {
        document.set("variables", params);
    }
    document.0.extend(jobs.0);

    let header = yaml::header(COMMAND, &repository.location);
    Generated::new(header, &document, &Vec::from_iter(&pipelines), warnings)
}
