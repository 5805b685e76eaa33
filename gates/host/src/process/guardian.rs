//! Starting the guardian: a second process that ends what this one started, should this one die.
//!
//! The guardian reads what to watch from a pipe, one JSON line each. The pipe closes when this process dies.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::Child;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::id::RunId;
use crate::lock;
use crate::sys::process as sys;

/// The hidden argument that makes the binary a guardian.
pub const GUARDIAN_COMMAND: &str = "__guardian";

/// Something that the guardian looks after.
#[derive(Serialize, Deserialize)]
pub enum Watched {
    /// The processes that carry this mark.
    Processes(RunId),
    /// A run: its processes, and the cleanup that this file records.
    Journal(PathBuf),
    /// A lock to share from now on, so that it is held until the guardian has finished.
    SharedLock(PathBuf),
}

/// It starts only when it is first needed, so a run with nothing to do has none. Dropping it ends it.
#[derive(Default)]
pub struct Guardian {
    /// Without one, there is no guardian.
    program: Option<PathBuf>,
    state: Mutex<GuardianState>,
}

#[derive(Default)]
struct GuardianState {
    process: Option<Child>,
    /// What it has not been told of yet.
    unsent: Vec<Watched>,
}

impl Guardian {
    /// `program` must call `xtask::main()`.
    pub fn new(program: PathBuf) -> Guardian {
        Guardian {
            program: Some(program),
            state: Mutex::default(),
        }
    }

    /// This very program, also when a step has rebuilt or removed its file since.
    pub fn this_program() -> io::Result<Guardian> {
        sys::this_program().map(Guardian::new)
    }

    pub fn add(&self, watched: Watched) {
        lock(&self.state).unsent.push(watched);
    }

    /// Makes sure that the guardian runs and knows all that it must watch.
    pub fn ensure_started(&self) -> io::Result<()> {
        let Some(program) = &self.program else {
            return Ok(());
        };

        let state = &mut *lock(&self.state);
        let process = match &mut state.process {
            Some(process) => process,
            none => none.insert(start(program)?),
        };

        for watched in state.unsent.drain(..) {
            let line = serde_json::to_string(&watched)? + "\n";
            // If somebody has killed the guardian, the journal is still there for the next run.
            let _ = process
                .stdin
                .as_mut()
                .map(|pipe| pipe.write_all(line.as_bytes()));
        }
        Ok(())
    }

    /// In the guardian: what it is to watch, as it is told. This ends when the process that started it has died.
    pub fn instructions() -> impl Iterator<Item = Watched> {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(&line).ok())
    }

    /// In the guardian, before it opens anything: closes what the caller's caller leaked to it.
    pub fn close_inherited_files() {
        sys::close_inherited();
    }
}

fn start(program: &std::path::Path) -> io::Result<Child> {
    let mut command = std::process::Command::new(program);
    command.arg(GUARDIAN_COMMAND);
    command
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null());

    // Windows cannot remove a folder in which a process stands.
    command.current_dir(program.ancestors().last().unwrap_or(program));

    // By these marks, GitHub's runner and Jenkins kill what a job leaves behind.
    command
        .env_remove("RUNNER_TRACKING_ID")
        .env("JENKINS_NODE_COOKIE", "dontKillMe");
    sys::spawn_detached(command)
        .map_err(|error| io::Error::other(format!("cannot start the guardian process: {error}")))
}

impl Drop for Guardian {
    fn drop(&mut self) {
        if let Some(process) = &mut lock(&self.state).process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
