//! `hook install` and `hook uninstall`. Each returns the lines to print.

use std::path::{Path, PathBuf};

use gates::config::HookKind;
use gates::host::env::Env;
use gates::host::files;
use gates::host::git::Repo;
use gates::syntax::quote;
use hooks::install::{HookFile, Launch};

use super::{folder_of, quoted_gates};
use crate::error::Error;
use crate::project::Project;

pub fn install(project: &Project) -> Result<Vec<String>, Error> {
    let repo = project.require_repo("a git hook")?;
    let config = project.config()?;
    let launch =
        Launch { folder: folder_of(project)?, binary: std::env::current_exe()?, cargo: cargo_for_hooks(project, repo) };
    let mut messages = Vec::new();
    for kind in HookKind::ALL {
        let hook = HookFile::of(repo, kind)?;
        let gates = config.hook_gates(kind);
        if gates.is_empty() {
            if hook.uninstall(&launch.folder)? {
                messages.push(format!("{}: removed, since [hooks] names no gate for it", kind.name()));
            }
            continue;
        }
        require_own_hooks_folder(repo, &hook)?;
        require_untracked(repo, &hook)?;
        hook.install(&launch)?;
        let checked = match kind {
            HookKind::PrePush => "each pushed commit",
            HookKind::PreCommit => "what is staged",
            HookKind::CommitMsg => "the message",
        };
        let mut message = format!("{}: runs `xtask gate {}` on {checked}", kind.name(), quoted_gates(&gates));
        if hook.kept().exists() {
            message += &format!(", then your earlier hook ({})", files::shown(&hook.kept(), &repo.top));
        }
        messages.push(message);
    }
    Ok(messages)
}

fn require_own_hooks_folder(repo: &Repo, hook: &HookFile) -> Result<(), Error> {
    if hook.path.starts_with(&repo.top) || hook.path.starts_with(&repo.common_dir) {
        return Ok(());
    }
    // Absolute, because a relative path does not resolve in a linked worktree.
    let own = quote(&files::slashed(&repo.common_dir.join("hooks")));
    let shared = files::slashed(hook.path.parent().unwrap_or(&hook.path));
    Err(Error::Host(format!(
        "core.hooksPath is {shared}, which other repositories may share; run `git config core.hooksPath {own}` first"
    )))
}

fn require_untracked(repo: &Repo, hook: &HookFile) -> Result<(), Error> {
    let name = files::shown(&hook.path, &repo.top);
    if repo.index()?.iter().any(|entry| entry.path == name.as_bytes()) {
        return Err(Error::Host(format!(
            "git tracks {name}, so it is left as it is; add this line to it: xtask hook run {} -- \"$@\"",
            hook.kind.name()
        )));
    }
    Ok(())
}

/// The cargo with which a hook rebuilds this binary. `None` unless cargo built it from this repository.
fn cargo_for_hooks(project: &Project, repo: &Repo) -> Option<PathBuf> {
    let manifest_dir = std::env::var_os("CARGO_MANIFEST_DIR")?;
    if !files::canonical(manifest_dir.as_ref()).ok()?.starts_with(&repo.top) {
        return None;
    }
    let toolchain_cargo = project.env.get("CARGO")?;
    // That one goes away with its toolchain. Rustup's proxy on PATH survives an update.
    Some(Env::inherited().which("cargo", Path::new(".")).unwrap_or_else(|| toolchain_cargo.into()))
}

pub fn uninstall(project: &Project) -> Result<Vec<String>, Error> {
    let repo = project.require_repo("a git hook")?;
    let folder = folder_of(project)?;
    let mut messages = Vec::new();
    for kind in HookKind::ALL {
        let hook = HookFile::of(repo, kind)?;
        let had_earlier = hook.kept().exists();
        if !hook.uninstall(&folder)? {
            continue;
        }
        let mut message = format!("{}: removed", kind.name());
        if had_earlier && !hook.kept().exists() {
            message += ", and your earlier hook is back";
        }
        messages.push(message);
    }
    if messages.is_empty() {
        messages.push("no hook of xtask's is installed".to_owned());
    }
    Ok(messages)
}
