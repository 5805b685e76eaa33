//! `xtask hook`: installing git hooks, and what they call.

mod install;
mod run;

use gates::config::HookKind;
use gates::host::files;
use gates::syntax::quote;

use self::install::{install, uninstall};
use self::run::{before_commit, pre_push};
use crate::cli::{Global, HookCommand};
use crate::error::Error;
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, mut project: Project, command: &HookCommand) -> Result<u8, Error> {
    match command {
        HookCommand::Install => report::lines(global, &install(&project)?),
        HookCommand::Uninstall => report::lines(global, &uninstall(&project)?),
        HookCommand::Run { name, arguments, project: folder } => {
            if let Some(folder) = folder {
                let start = files::canonical(global.dir.as_deref().unwrap_or(".".as_ref()))?;
                project = Project::at(files::normalize(&start.join(folder)), project.engine);
            }
            let kind = HookKind::ALL.into_iter().find(|kind| kind.name() == name).unwrap_or(HookKind::PrePush);
            return report::with_events(global, None, project.engine, || match kind {
                HookKind::PrePush => pre_push(&project, arguments),
                HookKind::PreCommit | HookKind::CommitMsg => before_commit(project, kind, arguments),
            });
        }
    }
    Ok(0)
}

/// The project's folder, from the top of the repository.
fn folder_of(project: &Project) -> Result<String, Error> {
    Ok(files::shown(&project.root, &project.require_repo("a git hook")?.top))
}

fn quoted_gates(gates: &[String]) -> String {
    gates.iter().map(|gate| quote(gate)).collect::<Vec<_>>().join(" ")
}
