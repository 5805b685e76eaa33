//! `xtask cleanup`. It reads journals and never the config, which may be broken or gone.

use gates_engine::RecoveryScope;

use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, project: &Project, all: bool) -> Result<u8, Error> {
    let scope = if all {
        RecoveryScope::All
    } else {
        RecoveryScope::Checkout(&project.root)
    };
    report::with_events(global, None, project.engine, || {
        let recovered = project
            .engine
            .recover(&project.home()?, scope, &project.env)?;
        if recovered.runs == 0 && !recovered.failed {
            project.engine.events().info("no cleanup is pending");
        }

        Ok(u8::from(recovered.failed))
    })
}
