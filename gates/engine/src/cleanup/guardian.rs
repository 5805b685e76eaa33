//! The guardian's whole life: it waits for the runner to die, and then finishes what that left.
//!
//! A runner that ends in order ends its guardian first.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::recovery::Recovery;
use crate::state::Supervision;
use gates_host::env::Env;
use gates_host::process::{Guardian, Processes, Watched};
use gates_host::signals;
use gates_host::store::Home;

/// Its output goes to the dead run's logs.
pub fn guard() -> io::Result<()> {
    Guardian::close_inherited_files();

    // `pkill xtask` reaches both processes, and must not take away the one that finishes the job.
    signals::set_handler(|_| {})?;
    let mut all_watched = Vec::new();
    let mut locks = Vec::new();
    for watched in Guardian::instructions() {
        match watched {
            Watched::SharedLock(path) => {
                // The runner removes the file of a lock that it is done with.
                locks.retain(|(path, _): &(PathBuf, File)| path.exists());
                if let Ok(file) = File::open(&path)
                    && file.lock_shared().is_ok()
                {
                    locks.push((path, file));
                }
            }
            other => all_watched.push(other),
        }
    }

    let supervision = Supervision::default();

    // Nobody reads the events, and a full queue would hold output up.
    let events = supervision.events.receiver();
    std::thread::Builder::new().spawn(move || {
        while events.wait(Duration::from_secs(60)) {
            while events.try_next().is_some() {}
        }
    })?;

    // The runs come first, since their cleanup is the more urgent.
    let mut result = Ok(());
    for watched in all_watched.into_iter().rev() {
        match watched {
            Watched::SharedLock(_) => {}
            Watched::Processes(id) => drop(Processes::new(id, Arc::default()).end_all()),
            Watched::Journal(path) => {
                let Some(home) = Home::of_journal(&path) else {
                    continue;
                };

                // The runner's may have been relative to its own folder.
                let mut env = Env::inherited();
                env.set("GATES_HOME", home.path());
                result = result.and(
                    Recovery {
                        supervision: &supervision,
                        home: &home,
                        env: &env,
                    }
                    .recover_one(&path),
                );
            }
        }
    }
    result
}
