//! What a workflow's events mean on GitHub, and what is known about a run on each.

use std::collections::BTreeMap;

use gates_config::{EVENTS_AFTER_A_FORK, WorkflowKeys};

use crate::pipeline::events::{BY_HAND, CALLED, Events, MERGE_GROUP, PULL_REQUEST, PUSH, SCHEDULE};
use crate::pipeline::{Inputs, KnownFacts, RefKind, Trigger, Triggers};
use crate::yaml::Value;

pub const PULL_REQUEST_TARGET: &str = "pull_request_target";

/// The events whose runs show among a pull request's checks.
const EVENTS_OF_PULL_REQUESTS: [&str; 4] = [
    PULL_REQUEST,
    PULL_REQUEST_TARGET,
    "pull_request_review",
    "pull_request_review_comment",
];

const DEFAULT_ACTIVITIES: [&str; 3] = ["opened", "synchronize", "reopened"];

/// What an `if` may read of a pull request, and the activities that change it without a push.
const ACTIVITIES_THAT_CHANGE: [(&str, &[&str]); 4] = [
    ("pull_request.draft", &["ready_for_review"]),
    ("pull_request.labels", &["labeled", "unlabeled"]),
    ("pull_request.title", &["edited"]),
    ("pull_request.body", &["edited"]),
];

/// A called workflow sees its caller's event, which may be any. These are worth ruling out.
const EVENTS_OF_CALLERS: [&str; 5] = [PULL_REQUEST, MERGE_GROUP, PUSH, SCHEDULE, BY_HAND];

/// The events that never build a tag.
const EVENTS_WITHOUT_TAG: [&str; 3] = [PULL_REQUEST, MERGE_GROUP, SCHEDULE];

/// The inputs of actions/checkout that give a job other commits or tags than the event's.
const INPUTS_THAT_CHANGE_REFS: [&str; 4] = ["ref", "repository", "fetch-depth", "fetch-tags"];

impl Events {
    /// A check that the workflow's `if` has failed must run again when the condition changes, as
    /// when a draft is marked as ready. Written `types` stay as they are.
    pub(super) fn with_activities_of(mut self, keys: &WorkflowKeys) -> Events {
        let Some(condition) = &keys.condition else {
            return self;
        };

        let mut activities = Vec::from(DEFAULT_ACTIVITIES);
        for (field, changed_by) in ACTIVITIES_THAT_CHANGE {
            if condition.contains(field) {
                activities.extend(changed_by);
            }
        }
        activities.dedup();
        if activities == DEFAULT_ACTIVITIES {
            return self;
        }

        for event in [PULL_REQUEST, PULL_REQUEST_TARGET] {
            if let Some(settings) = self.settings(event)
                && settings.get("types").is_none()
            {
                let settings = settings.clone().with("types", activities.clone());
                self.set(event, settings);
            }
        }
        self
    }

    /// A called workflow may see any event.
    pub(super) fn may_start_on(&self, event: &str) -> bool {
        self.has(event) || self.has(CALLED)
    }

    /// Whether the event may start a run for a change that can still be merged.
    pub(super) fn may_check_a_change_on(&self, event: &str) -> bool {
        let types = self
            .settings(event)
            .and_then(|settings| settings.get("types"));
        let is_only_for_closed = types.is_some_and(|types| {
            *types == Value::from("closed") || *types == Value::from(vec!["closed"])
        });

        self.has(CALLED) || (self.has(event) && !is_only_for_closed)
    }

    /// The events on which branch protection reads the workflow's check.
    pub(super) fn that_decide_a_merge(&self) -> Vec<&'static str> {
        let mut events = Vec::from(EVENTS_OF_PULL_REQUESTS);
        events.push(MERGE_GROUP);
        events.retain(|event| self.may_check_a_change_on(event));
        events
    }

    /// The events on which a job may run code that nobody has approved yet.
    pub(super) fn with_proposed_code(&self, keys: &WorkflowKeys) -> Vec<&'static str> {
        let mut events = Vec::from(EVENTS_OF_PULL_REQUESTS);
        events.retain(|event| self.may_check_a_change_on(event));

        // On these events, only a checkout or a step of the user's can fetch a pull request.
        let may_fetch = keys.checkout.get("ref").is_some() || !keys.before.is_empty();
        for event in EVENTS_AFTER_A_FORK {
            if may_fetch && self.may_start_on(event) && !events.contains(&event) {
                events.push(event);
            }
        }

        // A pull request that is closed without a merge is checked out as it was proposed.
        if self.has(PULL_REQUEST) && !events.contains(&PULL_REQUEST) {
            events.push(PULL_REQUEST);
        }
        events
    }

    /// The events in the planner's terms.
    pub(super) fn triggers(&self, keys: &WorkflowKeys) -> Triggers {
        let mut events: Vec<&str> = self.names().filter(|event| *event != CALLED).collect();
        if self.has(CALLED) {
            events.extend(EVENTS_OF_CALLERS);
        }

        let mut known = BTreeMap::new();
        for event in events {
            for pushed in self.pushed_refs(event) {
                let trigger = Trigger {
                    event: event.to_owned(),
                    pushed,
                };
                let facts = self.known_facts(&trigger, keys);
                known.insert(trigger, facts);
            }
        }

        Triggers {
            known,
            has_others: self.has(CALLED),
            inputs: self.inputs(),
        }
    }

    /// One entry for each trigger that an event stands for.
    fn pushed_refs(&self, event: &str) -> Vec<Option<RefKind>> {
        if event != PUSH {
            return vec![None];
        }

        // With a filter for one kind of ref only, GitHub ignores pushes of the other.
        let by_branches = self.filters_push_by("branches");
        let by_tags = self.filters_push_by("tags");
        if self.has(CALLED) || by_branches == by_tags {
            vec![Some(RefKind::Branch), Some(RefKind::Tag)]
        } else if by_branches {
            vec![Some(RefKind::Branch)]
        } else {
            vec![Some(RefKind::Tag)]
        }
    }

    /// `branches-ignore` counts as a filter by `branches`, and likewise for tags.
    fn filters_push_by(&self, kind: &str) -> bool {
        match self.settings(PUSH) {
            Some(settings) => settings.keys().any(|key| key.starts_with(kind)),
            None => false,
        }
    }

    fn known_facts(&self, trigger: &Trigger, keys: &WorkflowKeys) -> KnownFacts {
        let event = trigger.event.as_str();

        // A script in `before` could fetch other refs, or set a param's variable.
        let has_own_script = keys.before.iter().any(|step| step.get("run").is_some());
        let mut checkout_inputs = keys.checkout.keys();
        let changes_refs = checkout_inputs.any(|key| INPUTS_THAT_CHANGE_REFS.contains(&key));
        let has_plain_checkout = !changes_refs && !has_own_script;

        let builds_a_branch =
            EVENTS_WITHOUT_TAG.contains(&event) || trigger.pushed == Some(RefKind::Branch);
        let is_detached = (event == PULL_REQUEST && !self.may_follow_a_merge())
            || trigger.pushed == Some(RefKind::Tag);

        KnownFacts {
            never_has_tag: has_plain_checkout && builds_a_branch,
            never_has_branch: has_plain_checkout && is_detached,
            always_has_default_params: !self.has(CALLED) && !has_own_script && event != BY_HAND,
        }
    }

    /// A pull request that is closed by a merge has the branch that it went into.
    fn may_follow_a_merge(&self) -> bool {
        if self.has(CALLED) {
            return true;
        }

        let closed = Value::from("closed");
        let settings = self.settings(PULL_REQUEST);
        match settings.and_then(|settings| settings.get("types")) {
            Some(Value::List(types)) => types.contains(&closed),
            Some(only) => *only == closed,
            None => false,
        }
    }

    fn inputs(&self) -> Inputs {
        if self.names().all(has_inputs) {
            Inputs::Always
        } else if self.names().any(has_inputs) {
            Inputs::Sometimes
        } else {
            Inputs::Never
        }
    }
}

pub fn has_inputs(event: &str) -> bool {
    event == BY_HAND || event == CALLED
}

/// The condition that the run's event is among these.
pub fn is_one_of(events: &[&str]) -> String {
    match events {
        [only] => format!("github.event_name == '{only}'"),
        _ => format!(
            "contains(fromJSON('{}'), github.event_name)",
            serde_json::Value::from(events)
        ),
    }
}
