//! The guardian's whole life: it waits for the runner to die, and then finishes what that left.
//!
//! A runner that ends in order ends its guardian first.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gates_exec::events::Events;
use gates_host::env::Env;
use gates_host::process::{Guardian, Processes, Watched};
use gates_host::store::Home;
use gates_host::{signals, threads};
use tracing::debug;

use super::recovery::Recovery;
use crate::state::Supervision;

/// The `main` of the guardian process. The output of its cleanup goes to the dead run's logs.
pub fn guard() -> io::Result<()> {
    Guardian::close_inherited_files();

    // `pkill xtask` reaches both processes, and must not take away the one that cleans up.
    signals::set_handler(|_| {})?;

    // The instructions end when the runner dies.
    let mut all_watched = Vec::new();
    let mut locks = HeldLocks::default();
    for watched in Guardian::instructions() {
        match watched {
            Watched::SharedLock(path) => locks.hold(path),
            other => all_watched.push(other),
        }
    }

    let supervision = Supervision::default();
    discard_events(&supervision.events)?;

    // Backwards, so that the runs come before the engine's own processes: they are more urgent.
    let mut result = Ok(());
    for watched in all_watched.into_iter().rev() {
        match watched {
            Watched::SharedLock(_) => {}
            Watched::Processes(id) => {
                let survivors = Processes::new(id, Arc::default()).end_all();
                debug!("ended the processes of {id}, but for {}", survivors.len());
            }
            Watched::Journal(path) => result = result.and(recover(&supervision, &path)),
        }
    }
    result
}

/// The locks of the runner's GPU claims, which must last until its cleanup is done.
#[derive(Default)]
struct HeldLocks(Vec<(PathBuf, File)>);

impl HeldLocks {
    fn hold(&mut self, path: PathBuf) {
        // The runner removes the file of a lock that it is done with.
        self.0.retain(|(path, _)| path.exists());

        match File::open(&path).and_then(|file| file.lock_shared().map(|()| file)) {
            Ok(file) => self.0.push((path, file)),
            Err(error) => debug!("not holding {}: {error}", path.display()),
        }
    }
}

/// Nobody reads the guardian's events, and a full queue would hold output up.
fn discard_events(events: &Events) -> io::Result<()> {
    let receiver = events.receiver();
    threads::spawn(move || {
        while receiver.wait(Duration::from_secs(60)) {
            while receiver.try_next().is_some() {}
        }
    })?;
    Ok(())
}

fn recover(supervision: &Supervision, journal: &Path) -> io::Result<()> {
    let Some(home) = Home::of_journal(journal) else {
        return Ok(());
    };

    // The runner's GATES_HOME may have been relative to its own folder.
    let mut env = Env::inherited();
    env.set("GATES_HOME", home.path());

    let recovery = Recovery {
        supervision,
        home: &home,
        env: &env,
    };
    recovery.recover_one(journal)
}
