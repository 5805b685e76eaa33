//! A workflow's `on`. The config has it in GitHub's words, whatever the provider.

use gates_config::WorkflowKeys;

use super::selection::Selection;
use crate::yaml::{Table, Value};

pub const PULL_REQUEST: &str = "pull_request";
pub const MERGE_GROUP: &str = "merge_group";
pub const PUSH: &str = "push";
pub const SCHEDULE: &str = "schedule";
pub const BY_HAND: &str = "workflow_dispatch";
pub const CALLED: &str = "workflow_call";

/// The events that start a workflow, in the order written. An event without settings has an empty
/// table.
pub struct Events(Table);

impl Events {
    /// By default: pull requests, by hand, and pushes to the branches that write the remote cache.
    pub fn new(keys: &WorkflowKeys, selection: &Selection) -> Events {
        let mut events = Table::default();

        if let Some(on) = &keys.on {
            for (event, settings) in on.0.iter() {
                match settings {
                    Some(settings) => events.set(event, settings),
                    None => events.set(event, Table::default()),
                }
            }
            return Events(events);
        }

        events.set(PULL_REQUEST, Table::default());
        let branches = selection.branches_that_write_the_cache();
        if !branches.is_empty() {
            events.set(PUSH, Table::default().with("branches", branches));
        }
        events.set(BY_HAND, Table::default());

        Events(events)
    }

    pub fn has(&self, event: &str) -> bool {
        self.0.get(event).is_some()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys()
    }

    /// Each event with its settings.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter()
    }

    /// `None` if the workflow lacks the event, or its settings are a list, as a schedule's are.
    pub fn settings(&self, event: &str) -> Option<&Table> {
        self.0.table(event)
    }

    pub fn set(&mut self, event: &str, settings: Table) {
        self.0.set(event, settings);
    }
}
