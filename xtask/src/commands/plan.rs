//! `xtask plan`. It writes nothing.

use crate::cli::{Global, PlanArgs};
use crate::error::Error;
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, args: &PlanArgs) -> Result<u8, Error> {
    let plan = Project::locate(global)?.plan(&args.select.selection())?;
    report::plan::print(global, &plan, args.format);
    Ok(0)
}
