//! Config, host facts and a request in; a plan out. Nothing here touches the machine.
//!
//! A plan's templates stay unevaluated, since steps capture values as they go. The preview
//! evaluates what it can ahead, to show it and to find mistakes before anything runs.

mod cells;
pub mod commands;
mod error;
mod gpus;
mod job;
mod order;
mod preview;
mod repeat;
mod request;
mod select;
mod sites;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use gates_host::env::Env;
use tracing::debug;

pub use self::error::{PlanError, RequestError};
pub use self::job::{Decision, Job, Label, RunReason, SkipReason, StepPreview, UnselectedReason};
pub use self::request::{Handover, Mirrored, Purpose, Request};
pub use self::sites::{HOST_VARIABLE, RemoteJob, Site};
use crate::eval::{Facts, Scope, resolve_params};
use crate::model::{Config, Gate, GateId, Step};

/// The jobs of a run, in order, each with the decision whether it runs. Nothing changes a plan once
/// `preview` has returned it.
pub struct Plan {
    pub config: Arc<Config>,
    /// What every gate starts from, before `[env]`.
    pub scope: Scope,
    /// `[setup]`, every gate whether it runs or not, and `[cleanup]`.
    pub jobs: Vec<Job>,
    /// How many cells `[matrix] local` leaves out.
    pub cells_left_out: usize,
    /// The checkouts on other hosts, with the jobs that run in each.
    pub sites: Vec<Site>,
    pub request: Request,
}

/// Whether a walk through a job's needs goes on to what one of them needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Walk {
    Deeper,
    Stop,
}

impl Plan {
    /// A plan whose gates are selected, and whose conditions wait for `preview`. The host's tools
    /// are looked for in between.
    pub fn draft(
        config: Arc<Config>,
        mut facts: Facts,
        env: &Env,
        request: &Request,
    ) -> Result<Plan, PlanError> {
        let params = resolve_params(&config, &request.params, env)?;
        facts.jobs = request.jobs.unwrap_or(facts.jobs);
        facts.args = request.args.clone();
        let mut scope = Scope::new(config.clone(), facts, params, env);

        if let Some(count) = request.jobs {
            debug!("`jobs` is {count}, from the command line");
        } else if let Some(count) = configured_jobs(&scope)? {
            debug!("`jobs` is {count}, from the config");
            scope = scope.with_facts(|facts| facts.jobs = count);
        } else {
            debug!("`jobs` is {}, this host's default", scope.facts().jobs);
            scope = scope.with_facts(|facts| facts.jobs_is_default = true);
        }

        let selected = cells::select(&config, request, scope.facts().ci)?;
        let left_out = selected.left_out;
        let jobs = select::jobs(&config, request, selected, scope.facts().os)?;

        let has_work_in_cells = jobs
            .iter()
            .any(|job| job.is_selected() && job.cell.is_some());
        let cells_left_out = if has_work_in_cells { left_out } else { 0 };

        Ok(Plan {
            config,
            scope,
            jobs,
            cells_left_out,
            sites: Vec::new(),
            request: request.clone(),
        })
    }

    /// The same jobs, with what has been found out about the host since.
    pub fn with_facts(self, found: Facts) -> Plan {
        Plan {
            scope: self.scope.with_facts(|facts| *facts = found),
            ..self
        }
    }

    /// Finishes a draft: judges each `when`, describes each step, and reports mistakes.
    pub fn preview(mut self) -> Result<Plan, PlanError> {
        if self.has_unused_args() {
            return Err(RequestError::UnusedArguments.into());
        }

        let problems = preview::fill_in(&self.scope, &mut self.jobs);
        if !problems.is_empty() {
            return Err(PlanError::Config(self.config.files.error(problems)));
        }
        Ok(self)
    }

    fn has_unused_args(&self) -> bool {
        // Another part of the run may use them.
        if self.scope.facts().args.is_empty() || !self.request.left_out.is_empty() {
            return false;
        }

        let mut running = self.jobs.iter().filter(|job| job.runs_anywhere());
        !running.any(|job| self.config.takes_args(self.gate(job)))
    }

    /// The config of a job's gate.
    pub fn gate(&self, job: &Job) -> &Gate {
        self.config.gate(job.gate)
    }

    pub fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.runs())
    }

    /// The gates that will run, each once however many cells it has.
    pub fn running_gates(&self) -> impl Iterator<Item = &Gate> {
        let running = self.running_jobs();
        let ids: BTreeSet<GateId> = running.map(|job| job.gate).collect();
        ids.into_iter().map(|id| &self.config.gate(id).value)
    }

    /// The jobs that will run, less `[setup]` and `[cleanup]`.
    fn running_gate_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.runs() && job.is_gate())
    }

    /// The scope in which a step will run, or `None` if only the run can work it out.
    pub fn scope_of_step(&self, job: &Job, step: &Step) -> Option<Scope> {
        let in_cell = self.scope.in_cell(job.cell.as_ref());
        let in_gate = in_cell.inside(self.gate(job)).ok()?;
        in_gate.enter(step.settings()).ok()
    }

    /// Whether the run has a `pre-commit` step, and no step of another kind.
    pub fn only_checks(&self) -> bool {
        self.sites.is_empty()
            && self
                .running_gates()
                .all(|gate| gate.only_checks() && gate.cleanup.is_empty())
            && self.running_gates().any(Gate::runs_pre_commit)
    }

    /// Whether the `pre-commit` steps come before every other step of the gates, so that those
    /// steps see what the hooks have fixed.
    pub fn starts_with_hooks(&self) -> bool {
        let mut steps = self
            .running_gate_jobs()
            .flat_map(|job| &self.gate(job).steps);
        if !steps.next().is_some_and(Step::is_pre_commit) {
            return false;
        }

        let has_later_hooks = steps
            .skip_while(|step| step.is_pre_commit())
            .any(Step::is_pre_commit);
        if has_later_hooks {
            return false;
        }

        self.running_gate_jobs()
            .filter(|job| self.gate(job).runs_pre_commit())
            .all(|job| self.needs_only_checks(job))
    }

    /// Whether each gate that `job` needs has only `pre-commit` steps. `[setup]` does not count.
    fn needs_only_checks(&self, job: &Job) -> bool {
        self.all_needs(job)
            .into_iter()
            .map(|need| &self.jobs[need])
            .all(|need| need.gate == GateId::Setup || self.gate(need).only_checks())
    }

    /// Visits the index of each job that `job` needs, directly or not. A job in a cell needs no job
    /// of another cell.
    pub fn walk_needs(&self, job: &Job, mut visit: impl FnMut(usize) -> Walk) {
        let mut seen = HashSet::new();
        let mut unvisited = job.needs.clone();

        while let Some(index) = unvisited.pop() {
            let need = &self.jobs[index];
            if !job.is_apart_from(need) && seen.insert(index) && visit(index) == Walk::Deeper {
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

    /// The nearest jobs that `job` needs and that will run, here or elsewhere. Looking past a skipped
    /// job keeps the order of those around it. A job elsewhere does not wait for its needs to run here.
    pub fn running_needs(&self, job: &Job) -> Vec<usize> {
        let mut needs = Vec::new();
        self.walk_needs(job, |need| {
            if self.jobs[need].runs_anywhere() {
                needs.push(need);
            }

            if self.jobs[need].runs() {
                Walk::Stop
            } else {
                Walk::Deeper
            }
        });
        needs
    }

    /// The secrets that a job requires and does not have. A job that will not run lacks none.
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

        // Another host may have the system, and judges its own part alone.
        self.sites.is_empty()
            && self.request.left_out.is_empty()
            && cells.peek().is_some()
            && cells.all(|cell| cell.other_system(self.scope.facts().os).is_some())
    }
}

/// The value of the config's `jobs`, if it gives one.
fn configured_jobs(scope: &Scope) -> Result<Option<usize>, PlanError> {
    let Some(key) = &scope.config.jobs else {
        return Ok(None);
    };

    scope
        .count(key)
        .map_err(|error| PlanError::Config(scope.config.files.error(vec![error.problem])))
}
