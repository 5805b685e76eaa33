//! The guardian: a second process that does nothing but wait for the runner to die.
//!
//! It waits for the journal's lock. A runner that ends in order has emptied the journal by then.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::journal::Journal;
use super::recover::{self, Recovered};
use crate::events::Events;
use crate::host::env::Env;
use crate::host::files::At;
use crate::host::process;
use crate::store::Home;

/// The hidden first argument that makes the binary a guardian. The journal's path follows.
pub const GUARDIAN_COMMAND: &str = "__guardian";

pub(super) struct Guardian(std::process::Child);

pub(super) fn start(journal: &Journal, home: &Home) -> io::Result<Guardian> {
    let child = process::spawn_guardian(|command| {
        command.arg(GUARDIAN_COMMAND).arg(&journal.path).current_dir(home.path()).env("GATES_HOME", home.path());
        // By these marks, GitHub's runner and Jenkins kill what a job leaves behind.
        command.env_remove("RUNNER_TRACKING_ID").env("JENKINS_NODE_COOKIE", "dontKillMe");
    });
    child.map(Guardian).map_err(|error| io::Error::other(format!("cannot start the guardian process: {error}")))
}

impl Guardian {
    pub fn dismiss(mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The guardian's whole life. Its output goes to the dead run's logs.
pub fn guard(journal: &Path) -> io::Result<()> {
    process::close_inherited();
    let file = File::options().read(true).write(true).open(journal).at("open", journal)?;
    // `pkill xtask` reaches both processes, and must not take away the one that finishes the job.
    let _deaf = crate::host::signals::subscribe(|_| {})?;
    file.lock().at("lock", journal)?;
    let env = Env::inherited();
    let (events, receiver) = Events::channel();
    std::thread::Builder::new().spawn(move || {
        while receiver.wait(Duration::from_secs(60)) {
            while receiver.try_next().is_some() {}
        }
    })?;
    recover::finish(file, journal, &Home::locate(&env)?, true, &env, &events, &mut Recovered::default())
}
