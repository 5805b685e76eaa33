//! The owner of a process, which ends it with all that it started.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::debug;

use super::guardian::Guardian;
use super::id::RunId;
use super::observed::Observed;
use super::writes::{Waits, WriteCount};
use crate::cancel::{CancelToken, TICK};
use crate::sys::{observe, process as sys};
use crate::{clock, lock};

/// The time between the request to end and force. A CI cancel allows about 10 s in all, cleanup
/// included.
const GRACE: Duration = Duration::from_secs(2);
/// A killed process may hang in a driver. Cleanup does not wait long for it.
const WAIT_FOR_A_STEP: Duration = Duration::from_millis(2700);
/// The end of a run waits longer for a killed process, and then reports it.
const WAIT_FOR_A_RUN: Duration = Duration::from_secs(7);
/// Looking at all of a step's processes means reading a file for each process of the host.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("its step has been ended")]
struct OwnerEnded;

/// Every process of one run.
pub struct Processes {
    run: RunId,
    guardian: Arc<Guardian>,
    next_tree: AtomicU32,
    trees: Mutex<Vec<Arc<sys::ProcessTree>>>,
    without_grace: AtomicBool,
    waits: Waits,
}

impl Processes {
    /// With the id of a dead run, this takes over what that run left.
    pub fn new(run: RunId, guardian: Arc<Guardian>) -> Arc<Processes> {
        Arc::new(Processes {
            run,
            guardian,
            next_tree: AtomicU32::new(1),
            trees: Mutex::default(),
            without_grace: AtomicBool::new(false),
            waits: Waits::default(),
        })
    }

    /// The run whose step started this process, where the system can tell.
    pub fn enclosing_run() -> Option<RunId> {
        sys::enclosing_run()
    }

    pub fn has_started_any(&self) -> bool {
        self.next_tree.load(Ordering::Relaxed) > 1
    }

    /// Stands for all that the run starts from now on.
    pub fn started_from_now(&self) -> ProcessMarks {
        ProcessMarks {
            run: self.run,
            first_tree: self.next_tree.load(Ordering::Relaxed),
        }
    }

    fn new_tree(&self) -> io::Result<Arc<sys::ProcessTree>> {
        self.guardian.ensure_started()?;
        let number = self.next_tree.fetch_add(1, Ordering::Relaxed);
        let tree = Arc::new(sys::ProcessTree::new(self.run, number)?);

        // A tree is dropped once it has neither an owner nor a process.
        let mut trees = lock(&self.trees);
        trees.retain(|old| Arc::strong_count(old) > 1 || old.must_be_kept());
        trees.push(tree.clone());
        Ok(tree)
    }

    /// What the run has written so far, if that can be told. The files of interest are in `folder`.
    pub fn write_count(&self, folder: &Path) -> Option<WriteCount> {
        self.waits.count(|| {
            let trees = lock(&self.trees).clone();
            observe::written(&sys::Members::of(trees, Some(self.run)), folder)
        })
    }

    /// From now on, processes are killed without being asked first.
    pub fn skip_grace(&self) {
        self.without_grace.store(true, Ordering::Relaxed);
    }

    /// Ends all that is left of the run, and returns the ids of processes that would not go.
    pub fn end_all(&self) -> Vec<u32> {
        let trees = lock(&self.trees).clone();
        self.end(sys::Members::of(trees, Some(self.run)), WAIT_FOR_A_RUN)
    }

    /// Stops the run's processes, the clock and this process, and returns when it is resumed.
    pub fn suspend(&self) {
        let trees = lock(&self.trees).clone();
        clock::stopped_during(|| sys::Members::of(trees, Some(self.run)).suspend_with_runner());
    }

    /// Returns the ids of the processes that are still there after `longest`.
    fn end(&self, mut members: sys::Members, longest: Duration) -> Vec<u32> {
        let started = Instant::now();
        let mut alive = members.alive();
        if alive.is_empty() {
            return alive;
        }

        // Asking only once leaves a process's own shutdown commands in peace.
        let were_asked = members.request_exit();
        debug!("ending {} processes", alive.len());

        let mut pause = Duration::from_millis(1);
        while !alive.is_empty() && started.elapsed() < longest {
            let has_grace = were_asked
                && started.elapsed() < GRACE
                && !self.without_grace.load(Ordering::Relaxed);
            if !has_grace {
                members.kill();
            }

            std::thread::sleep(pause);
            pause = (pause * 2).min(TICK);
            alive = members.alive();
        }
        alive
    }
}

/// Names some of a run's processes to another process. That works for another user too, and after
/// the run has died.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ProcessMarks {
    run: RunId,
    first_tree: u32,
}

impl ProcessMarks {
    /// Whether any of the processes lives. A container's processes have no mark, but its first one
    /// has the container's name for its last argument.
    pub fn any_remains(&self, container: Option<&str>) -> bool {
        sys::any_remains(self.run, self.first_tree, container)
    }
}

/// Owns the processes of one step or one query: those that it starts, and all that they
/// start in turn.
#[derive(Clone)]
pub struct Owner {
    /// When this stops, whoever waits for one of the processes ends them all.
    pub cancel: CancelToken,
    processes: Arc<Processes>,
    state: Arc<Mutex<TreeState>>,
    observations: Arc<Mutex<Observations>>,
}

struct Observations {
    so_far: Observed,
    /// When all the owner's processes were last looked at.
    sampled_at: Instant,
}

fn members_of(tree: &Arc<sys::ProcessTree>) -> sys::Members {
    sys::Members::of(vec![tree.clone()], None)
}

#[derive(Default)]
enum TreeState {
    #[default]
    Unused,
    Open(Arc<sys::ProcessTree>),
    Ended {
        has_survivors: bool,
    },
}

impl Owner {
    pub fn new(processes: &Arc<Processes>, cancel: CancelToken) -> Owner {
        Owner {
            cancel,
            processes: processes.clone(),
            state: Arc::default(),
            observations: Arc::new(Mutex::new(Observations {
                so_far: Observed::default(),
                sampled_at: Instant::now(),
            })),
        }
    }

    /// With no run, no guardian and no deadline. For tests, and for queries that end by
    /// themselves.
    pub fn standalone() -> Owner {
        Owner::new(
            &Processes::new(RunId::random(), Arc::default()),
            CancelToken::default(),
        )
    }

    /// Another owner in the same run, with its own processes and token.
    pub fn with_token(&self, cancel: CancelToken) -> Owner {
        Owner::new(&self.processes, cancel)
    }

    /// Another owner in the same run, which stops with this one or after `timeout`.
    pub fn with_timeout(&self, timeout: Duration) -> Owner {
        self.with_token(self.cancel.with_timeout(timeout))
    }

    pub(super) fn start(
        &self,
        expression: &duct::Expression,
        may_prompt: bool,
    ) -> io::Result<duct::Handle> {
        // Held across the start, so that `end` cannot miss a process that is just being born.
        let mut state = lock(&self.state);
        if let TreeState::Unused = *state {
            *state = TreeState::Open(self.processes.new_tree()?);
        }

        match &*state {
            TreeState::Open(tree) => tree.start(expression, may_prompt),
            TreeState::Unused | TreeState::Ended { .. } => Err(io::Error::other(OwnerEnded)),
        }
    }

    pub(super) fn waits(&self) -> &Waits {
        &self.processes.waits
    }

    pub(super) fn reaped(&self, child: &duct::Handle) {
        if let TreeState::Open(tree) = &*lock(&self.state) {
            tree.reaped(&child.pids());
        }
    }

    /// Adds what was seen of one child, and now and then of all processes. Returns the sum.
    pub(super) fn note_observed(&self, of_child: Observed) -> Observed {
        let mut observations = lock(&self.observations);
        observations.so_far.add(of_child);

        if let TreeState::Open(tree) = &*lock(&self.state) {
            observations.so_far.add(observe::peak_of_job(tree));
            if observations.sampled_at.elapsed() >= BETWEEN_LOOKS {
                observations.so_far.add(observe::sample(members_of(tree)));
                observations.sampled_at = Instant::now();
            }
        }
        observations.so_far
    }

    /// The most memory that the owner's processes have used at once, in bytes.
    pub fn peak_memory(&self) -> u64 {
        lock(&self.observations).so_far.peak_memory
    }

    /// The most memory that one of them has used, in bytes.
    pub fn largest_process(&self) -> u64 {
        lock(&self.observations).so_far.largest_process
    }

    pub fn has_processes(&self) -> bool {
        match &*lock(&self.state) {
            TreeState::Open(tree) => !members_of(tree).alive().is_empty(),
            TreeState::Unused | TreeState::Ended { .. } => false,
        }
    }

    /// Asks the processes to end, and kills those that do not. A second caller waits for the first.
    /// Returns false if a process would not go.
    pub fn end(&self) -> bool {
        let mut state = lock(&self.state);
        let has_survivors = match &*state {
            TreeState::Open(tree) => {
                let survivors = self.processes.end(members_of(tree), WAIT_FOR_A_STEP);
                tree.forget_children();
                !survivors.is_empty()
            }
            TreeState::Ended { has_survivors } => *has_survivors,
            TreeState::Unused => false,
        };

        *state = TreeState::Ended { has_survivors };
        !has_survivors
    }
}
