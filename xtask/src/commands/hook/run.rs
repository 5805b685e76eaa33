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
    adjust: impl FnOnce(&mut Checked),
) -> Result<Conclusion, Error> {
    let missing = matches!(target.kind, TargetKind::WorkingTree) && !project.config_file.exists();
    let Some(config) = (if missing { None } else { target.config(project)? }) else {
        project.engine.events().info(format!(
            "{} has no {}, so there is nothing to check",
            target.describe(),
            config::FILE
        ));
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
    let message_file = match (kind, arguments.first()) {
        (HookKind::CommitMsg, Some(file)) => {
            Some(files::canonical(&project.require_repo("a git hook")?.top.join(file))?)
        }
        (HookKind::CommitMsg, None) => {
            return Err(Error::Usage("commit-msg takes the message's file, as git passes it".to_owned()));
        }
        _ => None,
    };
    message_file.iter().for_each(|file| project.env.set("GATES_COMMIT_MSG_FILE", files::slashed(file)));
    let target = Target {
        kind: if message_file.is_some() { TargetKind::WorkingTree } else { TargetKind::Staged },
        bases: Vec::new(),
        hook: Some(kind),
        event: None,
    };
    Ok(run_gates(&project, &target, kind, |checked| checked.message_file = message_file)?.exit_code)
}

pub fn pre_push(project: &Project, arguments: &[String]) -> Result<u8, Error> {
    let events = project.engine.events();
    let [remote, url] = arguments else {
        return Err(Error::Usage("pre-push takes the remote's name and address, and git's lines on standard input; to check a commit, run `xtask gate --rev HEAD`".to_owned()));
    };
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    let all = push::trees_to_check(
        project.require_repo("a git hook")?,
        remote,
        push::parse(&input).map_err(Error::Usage)?,
        |reason| events.info(reason),
    )?;
    let _notice = push::is_ssh(url).then(|| ssh_notice(project, events)).transpose()?;
    let mut refusals = Vec::new();
    for pushed in &all {
        for update in &pushed.updates {
            let target = target_of(project, pushed, update)?;
            let variables = [
                ("REMOTE_NAME", remote),
                ("REMOTE_URL", url),
                ("LOCAL_BRANCH", &update.local_ref),
                ("REMOTE_BRANCH", &update.remote_ref),
            ];
            let variables = variables.map(|(name, value)| (format!("PRE_COMMIT_{name}"), value.clone()));
            let conclusion =
                run_gates(project, &target, HookKind::PrePush, |checked| checked.variables.extend(variables))
                    .inspect_err(|_| {
                        events.notice(
                            Level::Error,
                            format!("{} could not be checked, so the push is refused", target.describe()),
                        )
                    })?;
            match conclusion.exit_code {
                0 => {}
                1 => refusals.push(refusal(project, pushed, &target, &conclusion.failed)?),
                cancelled => return Ok(cancelled),
            }
            // One tree has one verdict, unless the config asks which branch or commit it is.
            if conclusion.exit_code != 0
                || pushed.updates.len() == 1
                || !target.config(project)?.is_some_and(|config| config.may_use("git"))
            {
                break;
            }
        }
    }
    refusals.iter().for_each(|refusal| events.notice(Level::Error, refusal));
    Ok(u8::from(!refusals.is_empty()))
}

fn target_of(project: &Project, pushed: &Pushed, update: &Update) -> Result<Target, Error> {
    let repo = project.require_repo("a git hook")?;
    let branch = if update.local_ref == "HEAD" {
        repo.branch()?
    } else {
        update.local_ref.strip_prefix("refs/heads/").map(str::to_owned)
    };
    let id = update
        .local_id
        .as_deref()
        .map(|id| repo.resolve(id))
        .transpose()?
        .flatten()
        .unwrap_or_else(|| pushed.commit.clone());
    Ok(Target {
        kind: TargetKind::Commit { id, tree: pushed.tree.clone(), branch },
        bases: pushed.bases.clone(),
        hook: Some(HookKind::PrePush),
        event: None,
    })
}

fn refusal(project: &Project, pushed: &Pushed, target: &Target, failed: &[String]) -> Result<String, Error> {
    let TargetKind::Commit { id, branch, .. } = &target.kind else { return Ok(String::new()) };
    let (short, title, config) =
        (&id[..12], project.require_repo("a git hook")?.subject(id), target.require_config(project)?);
    let names = pushed.updates.iter().map(|update| update.remote_ref.as_str()).collect::<Vec<_>>().join(", ");
    let folder = Some(folder_of(project)?)
        .filter(|folder| folder != ".")
        .map(|folder| format!(" -C {}", quote(&folder)))
        .unwrap_or_default();
    let revision = quote(branch.as_deref().filter(|_| config.may_use("git")).unwrap_or(short));
    let since = if let [base] = pushed.bases.as_slice() { format!(" --since {}", &base[..12]) } else { String::new() };
    let event = if config.may_use("event") { " --event pre-push" } else { "" };
    let gates = quoted_gates(&config.hook_gates(HookKind::PrePush));
    Ok(format!(
        "push refused: {short} \"{title}\" ({names}) failed {}\nto reproduce: xtask{folder} gate {gates} --rev {revision}{since}{event}",
        failed.join(", ")
    ))
}

/// Says its piece once, unless the returned sender is dropped first.
fn ssh_notice(project: &Project, events: &Events) -> std::io::Result<mpsc::Sender<()>> {
    let after = project.env.text("GATES_SSH_NOTICE_AFTER").and_then(config::parse_duration).unwrap_or(SSH_NOTICE_AFTER);
    let ((sender, receiver), events) = (mpsc::channel(), events.clone());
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
