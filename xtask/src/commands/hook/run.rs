//! `hook run`: what an installed hook calls.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use gates::config::{self, HookKind};
use gates::events::{Events, Level};
use gates::host::files;
use gates::plan::Request;
use gates::run::Options;
use gates::syntax::quote;
use hooks::Checked;
use hooks::push::{self, Pushed, Update};

use super::{folder_of, quoted_gates};
use crate::error::Error;
use crate::invocation::{Conclusion, Invocation};
use crate::project::Project;
use crate::target::{Target, TargetKind};

/// Servers have been seen to drop an idle connection after about five minutes.
const SSH_NOTICE_AFTER: Duration = Duration::from_secs(60);

/// Runs the gates that the target's own config names for the hook.
fn run_gates(
    project: &Project,
    target: &Target,
    kind: HookKind,
    adjust: impl Fn(&mut Checked),
) -> Result<Conclusion, Error> {
    let is_missing = matches!(target.kind, TargetKind::WorkingTree) && !project.config_file.exists();
    let config = if is_missing { None } else { target.config(project)? };
    let Some(config) = config else {
        let message = format!("{} has no {}, so there is nothing to check", target.describe(), config::FILE);
        project.engine.events().info(message);
        return Ok(Default::default());
    };
    let gates = config.hook_gates(kind);
    if gates.is_empty() {
        return Ok(Default::default());
    }
    let request = Request { gates, ..Request::default() };
    Invocation { project, target, request, options: Options::default() }.run(config, adjust)
}

pub fn before_commit(mut project: Project, kind: HookKind, arguments: &[String]) -> Result<u8, Error> {
    let mut target = Target { kind: TargetKind::Staged, bases: Vec::new(), hook: Some(kind), event: None };
    let mut message_file = None;
    if kind == HookKind::CommitMsg {
        let Some(argument) = arguments.first() else {
            return Err(Error::Usage("commit-msg takes the message's file, as git passes it".to_owned()));
        };
        let file = files::canonical(&project.require_repo("a git hook")?.top.join(argument))?;
        project.env.set("GATES_COMMIT_MSG_FILE", files::slashed(&file));
        message_file = Some(file);
        target.kind = TargetKind::WorkingTree;
    }
    let conclusion = run_gates(&project, &target, kind, |checked| checked.message_file = message_file.clone())?;
    Ok(conclusion.exit_code)
}

pub fn pre_push(project: &Project, arguments: &[String]) -> Result<u8, Error> {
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
    let _ssh_notice = if push::is_ssh(url) { Some(ssh_notice(project, events)?) } else { None };

    let mut refusals = Vec::new();
    for pushed in &trees {
        for update in &pushed.updates {
            let target = target_of(project, pushed, update)?;
            let conclusion = check_update(project, &target, remote, url, update)?;
            match conclusion.exit_code {
                0 => {}
                1 => {
                    refusals.push(refusal(project, pushed, &target, &conclusion.failed)?);
                    break;
                }
                cancelled => return Ok(cancelled),
            }
            // One pass covers every reference to this tree, unless the config reads the branch or the commit.
            if pushed.updates.len() == 1 || !target.config(project)?.is_some_and(|config| config.may_use("git")) {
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
    remote: &str,
    url: &str,
    update: &Update,
) -> Result<Conclusion, Error> {
    let variables = [
        ("PRE_COMMIT_REMOTE_NAME", remote),
        ("PRE_COMMIT_REMOTE_URL", url),
        ("PRE_COMMIT_LOCAL_BRANCH", &update.local_ref),
        ("PRE_COMMIT_REMOTE_BRANCH", &update.remote_ref),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let result = run_gates(project, target, HookKind::PrePush, |checked| checked.variables.extend(variables.clone()));
    if result.is_err() {
        let message = format!("{} could not be checked, so the push is refused", target.describe());
        project.engine.events().notice(Level::Error, message);
    }
    result
}

fn target_of(project: &Project, pushed: &Pushed, update: &Update) -> Result<Target, Error> {
    let repo = project.require_repo("a git hook")?;
    let branch = if update.local_ref == "HEAD" {
        repo.branch()?
    } else {
        update.local_ref.strip_prefix("refs/heads/").map(str::to_owned)
    };
    // References with the same tree may still point to different commits.
    let own_commit = match &update.local_id {
        Some(id) => repo.resolve(id)?,
        None => None,
    };
    let id = own_commit.unwrap_or_else(|| pushed.commit.clone());
    Ok(Target {
        kind: TargetKind::Commit { id, tree: pushed.tree.clone(), branch },
        bases: pushed.bases.clone(),
        hook: Some(HookKind::PrePush),
        event: None,
    })
}

/// The message for a commit that failed, with the command that reproduces the failure.
fn refusal(project: &Project, pushed: &Pushed, target: &Target, failed: &[String]) -> Result<String, Error> {
    let TargetKind::Commit { id, branch, .. } = &target.kind else { return Ok(String::new()) };
    let short_id = &id[..12];
    let subject = project.require_repo("a git hook")?.subject(id);
    let config = target.require_config(project)?;
    let references: Vec<&str> = pushed.updates.iter().map(|update| update.remote_ref.as_str()).collect();

    let mut command = "xtask".to_owned();
    let folder = folder_of(project)?;
    if folder != "." {
        command += &format!(" -C {}", quote(&folder));
    }
    let revision = match branch {
        Some(branch) if config.may_use("git") => branch,
        _ => short_id,
    };
    command += &format!(" gate {} --rev {}", quoted_gates(&config.hook_gates(HookKind::PrePush)), quote(revision));
    if let [base] = pushed.bases.as_slice() {
        command += &format!(" --since {}", &base[..12]);
    }
    if config.may_use("event") {
        command += " --event pre-push";
    }
    Ok(format!(
        "push refused: {short_id} \"{subject}\" ({}) failed {}\nto reproduce: {command}",
        references.join(", "),
        failed.join(", ")
    ))
}

/// Warns once about the idle connection, unless the returned sender is dropped first.
fn ssh_notice(project: &Project, events: &Events) -> std::io::Result<mpsc::Sender<()>> {
    let after = project.env.text("GATES_SSH_NOTICE_AFTER").and_then(config::parse_duration).unwrap_or(SSH_NOTICE_AFTER);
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
