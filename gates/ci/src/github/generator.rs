//! The context in which one workflow is generated. The other files add their methods to it.

use gates_config::{Raw, WorkflowKeys};

use super::expression::{all_of, inert};
use super::settings::WrittenSettings;
use crate::pipeline::events::Events;
use crate::pipeline::{Pipeline, RefKind, Trigger, TriggerSet, Triggers};

pub struct Generator<'a> {
    /// The workflow's name in the config.
    pub name: &'a str,
    pub is_for_enterprise_server: bool,
    pub pipeline: &'a Pipeline<'a>,
    pub keys: &'a WorkflowKeys,
    pub events: &'a Events,
    pub triggers: &'a Triggers,
    pub settings: &'a WrittenSettings,
}

impl Generator<'_> {
    /// A path in the repository, from the runner's workspace.
    pub fn in_workspace(&self, path: &str) -> String {
        let path = inert(path);

        match self.keys.checkout.get("path").map(|path| &path.value) {
            Some(Raw::Text(checkout)) => format!("{}/{path}", checkout.trim_end_matches('/')),
            _ => path,
        }
    }

    /// The condition that the run has none of these triggers. `None` if there are none.
    pub fn unless_on(&self, excluded: &TriggerSet) -> Option<String> {
        let mut conditions: Vec<String> = excluded
            .iter()
            .map(|trigger| self.is_not(trigger, excluded))
            .collect();
        conditions.sort();
        conditions.dedup();

        all_of(conditions)
    }

    fn is_not(&self, trigger: &Trigger, excluded: &TriggerSet) -> String {
        let event = &trigger.event;
        let is_other_event = format!("github.event_name != '{event}'");

        let mut of_event = self.triggers.known.keys().filter(|own| own.event == *event);
        let is_whole_event = of_event.all(|own| excluded.contains(own));

        match trigger.pushed {
            Some(kind) if !is_whole_event => {
                format!(
                    "{is_other_event} || github.ref_type != '{}'",
                    ref_type(kind)
                )
            }
            _ => is_other_event,
        }
    }
}

fn ref_type(kind: RefKind) -> &'static str {
    match kind {
        RefKind::Branch => "branch",
        RefKind::Tag => "tag",
    }
}
