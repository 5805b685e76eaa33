//! One run at a time holds a checkout.

use std::io;
use std::path::{Path, PathBuf};

use gates_exec::events::Events;
use gates_host::cancel::{CancelToken, TICK};
use gates_host::env::Env;
use gates_host::process::{Processes, RunId};
use gates_host::store::{self, Home, JournalName, Lock};
use tracing::debug;

use super::gpus::nesting;

/// Lists the runs whose steps led to this process.
const RUNS_VARIABLE: &str = "GATES_RUN";

#[derive(Debug, thiserror::Error)]
#[error("the run that holds this checkout waits for the GPUs of the step that started this one")]
struct Deadlock;

/// The right to work in a checkout, until it is dropped.
pub struct CheckoutLock {
    pub home: Home,
    /// The folder in which the steps run.
    pub root: PathBuf,
    /// The user's checkout: the same as `root`, unless that is in a snapshot.
    pub origin: PathBuf,
    /// `None` in a run that one of the holder's own steps started, or that works beside the holder.
    lock: Option<Lock>,
    /// Another run held the checkout first, so what was read before may be stale.
    pub waited: bool,
}

impl CheckoutLock {
    /// Takes the checkout, and waits if another run holds it.
    pub fn take(
        home: &Home,
        root: &Path,
        origin: &Path,
        env: &Env,
        events: &Events,
        cancel: &CancelToken,
    ) -> io::Result<CheckoutLock> {
        if let Some(free) = CheckoutLock::try_take(home, root, origin, env)? {
            return Ok(free);
        }

        events.info("waiting for another run that holds this checkout");
        let mut lock = Lock::beside(&home.checkout(root))?;
        if nesting::is_inside_a_lease(env) {
            wait_without_deadlock(&lock, root, env, cancel)?;
        } else {
            lock = lock.take(cancel)?;
        }

        lock.note_use();
        Ok(CheckoutLock {
            lock: Some(lock),
            waited: true,
            ..CheckoutLock::beside_the_holder(home, root, origin)
        })
    }

    /// Takes the checkout without waiting. `None` if another run holds it.
    pub fn try_take(
        home: &Home,
        root: &Path,
        origin: &Path,
        env: &Env,
    ) -> io::Result<Option<CheckoutLock>> {
        let mut own = CheckoutLock::beside_the_holder(home, root, origin);
        if is_inside_a_run(home, root, env) {
            debug!("not locking the checkout, since a step of its holder started this run");
            return Ok(Some(own));
        }

        let lock = Lock::beside(&home.checkout(root)).map_err(|error| home.unusable(error))?;
        if !lock.try_take()? {
            return Ok(None);
        }

        lock.note_use();
        own.lock = Some(lock);
        Ok(Some(own))
    }

    /// For a run that builds nothing. To the holder, its changes are like a user's edits.
    pub fn beside_the_holder(home: &Home, root: &Path, origin: &Path) -> CheckoutLock {
        CheckoutLock {
            home: home.clone(),
            root: root.to_owned(),
            origin: origin.to_owned(),
            lock: None,
            waited: false,
        }
    }

    /// For `exec`, which may last all day. Its journal is filed under another folder, since a run
    /// that is started from its shell must take the checkout like any other.
    pub fn for_exec(home: &Home, root: &Path) -> CheckoutLock {
        CheckoutLock::beside_the_holder(home, &root.join(".xtask-exec"), root)
    }

    /// Whether the checkout is another run's.
    pub fn is_held_by_another(&self) -> bool {
        self.lock.is_none()
    }
}

/// For a run whose caller holds GPUs, which the holder of the checkout may want.
fn wait_without_deadlock(
    lock: &Lock,
    root: &Path,
    env: &Env,
    cancel: &CancelToken,
) -> io::Result<()> {
    while !lock.try_take()? {
        if nesting::is_awaited_from(root, env) {
            return Err(io::Error::other(Deadlock));
        }
        cancel.sleep(TICK * 4)?;
    }
    Ok(())
}

/// Lets a run that a step starts know that it is inside this one.
pub(super) fn announce(run: RunId, env: &mut Env) {
    let runs = match env.text(RUNS_VARIABLE) {
        Some(outer) => format!("{outer},{run}"),
        None => run.to_string(),
    };
    env.set(RUNS_VARIABLE, runs);
}

/// Whether this process belongs to a step of another run, in any checkout.
pub fn is_started_by_a_step(env: &Env) -> bool {
    env.get(RUNS_VARIABLE).is_some()
}

/// Whether a live run holds the checkout with this key.
pub(super) fn is_held(home: &Home, key: &str) -> bool {
    match Lock::beside(&home.checkouts().join(key)).and_then(|lock| lock.try_take()) {
        Ok(is_free) => !is_free,
        Err(error) => {
            debug!("taking the checkout {key} for free: {error}");
            false
        }
    }
}

/// Whether a step of a run in this checkout started this process. That run has a journal for as
/// long as it has steps, also those that a recovery runs.
fn is_inside_a_run(home: &Home, root: &Path, env: &Env) -> bool {
    let enclosing = enclosing_runs(env);
    if enclosing.is_empty() {
        return false;
    }

    let journals = match JournalName::all(home) {
        Ok(journals) => journals,
        Err(error) => {
            debug!("no enclosing run is known to be in this checkout: {error}");
            return false;
        }
    };

    let key = store::key_of(root);
    journals
        .iter()
        .any(|(name, _)| name.root == key && enclosing.contains(&name.run))
}

/// The runs whose steps led to this process.
pub(super) fn enclosing_runs(env: &Env) -> Vec<RunId> {
    let mut runs = Vec::new();
    if let Some(listed) = env.text(RUNS_VARIABLE) {
        runs.extend(listed.split(',').filter_map(RunId::parse));
    }

    // A step may have cleared its environment, but not the mark on its processes.
    runs.extend(Processes::enclosing_run());
    runs
}
