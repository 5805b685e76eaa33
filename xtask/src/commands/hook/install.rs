//! `hook install` and `hook uninstall`. Each returns the lines to print.

use std::io;
use std::path::{Path, PathBuf};

use gates_config::{Config, HookKind};
use gates_host::files::{At, AtomicFile};
use gates_host::git::Repo;
use gates_host::{RelPath, files};
use hooks::install::{HookFile, Launch, Uninstalled};
use hooks::pre_commit::{CONFIG_FILE, ConfigFile};

use super::{HookError, HookWork, folder_of, quoted_gates, require_committable_config};
use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::target::Target;
use crate::{installation, report};

/// In the repository's git folder.
const FOLDER_OF_COPY: &str = "xtask-bin";

pub fn install(global: &Global, project: &Project) -> Result<Vec<String>, Error> {
    let repo = project.require_repo("a git hook")?;
    let hooks_file = ConfigFile::for_project(&project.root);

    // With neither file, reading the config gives the error that names `xtask init`.
    let config = if project.has_config() || hooks_file.is_none() {
        Some(project.config()?)
    } else {
        None
    };
    let config = config.as_deref();
    if config.is_some() {
        require_committable_config(project, repo).map_err(HookError::Unguarded)?;
    }

    let launch = Launch {
        folder: folder_of(project)?,
        binary: lasting_binary(repo)?,
        cargo: cargo_for_hooks(project, repo),
    };

    let mut messages = Vec::new();
    let mut runs_the_top_file = false;
    match &hooks_file {
        Some(Ok(file)) => runs_the_top_file = file.path.parent() == Some(&repo.top),
        Some(Err(problem)) => messages.push(format!("{problem}; correct that, and install again")),
        None => {}
    }

    for hook in HookFile::all(repo)? {
        let name = hook.kind.name();
        let is_off = config.is_some_and(|config| config.turns_off(hook.kind));

        if runs_the_top_file && !is_off && hook.runs_pre_commit_itself() {
            require_writable(repo, &hook)?;
            hook.replace_pre_commit()?;
        }

        let work = HookWork::of(project, &Target::working_tree(), config, hook.kind)?;
        if !work.is_empty() {
            require_writable(repo, &hook)?;
            hook.install(&launch)?;
            messages.push(format!("{name}: {}", describe(repo, &hook, &work)));
            warn_if_without_steps(global, config, name, &work);
        } else if hook.uninstall(&launch.folder)? != Uninstalled::NotThere {
            messages.push(format!(
                "{name}: removed, since [hooks] names no gate for it"
            ));
        } else if hook.kind == HookKind::PreCommit && hooks_file.is_some() && !is_off {
            messages.push(format!(
                "{name}: none; to check commits, name a gate in [hooks], or add \
                 `default_install_hook_types: [pre-commit]` to {CONFIG_FILE}"
            ));
        }
    }
    Ok(messages)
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

    if HookFile::all(repo)?.iter().all(|hook| !hook.has_projects()) {
        files::remove_if_possible(&repo.common_dir.join(FOLDER_OF_COPY));
    }

    if messages.is_empty() {
        messages.push("no hook of xtask's is installed".to_owned());
    }
    Ok(messages)
}

/// This binary, or a copy of it if it lies where it may be removed at any time.
fn lasting_binary(repo: &Repo) -> io::Result<PathBuf> {
    let binary = std::env::current_exe()?;
    if !installation::is_in_a_cache(&binary) {
        return Ok(binary);
    }

    let name = format!("xtask{}", std::env::consts::EXE_SUFFIX);
    let copy = repo.common_dir.join(FOLDER_OF_COPY).join(name);

    let mut source = std::fs::File::open(&binary).at("read", &binary)?;
    let out = AtomicFile::create(&copy)?;
    io::copy(&mut source, &mut out.file()).at("write", &copy)?;
    files::set_mode(out.file(), 0o755).at("write", &copy)?;
    out.commit()?;
    Ok(copy)
}

fn warn_if_without_steps(global: &Global, config: Option<&Config>, name: &str, work: &HookWork) {
    if work.lints || config.is_none_or(|config| config.any_has_steps(&work.gates)) {
        return;
    }

    let message = format!(
        "the {name} hook checks nothing, since its gates have no steps; name others in [hooks], \
         as in {name} = [\"build\"]"
    );
    report::warning(global, &message);
}

fn describe(repo: &Repo, hook: &HookFile, work: &HookWork) -> String {
    let mut parts = Vec::new();
    if !work.gates.is_empty() {
        parts.push(format!("`xtask gate {}`", quoted_gates(&work.gates)));
    }
    if work.lints {
        parts.push(format!("the hooks of {CONFIG_FILE}"));
    }

    let checked = match hook.kind {
        HookKind::PrePush => "on each pushed commit",
        kind if kind.checks_the_index() => "on what is staged",
        kind if kind.checks_the_message() => "on the message",
        _ => "in the working tree",
    };

    let mut text = format!("runs {} {checked}", parts.join(" and "));
    if hook.has_replaced_pre_commit() {
        text += ", in place of pre-commit's own hook";
    }
    if hook.kept().exists() {
        let kept = files::shown(&hook.kept(), &repo.top);
        text += &format!(", then your earlier hook ({kept})");
    }
    text
}

/// xtask writes no hook that other repositories use, and none that git tracks.
fn require_writable(repo: &Repo, hook: &HookFile) -> Result<(), Error> {
    if !hook.path.starts_with(&repo.top) && !hook.path.starts_with(&repo.common_dir) {
        // The advice has an absolute path, since a relative one is wrong in a linked worktree.
        let own = repo.common_dir.join("hooks");
        let shared = hook.path.parent().unwrap_or(&hook.path).to_owned();
        return Err(HookError::SharedHooksFolder { shared, own }.into());
    }

    let path = RelPath::of(&hook.path, &repo.top);
    if repo.index()?.iter().any(|entry| entry.path == path) {
        let hook = hook.kind.name();
        return Err(HookError::TrackedHook { path, hook }.into());
    }
    Ok(())
}

/// The cargo with which a hook rebuilds this binary. `None` unless cargo has built it from this
/// repository.
fn cargo_for_hooks(project: &Project, repo: &Repo) -> Option<PathBuf> {
    let manifest_dir = std::env::var_os("CARGO_MANIFEST_DIR")?;
    let manifest_dir = files::canonical(manifest_dir.as_ref()).ok()?;
    if !manifest_dir.starts_with(&repo.top) {
        return None;
    }

    // A toolchain's own cargo goes away with it, and rustup's proxy on PATH survives an update.
    let of_toolchain = project.env.get("CARGO")?;
    let on_path = project.env.which("cargo", Path::new("."));
    Some(on_path.unwrap_or_else(|| of_toolchain.into()))
}
