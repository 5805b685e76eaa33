//! The state of one run that all its threads use.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use gates_config::eval::{Captures, Phase, Scope};
use gates_config::plan::Label;
use gates_exec::container::Container;
use gates_exec::events::Events;
use gates_exec::executor::Executor;
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::files::{self, At};
use gates_host::lock;
use gates_host::process::{Guardian, Owner, Processes, RunId, Watched};
use gates_host::scratch::Scratch;
use gates_host::store::Home;
use tracing::debug;

use super::cell_artifacts::CellArtifacts;
use super::checkout_lock::{self, CheckoutLock};
use super::cleanup::journal::Journal;
use super::cleanup::record::Header;
use super::job_slots::JobSlots;
use super::lingering::LingeringProcesses;
use super::logs;

/// What an engine lends to each of its runs.
#[derive(Default)]
pub(super) struct Supervision {
    pub events: Events,
    pub cancel: CancelToken,
    pub guardian: Arc<Guardian>,
    /// Standard input is not the user's, so interactive steps read from the terminal.
    pub input_is_taken: AtomicBool,
    /// The processes of the run that is under way.
    pub current: Mutex<Weak<Processes>>,
}

/// A live run, or a dead one that a recovery has taken over.
pub(super) struct Run {
    pub id: RunId,
    pub home: Home,
    /// The user's checkout. For a dead run, the folder in which its steps ran.
    pub origin: PathBuf,
    pub events: Events,
    pub cancel: CancelToken,
    pub guardian: Arc<Guardian>,
    pub input_is_taken: bool,
    pub processes: Arc<Processes>,
    pub lingering: LingeringProcesses,
    pub job_slots: JobSlots,
    /// The run's `tmp`.
    pub scratch: Scratch,
    /// The folder of the run's logs.
    pub logs: PathBuf,
    pub journal: Journal,
    is_open: AtomicBool,
    /// The files that `archive` steps have written, each with its job.
    pub archives: Mutex<Vec<(Arc<Label>, PathBuf)>>,
    /// The files that were reported as the gates' artifacts.
    pub announced: Mutex<BTreeSet<PathBuf>>,
    pub cell_artifacts: Mutex<CellArtifacts>,
}

impl Run {
    /// Starts a new run, and tells the guardian of it. Nothing is written before `open`.
    pub fn start(supervision: &Supervision, lock: &CheckoutLock) -> io::Result<Run> {
        let id = RunId::random();
        let header = Header::new(id, lock.root.clone(), logs::new_folder(lock, id));
        let journal = Journal::for_new_run(lock, &header, &supervision.events)?;
        debug!("the run {id} has the journal {}", journal.path.display());

        // Git may be started before there is a journal to name the run.
        let guardian = &supervision.guardian;
        guardian.add(Watched::Processes(id));
        guardian.add(Watched::Journal(journal.path.clone()));
        Ok(Run {
            origin: lock.origin.clone(),
            ..Run::resume(supervision, &lock.home, header, journal)
        })
    }

    /// Takes over a run whose journal exists.
    pub fn resume(supervision: &Supervision, home: &Home, header: Header, journal: Journal) -> Run {
        let processes = Processes::new(header.run, supervision.guardian.clone());
        *lock(&supervision.current) = Arc::downgrade(&processes);

        Run {
            id: header.run,
            home: home.clone(),
            origin: header.root,
            events: supervision.events.clone(),
            cancel: supervision.cancel.clone(),
            guardian: supervision.guardian.clone(),
            input_is_taken: supervision.input_is_taken.load(Ordering::Relaxed),
            processes,
            lingering: LingeringProcesses::default(),
            job_slots: JobSlots::default(),
            scratch: Scratch::at(home.tmp().join(header.run.to_string())),
            logs: header.logs,
            journal,
            is_open: AtomicBool::new(false),
            archives: Mutex::default(),
            announced: Mutex::default(),
            cell_artifacts: Mutex::default(),
        }
    }

    /// Creates the journal and `tmp`, unless that is done. Call it before any work that uses them.
    pub fn open(&self) -> io::Result<()> {
        if self.is_open.load(Ordering::Acquire) {
            return Ok(());
        }

        let tmp = self.scratch.path();
        self.journal
            .open()
            .and_then(|()| files::create_private_dir(tmp).at("create", tmp))
            .map_err(|error| self.home.unusable(error))?;
        self.is_open.store(true, Ordering::Release);
        Ok(())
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

    /// Gives `scope` what was captured on another machine, and journals that for a recovery.
    pub fn adopt_captures(&self, captures: &Captures, scope: &mut Scope) {
        for (key, capture) in captures {
            self.journal.captured(key, capture);
            Arc::make_mut(&mut scope.values.captures).insert(key.clone(), capture.clone());
        }
    }

    /// For work outside any step. It stops when the run is cancelled.
    pub fn owner(&self) -> Owner {
        Owner::new(&self.processes, self.cancel.clone())
    }

    /// Journals whatever an executor would leave behind if the run died. Call it before the
    /// executor starts.
    pub fn register_executor(&self, label: &Label, executor: &Executor) -> io::Result<()> {
        let Some(container) = executor.container() else {
            return Ok(());
        };

        self.guardian.ensure_started()?;
        self.journal.register_container(label, container)
    }

    /// Undoes `register_executor`, and says whether nothing of the executor is left.
    pub fn remove_executor(&self, executor: &Executor, env: &Env) -> bool {
        executor
            .container()
            .is_none_or(|container| self.remove_container(container, env))
    }

    /// Says whether the container is gone. If not, it stays in the journal for a recovery.
    pub fn remove_container(&self, container: &Container, env: &Env) -> bool {
        let name = container.name();
        if let Err(error) = container.remove(env, &self.owner()) {
            let message = format!("the container {name} could not be removed: {error}");
            self.events.warn(message);
            return false;
        }

        debug!("removed the container {name}");
        self.journal.container_removed(container);
        true
    }

    /// Ends every process of the run, and warns of any that survive.
    pub fn end_processes(&self) {
        let survivors = self.processes.end_all();
        if survivors.is_empty() {
            return;
        }

        let ids: Vec<String> = survivors.iter().map(ToString::to_string).collect();
        self.events.warn(format!(
            "these processes could not be ended (another user's, or stuck in the kernel): [{}]",
            ids.join(", ")
        ));
    }

    /// Leaves no process, no `tmp` and no journal. If cleanup is pending, it keeps `tmp` and the
    /// journal for a recovery, and returns false.
    pub fn finish(&self) -> bool {
        if self.processes.has_started_any() {
            self.end_processes();
        }

        if self.journal.has_pending_entries() {
            debug!(
                "the run {} keeps its journal, since cleanup is pending",
                self.id
            );
            return false;
        }

        if let Err(error) = self.scratch.remove() {
            self.events.warn(error.to_string());
        }

        self.journal.close();
        true
    }
}
