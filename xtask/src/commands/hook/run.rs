//! `hook run`: what an installed hook calls.

use gates_config::plan::Request;
use gates_config::{Config, HookKind};
use gates_host::files;
use hooks::{Files, HookInput, Stage};

use super::{HookError, HookWork};
use crate::error::Error;
use crate::exit_code;
use crate::invocation::{Conclusion, Invocation};
use crate::project::Project;
use crate::target::{Mode, Target, TargetKind};

/// Runs any hook but pre-push.
pub fn in_checkout(
    mut project: Project,
    hook: HookKind,
    arguments: &[String],
) -> Result<u8, Error> {
    let kind = if hook.checks_the_index() {
        TargetKind::Staged
    } else {
        TargetKind::WorkingTree
    };
    let target = Target {
        kind,
        hook: Some(hook),
        ..Target::working_tree()
    };

    let mut files = None;
    if hook.checks_the_message() {
        let name = arguments
            .first()
            .ok_or(HookError::NoMessageFile(hook.name()))?;
        let file = files::canonical(&project.require_repo("a git hook")?.top.join(name))?;
        project
            .env
            .set("GATES_COMMIT_MSG_FILE", files::slashed(&file));
        files = Some(Files::Message(file));
    } else if hook.has_no_files() {
        files = Some(Files::Named(Vec::new()));
    }

    let conclusion = run_work(&project, &target, hook, |hook_input| {
        hook_input.add_arguments(hook, arguments);
        if let Some(files) = &files {
            hook_input.files = files.clone();
        }
    })?;
    Ok(conclusion.exit_code)
}

/// Runs what the target's own config asks of the hook: gates, and then any other hooks.
pub fn run_work(
    project: &Project,
    target: &Target,
    hook: HookKind,
    adjust: impl Fn(&mut HookInput),
) -> Result<Conclusion, Error> {
    let config = target.config(project)?;
    let work = HookWork::of(project, target, config.as_deref(), hook)?;
    tracing::debug!(
        gates = work.gates.join(" "),
        lints = work.lints,
        "chose the work of the {} hook for {target}",
        hook.name()
    );

    if work.is_empty() {
        explain_no_work(project, target, config.as_deref(), hook)?;
        return Ok(Conclusion::default());
    }

    if let Some(config) = config
        && !work.gates.is_empty()
    {
        let request = Request {
            gates: work.gates,
            ..Request::default()
        };
        let conclusion = Invocation::new(project, target, request).run(config, &adjust)?;
        if !work.lints || conclusion.exit_code != exit_code::PASSED {
            return Ok(conclusion);
        }
    }

    let target = target.with_mode(Mode::Lint);
    let config = target.require_config(project)?;
    Invocation::new(project, &target, Request::default()).run(config, |hook_input| {
        adjust(hook_input);
        hook_input.stage = Some(Stage::Hook(hook));
    })
}

fn explain_no_work(
    project: &Project,
    target: &Target,
    config: Option<&Config>,
    hook: HookKind,
) -> Result<(), Error> {
    let events = project.engine.events();
    let file = project.require_repo("a git hook")?.prefix(&project.root) + gates_config::FILE;

    match config {
        None => events.info(format!(
            "{target} has no {file}, so there is nothing to check"
        )),
        Some(config) if config.turns_off(hook) => {}
        Some(_) => events.warn(format!(
            "nothing is checked, since the {file} of {target} names no gate for {} in [hooks]",
            hook.name()
        )),
    }
    Ok(())
}
