//! Which hooks of the config a step runs, by their stages, `only`, `skip` and `SKIP`.

use gates_config::{HookKind, PreCommit, Templated};
use gates_exec::step::Failure;
use tracing::debug;

use super::config::HookKeys;
use super::hook::{Hook, Runner};
use super::hook_run::HookRun;
use super::resolve::resolve;
use crate::{HookInput, Stage};

/// The hooks of one step, in order.
#[derive(Default)]
pub(crate) struct Schedule {
    pub entries: Vec<Scheduled>,
    /// Whether a hook is left out that a push would run, or may answer otherwise for another push.
    pub partial: bool,
}

impl Schedule {
    /// The hooks that run.
    pub(crate) fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.entries.iter().filter_map(Scheduled::hook)
    }
}

/// A hook that gets a line in the step's output.
pub(crate) enum Scheduled {
    Run(Box<Hook>),
    /// `SKIP` or the step's `skip` leaves it out.
    Skipped {
        name: String,
    },
}

impl Scheduled {
    pub(crate) fn hook(&self) -> Option<&Hook> {
        match self {
            Scheduled::Run(hook) => Some(hook),
            Scheduled::Skipped { .. } => None,
        }
    }

    pub(crate) fn is_native(&self) -> bool {
        match self {
            Scheduled::Run(hook) => matches!(hook.runner, Runner::Native(_)),
            Scheduled::Skipped { .. } => false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the hook `{name}` does not run in the stage {}", stage.name())]
struct NotInStage {
    name: String,
    stage: Stage,
}

/// What the step and the user ask for. Hooks are named by their ids or aliases.
struct Selection {
    stages: Vec<Stage>,
    /// The step's `only`, and the hooks named on the command line. `None` if they name none.
    only: Option<Vec<String>>,
    /// The step's `skip`.
    skip: Vec<String>,
    /// The variable `SKIP`.
    skip_from_env: Vec<String>,
}

impl Selection {
    fn names(&self, hook: &HookKeys) -> bool {
        self.only.as_ref().is_some_and(|only| hook.is_among(only))
    }
}

/// The stages whose hooks run.
pub(crate) fn stages_of(hook_input: &HookInput) -> Vec<Stage> {
    if let Some(stage) = hook_input.stage {
        return vec![stage];
    }

    match hook_input.hook {
        // A push runs the pre-commit stage too, so that it checks all that any other run does.
        Some(HookKind::PrePush) => vec![Stage::PRE_COMMIT, Stage::PRE_PUSH],
        Some(hook) => vec![Stage::Hook(hook)],
        None => vec![Stage::PRE_COMMIT],
    }
}

impl HookRun<'_> {
    /// Picks the hooks of a step, and resolves those that run.
    pub(super) fn schedule(&self, step: &PreCommit) -> Result<Schedule, Failure> {
        let selection = self.selection(step)?;

        let mut schedule = Schedule::default();
        for (repository, entry) in self.config.hooks() {
            let id = &entry.id;
            if selection.only.is_some() && !selection.names(entry) {
                debug!("hook {id} is left out: it is not among the hooks that were named");
                continue;
            }

            // An entry with its own `stages` is decided before its repository would be fetched.
            if entry.stages.is_some() && !self.is_due(entry, &selection) {
                debug!("hook {id} is left out: its `stages` are others than this run's");
                schedule.partial |= self.runs_on_push(entry);
                continue;
            }

            let is_skipped_by_step = entry.is_among(&selection.skip);
            if is_skipped_by_step || entry.is_among(&selection.skip_from_env) {
                if is_skipped_by_step {
                    debug!("hook {id} is skipped: the step's `skip` names it");
                } else {
                    // The step's `skip` applies to a push too, but `SKIP` may be unset by then.
                    debug!("hook {id} is skipped: SKIP names it");
                    schedule.partial = true;
                }

                let name = entry.display_name().to_owned();
                schedule.entries.push(Scheduled::Skipped { name });
                continue;
            }

            let hook = resolve(self.context, &self.tree.base, repository, entry)?;
            if self.is_due(&hook.keys, &selection) {
                schedule.partial |= self.config.is_for_pushes_alone(&hook.keys)
                    && !self.hook_input.is_for_one_destination;
                schedule.entries.push(Scheduled::Run(Box::new(hook)));
            } else {
                debug!("hook {id} is left out: its default stages are others than this run's");
                schedule.partial |= self.runs_on_push(&hook.keys);
            }
        }

        if schedule.entries.is_empty()
            && let Some(stage) = self.hook_input.stage
            && let Some([name, ..]) = selection.only.as_deref()
            && self.config.hooks().any(|(_, entry)| selection.names(entry))
        {
            let name = name.clone();
            return Err(Failure::error(NotInStage { name, stage }));
        }
        Ok(schedule)
    }

    /// Whether the hook belongs to this run's stages. A hook that is named belongs to every stage,
    /// unless a stage is named too.
    fn is_due(&self, hook: &HookKeys, selection: &Selection) -> bool {
        let ignores_stages = selection.names(hook) && self.hook_input.stage.is_none();
        ignores_stages || self.config.runs_in(hook, &selection.stages)
    }

    fn runs_on_push(&self, hook: &HookKeys) -> bool {
        self.config.runs_in(hook, &[Stage::PRE_PUSH])
    }

    fn selection(&self, step: &PreCommit) -> Result<Selection, Failure> {
        let mut named = self.hook_names(step.only.as_ref())?;
        named.extend_from_slice(&self.hook_input.named_hooks);

        // An empty list narrows nothing, as `xtask lint` without a name does.
        let only = (!named.is_empty()).then_some(named);
        let skip_from_env = match self.context.env.text("SKIP") {
            Some(list) => list.split(',').map(|name| name.trim().to_owned()).collect(),
            None => Vec::new(),
        };

        Ok(Selection {
            stages: stages_of(self.hook_input),
            only,
            skip: self.hook_names(step.skip.as_ref())?,
            skip_from_env,
        })
    }

    /// Evaluates `only` or `skip`. Each name must be the id or the alias of a hook.
    fn hook_names(&self, list: Option<&Templated>) -> Result<Vec<String>, Failure> {
        let Some(list) = list else {
            return Ok(Vec::new());
        };

        let names = self.context.scope.texts(list)?;
        self.config.check_hook_names(&names)?;
        Ok(names)
    }
}
