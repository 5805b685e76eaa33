//! `xtask cleanup`. It reads journals and never the config, which may be broken or gone.

use gates_engine::RecoveryScope;

use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::{exit_code, report};

pub fn run(global: &Global, project: &Project, all: bool) -> Result<u8, Error> {
    let engine = project.engine;
    let scope = if all {
        RecoveryScope::All
    } else {
        RecoveryScope::Checkout(&project.root)
    };

    report::with_events(global, None, engine, || {
        let recovered = engine.recover(&project.home()?, scope, &project.env)?;
        if recovered.failed {
            return Ok(exit_code::FAILED);
        }

        if recovered.runs == 0 {
            engine.events().info("no cleanup is pending");
        }
        Ok(exit_code::PASSED)
    })
}
