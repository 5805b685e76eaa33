//! One module for each command. Each returns the exit code.

mod cache;
mod ci;
mod cleanup;
mod doctor;
mod gate;
mod hook;
mod init;
mod logs;
mod plan;
mod setup;

use crate::cli::{Cli, Command};
use crate::error::Error;
use crate::report;

pub fn dispatch(Cli { global, command }: &Cli) -> Result<u8, Error> {
    match command {
        Command::Gate(args) => gate::run(global, args),
        Command::Plan(args) => plan::run(global, args),
        Command::Hook(command) => hook::run(global, command),
        Command::Doctor => doctor::run(global),
        Command::Setup => setup::run(global),
        Command::Cache(command) => cache::run(global, command),
        Command::Init { pin } => init::run(global, pin.as_deref()),
        Command::Ci { .. } => ci::run(global),
        Command::Schema => Ok(report::text(global, &gates::config::schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut <Cli as clap::CommandFactory>::command(), "xtask", &mut script);
            Ok(report::text(global, &String::from_utf8_lossy(&script)))
        }
        Command::Logs { gate } => logs::run(global, gate.as_deref()),
        Command::Cleanup { all } => cleanup::run(global, *all),
    }
}
