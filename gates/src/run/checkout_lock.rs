//! One run at a time holds a checkout.

use std::io;
use std::path::{Path, PathBuf};

use super::journal;
use crate::events::Events;
use crate::host::env::Env;
use crate::host::files;
use crate::host::process::RunId;
use crate::store;
use crate::store::{Home, Lock};

/// Lists the runs whose steps led to this process.
const RUNS_VARIABLE: &str = "GATES_RUN";

/// The right to work in a checkout, until it is dropped.
pub struct CheckoutLock {
    pub home: Home,
    /// The folder in which the steps run.
    pub root: PathBuf,
    /// The user's checkout: the same, unless `root` is in a snapshot of it.
    pub origin: PathBuf,
    pub(super) run: RunId,
    /// None in a run that one of the holder's own steps started.
    lock: Option<Lock>,
    /// Another run was here meanwhile, so what was read before may be stale.
    pub waited: bool,
}

impl CheckoutLock {
    pub fn take(home: &Home, root: &Path, origin: &Path, env: &Env, events: &Events) -> io::Result<CheckoutLock> {
        let mut hold = CheckoutLock {
            home: home.clone(),
            root: root.to_owned(),
            origin: origin.to_owned(),
            run: RunId::random(),
            lock: None,
            waited: false,
        };
        if is_inside_a_run(home, root, env) {
            return Ok(hold);
        }
        let lock = Lock::beside(&home.checkout(root)).map_err(|error| home.unusable(error))?;
        if !lock.try_take()? {
            events.info("waiting for another run that holds this checkout");
            lock.take()?;
            hold.waited = true;
        }
        lock.note_use();
        hold.lock = Some(lock);
        Ok(hold)
    }

    pub fn is_nested(&self) -> bool {
        self.lock.is_none()
    }
}

/// Lets a run that a step starts know that it is inside this one.
pub(super) fn announce(run: RunId, env: &mut Env) {
    let runs = env.text(RUNS_VARIABLE).map_or_else(|| run.to_string(), |outer| format!("{outer},{run}"));
    env.set(RUNS_VARIABLE, runs);
}

pub(super) fn is_held(home: &Home, key: &str) -> bool {
    Lock::beside(&home.checkouts().join(key)).and_then(|lock| lock.try_take()).is_ok_and(|free| !free)
}

/// Whether a step of a run in this checkout started this process. That run has a journal for as long
/// as it has steps, also those that a recovery runs.
fn is_inside_a_run(home: &Home, root: &Path, env: &Env) -> bool {
    let outer = enclosing_runs(env);
    let journals = if outer.is_empty() { Vec::new() } else { files::list(&home.journals()).unwrap_or_default() };
    let key = store::key_of(root);
    journals
        .iter()
        .any(|entry| journal::Name::of(&entry.path()).is_some_and(|name| name.root == key && outer.contains(&name.run)))
}

pub(super) fn enclosing_runs(env: &Env) -> Vec<String> {
    let listed = env.text(RUNS_VARIABLE).into_iter().flat_map(|runs| runs.split(',')).map(str::to_owned);
    listed.chain(RunId::enclosing().map(|run| run.to_string())).collect()
}
