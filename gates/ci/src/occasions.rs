//! On which events a gate cannot run. Its job is left out there, and so are its secrets.
//!
//! Whatever is unknown counts as "may run", so that no gate is ever left out by a guess.

use std::collections::BTreeSet;

use super::expression::all_of;
use super::runners::Instance;
use super::triggers::{BY_HAND, CALLED, Triggers};
use super::yaml::Yaml;
use super::{Generator, is_fixed};
use gates_config::{Gate, WorkflowKeys};

/// A called workflow sees its caller's event, which may be any. These are the ones worth ruling out.
const CALLERS_EVENTS: [&str; 5] = ["pull_request", "merge_group", "push", "schedule", BY_HAND];

/// An event; a push of a branch and a push of a tag are two.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occasion {
    event: String,
    /// GitHub's `ref_type`, for a push.
    pushed: Option<&'static str>,
}

pub type OccasionSet = BTreeSet<Occasion>;

pub struct Occasions {
    pub all: OccasionSet,
    is_called: bool,
    /// The job has the event's own commit, and no tag but the event's.
    has_plain_checkout: bool,
    /// A pull request that is closed by a merge has the branch that it went into.
    may_be_merged: bool,
    /// A step in `before` could set a param's variable.
    has_own_steps: bool,
}

impl Occasions {
    pub fn of(triggers: &Triggers, keys: &WorkflowKeys) -> Occasions {
        let is_called = triggers.has(CALLED);
        let mut events = triggers.events();
        if is_called {
            events.extend(CALLERS_EVENTS);
        }

        let mut all = BTreeSet::new();
        for event in events.into_iter().filter(|event| *event != CALLED) {
            let kinds = match event {
                "push" if is_called => vec![Some("branch"), Some("tag")],
                "push" => kinds_of_push(&triggers.settings(event)),
                _ => vec![None],
            };
            all.extend(kinds.into_iter().map(|pushed| Occasion {
                event: event.to_owned(),
                pushed,
            }));
        }

        let changes_refs =
            |key: &str| ["ref", "repository", "fetch-depth", "fetch-tags"].contains(&key);

        let has_own_steps = keys.before.iter().any(|step| step.get("run").is_some());
        let has_plain_checkout = !keys.checkout.keys().any(changes_refs) && !has_own_steps;
        let may_be_merged = is_called || names_closed(&triggers.settings("pull_request"));
        Occasions {
            all,
            is_called,
            has_plain_checkout,
            may_be_merged,
            has_own_steps,
        }
    }

    pub fn are_all(&self, excluded: &OccasionSet) -> bool {
        !self.is_called && *excluded == self.all
    }

    /// GitHub's condition for "none of these". `None` if there are none.
    pub fn condition(&self, excluded: &OccasionSet) -> Option<String> {
        let mut conditions = BTreeSet::new();
        for Occasion { event, pushed } in excluded {
            let is_whole_event = self
                .all
                .iter()
                .all(|other| other.event != *event || excluded.contains(other));
            conditions.insert(match pushed {
                Some(kind) if !is_whole_event => {
                    format!("github.event_name != '{event}' || github.ref_type != '{kind}'")
                }
                _ => format!("github.event_name != '{event}'"),
            });
        }
        all_of(conditions)
    }
}

fn names_closed(settings: &Yaml) -> bool {
    match settings {
        Yaml::Table(table) => table
            .0
            .iter()
            .any(|(key, types)| key == "types" && names_closed(types)),
        Yaml::List(types) => types.iter().any(names_closed),
        other => *other == Yaml::from("closed"),
    }
}

/// With a filter for one kind only, GitHub ignores the other.
fn kinds_of_push(settings: &Yaml) -> Vec<Option<&'static str>> {
    let filters = |prefix: &str| matches!(settings, Yaml::Table(table) if table.0.iter().any(|(key, _)| key.starts_with(prefix)));
    match (filters("branches"), filters("tags")) {
        (true, false) => vec![Some("branch")],
        (false, true) => vec![Some("tag")],
        _ => vec![Some("branch"), Some("tag")],
    }
}

impl Generator<'_> {
    /// The occasions on which the gate runs in none of the instances.
    pub(super) fn excluded(&self, gate: &Gate, instances: &[Instance]) -> OccasionSet {
        let is_excluded = |occasion: &&Occasion| {
            !instances
                .iter()
                .any(|instance| self.may_run(gate, instance, occasion))
        };
        self.occasions
            .all
            .iter()
            .filter(is_excluded)
            .cloned()
            .collect()
    }

    pub(super) fn never_runs_in(&self, gate: &Gate, instance: &Instance) -> bool {
        !self.may_hold(gate, instance, "", &is_fixed)
    }

    fn may_run(&self, gate: &Gate, instance: &Instance, occasion: &Occasion) -> bool {
        let Occasions {
            is_called,
            has_plain_checkout,
            may_be_merged,
            has_own_steps,
            ..
        } = self.occasions;
        let event = occasion.event.as_str();

        // All that is known of the branch or the tag is that there is none.
        let is_known = |name: &str| match name {
            "event" => true,
            "git.tag" => {
                let builds_a_branch = ["pull_request", "merge_group", "schedule"].contains(&event);
                has_plain_checkout && (builds_a_branch || occasion.pushed == Some("branch"))
            }
            "git.branch" => {
                has_plain_checkout
                    && ((event == "pull_request" && !may_be_merged)
                        || occasion.pushed == Some("tag"))
            }
            _ if name.starts_with("params.") => !is_called && !has_own_steps && event != BY_HAND,
            _ => is_fixed(name),
        };

        self.may_hold(gate, instance, event, &is_known)
    }

    fn may_hold(
        &self,
        gate: &Gate,
        instance: &Instance,
        event: &str,
        is_known: &dyn Fn(&str) -> bool,
    ) -> bool {
        let Some(when) = &gate.when else { return true };
        instance.systems().into_iter().any(|os| {
            let scope = self
                .scope
                .in_cell(instance.cell.as_ref())
                .with_facts(|facts| {
                    facts.os = os;
                    facts.event = event.to_owned();
                });
            when.0
                .on(os)
                .is_none_or(|condition| scope.may_hold(condition, is_known))
        })
    }
}
