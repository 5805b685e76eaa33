//! `hook install` and `hook uninstall`. Each returns what it has to say.

use std::path::{Path, PathBuf};

use gates::config::HookKind;
use gates::host::files;
use hooks::install::{HookFile, Launch};

use super::{folder_of, quoted_gates};
use crate::error::Error;
use crate::project::Project;

pub fn install(project: &Project) -> Result<Vec<String>, Error> {
    let (repo, config, folder) = (project.require_repo("a git hook")?, project.config()?, folder_of(project)?);
    let built_here = std::env::var_os("CARGO_MANIFEST_DIR")
        .and_then(|dir| files::canonical(dir.as_ref()).ok())
        .is_some_and(|dir| dir.starts_with(&repo.top));
    let launch = Launch {
        folder,
        binary: std::env::current_exe()?,
        cargo: project.env.get("CARGO").filter(|_| built_here).map(cargo_for_hooks),
    };
    let mut messages = Vec::new();
    for kind in HookKind::ALL {
        let (hook, gates) = (HookFile::of(repo, kind)?, config.hook_gates(kind));
        if !hook.path.starts_with(&repo.top) && !hook.path.starts_with(&repo.common_dir) && !gates.is_empty() {
            // A relative path would lead nowhere in a linked worktree.
            let own = gates::syntax::quote(&files::slashed(&repo.common_dir.join("hooks")));
            let shared = files::slashed(hook.path.parent().unwrap_or(&hook.path));
            return Err(Error::Host(format!(
                "core.hooksPath is {shared}, which other repositories may share; run `git config core.hooksPath {own}` first"
            )));
        }
        if gates.is_empty() {
            messages.extend(
                hook.uninstall(&launch.folder)?
                    .then(|| format!("{}: removed, since [hooks] names no gate for it", kind.name())),
            );
            continue;
        }
        let name = files::shown(&hook.path, &repo.top);
        if repo.index()?.iter().any(|entry| entry.path == name.as_bytes()) {
            return Err(Error::Host(format!(
                "git tracks {name}, so it is left as it is; add this line to it: xtask hook run {} -- \"$@\"",
                kind.name()
            )));
        }
        hook.install(&launch)?;
        let on = match kind {
            HookKind::PrePush => "each pushed commit",
            HookKind::PreCommit => "what is staged",
            HookKind::CommitMsg => "the message",
        };
        let earlier = if hook.kept().exists() {
            format!(", then your earlier hook ({})", files::shown(&hook.kept(), &repo.top))
        } else {
            String::new()
        };
        messages.push(format!("{}: runs `xtask gate {}` on {on}{earlier}", kind.name(), quoted_gates(&gates)));
    }
    Ok(messages)
}

/// `CARGO` names one toolchain's own cargo. Rustup's, where there is one, outlives an update.
fn cargo_for_hooks(own: &std::ffi::OsStr) -> PathBuf {
    gates::host::env::Env::inherited().which("cargo", Path::new(".")).unwrap_or_else(|| own.into())
}

pub fn uninstall(project: &Project) -> Result<Vec<String>, Error> {
    let mut messages = Vec::new();
    for kind in HookKind::ALL {
        let hook = HookFile::of(project.require_repo("a git hook")?, kind)?;
        let had_earlier = hook.kept().exists();
        if hook.uninstall(&folder_of(project)?)? {
            messages.push(format!(
                "{}: removed{}",
                kind.name(),
                if had_earlier && !hook.kept().exists() { ", and your earlier hook is back" } else { "" }
            ));
        }
    }
    Ok(if messages.is_empty() { vec!["no hook of xtask's is installed".to_owned()] } else { messages })
}
