//! The pre-push hook.

use std::io::{self, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gates_config::syntax::quote;
use gates_config::{HookKind, parse_duration};
use gates_exec::events::Level;
use gates_host::git::Repo;
use gates_host::hash;
use gates_host::threads;
use hooks::push::{self, Pushed, Update};

use super::run::run_work;
use super::{HookError, folder_of, quoted_gates};
use crate::error::Error;
use crate::exit_code;
use crate::invocation::Conclusion;
use crate::project::Project;
use crate::target::{Commit, Mode, Target, TargetKind, short_id};

/// Servers have been seen to drop an idle connection after about five minutes.
const SSH_NOTICE_AFTER: Duration = Duration::from_secs(60);

const SSH_NOTICE: &str = "git keeps its SSH connection idle while this hook runs, and the server \
    may drop it.\n\
    If so, push again: the pass is remembered, so that is instant.\n\
    To avoid the wait, run `xtask gate` before you push, or name fewer gates in [hooks] pre-push.";

/// Checks each tree that git is about to push.
pub fn check(project: &Project, arguments: &[String]) -> Result<u8, Error> {
    let events = project.engine.events();
    let [remote, url] = arguments else {
        return Err(HookError::NoRemote.into());
    };

    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let repo = project.require_repo("a git hook")?;
    let updates = push::parse(&input).map_err(Error::usage)?;
    let trees = push::trees_to_check(repo, remote, updates, |skipped| {
        events.info(skipped.to_string())
    })?;

    let _ssh_notice = if push::is_ssh(url) {
        Some(start_ssh_notice(project)?)
    } else {
        None
    };

    let mut refusals = Vec::new();
    for pushed in &trees {
        let mut passed = Vec::new();
        for update in &pushed.updates {
            let commit = commit_of(repo, pushed, update)?;
            let mut target = Target {
                kind: TargetKind::Commit(commit.clone()),
                bases: pushed.bases.clone(),
                hook: Some(HookKind::PrePush),
                destination: None,
                event: None,
                mode: Mode::Gates,
            };
            if has_hook_for_pushes_alone(project, &target)? {
                let names = [remote, url, &update.local_ref, &update.remote_ref];
                target.destination = Some(hash::of_texts(names));
            }

            // One pass covers every reference to a commit, unless a config tells them apart. For
            // another commit of this tree, the remembered pass knows whether a step has asked git.
            if passed.contains(&commit.id)
                && target.destination.is_none()
                && !reads_git_facts(project, &target)?
            {
                continue;
            }

            let conclusion = check_update(project, &target, arguments, update)?;
            match conclusion.exit_code {
                exit_code::PASSED => passed.push(commit.id),
                exit_code::FAILED => {
                    let command = command_to_reproduce(project, &target, &commit, &conclusion)?;
                    refusals.push(refusal(repo, pushed, &commit, &conclusion, &command));
                    break;
                }
                cancelled => return Ok(cancelled),
            }
        }
    }

    for refusal in &refusals {
        events.notice(Level::Error, refusal);
    }
    Ok(if refusals.is_empty() {
        exit_code::PASSED
    } else {
        exit_code::FAILED
    })
}

/// A mistake in the hooks' file is for the run to report.
fn has_hook_for_pushes_alone(project: &Project, target: &Target) -> Result<bool, Error> {
    let file = target.hooks_file(project)?;
    Ok(matches!(file, Some(Ok(file)) if file.has_hook_for_pushes_alone()))
}

fn reads_git_facts(project: &Project, target: &Target) -> Result<bool, Error> {
    let config = target.config(project)?;
    Ok(config.is_some_and(|config| config.may_use("git")))
}

/// Runs the pre-push gates for one pushed reference.
fn check_update(
    project: &Project,
    target: &Target,
    arguments: &[String],
    update: &Update,
) -> Result<Conclusion, Error> {
    let result = run_work(project, target, HookKind::PrePush, |hook_input| {
        hook_input.add_arguments(HookKind::PrePush, arguments);
        hook_input.set_variable("LOCAL_BRANCH", &update.local_ref);
        hook_input.set_variable("REMOTE_BRANCH", &update.remote_ref);
    });

    if result.is_err() {
        let message = format!("{target} could not be checked, so the push is refused");
        project.engine.events().notice(Level::Error, message);
    }
    result
}

fn commit_of(repo: &Repo, pushed: &Pushed, update: &Update) -> io::Result<Commit> {
    let branch = match update.local_ref.as_str() {
        "HEAD" => repo.branch()?,
        name => name.strip_prefix("refs/heads/").map(str::to_owned),
    };

    // References with the same tree may still point to different commits.
    let own_commit = match &update.local_id {
        Some(id) => repo.resolve(id)?,
        None => None,
    };

    Ok(Commit {
        id: own_commit.unwrap_or_else(|| pushed.commit.clone()),
        tree: pushed.tree.clone(),
        branch,
    })
}

/// The message for a commit that failed.
fn refusal(
    repo: &Repo,
    pushed: &Pushed,
    commit: &Commit,
    conclusion: &Conclusion,
    command: &str,
) -> String {
    let id = short_id(&commit.id);
    let subject = repo.subject(&commit.id);
    let failed = conclusion.failed.join(", ");
    let references: Vec<&str> = pushed
        .updates
        .iter()
        .map(|update| update.remote_ref.as_str())
        .collect();
    let references = references.join(", ");

    format!(
        "push refused: {id} \"{subject}\" ({references}) failed {failed}\nto reproduce: {command}"
    )
}

fn command_to_reproduce(
    project: &Project,
    target: &Target,
    commit: &Commit,
    conclusion: &Conclusion,
) -> Result<String, Error> {
    let id = short_id(&commit.id);

    let mut xtask = "xtask".to_owned();
    let folder = folder_of(project)?;
    if folder != "." {
        xtask += &format!(" -C {}", quote(&folder));
    }

    let since = match target.bases.as_slice() {
        [base] => format!(" --since {}", short_id(base)),
        _ => String::new(),
    };
    if conclusion.ran_lint {
        return Ok(format!(
            "git switch --detach {id} && {xtask} lint --stage pre-push{since}"
        ));
    }

    let config = target.require_config(project)?;
    let gates = quoted_gates(&config.hook_gates(HookKind::PrePush));
    let revision = match &commit.branch {
        Some(branch) if config.may_use("git") => quote(branch),
        _ => quote(id),
    };

    let mut command = format!("{xtask} gate {gates} --rev {revision}{since}");
    if config.may_use("event") {
        command += " --event pre-push";
    }
    Ok(command)
}

/// Warns once about the idle connection, unless the returned sender is dropped first.
fn start_ssh_notice(project: &Project) -> io::Result<mpsc::Sender<()>> {
    let setting = project.env.text("GATES_SSH_NOTICE_AFTER");
    let delay = setting.and_then(parse_duration).unwrap_or(SSH_NOTICE_AFTER);
    let events = project.engine.events().clone();

    let (sender, receiver) = mpsc::channel();
    threads::spawn(move || {
        if receiver.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
            events.warn(SSH_NOTICE);
        }
    })?;
    Ok(sender)
}
