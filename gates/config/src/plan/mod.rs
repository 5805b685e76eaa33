//! Config, host facts and a request in; a plan out. Nothing here touches the machine.
//!
//! A plan's templates stay unevaluated, since steps capture values as they go. The preview evaluates
//! what it can ahead, to show it and to find mistakes before anything runs.

pub mod commands;
mod job;
mod preview;
mod repeat;
mod select;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

pub use job::{Decision, Job, Label, RunReason, SkipReason, StepPreview, UnselectedReason};
pub use select::{Handover, Request};

use crate::eval::{Facts, Scope, params};
use crate::model::{Action, Config, ConfigError, Gate, GateId, Step};
use gates_host::env::Env;

/// Nothing changes a plan once it is made.
pub struct Plan {
    pub config: Arc<Config>,
    /// What every gate starts from, before `[env]`.
    pub scope: Scope,
    /// `[setup]`, every gate whether it runs or not, and `[cleanup]`.
    pub jobs: Vec<Job>,
    pub handover: Handover,
    flags_to_repeat: Option<Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// A mistake on the command line.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Config(ConfigError),
}

/// Whether a walk through a job's needs goes on to what one of them needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Walk {
    Deeper,
    Stop,
}

impl Plan {
    /// A plan whose gates are selected, and whose conditions wait for `preview`. The host's tools are
    /// looked for in between.
    pub fn draft(
        config: Arc<Config>,
        mut facts: Facts,
        env: &Env,
        request: &Request,
    ) -> Result<Plan, PlanError> {
        let params = params::resolve(&config, &request.params, env).map_err(PlanError::Usage)?;
        facts.jobs = request.jobs.unwrap_or(facts.jobs);
        facts.args = request.args.clone();
        let mut scope = Scope::new(config.clone(), facts, params, env);
        if let (None, Some(key)) = (request.jobs, &config.jobs) {
            let count = scope
                .count(key)
                .map_err(|error| PlanError::Config(config.source.error(vec![error.problem])))?;
            scope = scope.with_facts(|facts| facts.jobs = count.unwrap_or(facts.jobs));
        }

        let jobs = select::jobs(&config, request, scope.facts().os).map_err(PlanError::Usage)?;
        Ok(Plan {
            config,
            scope,
            jobs,
            handover: request.handover.clone(),
            flags_to_repeat: request.flags_to_repeat.clone(),
        })
    }

    /// The same jobs, with what has been found out about the host since.
    pub fn with_facts(self, found: Facts) -> Plan {
        Plan {
            scope: self.scope.with_facts(|facts| *facts = found),
            ..self
        }
    }

    pub fn preview(mut self) -> Result<Plan, PlanError> {
        if !self.scope.facts().args.is_empty()
            && !self
                .running_gates()
                .any(|gate| self.config.takes_args(gate))
        {
            let hint = "put {{ args }} into the step that should get them";
            return Err(PlanError::Usage(format!(
                "no selected gate uses the arguments after `--`; {hint}"
            )));
        }

        let problems = preview::fill_in(&self.scope, &mut self.jobs);
        if problems.is_empty() {
            Ok(self)
        } else {
            Err(PlanError::Config(self.config.source.error(problems)))
        }
    }

    pub fn gate(&self, job: &Job) -> &Gate {
        self.config.gate(job.gate)
    }

    /// The gates that will run, each once however many cells it has.
    pub fn running_gates(&self) -> impl Iterator<Item = &Gate> {
        let ids: std::collections::BTreeSet<_> = self
            .jobs
            .iter()
            .filter(|job| job.runs())
            .map(|job| job.gate)
            .collect();
        ids.into_iter().map(|id| &self.config.gate(id).value)
    }

    /// As far as it is known before the run.
    pub fn scope_of_step(&self, job: &Job, step: &Step) -> Option<Scope> {
        self.scope
            .in_cell(job.cell.as_ref())
            .inside(self.gate(job))
            .ok()?
            .enter(step.settings())
            .ok()
    }

    /// Whether all that it runs are `pre-commit` steps, and it runs one.
    pub fn only_checks(&self) -> bool {
        self.running_gates()
            .all(|gate| gate.only_checks() && gate.cleanup.is_empty())
            && self.running_gates().any(Gate::runs_pre_commit)
    }

    /// Whether the `pre-commit` steps come before every other step of the gates, which so see what hooks have fixed.
    pub fn starts_with_hooks(&self) -> bool {
        let gates = || {
            self.jobs
                .iter()
                .filter(|job| job.runs() && matches!(job.gate, GateId::Gate(_)))
        };

        let is_hooks = |step: &Step| matches!(step.action, Action::PreCommit(_));
        let steps = Vec::from_iter(gates().flat_map(|job| &self.gate(job).steps));
        let needs_only_checks = |job: &Job| {
            let needs = self.all_needs(job).into_iter().map(|need| &self.jobs[need]);
            needs
                .filter(|need| need.gate != GateId::Setup)
                .all(|need| self.gate(need).only_checks())
        };

        steps.first().is_some_and(|step| is_hooks(step))
            && steps.is_sorted_by_key(|step| !is_hooks(step))
            && gates()
                .filter(|job| self.gate(job).runs_pre_commit())
                .all(needs_only_checks)
    }

    /// Visits each job that `job` needs, directly or not. A job in a cell needs no job of another cell.
    pub fn walk_needs(&self, job: &Job, mut visit: impl FnMut(usize) -> Walk) {
        let mut seen = HashSet::new();
        let mut unvisited = job.needs.clone();
        while let Some(index) = unvisited.pop() {
            let need = &self.jobs[index];
            let in_other_cell =
                job.cell.is_some() && need.cell.is_some() && job.label.cell != need.label.cell;
            if !in_other_cell && seen.insert(index) && visit(index) == Walk::Deeper {
                unvisited.extend(&need.needs);
            }
        }
    }

    /// Every job that `job` needs, in the plan's order.
    pub fn all_needs(&self, job: &Job) -> Vec<usize> {
        let mut needs = Vec::new();
        self.walk_needs(job, |need| {
            needs.push(need);
            Walk::Deeper
        });
        needs.sort_unstable();
        needs
    }

    /// The nearest jobs that `job` needs and that will run. So order holds across one that is skipped.
    pub fn running_needs(&self, job: &Job) -> Vec<usize> {
        let mut needs = Vec::new();
        self.walk_needs(job, |need| {
            if !self.jobs[need].runs() {
                return Walk::Deeper;
            }

            needs.push(need);
            Walk::Stop
        });
        needs
    }

    /// The secrets that a job requires and does not have. There are none if it will not run.
    pub fn missing_secrets(&self, job: &Job) -> Vec<&str> {
        if !job.runs() {
            return Vec::new();
        }
        self.gate(job)
            .required_secrets()
            .filter(|name| !self.scope.secrets().contains_key(*name))
            .collect()
    }

    /// Whether cells were selected, and all of them are for another system.
    pub fn is_for_other_systems(&self) -> bool {
        let mut cells = self
            .jobs
            .iter()
            .filter(|job| job.is_selected())
            .filter_map(|job| job.cell.as_ref())
            .peekable();
        cells.peek().is_some()
            && cells.all(|cell| cell.other_system(self.scope.facts().os).is_some())
    }
}
