//! GitHub workflows from a config. The text depends on the config and the `Repository` alone, so that every machine
//! generates the same.
//!
//! `split` shares the gates out among jobs, `runners` says where each job runs, and `crossing` what one job hands to the
//! next. `job` puts each together as the types of `model`, which `yaml` writes.

mod alias;
mod caches;
mod crossing;
mod expression;
mod inputs;
mod install;
mod job;
mod labels;
mod model;
mod occasions;
mod permissions;
mod runners;
mod shell;
mod split;
mod steps;
#[cfg(test)]
mod tests;
mod timeout;
mod triggers;
mod variables;
mod workflow;
mod yaml;

use std::sync::Arc;

pub use self::alias::CargoAlias;
pub use self::caches::State;
use self::occasions::Occasions;
use self::triggers::Triggers;
use gates_config::eval::{Facts, Scope};
use gates_config::plan::{Plan, PlanError, Request};
use gates_config::{Config, Gate, GateId, Problem, WorkflowKeys};
use gates_host::Os;
use gates_host::env::Env;

/// The name of the workflow of a config that has no `[ci.workflow]`.
pub const DEFAULT_WORKFLOW: &str = "gates";

/// What a workflow must know of the files around the config.
#[derive(Default)]
pub struct Repository {
    /// The project's folder, from the top of the repository. `None` for the top itself.
    pub folder: Option<String>,
    /// From the project's folder, if it is not the usual one.
    pub config_file: Option<String>,
    pub alias: Option<CargoAlias>,
    pub has_lfs: bool,
    pub has_submodules: bool,
}

impl Repository {
    /// The first line of each workflow of this config. It tells them from all other files.
    pub fn header(&self) -> String {
        let file = self.config_file.as_deref().unwrap_or(gates_config::FILE);
        let folder = self
            .folder
            .as_ref()
            .map(|folder| format!("{folder}/"))
            .unwrap_or_default();
        yaml::comment(&format!(
            "Written by `xtask ci github` from {folder}{file}."
        ))
    }
}

pub struct Generated {
    pub text: String,
    /// What a local run does and this workflow does not.
    pub warnings: Vec<String>,
    /// Nothing says where its runners get xtask.
    pub needs_xtask_on_path: bool,
}

pub fn workflow_names(config: &Config) -> Vec<&str> {
    let names = Vec::from_iter(config.ci.workflow.keys());
    if names.is_empty() {
        vec![DEFAULT_WORKFLOW]
    } else {
        names
    }
}

/// `name` is one of `workflow_names`.
pub fn generate(
    config: &Arc<Config>,
    repository: &Repository,
    name: &str,
) -> Result<Generated, PlanError> {
    if let Some(folder) = repository
        .folder
        .as_ref()
        .filter(|folder| folder.contains("${{"))
    {
        return Err(PlanError::Usage(format!(
            "GitHub would take the folder {folder} for an expression; rename it"
        )));
    }

    let default_keys = WorkflowKeys::default();
    let keys = config.ci.workflow.get(name).unwrap_or(&default_keys);
    let gates = keys.gates.iter().map(|gate| gate.value.clone()).collect();
    let request = Request {
        gates,
        jobs: Some(1),
        ..Request::default()
    };
    let plan = Plan::draft(
        config.clone(),
        facts_of_any_runner(),
        &Env::default(),
        &request,
    )?;
    let mut selected = Vec::new();
    for job in plan.jobs.iter().filter(|job| job.is_selected()) {
        if let GateId::Gate(index) = job.gate
            && !selected.contains(&index)
        {
            selected.push(index);
        }
    }

    let triggers = Triggers::of(&plan.scope, keys);
    let occasions = Occasions::of(&triggers, keys);
    let generator = Generator {
        config,
        repository,
        name,
        keys,
        scope: plan.scope,
        selected,
        triggers,
        occasions,
    };
    workflow::generate(&generator)
        .map_err(|problem: Problem| PlanError::Config(config.source.error(vec![problem])))
}

/// Only `os`, `ci` and `event` are read. Whoever evaluates a template sets `os` and `event` first.
fn facts_of_any_runner() -> Facts {
    Facts {
        args: Vec::new(),
        os: Os::Linux,
        arch: String::new(),
        root: "/project".into(),
        jobs: 1,
        date: String::new(),
        ci: true,
        event: String::new(),
        git: Default::default(),
        found_tools: Default::default(),
        tools_of_cells: Default::default(),
        gpus: Default::default(),
        dirs: Default::default(),
    }
}

/// Whether a name has one value in a given cell on a given system.
fn is_fixed(name: &str) -> bool {
    let table = name.split('.').next().unwrap_or_default();
    [
        "os", "exe", "dll", "ci", "cell", "matrix", "vars", "range", "dict",
    ]
    .contains(&table)
}

/// What one workflow is generated from.
struct Generator<'a> {
    config: &'a Config,
    repository: &'a Repository,
    name: &'a str,
    keys: &'a WorkflowKeys,
    /// Its params have their defaults.
    scope: Scope,
    /// The workflow's gates, with what they need.
    selected: Vec<usize>,
    triggers: Triggers<'a>,
    occasions: Occasions,
}

impl<'a> Generator<'a> {
    fn gates(&self, indices: &[usize]) -> Vec<&'a Gate> {
        indices
            .iter()
            .map(|&index| &self.config.gates[index].value)
            .collect()
    }

    /// `[setup]` and `[cleanup]` run in every job.
    fn with_setup_and_cleanup(&self, indices: &[usize]) -> Vec<&'a Gate> {
        let mut gates = self.gates(indices);
        gates.extend(
            self.config
                .setup
                .as_deref()
                .into_iter()
                .chain(self.config.cleanup.as_deref()),
        );
        gates
    }

    /// GitHub's name for the workflow. No other config of the repository gives the same.
    fn title(&self) -> String {
        let folder = self
            .repository
            .folder
            .as_ref()
            .map(|folder| format!("{folder}/"))
            .unwrap_or_default();
        let file = self
            .repository
            .config_file
            .as_ref()
            .map(|file| format!(" ({file})"))
            .unwrap_or_default();
        format!("{folder}{}{file}", self.name)
    }
}
