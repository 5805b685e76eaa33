//! What the workers of one run share.

use gates_exec::step::ContainerCommands;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use super::checkout_lock::{self, CheckoutLock};
use super::cleanup::journal::Journal;
use super::cleanup::record::Header;
use super::job_shares::JobShares;
use super::leftovers::Leftovers;
use super::logs;
use gates_config::eval::{Container, Phase, Scope};
use gates_exec::events::Events;
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::process::{Guardian, Owner, Processes, RunId, Watched};
use gates_host::scratch::Scratch;
use gates_host::store::Home;

/// What an engine lends to each of its runs.
#[derive(Default)]
pub(super) struct Supervision {
    pub events: Events,
    pub cancel: CancelToken,
    pub guardian: Arc<Guardian>,
    /// The processes of the run that is under way.
    pub current: Mutex<Weak<Processes>>,
}

pub(super) struct Run {
    pub id: RunId,
    pub home: Home,
    pub events: Events,
    pub cancel: CancelToken,
    pub guardian: Arc<Guardian>,
    pub processes: Arc<Processes>,
    pub leftovers: Leftovers,
    pub job_shares: JobShares,
    pub scratch: Scratch,
    pub logs: PathBuf,
    pub journal: Journal,
}

impl Run {
    pub fn start(supervision: &Supervision, lock: &CheckoutLock) -> io::Result<Run> {
        let id = RunId::random();
        let header = Header::new(id, lock.root.clone(), logs::new_folder(lock, id));
        let journal = Journal::create(lock, &header, &supervision.events)
            .map_err(|error| lock.home.unusable(error))?;
        supervision
            .guardian
            .add(Watched::Journal(journal.path.clone()));
        Ok(Run::resume(supervision, &lock.home, header, journal))
    }

    /// Takes over a run whose journal exists.
    pub fn resume(supervision: &Supervision, home: &Home, header: Header, journal: Journal) -> Run {
        let processes = Processes::new(header.run, supervision.guardian.clone());
        *lock(&supervision.current) = Arc::downgrade(&processes);
        Run {
            id: header.run,
            home: home.clone(),
            events: supervision.events.clone(),
            cancel: supervision.cancel.clone(),
            guardian: supervision.guardian.clone(),
            processes,
            leftovers: Leftovers::default(),
            job_shares: JobShares::default(),
            scratch: Scratch::at(home.tmp().join(header.run.to_string())),
            logs: header.logs,
            journal,
        }
    }

    pub fn create_tmp(&self) -> io::Result<()> {
        let tmp = self.scratch.path();
        files::create_private_dir(tmp)
            .at("create", tmp)
            .map_err(|error| self.home.unusable(error))
    }

    /// A plan's scope as this run's steps see it.
    pub fn scope_from(&self, planned: &Scope) -> Scope {
        let mut scope = planned.clone();
        scope.phase = Phase::Running {
            tmp: self.scratch.path().to_owned(),
        };
        checkout_lock::announce(self.id, &mut scope.environment.variables);
        scope
    }

    /// For work outside any step. It stops when the run is cancelled.
    pub fn owner(&self) -> Owner {
        Owner::new(&self.processes, self.cancel.clone())
    }

    /// If the engine fails, the container stays in the journal, and this returns false.
    pub fn remove_container(&self, container: &Container, env: &Env) -> bool {
        let removed = container.remove(env, &self.owner());
        match &removed {
            Ok(()) => self.journal.container_removed(container),
            Err(error) => self.events.warn(format!(
                "the container {} could not be removed: {error}",
                container.name
            )),
        }
        removed.is_ok()
    }

    pub fn end_processes(&self) {
        let survivors = self.processes.end_all();
        if !survivors.is_empty() {
            let reason = "another user's, or stuck in the kernel";
            self.events.warn(format!(
                "these processes could not be ended ({reason}): {survivors:?}"
            ));
        }
    }

    /// Leaves no process, no `tmp` and no journal. Returns false, and keeps the last two, if cleanup is pending.
    pub fn finish(&self) -> bool {
        if self.processes.has_started_any() {
            self.end_processes();
        }
        if self.journal.has_pending_entries() {
            return false;
        }
        if let Err(error) = self.scratch.remove() {
            self.events.warn(error.to_string());
        }

        self.journal.close();
        true
    }
}
