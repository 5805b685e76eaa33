//! `xtask hook`: installing git hooks, and what they call.

mod duties;
mod install;
mod push;
mod run;

use gates_config::HookKind;
use gates_config::syntax::quote;
use gates_host::files;

pub use self::duties::Duties;
use self::install::{install, uninstall};
use crate::cli::{Global, HookCommand};
use crate::error::Error;
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, mut project: Project, command: &HookCommand) -> Result<u8, Error> {
    match command {
        HookCommand::Install => report::lines(global, &install(global, &project.or_repository())?),
        HookCommand::Uninstall => report::lines(global, &uninstall(&project.or_repository())?),
        HookCommand::Run {
            name,
            arguments,
            project: folder,
        } => {
            if let Some(folder) = folder {
                let start = files::canonical(global.start_dir())?;
                project = Project::at(files::normalize(&start.join(folder)), project.engine);
            }

            let kind = HookKind::from_name(name)
                .ok_or_else(|| Error::Usage(format!("git has no hook {name}")))?;
            return report::with_events(global, None, project.engine, || match kind {
                HookKind::PrePush => push::check(&project, arguments),
                _ => run::in_checkout(project, kind, arguments),
            });
        }
    }
    Ok(0)
}

/// The project's folder, from the top of the repository.
fn folder_of(project: &Project) -> Result<String, Error> {
    Ok(files::shown(
        &project.root,
        &project.require_repo("a git hook")?.top,
    ))
}

fn quoted_gates(gates: &[String]) -> String {
    gates
        .iter()
        .map(|gate| quote(gate))
        .collect::<Vec<_>>()
        .join(" ")
}
