//! `xtask cache`. It needs no project.

use gates_host::env::Env;
use gates_host::files;
use gates_host::store::{Home, prune};

use crate::cli::{CacheCommand, Global};
use crate::error::Error;
use crate::report;

pub fn run(global: &Global, command: &CacheCommand) -> Result<u8, Error> {
    let home = Home::locate(&Env::inherited())?;
    let place = files::slashed(home.path());
    match command {
        CacheCommand::Stats => report::usage(global, &prune::usage(&home), &format!("in {place}"))?,
        CacheCommand::Prune { all, older_than } => {
            let removed = prune::prune(
                &home,
                if *all {
                    Default::default()
                } else {
                    *older_than
                },
            )?;
            report::usage(global, &removed, &format!("removed from {place}"))?;
        }
    }
    Ok(0)
}
