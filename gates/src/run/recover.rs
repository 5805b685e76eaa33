//! Finishing what a dead run left: its processes, its owed cleanup, its `tmp`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::journal::{self, Journal, PendingCleanup, Record, Records};
use super::steps::Runner;
use super::supervisor::Supervisor;
use super::{Run, cleanup};
use crate::config::Config;
use crate::eval;
use crate::eval::{Captures, Status};
use crate::events::Events;
use crate::host;
use crate::host::env::Env;
use crate::host::files::{self, At};
use crate::plan::Label;
use crate::step::Session;
use crate::store;
use crate::store::Home;

/// Whose journals to finish.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Unasked, by the holder of this checkout: only this host's, and only with the secrets that they need.
    Held(&'a Path),
    /// Asked for: this checkout's and its snapshots'.
    Checkout(&'a Path),
    All,
}

#[derive(Debug, Default)]
pub struct Recovered {
    pub runs: usize,
    pub failed: bool,
    pub cancelled: Option<u8>,
}

pub fn recover(home: &Home, scope: Scope, env: &Env, events: &Events) -> io::Result<Recovered> {
    let mut recovered = Recovered::default();
    let entries = match files::list(&home.journals()) {
        Err(error) if files::is_missing(&error) => return Ok(recovered),
        other => other?,
    };
    let own = match scope {
        Scope::Held(root) | Scope::Checkout(root) => Some(store::key_of(root)),
        Scope::All => None,
    };
    for path in entries.iter().map(std::fs::DirEntry::path) {
        let Some(journal::Name { origin, root, run }) = journal::Name::of(&path) else { continue };
        let anothers = own.as_ref().is_some_and(|own| *own != origin && *own != root);
        if anothers || super::checkout_lock::enclosing_runs(env).contains(&run) || recovered.cancelled.is_some() {
            continue;
        }
        let file = match File::options().read(true).write(true).open(&path) {
            Err(error) if files::is_missing(&error) => continue,
            other => other.at("open", &path)?,
        };
        if !store::try_lock(&file).at("lock", &path)? {
            // While its checkout is free, a locked journal is a guardian's; else it is a live run's.
            let ours = matches!(scope, Scope::Held(_)) && own.as_ref() == Some(&root);
            if !ours && (matches!(scope, Scope::Held(_)) || super::checkout_lock::is_held(home, &root)) {
                continue;
            }
            events.info("waiting for the cleanup of an earlier run to finish");
            file.lock().at("lock", &path)?;
        }
        finish(file, &path, home, !matches!(scope, Scope::Held(_)), env, events, &mut recovered)?;
    }
    Ok(recovered)
}

/// Finishes one journal, whose lock the caller holds.
pub(super) fn finish(
    file: File,
    path: &Path,
    home: &Home,
    asked: bool,
    env: &Env,
    events: &Events,
    recovered: &mut Recovered,
) -> io::Result<()> {
    let shown = files::slashed(path);
    let Some(mut content) = journal::read(&file, env).at("read", path)? else { return files::remove(path) };
    let Some(header) = content.header.take() else {
        let aside = path.with_extension("damaged");
        events.warn(format!(
            "the journal {shown} is damaged, so its cleanup is unknown; it is kept as {}",
            files::slashed(&aside)
        ));
        recovered.failed = true;
        return std::fs::rename(path, aside).at("rename", path);
    };
    if header.journal > journal::VERSION {
        events.warn(format!("a newer xtask left cleanup owing in {shown}; run `xtask cleanup` with that version"));
        recovered.failed = true;
        return Ok(());
    }
    if !asked && header.host != host::host_name() {
        events.warn(format!("a run on {} left cleanup owing; `xtask cleanup` runs it on this host", header.host));
        return Ok(());
    }
    if !content.torn_lines.is_empty() {
        events.warn(format!(
            "the journal {shown} is torn at line {}; running the cleanup that the rest of it records",
            content.torn_lines[0]
        ));
    }
    let (mut supervisor, session) = Supervisor::start(header.run, home, header.logs, events)?;
    let journal = Journal::over(file, path, events, true);
    events.info(format!("finishing the cleanup of an earlier run in {}", files::slashed(&header.root)));
    let passed = supervisor.run(&session, || {
        cleanup::report_survivors(&session, &session.processes.end_all());
        let passed = pay(&session, &journal, content, asked, env)?;
        cleanup::leave(&session, &journal);
        Some(passed)
    });
    recovered.runs += 1;
    recovered.failed |= passed.flatten() != Some(true);
    recovered.cancelled = session.watch.cancelled();
    Ok(())
}

struct Owed {
    debt: PendingCleanup,
    job: usize,
    label: Label,
    env: BTreeMap<String, String>,
    status: Status,
}

/// Whether all owed steps passed, or `None` if they are left for later.
fn pay(session: &Session, journal: &Journal, content: Records, asked: bool, env: &Env) -> Option<bool> {
    let (mut context, mut captures, mut owed) = (None, Captures::new(), BTreeMap::new());
    let mut containers: Vec<(Label, eval::Container)> = Vec::new();
    for record in content.records {
        match record {
            Record::Container { label, container } => containers.push((label, container)),
            Record::Removed { name } => containers.retain(|(_, container)| container.name != name),
            Record::Context { config_name, config, facts, params } => {
                context = Some((config_name, config, *facts, params))
            }
            Record::Owed { debt, job, label, env } => {
                owed.insert(
                    debt,
                    Owed {
                        debt: PendingCleanup { number: debt, done: BTreeSet::new() },
                        job,
                        label,
                        env,
                        status: Status::Cancelled,
                    },
                );
            }
            Record::Captured { id, value, empty_value } => {
                drop(captures.insert(id, eval::Capture { text: value, empty_value }))
            }
            Record::Status { debt, status } => _ = owed.entry(debt).and_modify(|owed: &mut Owed| owed.status = status),
            Record::Done { debt, step, item } => {
                _ = owed.entry(debt).and_modify(|owed| _ = owed.debt.done.insert((step, item)))
            }
            Record::Settled { debt } => drop(owed.remove(&debt)),
        }
    }
    let events = &session.events;
    containers.iter().for_each(|(_, container)| container.end_processes(None, env));
    let remove_containers = || {
        // The engine may still be making one that the dead run had only just asked for.
        std::thread::sleep(std::time::Duration::from_millis(if containers.is_empty() { 0 } else { 500 }));
        containers.iter().for_each(|(_, container)| journal.remove_container(container, env));
    };
    let loaded = context.and_then(|(name, text, facts, params)| {
        Some((Arc::new(eval::load_config(&name, text.as_bytes()).ok()?), facts, params))
    });
    let mut missing = content.missing_secrets;
    let gate_of = |config: &Config, label: &Label| config.gate_ids().find(|&id| config.name_of(id) == label.gate);
    if let Some((config, ..)) = &loaded {
        for id in owed.values().filter_map(|owed| gate_of(config, &owed.label)) {
            let gate = config.gate(id);
            missing.extend(gate.required_secrets().filter(|name| env.get(name).is_none()).map(str::to_owned));
        }
    }
    if !missing.is_empty() {
        let names = Vec::from_iter(missing).join(", ");
        if !asked {
            events.warn(format!("its cleanup may need secrets that are not set here ({names}); set them, or run `xtask cleanup` to go on without"));
            return None;
        }
        events.warn(format!("going on without these secrets: {names}"));
    }
    if owed.is_empty() {
        remove_containers();
        return Some(true);
    }
    let Some((config, facts, params)) = loaded else {
        events.warn("the journal's copy of the config cannot be read, so its cleanup is lost");
        remove_containers();
        return Some(false);
    };
    let _ = files::create_private_dir(&session.tmp);
    let mut passed = true;
    for Owed { debt, job, label, env: recorded, status } in owed.into_values().rev() {
        let Some(id) = gate_of(&config, &label) else { continue };
        let mut env = env.clone();
        let is_secret = |name: &str| config.secret_names().contains(name);
        recorded.iter().filter(|(name, _)| !is_secret(name)).for_each(|(name, value)| env.set_or_remove(name, value));
        super::checkout_lock::announce(session.id, &mut env);
        let scope = eval::Scope::new(config.clone(), facts.clone(), params.clone(), &env);
        events.add_secrets(scope.secret_bytes());
        let run = Run { session, journal, scope, captures: Mutex::new(captures.clone()), caches: None };
        let mut runner = Runner::new(&run, super::logs::FIRST_RECOVERY_LOG + job, Arc::new(label.clone()));
        if config.gate(id).container.is_some() {
            // Steps that were written for the container never run on the host.
            let own = containers.iter().find(|(owner, _)| *owner == label).map(|(_, container)| container.clone());
            let attached = own.map(|mut container| {
                runner
                    .own_work(&run.scope, true, |context| container.attach(context, &[]))
                    .map(|()| Arc::new(container))
            });
            let Some(Ok(container)) = attached else {
                events.warn(format!("the container of {label} is gone, so its cleanup cannot run"));
                passed = false;
                continue;
            };
            runner.container = Some(container);
        }
        for cause in run.settle(debt, id, status, &mut runner).unwrap_or_default() {
            events.warn(format!("the cleanup of {label} failed at `{}`: {}", cause.command, cause.reason));
            passed = false;
        }
        captures = host::lock(&run.captures).clone();
    }
    remove_containers();
    Some(passed)
}
