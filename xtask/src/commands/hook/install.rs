//! `hook install` and `hook uninstall`. Each returns the lines to print.

use std::path::{Path, PathBuf};

use gates_config::HookKind;
use gates_config::syntax::quote;
use gates_host::env::Env;
use gates_host::files;
use gates_host::git::Repo;
use hooks::install::{HookFile, Launch, Uninstalled};
use hooks::pre_commit::{CONFIG_FILE, ConfigFile};

use super::{Duties, folder_of, quoted_gates};
use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;
use crate::target::Target;

pub fn install(global: &Global, project: &Project) -> Result<Vec<String>, Error> {
    let repo = project.require_repo("a git hook")?;
    let hooks_file = ConfigFile::of_project(&project.root);
    let config = if project.has_config() || hooks_file.is_none() {
        Some(project.config()?)
    } else {
        None
    };

    let launch = Launch {
        folder: folder_of(project)?,
        binary: std::env::current_exe()?,
        cargo: cargo_for_hooks(project, repo),
    };
    let mut messages = Vec::new();
    if let Some(Err(problem)) = &hooks_file {
        messages.push(format!("{problem}; correct that, and install again"));
    }

    let runs_the_top_file =
        matches!(&hooks_file, Some(Ok(file)) if file.path.parent() == Some(&repo.top));
    for hook in HookFile::all(repo)? {
        let name = hook.kind.name();
        let is_off = config
            .as_ref()
            .is_some_and(|config| config.turns_off(hook.kind));
        if runs_the_top_file && !is_off && hook.runs_pre_commit_itself() {
            require_own_hooks_folder(repo, &hook)?;
            require_untracked(repo, &hook)?;
            hook.replace_pre_commit()?;
        }

        let duties = Duties::of(
            project,
            &Target::working_tree(),
            config.as_deref(),
            hook.kind,
        )?;
        if !duties.is_empty() {
            require_own_hooks_folder(repo, &hook)?;
            require_untracked(repo, &hook)?;
            hook.install(&launch)?;
            messages.push(format!("{name}: {}", describe(repo, &hook, &duties)));
            if !duties.lints
                && config
                    .as_ref()
                    .is_some_and(|config| !config.any_has_steps(&duties.gates))
            {
                let problem =
                    format!("the {name} hook checks nothing, since its gates have no steps");
                report::warning(
                    global,
                    &format!("{problem}; name others in [hooks], as in {name} = [\"build\"]"),
                );
            }
        } else if hook.uninstall(&launch.folder)? != Uninstalled::NotThere {
            messages.push(format!(
                "{name}: removed, since [hooks] names no gate for it"
            ));
        } else if hook.kind == HookKind::PreCommit && hooks_file.is_some() && !is_off {
            let key = "`default_install_hook_types: [pre-commit]`";
            messages
                .push(format!("{name}: none; to check commits, name a gate in [hooks], or add {key} to {CONFIG_FILE}"));
        }
    }
    Ok(messages)
}

fn describe(repo: &Repo, hook: &HookFile, duties: &Duties) -> String {
    let mut work = Vec::new();
    if !duties.gates.is_empty() {
        work.push(format!("`xtask gate {}`", quoted_gates(&duties.gates)));
    }
    if duties.lints {
        work.push(format!("the hooks of {CONFIG_FILE}"));
    }

    let checked = match hook.kind {
        HookKind::PrePush => "on each pushed commit",
        kind if kind.checks_the_index() => "on what is staged",
        kind if kind.checks_the_message() => "on the message",
        _ => "in the working tree",
    };

    let mut text = format!("runs {} {checked}", work.join(" and "));
    if hook.has_replaced_pre_commit() {
        text += ", in place of pre-commit's own hook";
    }

    if hook.kept().exists() {
        text += &format!(
            ", then your earlier hook ({})",
            files::shown(&hook.kept(), &repo.top)
        );
    }
    text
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
    let name = gates_host::RelPath::of(&hook.path, &repo.top);
    if repo.index()?.iter().any(|entry| entry.path == name) {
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
    if !files::canonical(manifest_dir.as_ref())
        .ok()?
        .starts_with(&repo.top)
    {
        return None;
    }

    let toolchain_cargo = project.env.get("CARGO")?;

    // That one goes away with its toolchain. Rustup's proxy on PATH survives an update.
    Some(
        Env::inherited()
            .which("cargo", Path::new("."))
            .unwrap_or_else(|| toolchain_cargo.into()),
    )
}

pub fn uninstall(project: &Project) -> Result<Vec<String>, Error> {
    let repo = project.require_repo("a git hook")?;
    let folder = folder_of(project)?;
    let mut messages = Vec::new();
    for hook in HookFile::all(repo)? {
        let outcome = match hook.uninstall(&folder)? {
            Uninstalled::NotThere => continue,
            Uninstalled::Removed => "removed",
            Uninstalled::Restored => "removed, and your earlier hook is back",
            Uninstalled::Edited => {
                "no longer calls xtask; the file stays, since you have added to it"
            }
        };
        messages.push(format!("{}: {outcome}", hook.kind.name()));
    }

    if messages.is_empty() {
        messages.push("no hook of xtask's is installed".to_owned());
    }
    Ok(messages)
}
