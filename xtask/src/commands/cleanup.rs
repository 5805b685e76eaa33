//! `xtask cleanup`. It reads journals and never the config, which may be broken or gone.

use gates_engine::RecoveryScope;
use gates_exec::events::Event;
use gates_host::files;
use gates_link::{Link, LinkError, LostRun, Message};

use crate::cli::Global;
use crate::error::Error;
use crate::project::Project;
use crate::{exit_code, report};

/// A node that is down or full must not keep the command waiting.
const FOR_SRUN: &str = "--immediate=10";

/// `of` names a machine whose journals this one is to take over.
pub fn run(global: &Global, project: &Project, all: bool, of: Option<&str>) -> Result<u8, Error> {
    let engine = project.engine;
    let origin = (!all).then_some(project.root.as_path());
    let scope = origin.map_or(RecoveryScope::All, RecoveryScope::Checkout);

    report::with_events(global, None, engine, || {
        let home = project.home()?;
        let host = of.map_or_else(gates_host::host_name, str::to_owned);
        let mut recovered = engine.recover_for(&host, &home, scope, &project.env)?;

        for (lost, note) in LostRun::all(&home, origin)? {
            recovered.runs += 1;
            if of == Some(&lost.node) {
                let message = format!("the run that was lost on {} is forgotten", lost.node);
                engine.events().info(message);
            } else if !finish_elsewhere(project, &lost) {
                recovered.failed = true;
                continue;
            }
            files::remove(&note)?;
        }

        if recovered.failed {
            return Ok(exit_code::FAILED);
        }
        if recovered.runs == 0 {
            engine.events().info("no cleanup is pending");
        }
        Ok(exit_code::PASSED)
    })
}

/// Says whether nothing is pending there any more.
fn finish_elsewhere(project: &Project, lost: &LostRun) -> bool {
    let events = project.engine.events();
    let host = &lost.address.name;
    let node = &lost.node;

    match recover_on_node(project, lost) {
        Ok(true) => {
            events.info(format!("no cleanup is pending on {node} any more"));
            true
        }
        Ok(false) => false,
        Err(error) => {
            events.warn(format!(
                "a run on {node}, of the host {host}, may have left cleanup pending, and it cannot be \
                 reached: {error}\ntry again when it is back; `xtask cleanup --of {node}` gives it up"
            ));
            false
        }
    }
}

fn recover_on_node(project: &Project, lost: &LostRun) -> Result<bool, LinkError> {
    let events = project.engine.events();
    let mut address = lost.address.clone().on_node(&lost.node);
    if let Some(arguments) = &mut address.slurm {
        arguments.push(FOR_SRUN.to_owned());
    }

    let mut session = Link::to(&address, &project.env, events)?.open(&address, &lost.withheld);
    session.send(&Message::Recover(lost.root.clone()));

    loop {
        match session.receive(&project.engine.owner().cancel)? {
            (Message::Event(event), payload) => match event.into_event(payload)? {
                Event::Notice { level, message } => {
                    events.notice(level, format!("on {}: {message}", lost.node));
                }
                other => events.send(other),
            },
            (Message::Finished(ending), _) => return Ok(ending.exit_code == exit_code::PASSED),
            _ => return Err(LinkError::OutOfTurn),
        }
    }
}
