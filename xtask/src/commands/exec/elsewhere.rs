//! `xtask exec` on another host, in the checkout that the gates have there.

use std::io::{self, Read};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use gates_config::LOCAL_HOST;
use gates_config::eval::param_variable;
use gates_config::plan::{Plan, Site};
use gates_engine::{Checkout, param_variables, withheld_variables};
use gates_host::cancel::CancelToken;
use gates_host::{RelPath, threads};
use gates_link::{Address, ExecOrder, Link, LinkError, Message, MirrorName, Session, Start};

use crate::cli::ExecArgs;
use crate::error::Error;
use crate::invocation::CheckoutForHosts;
use crate::project::Project;
use crate::report;

/// A longer wait for a worker is worth a word.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const INPUT_BYTES: usize = 128 << 10;

#[derive(Debug, thiserror::Error)]
enum ElsewhereError {
    #[error("--config cannot be used with a command on another host")]
    OtherConfig,
    #[error("the command on {host} gives no exit code: {error}")]
    Lost { host: String, error: LinkError },
}

pub(super) fn run(
    project: &Project,
    plan: &Plan,
    site: &Site,
    args: &ExecArgs,
    dir: &Path,
) -> Result<u8, Error> {
    if project.has_config_override() {
        return Err(Error::usage(ElsewhereError::OtherConfig));
    }

    let home = project.private_home()?;
    let checkout = CheckoutForHosts::new(project, &project.root, &home);
    let mut variables = param_variables(&plan.scope);
    for (name, value) in &args.params {
        variables.push((param_variable(name), value.clone()));
    }
    let order = ExecOrder {
        dir: RelPath::of(dir, checkout.top()),
        arguments: arguments(plan, args),
        variables,
    };

    // Between two of its visits, a run counts on the files that it has left there.
    let lock = project.lock(&project.root)?;
    let prepared = prepare(project, plan, site, &checkout);
    drop(lock);

    let result = prepared.and_then(|mut session| {
        session.send(&Message::Exec(order));
        follow(&mut session, &project.engine.owner().cancel)
    });

    let host = site.name.clone();
    result.map_err(|error| Error::host(ElsewhereError::Lost { host, error }))
}

fn arguments(plan: &Plan, args: &ExecArgs) -> Vec<String> {
    let mut words = vec!["exec".to_owned(), format!("--host={LOCAL_HOST}")];
    words.extend(args.gate.iter().map(|gate| format!("--gate={gate}")));
    words.extend(
        plan.request
            .cells
            .iter()
            .map(|cell| format!("--cell={cell}")),
    );

    words.push("--".to_owned());
    words.extend_from_slice(&args.command);
    words
}

/// Returns a worker whose mirror holds the working tree.
fn prepare(
    project: &Project,
    plan: &Plan,
    site: &Site,
    checkout: &CheckoutForHosts,
) -> Result<Session, LinkError> {
    let events = project.engine.events();
    let cancel = &project.engine.owner().cancel;

    let address = Address::of(&site.name, &site.host).with_gpus(site.jobs[0].gpus);
    let link = Link::to(&address, &project.env, events)?;
    let content = checkout.content()?;
    link.wait_until_up(cancel)?;

    let mut session = link.open(&address, &withheld_variables(&plan.scope));
    let patience = cancel.with_timeout(SHORT_WAIT);
    match session.wait_until_open(&patience) {
        Err(LinkError::Stopped(_)) => events.info(format!("waiting for {}", site.name)),
        other => other?,
    }

    let mirror = MirrorName::of(checkout.top(), &project.root, site);
    let entered = session.enter(
        &mirror,
        Start::AsItIs,
        gates_host::random(),
        Some(&content),
        events,
        cancel,
    )?;
    session.update(
        &entered.ok_or(LinkError::OutOfTurn)?,
        &content,
        events,
        cancel,
    )?;
    Ok(session)
}

fn follow(session: &mut Session, cancel: &CancelToken) -> Result<u8, LinkError> {
    let input = read_input()?;
    let mut may_send = true;

    loop {
        cancel.check()?;
        if may_send && let Ok(bytes) = input.try_recv() {
            session.send_with(&Message::Input, &bytes);
            may_send = false;
        }

        match session.poll()? {
            None => {}
            Some((Message::InputTaken, _)) => may_send = true,
            Some((Message::Printed { is_error }, bytes)) => report::pass_on(&bytes, is_error)?,
            Some((Message::Finished(ending), _)) if ending.trouble.is_none() => {
                return Ok(ending.exit_code);
            }
            Some(_) => return Err(LinkError::Lost("it was cancelled there".to_owned())),
        }
    }
}

/// Standard input in pieces. The last one is empty.
fn read_input() -> io::Result<Receiver<Vec<u8>>> {
    let (sender, pieces) = mpsc::sync_channel(1);
    threads::spawn(move || {
        let mut buffer = vec![0; INPUT_BYTES];
        loop {
            let count = io::stdin().read(&mut buffer).unwrap_or(0);
            if sender.send(buffer[..count].to_vec()).is_err() || count == 0 {
                return;
            }
        }
    })?;
    Ok(pieces)
}
