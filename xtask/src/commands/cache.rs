//! `xtask cache`. It needs no project.

use std::time::Duration;

use gates_host::env::Env;
use gates_host::files;
use gates_host::store::{Home, prune};

use crate::cli::{CacheCommand, Global};
use crate::error::Error;
use crate::{exit_code, report};

pub fn run(global: &Global, command: &CacheCommand) -> Result<u8, Error> {
    let home = Home::locate(&Env::inherited())?;
    let place = files::slashed(home.path());

    match *command {
        CacheCommand::Stats => report::usage(global, &prune::usage(&home), &format!("in {place}"))?,
        CacheCommand::Prune { all, older_than } => {
            let unused_for = if all { Duration::ZERO } else { older_than };
            let removed = prune::prune(&home, unused_for)?;
            report::usage(global, &removed, &format!("removed from {place}"))?;
        }
    }
    Ok(exit_code::PASSED)
}
