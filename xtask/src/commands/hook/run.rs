//! `hook run`: what an installed hook calls.

use gates::config::{self, HookKind};
use gates::host::files;
use gates::plan::Request;
use gates::run::Options;
use hooks::pre_commit::CONFIG_FILE;
use hooks::{Checked, Files, Stage};

use super::Duties;
use crate::error::Error;
use crate::invocation::{Conclusion, Invocation};
use crate::project::Project;
use crate::target::{Target, TargetKind};

/// Any hook but pre-push.
pub fn in_checkout(mut project: Project, hook: HookKind, arguments: &[String]) -> Result<u8, Error> {
    let kind = if hook.checks_the_index() { TargetKind::Staged } else { TargetKind::WorkingTree };
    let target = Target { kind, bases: Vec::new(), hook: Some(hook), event: None, is_lint: false };
    let mut files = hook.has_no_files().then(|| Files::Named(Vec::new()));
    if hook.checks_the_message() {
        let Some(argument) = arguments.first() else {
            return Err(Error::Usage(format!("{} takes the message's file, as git passes it", hook.name())));
        };
        let file = files::canonical(&project.require_repo("a git hook")?.top.join(argument))?;
        project.env.set("GATES_COMMIT_MSG_FILE", files::slashed(&file));
        files = Some(Files::Message(file));
    }
    let (conclusion, _) = do_duties(&project, &target, hook, |checked| {
        checked.add_arguments(hook, arguments);
        if let Some(files) = &files {
            checked.files = files.clone();
        }
    })?;
    Ok(conclusion.exit_code)
}

/// Runs what the target's own config asks of the hook. Also says whether the conclusion is that of `Duties::lints`.
pub fn do_duties(
    project: &Project,
    target: &Target,
    hook: HookKind,
    adjust: impl Fn(&mut Checked),
) -> Result<(Conclusion, bool), Error> {
    let config = target.config(project)?;
    let Duties { gates, lints } = Duties::of(project, config.as_deref(), hook)?;
    let lints = lints && may_have_hooks_file(project, target)?;
    let run = |target: &Target, config, request, adjust: &dyn Fn(&mut Checked)| {
        Invocation { project, target, request, options: Options::default() }.run(config, adjust)
    };
    let mut conclusion = Conclusion::default();
    match config {
        Some(config) if !gates.is_empty() => {
            conclusion = run(target, config, Request { gates, ..Request::default() }, &adjust)?;
        }
        None if !lints => {
            let message = format!("{} has no {}, so there is nothing to check", target.describe(), config::FILE);
            project.engine.events().info(message);
        }
        _ => {}
    }
    if !lints || conclusion.exit_code != 0 {
        return Ok((conclusion, false));
    }
    let target = Target { is_lint: true, ..target.clone() };
    let conclusion = run(&target, target.require_config(project)?, Request::default(), &|checked| {
        adjust(checked);
        checked.stage = Some(Stage::Hook(hook));
    })?;
    Ok((conclusion, true))
}

/// A pushed commit may be older than that file.
fn may_have_hooks_file(project: &Project, target: &Target) -> Result<bool, Error> {
    let TargetKind::Commit { tree, .. } = &target.kind else { return Ok(true) };
    let repo = project.require_repo("a git hook")?;
    let has = |folder: &str| repo.blob(&format!("{tree}:{folder}{CONFIG_FILE}")).map(|blob| blob.is_some());
    Ok(has(&repo.prefix(&project.root))? || has("")?)
}
