//! On which triggers a gate cannot run. Its job is left out there, and so are its secrets.
//!
//! Whatever is unknown counts as "may run", so that no gate is ever left out by a guess.

use gates_config::Gate;

use super::model::Instance;
use super::planner::{Planner, is_fixed};
use super::request::{KnownFacts, Trigger, TriggerSet};

impl Planner<'_> {
    /// The triggers on which the gate runs in none of the instances.
    pub(super) fn excluded_triggers(&self, gate: &Gate, instances: &[Instance]) -> TriggerSet {
        let mut excluded = TriggerSet::new();
        for (trigger, &known) in &self.triggers.known {
            let may_run = instances
                .iter()
                .any(|instance| self.may_hold(gate, instance, Some((trigger, known))));
            if !may_run {
                excluded.insert(trigger.clone());
            }
        }
        excluded
    }

    /// Whether the gate's `when` can be true in the instance's cell and on its system.
    pub(super) fn may_run_in(&self, gate: &Gate, instance: &Instance) -> bool {
        self.may_hold(gate, instance, None)
    }

    fn may_hold(
        &self,
        gate: &Gate,
        instance: &Instance,
        trigger: Option<(&Trigger, KnownFacts)>,
    ) -> bool {
        let Some(when) = &gate.when else {
            return true;
        };

        instance.systems().into_iter().any(|os| {
            let Some(condition) = when.0.on(os) else {
                return true;
            };

            let scope = self.scope_in(instance.cell.as_ref(), os);
            match trigger {
                Some((trigger, known)) => scope
                    .with_facts(|facts| facts.event = trigger.event.clone())
                    .may_hold(condition, &|name| is_known(name, known)),
                None => scope.may_hold(condition, &is_fixed),
            }
        })
    }
}

/// Whether a name has, in every run on a trigger, the value that it has in the planner's scope.
/// That scope has no tag and no branch, and its params have their defaults.
fn is_known(name: &str, known: KnownFacts) -> bool {
    match name {
        "event" => true,
        "git.tag" => known.never_has_tag,
        "git.branch" => known.never_has_branch,
        _ if name.starts_with("params.") => known.always_has_default_params,
        _ => is_fixed(name),
    }
}
