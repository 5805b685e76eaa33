//! Cloning the repositories of hooks into `GATES_HOME`.

use std::path::Path;

use gates_exec::step::{Context, Failure};
use gates_host::process::Command;
use gates_host::store::InstallDir;
use gates_host::{files, hash};
use tracing::debug;

#[derive(Debug, thiserror::Error)]
#[error("{url} has no tag, branch or commit `{rev}`; correct its `rev`")]
struct NoSuchRevision {
    url: String,
    rev: String,
}

/// Clones a `repo` at a revision, unless that was done before. `repo` may be a folder relative to
/// `base`.
pub(crate) fn fetch(
    context: &Context,
    base: &Path,
    repo: &str,
    rev: &str,
) -> Result<InstallDir, Failure> {
    let url = absolute_url(base, repo);
    let key = hash::of_texts([url.as_str(), rev]);
    let folder = context.home.hooks().join(format!("repo-{}", &key[..16]));

    // An address may hold credentials, so the log names only the folder.
    debug!(
        "the hook's repository at {rev} is kept in {}",
        folder.display()
    );
    context.install_once(&folder, &Path::is_dir, |folder| {
        clone_into(context, folder, &url, rev)
    })
}

/// Makes a relative folder absolute, since git runs in another folder than `base`.
fn absolute_url(base: &Path, url: &str) -> String {
    let local = base.join(url);
    if local.is_dir() {
        files::slashed(&files::normalize(&local))
    } else {
        url.to_owned()
    }
}

fn clone_into(context: &Context, folder: &Path, url: &str, rev: &str) -> Result<(), Failure> {
    let shown = context.shown_url(url);
    context.say(&format!("fetching {shown} at {rev}"));
    files::create_dir_all(folder)?;

    let git = Git::in_folder(context, folder)?;
    git.run(&["init", "--quiet", "--template="])?;
    git.run(&["remote", "add", "--", "origin", url])?;

    // A shallow fetch fails for a short commit id, and on servers that refuse to fetch by id.
    if git.succeeds(&["fetch", "--quiet", "--depth=1", "--", "origin", rev])? {
        git.run(&["checkout", "--quiet", "FETCH_HEAD"])?;
    } else {
        debug!("fetching the whole history, since a shallow fetch of {rev} failed");
        git.run(&["fetch", "--quiet", "--tags", "origin"])?;

        let commit = format!("{rev}^{{commit}}");
        if !git.succeeds(&["rev-parse", "--verify", "--end-of-options", &commit])? {
            return Err(Failure::error(NoSuchRevision {
                url: shown,
                rev: rev.to_owned(),
            }));
        }
        git.run(&["checkout", "--quiet", "--detach", rev])?;
    }

    git.run(&["submodule", "update", "--quiet", "--init", "--recursive"])
}

/// The git program in one folder. It converts no line ends, runs no git hook and asks for nothing.
struct Git<'a> {
    context: &'a Context<'a>,
    command: Command,
}

impl<'a> Git<'a> {
    fn in_folder(context: &'a Context<'a>, folder: &Path) -> Result<Git<'a>, Failure> {
        let mut command = context
            .command("git")?
            .args(["-c", "core.autocrlf=false", "-c", "core.hooksPath=no-hooks"])
            .env("GIT_TERMINAL_PROMPT", "0");
        command.dir = folder.to_owned();

        Ok(Git { context, command })
    }

    /// Runs a command that must succeed. Its output is shown if it fails.
    fn run(&self, args: &[&str]) -> Result<(), Failure> {
        self.context.run_quietly(&self.command.clone().args(args))
    }

    /// Runs a command that may fail. Its output is dropped.
    fn succeeds(&self, args: &[&str]) -> Result<bool, Failure> {
        let (exit, _) = self.context.collect(&self.command.clone().args(args))?;
        Ok(exit.success())
    }
}
