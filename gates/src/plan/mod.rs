//! Config, host facts and a request in; a plan out. Nothing here touches the machine.
//!
//! A plan's templates stay unevaluated, since steps capture values as they go. The preview evaluates
//! what it can ahead, to show it and to find mistakes before anything runs.

mod preview;
mod select;

use std::sync::Arc;

pub use preview::StepPreview;
pub use select::Request;

use crate::config::{Cell, Config, ConfigError, Gate, GateId, Problem};
use crate::eval::{Facts, Scope, params};
use crate::host::env::Env;

pub struct Plan {
    pub config: Arc<Config>,
    /// What every gate starts from, before `[env]`.
    pub scope: Scope,
    /// `[setup]`, every gate whether it runs or not, and `[cleanup]`.
    pub jobs: Vec<Job>,
}

/// One gate's part in a run.
pub struct Job {
    pub gate: GateId,
    pub label: Arc<Label>,
    pub cell: Option<Arc<Cell>>,
    /// The jobs that must pass first, directly or not.
    pub needs: Vec<usize>,
    pub decision: Decision,
    /// A flag keeps it from running, so what it would leave behind may be stale.
    pub left_out: bool,
    pub steps: Vec<StepPreview>,
    pub cleanup: Vec<StepPreview>,
}

/// How reports name a job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Label {
    pub gate: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cell: Option<String>,
}

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.gate)?;
        self.cell.iter().try_for_each(|cell| write!(f, " ({cell})"))
    }
}

/// Whether a job runs, and why.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Run(String),
    /// Selected, but ruled out.
    Skip(String),
    /// Not part of this run.
    Unselected(String),
}

#[derive(Debug)]
pub enum PlanError {
    /// A mistake on the command line.
    Usage(String),
    Config(ConfigError),
}

impl Job {
    pub fn runs(&self) -> bool {
        matches!(self.decision, Decision::Run(_))
    }

    /// Cells take turns, since they share the checkout.
    pub(crate) fn may_run_beside(&self, other: &Job) -> bool {
        self.label.cell.is_none() || other.label.cell.is_none() || self.label.cell == other.label.cell
    }

    pub fn is_selected(&self) -> bool {
        !matches!(self.decision, Decision::Unselected(_))
    }
}

impl Decision {
    pub fn reason(&self) -> &str {
        let (Decision::Run(reason) | Decision::Skip(reason) | Decision::Unselected(reason)) = self;
        reason
    }
}

impl Plan {
    /// A plan whose gates are selected, and whose conditions wait for `preview`. The host's tools are
    /// looked for in between.
    pub fn draft(config: Arc<Config>, facts: Facts, env: &Env, request: &Request) -> Result<Plan, PlanError> {
        let invalid = |problems: Vec<Problem>| PlanError::Config(config.source.error(problems));
        let params = params::resolve(&config, &request.params, env).map_err(PlanError::Usage)?;
        let mut scope = Scope::new(config.clone(), facts, params, env);
        let jobs = match (request.jobs, &config.jobs) {
            (Some(jobs), _) => Some(jobs),
            (None, Some(jobs)) => scope.count(jobs).map_err(|fault| invalid(vec![fault.problem]))?,
            (None, None) => None,
        };
        if let Some(jobs) = jobs {
            scope.update_facts(|facts| facts.jobs = jobs);
        }
        Ok(Plan { jobs: select::jobs(&config, request, scope.facts.os).map_err(PlanError::Usage)?, config, scope })
    }

    pub fn preview(mut self) -> Result<Plan, PlanError> {
        let problems = preview::fill_in(&self.scope, &mut self.jobs);
        if problems.is_empty() { Ok(self) } else { Err(PlanError::Config(self.config.source.error(problems))) }
    }

    /// The gates of the jobs that will run.
    pub fn running_gates(&self) -> impl Iterator<Item = &Gate> {
        self.jobs.iter().filter(|job| job.runs()).map(|job| &self.config.gate(job.gate).value)
    }

    /// The secrets that a job which will run requires and does not have, each with that job.
    pub fn missing_secrets(&self) -> Vec<(&str, &Job)> {
        let mut missing = Vec::new();
        for job in self.jobs.iter().filter(|job| job.runs()) {
            let gate = self.config.gate(job.gate);
            let required = gate.secrets.iter().filter(|name| !gate.tests_secret(name));
            missing.extend(
                required
                    .filter(|name| !self.scope.secrets().contains_key(name.as_str()))
                    .map(|name| (name.as_str(), job)),
            );
        }
        missing
    }

    /// Whether cells were selected, and all of them are for another system.
    pub fn is_for_other_systems(&self) -> bool {
        let mut cells = self.jobs.iter().filter(|job| job.is_selected()).filter_map(|job| job.cell.as_ref()).peekable();
        cells.peek().is_some() && cells.all(|cell| cell.other_system(self.scope.facts.os).is_some())
    }

    /// Whether two jobs could ever run at the same time.
    pub(crate) fn has_side_by_side_jobs(&self) -> bool {
        let gates: Vec<usize> = (0..self.jobs.len())
            .filter(|&job| self.jobs[job].runs() && matches!(self.jobs[job].gate, GateId::Gate(_)))
            .collect();
        let ordered = |a: usize, b: usize| self.jobs[a].needs.binary_search(&b).is_ok();
        gates.iter().any(|&a| {
            gates
                .iter()
                .any(|&b| a < b && self.jobs[a].may_run_beside(&self.jobs[b]) && !ordered(a, b) && !ordered(b, a))
        })
    }
}
