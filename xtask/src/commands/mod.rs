//! One module for each command. Each returns the exit code.

mod cache;
mod cleanup;
mod doctor;
mod gate;
mod hook;
mod logs;
mod plan;
mod setup;

use crate::cli::{Cli, Command};
use crate::error::Error;

pub fn dispatch(Cli { global, command }: &Cli) -> Result<u8, Error> {
    match command {
        Command::Gate(args) => gate::run(global, args),
        Command::Plan(args) => plan::run(global, args),
        Command::Hook(command) => hook::run(global, command),
        Command::Doctor => doctor::run(global),
        Command::Setup => setup::run(global),
        Command::Cache(command) => cache::run(global, command),
        Command::Logs { gate } => logs::run(global, gate.as_deref()),
        Command::Cleanup { all } => cleanup::run(global, *all),
    }
}
