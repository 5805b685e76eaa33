//! `xtask run NAME...`, and `xtask NAME` for short.

use std::ffi::OsString;

use clap::CommandFactory;
use gates_config::{FILE, syntax};

use super::run_or_watch;
use crate::cli::{Cli, Global, RunArgs};
use crate::error::Error;
use crate::project::Project;
use crate::report;

#[derive(Debug, thiserror::Error)]
enum UnknownName {
    #[error("`{name}` is no command, task or gate; {hint}")]
    WithConfig { name: String, hint: Hint },
    #[error("`{name}` is no command, and there is no {FILE} here to name a gate; {hint}")]
    WithoutConfig { name: String, hint: Hint },
}

#[derive(Debug, thiserror::Error)]
enum Hint {
    #[error("did you mean `{0}`?")]
    Nearest(String),
    #[error("`xtask --help` shows the commands, and `xtask list` the rest")]
    List,
    #[error("`xtask --help` shows the commands, and `xtask init` writes a first config")]
    Init,
}

pub fn run(global: &Global, project: &Project, args: &RunArgs) -> Result<u8, Error> {
    if args.is_short {
        require_gate(project, &args.names[0])?;
    }

    run_or_watch(global, project, &args.to_gate_args())
}

/// Answers `xtask NAME` with words that `run` does not take. A wrong name is the first mistake,
/// since the words may be right for the command that was meant.
pub fn refuse(project: &Project, words: &[OsString]) -> Result<u8, Error> {
    require_gate(project, &words[0].to_string_lossy())?;
    Ok(report::from_clap(&Cli::objection_to_run(words)))
}

fn require_gate(project: &Project, name: &str) -> Result<(), Error> {
    if !project.has_config() {
        return Err(Error::usage(UnknownName::WithoutConfig {
            name: name.to_owned(),
            hint: nearest(name, Vec::new()).unwrap_or(Hint::Init),
        }));
    }

    let config = project.config()?;
    if config.names().any(|gate| gate == name) {
        return Ok(());
    }

    Err(Error::usage(UnknownName::WithConfig {
        name: name.to_owned(),
        hint: nearest(name, config.names().collect()).unwrap_or(Hint::List),
    }))
}

/// The task, gate or command that `wrong` is most likely a misspelling of.
fn nearest(wrong: &str, gates: Vec<&str>) -> Option<Hint> {
    let xtask = Cli::command();
    let commands = xtask.get_subcommands().map(clap::Command::get_name);

    let name = syntax::closest(wrong, commands.chain(["help"]).chain(gates))?;
    Some(Hint::Nearest(name.to_owned()))
}
