//! `xtask gate`.

use gates::plan::Plan;
use gates::run::{self, Hold, Options, RecoveryScope};
use gates::step::Events;

use crate::cli::{GateArgs, Global};
use crate::error::Error;
use crate::project::Project;
use crate::report;

pub fn run(global: &Global, args: &GateArgs) -> Result<u8, Error> {
    let project = Project::locate(global)?;
    report::with_events(global, args.format, |events| gate(&project, args, events))
}

fn gate(project: &Project, args: &GateArgs, events: &Events) -> Result<u8, Error> {
    let selection = args.select.selection();
    let home = project.home()?;
    // Before any wait, so that a mistake is reported at once.
    let plan = project.plan(&selection)?;
    events.add_secrets(plan.scope.secret_bytes());
    let hold = Hold::take(&home, &project.root, &project.root, &project.env, events)?;
    if !hold.is_nested() {
        let recovered = run::recover(&home, RecoveryScope::Held(&project.root), &project.env, events)?;
        if let Some(signal) = recovered.cancelled {
            return Ok(128 + signal);
        }
    }
    let plan = if hold.waited { project.plan(&selection)? } else { plan };
    require_secrets(&plan)?;
    Ok(run::run(&plan, &hold, Options { keep_going: args.keep_going, most_at_once: selection.jobs }, events)?)
}

fn require_secrets(plan: &Plan) -> Result<(), Error> {
    let missing: Vec<String> = (plan.missing_secrets().into_iter())
        .map(|(name, job)| {
            format!(
                "{} needs the secret {name}; set that variable, or guard its use with when = \"secrets.{name}\"",
                job.label
            )
        })
        .collect();
    if missing.is_empty() { Ok(()) } else { Err(Error::Host(missing.join("\n"))) }
}
