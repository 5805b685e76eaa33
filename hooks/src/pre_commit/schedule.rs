//! Which hooks of the config a step runs, by their stages, `only`, `skip` and `SKIP`.

use gates_config::{HookKind, PreCommit, Templated};
use gates_exec::step::Failure;

use super::config::HookKeys;
use super::hook::{self, Hook, Runner};
use super::hook_run::HookRun;
use crate::{Checked, Stage};

pub enum Scheduled {
    Run(Box<Hook>),
    /// The name of a hook that `SKIP` or `skip` leaves out.
    Skipped(String),
}

impl Scheduled {
    pub fn hook(&self) -> Option<&Hook> {
        match self {
            Scheduled::Run(hook) => Some(hook),
            Scheduled::Skipped(_) => None,
        }
    }

    pub fn is_native(&self) -> bool {
        self.hook()
            .is_some_and(|hook| matches!(hook.runner, Runner::Native(_)))
    }
}

/// The hooks of one step, in order.
#[derive(Default)]
pub struct Schedule {
    pub entries: Vec<Scheduled>,
    /// It lacks a hook that a push would run.
    pub partial: bool,
}

/// The stages whose hooks run.
pub(super) fn stages_of(checked: &Checked) -> Vec<Stage> {
    match (checked.stage, checked.hook) {
        (Some(stage), _) => vec![stage],
        // A push also runs the pre-commit stage, so that it checks everything that any other run does.
        (None, Some(HookKind::PrePush)) => vec![Stage::PRE_COMMIT, Stage::PRE_PUSH],
        (None, hook) => vec![hook.map_or(Stage::PRE_COMMIT, Stage::Hook)],
    }
}

impl HookRun<'_> {
    pub(super) fn schedule(&self, step: &PreCommit) -> Result<Schedule, Failure> {
        let mut only = self.hook_names(step.only.as_ref())?;
        only.extend_from_slice(&self.checked.named_hooks);
        if step.only.is_some() && only.is_empty() {
            self.context.events.warn(format!(
                "{}: `only` came out as an empty list, so no hook runs",
                self.context.label
            ));
        }

        let skip = self.hook_names(step.skip.as_ref())?;
        let skip_variable = self.context.env.text("SKIP").unwrap_or_default();
        let skip_from_env: Vec<String> = skip_variable
            .split(',')
            .map(|name| name.trim().to_owned())
            .collect();
        let stages = stages_of(self.checked);
        let runs_now = |keys: &HookKeys| {
            (keys.is_named(&only) && self.checked.stage.is_none())
                || self.config.runs_in(keys, &stages)
        };

        let runs_on_push = |keys: &HookKeys| self.config.runs_in(keys, &[Stage::PRE_PUSH]);

        let mut schedule = Schedule::default();
        for (repository, entry) in self.config.hooks() {
            if (step.only.is_some() || !only.is_empty()) && !entry.is_named(&only) {
                continue;
            }

            // Decided before `resolve`, so that the repository of such a hook is not fetched.
            if entry.stages.is_some() && !runs_now(entry) {
                schedule.partial |= runs_on_push(entry);
                continue;
            }

            if entry.is_named(&skip) || entry.is_named(&skip_from_env) {
                // The step's own `skip` applies to a push too; `SKIP` may not.
                schedule.partial |= !entry.is_named(&skip);
                schedule
                    .entries
                    .push(Scheduled::Skipped(entry.display_name().to_owned()));
                continue;
            }

            let hook = hook::resolve(self.context, &self.tree.base, repository, entry)?;
            if runs_now(&hook.keys) {
                schedule.entries.push(Scheduled::Run(Box::new(hook)));
            } else {
                schedule.partial |= runs_on_push(&hook.keys);
            }
        }

        if let (Some(stage), Some(name), []) =
            (self.checked.stage, only.first(), &schedule.entries[..])
        {
            return Err(Failure::Error(format!(
                "the hook `{name}` does not run in the stage {}",
                stage.name()
            )));
        }
        Ok(schedule)
    }

    /// Evaluates `only` or `skip`. Each name must be the id or the alias of a hook.
    fn hook_names(&self, list: Option<&Templated>) -> Result<Vec<String>, Failure> {
        let Some(list) = list else {
            return Ok(Vec::new());
        };

        let names = self.context.scope.texts(list)?;
        self.config.require_hooks(&names).map_err(Failure::Error)?;
        Ok(names)
    }
}
