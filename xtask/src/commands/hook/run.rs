//! `hook run`: what an installed hook calls.

use gates_config::HookKind;
use gates_config::plan::Request;
use gates_engine::Options;
use gates_host::files;
use hooks::{Checked, Files, Stage};

use super::Duties;
use crate::error::Error;
use crate::invocation::{Conclusion, Invocation};
use crate::project::Project;
use crate::target::{Target, TargetKind, Task};

/// Any hook but pre-push.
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
    let mut files = hook.has_no_files().then(|| Files::Named(Vec::new()));
    if hook.checks_the_message() {
        let Some(argument) = arguments.first() else {
            return Err(Error::Usage(format!(
                "{} takes the message's file, as git passes it",
                hook.name()
            )));
        };

        let file = files::canonical(&project.require_repo("a git hook")?.top.join(argument))?;
        project
            .env
            .set("GATES_COMMIT_MSG_FILE", files::slashed(&file));
        files = Some(Files::Message(file));
    }

    let conclusion = do_duties(&project, &target, hook, |checked| {
        checked.add_arguments(hook, arguments);
        if let Some(files) = &files {
            checked.files = files.clone();
        }
    })?;
    Ok(conclusion.exit_code)
}

/// Runs what the target's own config asks of the hook.
pub fn do_duties(
    project: &Project,
    target: &Target,
    hook: HookKind,
    adjust: impl Fn(&mut Checked),
) -> Result<Conclusion, Error> {
    let config = target.config(project)?;
    let Duties { gates, lints } = Duties::of(project, target, config.as_deref(), hook)?;
    let file = project.require_repo("a git hook")?.prefix(&project.root) + gates_config::FILE;
    let run = |target: &Target, config, request, adjust: &dyn Fn(&mut Checked)| {
        Invocation {
            project,
            target,
            request,
            options: Options::default(),
        }
        .run(config, adjust)
    };

    let mut conclusion = Conclusion::default();
    match config {
        Some(config) if !gates.is_empty() => {
            conclusion = run(
                target,
                config,
                Request {
                    gates,
                    ..Request::default()
                },
                &adjust,
            )?;
        }
        None if !lints => {
            let message = format!(
                "{} has no {}, so there is nothing to check",
                target.describe(),
                file
            );
            project.engine.events().info(message);
        }
        Some(config) if !lints && !config.turns_off(hook) => project.engine.events().warn(format!(
            "nothing is checked, since the {file} of {} names no gate for {} in [hooks]",
            target.describe(),
            hook.name()
        )),
        _ => {}
    }

    if !lints || conclusion.exit_code != 0 {
        return Ok(conclusion);
    }

    let target = Target {
        task: Task::Lint,
        ..target.clone()
    };
    run(
        &target,
        target.require_config(project)?,
        Request::default(),
        &|checked| {
            adjust(checked);
            checked.stage = Some(Stage::Hook(hook));
        },
    )
}
