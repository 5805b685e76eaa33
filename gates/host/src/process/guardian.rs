//! Starting the guardian: a second process that ends what this one started, should this one die.
//!
//! The guardian reads what to watch from a pipe, one JSON line each. The pipe closes when this
//! process dies.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tracing::debug;

use super::id::RunId;
use crate::lock;
use crate::sys::process as sys;

/// The hidden argument that makes the binary a guardian.
pub const GUARDIAN_COMMAND: &str = "__guardian";

#[derive(Debug, thiserror::Error)]
#[error("cannot start the guardian process: {0}")]
struct CannotStart(io::Error);

/// Something that the guardian looks after.
#[derive(Serialize, Deserialize)]
pub enum Watched {
    /// The processes that carry this mark.
    Processes(RunId),
    /// A run: its processes, and the cleanup that this file records.
    Journal(PathBuf),
    /// A shared lock that the guardian takes too, so that it is held until cleanup has finished.
    SharedLock(PathBuf),
}

/// The runner's handle on the guardian. The guardian starts only when it is first needed, so a run
/// with nothing to do has none. Dropping this ends it.
#[derive(Default)]
pub struct Guardian {
    /// Without one, there is no guardian.
    program: Option<PathBuf>,
    /// Beside those that it inherits.
    variables: Vec<(String, String)>,
    state: Mutex<GuardianState>,
}

#[derive(Default)]
struct GuardianState {
    process: Option<Child>,
    /// What the guardian has not been told of yet.
    unsent: Vec<Watched>,
}

impl Guardian {
    /// `program` must call `xtask::main()`.
    pub fn new(program: PathBuf) -> Guardian {
        Guardian {
            program: Some(program),
            variables: Vec::new(),
            state: Mutex::default(),
        }
    }

    /// This very program, also when a step has rebuilt or removed its file since.
    pub fn this_program() -> io::Result<Guardian> {
        sys::this_program().map(Guardian::new)
    }

    /// For a run whose secrets are not in this process's environment. Cleanup may need them.
    pub fn with_variables(mut self, variables: Vec<(String, String)>) -> Guardian {
        self.variables = variables;
        self
    }

    /// The guardian hears of it at the next `ensure_started`.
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
            none => none.insert(start(program, &self.variables)?),
        };

        for watched in state.unsent.drain(..) {
            let line = serde_json::to_string(&watched)? + "\n";

            // If somebody has killed the guardian, the journal is still there for the next run.
            if let Some(pipe) = &mut process.stdin
                && let Err(error) = pipe.write_all(line.as_bytes())
            {
                debug!("the guardian cannot be reached: {error}");
            }
        }
        Ok(())
    }

    /// In the guardian: what to watch, as the runner tells it. This ends when the runner has died,
    /// which may have cut its last line short.
    pub fn instructions() -> impl Iterator<Item = Watched> {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(&line).ok())
    }

    /// In the guardian, before it opens anything: closes what the caller's caller leaked to it.
    pub fn close_inherited_files() {
        sys::close_inherited();
    }
}

fn start(program: &Path, variables: &[(String, String)]) -> io::Result<Child> {
    debug!("starting the guardian, {}", program.display());

    let mut command = Command::new(program);
    command
        .arg(GUARDIAN_COMMAND)
        .envs(variables.iter().cloned())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());

    // Windows cannot remove a folder in which a process stands.
    command.current_dir(program.ancestors().last().unwrap_or(program));

    // By these marks, GitHub's runner and Jenkins kill what a job leaves behind.
    command
        .env_remove("RUNNER_TRACKING_ID")
        .env("JENKINS_NODE_COOKIE", "dontKillMe");

    sys::spawn_detached(command).map_err(|error| io::Error::other(CannotStart(error)))
}

impl Drop for Guardian {
    fn drop(&mut self) {
        if let Some(process) = &mut lock(&self.state).process
            && let Err(error) = process.kill().and_then(|()| process.wait())
        {
            debug!("the guardian cannot be ended: {error}");
        }
    }
}
