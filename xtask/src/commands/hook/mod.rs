//! `xtask hook`: installing git hooks, and what they call.

mod install;
mod push;
mod run;
mod work;

use std::path::{Path, PathBuf};

use gates_config::HookKind;
use gates_config::syntax::quote;
use gates_host::git::Repo;
use gates_host::ignored::Rules;
use gates_host::{RelPath, files};

use self::install::{install, uninstall};
pub use self::work::HookWork;
use crate::cli::{Global, HookCommand};
use crate::error::Error;
use crate::project::Project;
use crate::{exit_code, report};

#[derive(Debug, thiserror::Error)]
enum HookError {
    #[error("git has no hook {0}")]
    UnknownHook(String),
    #[error("{0} takes the message's file, as git passes it")]
    NoMessageFile(&'static str),
    #[error(
        "pre-push takes the remote's name and address, and git's lines on standard input; to \
         check a commit, run `xtask gate --rev HEAD`"
    )]
    NoRemote,
    #[error(
        "core.hooksPath is {}, which other repositories may share; run `git config \
         core.hooksPath {}` first",
        files::slashed(.shared),
        quote(&files::slashed(.own))
    )]
    SharedHooksFolder { shared: PathBuf, own: PathBuf },
    #[error(
        "git tracks {path}, so it is left as it is; add this line to it: xtask hook run {hook} \
         -- \"$@\""
    )]
    TrackedHook { path: RelPath, hook: &'static str },
    #[error("{0}; {FIX_FOR_CONFIG}")]
    Unguarded(UncommittableConfig),
}

pub const FIX_FOR_CONFIG: &str =
    "commit the config, as with `git add -f`; `xtask init` mends .gitignore for the usual one";

#[derive(Debug, thiserror::Error)]
#[error(
    "no commit can hold {0}, which is ignored or outside the repository, so no hook would check one"
)]
pub struct UncommittableConfig(String);

/// A hook reads the config of the commit that it checks, and passes a commit that has none.
pub fn require_committable_config(
    project: &Project,
    repo: &Repo,
) -> Result<(), UncommittableConfig> {
    let rules = Rules::at_top(&repo.top, &project.env, project.engine.owner());

    for path in project.config_files() {
        let file = files::canonical(&path).unwrap_or(path);
        if !rules.can_commit(&file) {
            let name = files::slashed(&files::relative(&file, &project.root));
            return Err(UncommittableConfig(name));
        }
    }
    Ok(())
}

impl From<HookError> for Error {
    fn from(error: HookError) -> Error {
        match error {
            HookError::UnknownHook(_) | HookError::NoMessageFile(_) | HookError::NoRemote => {
                Error::usage(error)
            }
            HookError::SharedHooksFolder { .. }
            | HookError::TrackedHook { .. }
            | HookError::Unguarded(_) => Error::host(error),
        }
    }
}

pub fn run(global: &Global, project: Project, command: &HookCommand) -> Result<u8, Error> {
    let messages = match command {
        HookCommand::Install => install(global, &project.or_repository())?,
        HookCommand::Uninstall => uninstall(&project.or_repository())?,
        HookCommand::Run {
            name,
            arguments,
            project: folder,
        } => {
            return run_hook(global, project, folder.as_deref(), name, arguments);
        }
    };

    report::lines(global, &messages);
    Ok(exit_code::PASSED)
}

fn run_hook(
    global: &Global,
    mut project: Project,
    folder: Option<&Path>,
    name: &str,
    arguments: &[String],
) -> Result<u8, Error> {
    if let Some(folder) = folder {
        let start = files::canonical(global.start_dir())?;
        project = Project::at(files::normalize(&start.join(folder)), project.engine);
    }

    let Some(kind) = HookKind::from_name(name) else {
        return Err(HookError::UnknownHook(name.to_owned()).into());
    };

    project.engine.ask_on_the_terminal();
    report::with_events(global, None, project.engine, || match kind {
        HookKind::PrePush => push::check(&project, arguments),
        _ => run::in_checkout(project, kind, arguments),
    })
}

/// The project's folder, from the top of the repository.
fn folder_of(project: &Project) -> Result<String, Error> {
    let repo = project.require_repo("a git hook")?;
    Ok(files::shown(&project.root, &repo.top))
}

fn quoted_gates(gates: &[String]) -> String {
    let quoted: Vec<String> = gates.iter().map(|gate| quote(gate)).collect();
    quoted.join(" ")
}
