//! The pre-push hook.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use gates_config::HookKind;
use gates_config::syntax::quote;
use gates_exec::events::{Events, Level};
use hooks::push::{self, Pushed, Update};

use super::run::do_duties;
use super::{folder_of, quoted_gates};
use crate::error::Error;
use crate::invocation::Conclusion;
use crate::project::Project;
use crate::target::{Target, TargetKind, Task};

/// Servers have been seen to drop an idle connection after about five minutes.
const SSH_NOTICE_AFTER: Duration = Duration::from_secs(60);

pub fn check(project: &Project, arguments: &[String]) -> Result<u8, Error> {
    let events = project.engine.events();
    let [remote, url] = arguments else {
        let message = "pre-push takes the remote's name and address, and git's lines on standard input; \
                       to check a commit, run `xtask gate --rev HEAD`";
        return Err(Error::Usage(message.to_owned()));
    };

    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    let repo = project.require_repo("a git hook")?;
    let updates = push::parse(&input).map_err(Error::Usage)?;
    let trees = push::trees_to_check(repo, remote, updates, |reason| events.info(reason))?;
    let _ssh_notice = if push::is_ssh(url) {
        Some(ssh_notice(project, events)?)
    } else {
        None
    };

    let mut refusals = Vec::new();
    for pushed in &trees {
        for update in &pushed.updates {
            let target = target_of(project, pushed, update)?;
            let conclusion = check_update(project, &target, arguments, update)?;
            match conclusion.exit_code {
                0 => {}
                1 => {
                    refusals.push(refusal(project, pushed, &target, &conclusion)?);
                    break;
                }
                cancelled => return Ok(cancelled),
            }

            // One pass covers every reference to this tree, unless the config reads the branch or the commit.
            if pushed.updates.len() == 1
                || !target
                    .config(project)?
                    .is_some_and(|config| config.may_use("git"))
            {
                break;
            }
        }
    }

    for refusal in &refusals {
        events.notice(Level::Error, refusal);
    }

    Ok(if refusals.is_empty() { 0 } else { 1 })
}

/// Runs the pre-push gates for one pushed reference.
fn check_update(
    project: &Project,
    target: &Target,
    arguments: &[String],
    update: &Update,
) -> Result<Conclusion, Error> {
    let result = do_duties(project, target, HookKind::PrePush, |checked| {
        checked.add_arguments(HookKind::PrePush, arguments);
        checked.variables.push((
            "PRE_COMMIT_LOCAL_BRANCH".to_owned(),
            update.local_ref.clone(),
        ));
        checked.variables.push((
            "PRE_COMMIT_REMOTE_BRANCH".to_owned(),
            update.remote_ref.clone(),
        ));
    });
    if result.is_err() {
        let message = format!(
            "{} could not be checked, so the push is refused",
            target.describe()
        );
        project.engine.events().notice(Level::Error, message);
    }
    result
}

fn target_of(project: &Project, pushed: &Pushed, update: &Update) -> Result<Target, Error> {
    let repo = project.require_repo("a git hook")?;
    let branch = if update.local_ref == "HEAD" {
        repo.branch()?
    } else {
        update
            .local_ref
            .strip_prefix("refs/heads/")
            .map(str::to_owned)
    };

    // References with the same tree may still point to different commits.
    let own_commit = match &update.local_id {
        Some(id) => repo.resolve(id)?,
        None => None,
    };

    let id = own_commit.unwrap_or_else(|| pushed.commit.clone());
    Ok(Target {
        kind: TargetKind::Commit {
            id,
            tree: pushed.tree.clone(),
            branch,
        },
        bases: pushed.bases.clone(),
        hook: Some(HookKind::PrePush),
        event: None,
        task: Task::Gates,
    })
}

/// The message for a commit that failed, with the command that reproduces the failure.
fn refusal(
    project: &Project,
    pushed: &Pushed,
    target: &Target,
    conclusion: &Conclusion,
) -> Result<String, Error> {
    let TargetKind::Commit { id, branch, .. } = &target.kind else {
        return Ok(String::new());
    };

    let short_id = &id[..12];
    let subject = project.require_repo("a git hook")?.subject(id);
    let config = Target {
        task: if conclusion.is_of_lint {
            Task::Lint
        } else {
            Task::Gates
        },
        ..target.clone()
    }
    .require_config(project)?;
    let references: Vec<&str> = pushed
        .updates
        .iter()
        .map(|update| update.remote_ref.as_str())
        .collect();

    let mut command = "xtask".to_owned();
    let folder = folder_of(project)?;
    if folder != "." {
        command += &format!(" -C {}", quote(&folder));
    }

    let revision = match branch {
        Some(branch) if config.may_use("git") => branch,
        _ => short_id,
    };

    if conclusion.is_of_lint {
        command = format!("git switch --detach {short_id} && {command} lint --stage pre-push");
    } else {
        command += &format!(
            " gate {} --rev {}",
            quoted_gates(&config.hook_gates(HookKind::PrePush)),
            quote(revision)
        );
    }

    if let [base] = pushed.bases.as_slice() {
        command += &format!(" --since {}", &base[..12]);
    }
    if config.may_use("event") && !conclusion.is_of_lint {
        command += " --event pre-push";
    }

    Ok(format!(
        "push refused: {short_id} \"{subject}\" ({}) failed {}\nto reproduce: {command}",
        references.join(", "),
        conclusion.failed.join(", ")
    ))
}

/// Warns once about the idle connection, unless the returned sender is dropped first.
fn ssh_notice(project: &Project, events: &Events) -> std::io::Result<mpsc::Sender<()>> {
    let after = project
        .env
        .text("GATES_SSH_NOTICE_AFTER")
        .and_then(gates_config::parse_duration)
        .unwrap_or(SSH_NOTICE_AFTER);
    let (sender, receiver) = mpsc::channel();
    let events = events.clone();
    std::thread::Builder::new().spawn(move || {
        if receiver.recv_timeout(after) == Err(mpsc::RecvTimeoutError::Timeout) {
            events.warn(
                "git keeps its SSH connection idle while this hook runs, and the server may drop it.\n\
                 If so, push again: the pass is remembered, so that is instant.\n\
                 To avoid the wait, run `xtask gate` before you push, or name fewer gates in [hooks] pre-push.",
            );
        }
    })?;
    Ok(sender)
}
