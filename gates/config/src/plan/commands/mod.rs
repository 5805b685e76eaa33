//! The commands that a gate will run, as far as they can be told beforehand.
//!
//! A template that fails here is no error: it may use a value that only the run has. Its word is
//! left out, or its command is marked as unknown. The preview reports real mistakes.

mod planned;
mod reader;

use std::collections::BTreeSet;

use tracing::trace;

pub use self::planned::PlannedCommand;
use self::reader::{StepReader, unknown_command};
use crate::eval::Scope;
use crate::model::{Gate, Map, Settings, Step};

/// The commands of a gate's steps and cleanup, in order. `scope` is the run's, in the gate's cell.
pub fn planned_commands(scope: &Scope, gate: &Gate) -> Vec<PlannedCommand> {
    let mut unknown_variables = BTreeSet::new();
    let inside = match scope.before_gate(gate) {
        Ok(outside) => enter(&outside, gate.settings(), &mut unknown_variables),
        Err(_) => None,
    };
    let Some(inside) = inside else {
        trace!("a gate's commands are unknown: its folder or PATH has no value yet");
        return vec![unknown_command(scope)];
    };

    let mut commands = Vec::new();
    for step in gate.all_steps() {
        read_step(&inside, step, &unknown_variables, &mut commands);
    }
    commands
}

/// Adds the commands of each item of a step.
fn read_step(
    in_gate: &Scope,
    step: &Step,
    unknown_in_gate: &BTreeSet<String>,
    commands: &mut Vec<PlannedCommand>,
) {
    // Without its items, a step is read once, and the words that use `item` have no value.
    let items = in_gate.for_each(step);
    let are_items_known = items.is_ok();

    for item in items.unwrap_or_else(|_| vec![in_gate.clone()]) {
        let is_certain = match item.rules_out(step.when.as_ref()) {
            Ok(Some(_)) => continue,
            Ok(None) => are_items_known,
            Err(_) => false,
        };

        let mut unknown_variables = unknown_in_gate.clone();
        let Some(scope) = enter(&item, step.settings(), &mut unknown_variables) else {
            trace!("a step's commands are unknown: its folder or PATH has no value yet");
            commands.push(unknown_command(&item));
            continue;
        };

        let mut reader = StepReader {
            scope: &scope,
            dir: scope.dir().to_owned(),
            is_certain,
            open_blocks: 0,
            unknown_variables,
            commands,
        };
        reader.step(step);
    }
}

/// As `Scope::enter`, but if `env` has no value yet, its names are added to `unknown_variables`.
/// Returns `None` if the folder or PATH has no value yet.
fn enter(
    scope: &Scope,
    settings: Settings,
    unknown_variables: &mut BTreeSet<String>,
) -> Option<Scope> {
    if let Ok(entered) = scope.enter(settings) {
        return Some(entered);
    }

    let names = settings.env.0.iter().map(|(name, _)| name.value.clone());
    unknown_variables.extend(names);

    let without_env = Settings {
        env: &Map::default(),
        ..settings
    };
    scope.enter(without_env).ok()
}
