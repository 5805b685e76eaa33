//! The events that start a workflow.

use super::yaml::{Table, Yaml};
use gates_config::eval::Scope;
use gates_config::{Raw, WorkflowKeys};
use gates_host::Os;

pub const BY_HAND: &str = "workflow_dispatch";
pub const CALLED: &str = "workflow_call";

pub enum Triggers<'a> {
    /// Each event, with its settings.
    Written(Vec<(&'a str, Option<&'a Raw>)>),
    /// Pull requests, by hand, and pushes to these branches.
    Default { branches: Vec<String> },
}

impl<'a> Triggers<'a> {
    pub fn of(scope: &Scope, keys: &'a WorkflowKeys) -> Triggers<'a> {
        match &keys.on {
            Some(on) => Triggers::Written(
                on.0.iter()
                    .map(|(event, settings)| (event, settings.as_ref()))
                    .collect(),
            ),
            None => Triggers::Default {
                branches: branches_that_write_the_cache(scope),
            },
        }
    }

    pub fn events(&self) -> Vec<&'a str> {
        match self {
            Triggers::Written(events) => events.iter().map(|(event, _)| *event).collect(),
            Triggers::Default { branches } if branches.is_empty() => vec!["pull_request", BY_HAND],
            Triggers::Default { .. } => vec!["pull_request", "push", BY_HAND],
        }
    }

    pub fn has(&self, event: &str) -> bool {
        self.events().contains(&event)
    }

    pub fn has_inputs(&self) -> bool {
        self.has(BY_HAND) || self.has(CALLED)
    }

    pub fn always_has_inputs(&self) -> bool {
        self.events()
            .iter()
            .all(|event| [BY_HAND, CALLED].contains(event))
    }

    pub fn settings(&self, event: &str) -> Yaml {
        match self {
            Triggers::Written(events) => {
                let settings = events
                    .iter()
                    .find(|(own, _)| *own == event)
                    .and_then(|(_, settings)| *settings);
                settings.map_or(Yaml::Table(Table::default()), Yaml::from)
            }
            Triggers::Default { branches } if event == "push" => {
                Table::default().with("branches", branches.clone()).into()
            }
            Triggers::Default { .. } => Table::default().into(),
        }
    }
}

/// Without a run on these, pull requests would find the remote cache empty.
fn branches_that_write_the_cache(scope: &Scope) -> Vec<String> {
    let write = scope
        .config
        .cache
        .remote
        .as_ref()
        .and_then(|remote| remote.write.as_ref());
    let Some(write) = write.and_then(|write| write.0.on(Os::Linux).or(write.0.on(Os::Windows)))
    else {
        return Vec::new();
    };

    let on_a_push = scope.with_facts(|facts| facts.event = "push".to_owned());
    if !on_a_push.may_hold(write, &|name| ["ci", "event"].contains(&name)) {
        return Vec::new();
    }

    let mut branches = Vec::new();
    for (name, branch) in write.compared_texts() {
        let there = on_a_push.with_facts(|facts| facts.git.branch = branch.clone());
        if name == "git.branch"
            && !branch.is_empty()
            && there.may_hold(write, &|name| name == "git.branch")
        {
            branches.push(branch.clone());
        }
    }

    if branches.is_empty() {
        vec!["main".to_owned(), "master".to_owned()]
    } else {
        branches
    }
}
