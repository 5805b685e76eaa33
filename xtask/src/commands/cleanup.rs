//! `xtask cleanup`. It reads journals and never the config, which may be broken or gone.

use gates::run::{self, RecoveryScope};

use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, all: bool) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    let scope = if all { RecoveryScope::All } else { RecoveryScope::Checkout(&project.root) };
    report::with_events(global, None, |events| {
        let recovered = run::recover(&project.home()?, scope, &project.env, events)?;
        if recovered.runs == 0 && !recovered.failed {
            events.info("no cleanup is owed");
        }
        Ok(recovered.cancelled.map_or(u8::from(recovered.failed), |signal| 128 + signal))
    })
}
