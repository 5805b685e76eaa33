//! The workflows of a config, and the gates of each.

use std::sync::Arc;

use gates_config::eval::{Facts, Scope};
use gates_config::plan::{Plan, PlanError, Request};
use gates_config::syntax::expr::Expr;
use gates_config::{Config, Gate, GateId};
use gates_host::Os;
use gates_host::env::Env;

/// The name of the workflow of a config that has no `[ci.workflow]`.
pub const DEFAULT_WORKFLOW: &str = "gates";

/// The names of a config's workflows, in the order written.
pub fn workflow_names(config: &Config) -> Vec<&str> {
    let names: Vec<&str> = config.ci.workflow.keys().collect();
    if names.is_empty() {
        vec![DEFAULT_WORKFLOW]
    } else {
        names
    }
}

/// The gates of one workflow.
pub struct Selection {
    /// Its params have their defaults.
    pub(super) scope: Scope,
    /// The indices of the workflow's gates, and of the gates that they need.
    pub(super) indices: Vec<usize>,
    /// Whether the workflow names no gates, and so runs the default ones.
    pub(super) is_default: bool,
    /// Whether its jobs run even if the generated file is out of date.
    pub(super) allows_stale: bool,
}

impl Selection {
    /// `workflow` is one of [`workflow_names`].
    pub fn new(config: &Arc<Config>, workflow: &str) -> Result<Selection, PlanError> {
        let keys = config.ci.workflow.get(workflow);

        let mut named = Vec::new();
        if let Some(keys) = keys {
            named.extend(keys.gates.iter().map(|gate| gate.value.clone()));
        }
        let is_default = named.is_empty();

        let request = Request {
            gates: named,
            jobs: Some(1),
            ..Request::default()
        };
        let facts = facts_of_any_runner();
        let plan = Plan::draft(config.clone(), facts, &Env::default(), &request)?;

        let mut indices = Vec::new();
        for job in plan.jobs.iter().filter(|job| job.is_selected()) {
            if let GateId::Gate(index) = job.gate
                && !indices.contains(&index)
            {
                indices.push(index);
            }
        }

        Ok(Selection {
            scope: plan.scope,
            indices,
            is_default,
            allows_stale: keys.is_some_and(|keys| keys.allow_stale),
        })
    }

    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        let all = &self.scope.config.gates;
        self.indices.iter().map(|&index| &all[index].value)
    }

    /// The branches on which a push writes the remote cache. Without a run on these, the runs of
    /// proposed changes would find that cache empty.
    pub(super) fn branches_that_write_the_cache(&self) -> Vec<String> {
        let Some(write) = self.cache_write_condition() else {
            return Vec::new();
        };

        let on_a_push = self
            .scope
            .with_facts(|facts| facts.event = "push".to_owned());
        if !on_a_push.may_hold(write, &|name| ["ci", "event"].contains(&name)) {
            return Vec::new();
        }

        let mut branches = Vec::new();
        for (name, branch) in write.compared_texts() {
            if name != "git.branch" || branch.is_empty() {
                continue;
            }

            let on_the_branch = on_a_push.with_facts(|facts| facts.git.branch = branch.clone());
            if on_the_branch.may_hold(write, &|name| name == "git.branch") {
                branches.push(branch.clone());
            }
        }

        if branches.is_empty() {
            tracing::debug!("the remote cache's `write` names no branch, so main and master count");
            return vec!["main".to_owned(), "master".to_owned()];
        }
        branches
    }

    fn cache_write_condition(&self) -> Option<&Expr> {
        let write = self.scope.config.cache.remote.as_ref()?.write.as_ref()?;
        let condition = write.0.on(Os::Linux).or(write.0.on(Os::Windows))?;
        Some(&condition.value)
    }
}

/// Only `os`, `ci` and `event` are read. Whoever evaluates a template sets `os` and `event` first.
fn facts_of_any_runner() -> Facts {
    Facts {
        checkout: None,
        args: Vec::new(),
        os: Os::Linux,
        arch: String::new(),
        root: "/project".into(),
        jobs: 1,
        jobs_is_default: false,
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
