//! Where a `once` gate runs. A local run does it once on each system's machine, so one job is
//! enough only if the system makes no difference.

use gates_config::eval::Scope;
use gates_config::plan::commands::planned_commands;
use gates_config::{Action, Gate, Problem, Step, Templated};
use gates_host::Os;

use super::model::Instance;
use super::planner::{Planner, first_part};
use super::transfer::has_outputs;

/// The template names whose values differ between the systems.
const NAMES_OF_THE_SYSTEM: [&str; 3] = ["os", "exe", "dll"];

impl<'a> Planner<'a> {
    /// One instance, or one for each system.
    pub(super) fn once_instances(&self, index: usize) -> Result<Vec<Instance<'a>>, Problem> {
        let gate = self.gate(index);
        let candidates = self.once_candidates(gate)?;

        let mut fitting = candidates.clone();
        fitting.retain(|instance| self.may_run_in(gate, instance));
        let Some(first) = fitting.first() else {
            return Ok(vec![self.without_a_runner(index, &candidates)?]);
        };
        if fitting.len() == 1 || gate.runs_on.is_some() {
            return Ok(fitting);
        }

        let differs = self.differs_by_system(gate);
        if !acts_outside(gate) && (differs || self.builds_for_cells(index)) {
            tracing::debug!("{} runs once on each system", gate.name());
            return Ok(fitting);
        }
        if !differs {
            return Ok(vec![first.clone()]);
        }

        let message = format!(
            "{} differs between Linux and Windows, and may not be safe to run on both",
            gate.name()
        );
        let hint = "give it a `runs-on`: one runner, or { linux, windows } for a job on each";
        Err(Problem::new(&self.config.gates[index].span, message, hint))
    }

    /// At most one for each system, with the usual system first.
    fn once_candidates(&self, gate: &Gate) -> Result<Vec<Instance<'a>>, Problem> {
        let default = self.default_instance()?;
        if let Some(runs_on) = &gate.runs_on {
            return self.instances_in(None, Some(runs_on), default.os);
        }

        let usual = self.usual_instances()?;
        let other = usual.iter().find(|other| other.os != default.os);

        let mut candidates = vec![default];
        candidates.extend(other.map(Instance::outside_cells));
        Ok(candidates)
    }

    /// The instance of a gate whose `when` is false on all `candidates`.
    fn without_a_runner(
        &self,
        index: usize,
        candidates: &[Instance<'a>],
    ) -> Result<Instance<'a>, Problem> {
        let gate = &self.config.gates[index];

        for os in [Os::Linux, Os::Windows] {
            let hosted = self.hosted_instance(os);
            if !self.may_run_in(gate, &hosted) || self.is_skipped(os) {
                continue;
            }
            if gate.runs_on.is_none() && self.config.ci.runs_on.is_none() {
                return Ok(hosted);
            }

            let message = format!(
                "{} runs only on {}, which has no runner",
                gate.name(),
                os.name()
            );
            return Err(Problem::new(&gate.span, message, runner_hint(os)));
        }

        tracing::debug!("{} is not for CI, so its job will skip it", gate.name());
        match candidates.first() {
            Some(first) => Ok(first.clone()),
            None => self.default_instance(),
        }
    }

    fn differs_by_system(&self, gate: &Gate) -> bool {
        let mut exprs = Vec::new();
        for files in gate.outputs.iter().chain(&gate.artifacts) {
            exprs.extend(Templated::exprs(files));
        }
        for step in gate.all_steps() {
            exprs.extend(step.keys().exprs());
        }

        let names = self.config.uses(exprs);
        let on_linux = command_words(&self.scope_in(None, Os::Linux), gate);
        let on_windows = command_words(&self.scope_in(None, Os::Windows), gate);

        names
            .iter()
            .any(|name| NAMES_OF_THE_SYSTEM.contains(&first_part(name)))
            || gate.all_steps().any(is_written_for_each_system)
            || (on_linux.len() == on_windows.len() && on_linux != on_windows)
    }

    /// What one system has built is of no use to the cells of the other.
    fn builds_for_cells(&self, index: usize) -> bool {
        let mut selected = self.selection.indices.iter();
        has_outputs(self.gate(index))
            && selected
                .any(|&other| !self.gate(other).once && self.config.needs(other).contains(index))
    }
}

/// What to do about work that only a system without a runner can do.
pub(super) fn runner_hint(os: Os) -> String {
    format!(
        "name one with runs-on = {{ linux = \"...\", windows = \"...\" }}, or leave the system out \
         with skip-os = \"{}\" in [ci]",
        os.name()
    )
}

/// Whether the gate may publish something, which must not happen twice by a guess.
fn acts_outside(gate: &Gate) -> bool {
    gate.must_run_once() || gate.permissions.is_some() || gate.environment.is_some()
}

fn is_written_for_each_system(step: &Step) -> bool {
    let has_two_actions = match &step.action {
        Action::Run(run) => run.has_one_for_each(),
        Action::Script { text, .. } => text.has_one_for_each(),
        _ => false,
    };

    has_two_actions
        || step
            .when
            .as_ref()
            .is_some_and(|when| when.0.has_one_for_each())
}

fn command_words(scope: &Scope, gate: &Gate) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for command in planned_commands(scope, gate) {
        let mut words = vec![command.name().to_string()];
        words.extend(command.arguments);
        commands.push(words);
    }
    commands
}
