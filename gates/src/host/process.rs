//! Starting programs, and ending them with all that they started.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::env::Env;
use super::sys::process as sys;
use super::{files, lock};
pub(crate) use sys::{close_inherited, spawn_guardian, suspend_self};

/// Time between the polite request and force. A CI cancel allows about 10 s in all, cleanup included.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// How long a killed process may take to go (it may hang in a driver) before it is reported.
const PATIENCE: Duration = Duration::from_secs(5);

/// Names a run, and marks its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RunId(pub(super) u64);

impl RunId {
    pub(super) const BITS: u32 = 38;

    pub fn random() -> RunId {
        RunId(super::random() >> (64 - Self::BITS))
    }

    /// The run whose step started this process, where the system can tell.
    pub(crate) fn enclosing() -> Option<RunId> {
        sys::enclosing_run()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:010x}", self.0)
    }
}

/// A program, its arguments, a folder and an environment. Nothing here is parsed again.
#[derive(Clone, Debug)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub dir: PathBuf,
    pub env: Env,
}

/// The standard streams of a child. One that is missing is the null device.
#[derive(Default)]
pub struct Streams {
    pub stdin: Option<File>,
    pub stdout: Option<File>,
    pub stderr: Option<File>,
}

impl Command {
    pub fn new(program: impl Into<PathBuf>, dir: &Path, env: &Env) -> Command {
        Command { program: program.into(), args: Vec::new(), dir: dir.to_owned(), env: env.clone() }
    }

    /// Looks `name` up on the environment's own PATH.
    pub fn find(name: impl AsRef<OsStr>, dir: &Path, env: &Env) -> io::Result<Command> {
        let name = name.as_ref();
        if let Some(program) = env.which(name, dir) {
            return Ok(Command::new(program, dir, env));
        }
        let path = dir.join(name);
        let reason = match name.to_string_lossy().contains(std::path::is_separator) {
            true if path.is_dir() => "it is a folder",
            true if path.exists() => "the file is not executable",
            true => "there is no such file",
            false if path.is_file() => "it is not on PATH (put ./ in front to run the file in this folder)",
            false => "it is not on PATH",
        };
        Err(io::Error::new(io::ErrorKind::NotFound, format!("cannot start `{}`: {reason}", name.display())))
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Command {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Command {
        self.env.set(name, value);
        self
    }

    fn cannot_start(&self, error: io::Error) -> io::Error {
        let cause = match error.kind() {
            _ if !self.dir.is_dir() => format!("the folder {} does not exist", files::slashed(&self.dir)),
            io::ErrorKind::NotFound if self.program.is_file() => {
                "its interpreter is missing (look at the #! line, and for a CRLF at its end)".to_owned()
            }
            _ => error.to_string(),
        };
        io::Error::new(error.kind(), format!("cannot start {}: {cause}", files::slashed(&self.program)))
    }

    /// Runs a short query (git, `--version`) outside any step, and collects what it prints.
    pub fn output(&self, input: &[u8]) -> io::Result<std::process::Output> {
        let expression = duct::cmd(&self.program, &self.args).dir(&self.dir).full_env(self.env.iter());
        let expression = expression.unchecked().stdout_capture().stderr_capture();
        let expression = if input.is_empty() { expression.stdin_null() } else { expression.stdin_bytes(input) };
        sys::start_plain(|| expression.start()).map_err(|error| self.cannot_start(error))?.into_output()
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn success(self) -> bool {
        self == Exit::Code(0)
    }

    /// As a shell would report it.
    pub fn code(self) -> i32 {
        match self {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            // Windows reports crashes as NTSTATUS values, which people know in hex.
            Exit::Code(code) if code < -0xffff => write!(f, "exit code {code:#010X}"),
            Exit::Code(code) => write!(f, "exit code {code}"),
            Exit::Signal(signal) => write!(f, "killed by signal {signal}"),
        }
    }
}

/// Every process of one run.
pub struct Processes {
    run: RunId,
    next: AtomicU32,
    hurry: Arc<AtomicBool>,
    trees: Mutex<Vec<Arc<Tree>>>,
}

impl Processes {
    /// With the id of a dead run, this takes over what that run left.
    pub fn new(run: RunId) -> Processes {
        Processes { run, next: AtomicU32::new(1), hurry: Arc::default(), trees: Mutex::default() }
    }

    pub fn tree(&self) -> io::Result<Arc<Tree>> {
        let owner = sys::Owner::new(self.run, self.next.fetch_add(1, Ordering::Relaxed))?;
        let tree =
            Arc::new(Tree { owner, open: Mutex::new(true), ending: Mutex::default(), hurry: self.hurry.clone() });
        let mut trees = lock(&self.trees);
        trees.retain(|old| Arc::strong_count(old) > 1 || old.owner.must_be_kept());
        trees.push(tree.clone());
        Ok(tree)
    }

    /// From now on, nothing that is being ended gets any grace.
    pub(crate) fn hurry(&self) {
        self.hurry.store(true, Ordering::Relaxed);
    }

    /// Ends all that is left of the run, and returns the ids of processes that would not go.
    pub(crate) fn end_all(&self) -> Vec<u32> {
        let trees = lock(&self.trees).clone();
        end(sys::Members::of(trees.iter().map(|tree| &tree.owner).collect(), Some(self.run)), &self.hurry)
    }

    /// Stops the run's processes and the runner, and returns when the runner is resumed.
    pub(crate) fn suspend(&self) {
        let trees = lock(&self.trees).clone();
        sys::Members::of(trees.iter().map(|tree| &tree.owner).collect(), Some(self.run)).suspend_with_runner();
    }
}

/// The processes of one step: those that it started, and all that these started in turn.
pub struct Tree {
    owner: sys::Owner,
    open: Mutex<bool>,
    ending: Mutex<Option<Vec<u32>>>,
    hurry: Arc<AtomicBool>,
}

pub struct Child<'a> {
    tree: &'a Tree,
    process: std::process::Child,
}

impl Tree {
    pub fn spawn(&self, command: &Command, streams: Streams) -> io::Result<Child<'_>> {
        // The tree owns its processes and their streams, so duct would only copy the variables twice more.
        let mut prepared = std::process::Command::new(&command.program);
        let stream = |file: Option<File>| file.map_or_else(Stdio::null, Stdio::from);
        prepared.args(&command.args).current_dir(&command.dir).env_clear().envs(command.env.iter());
        prepared.stdin(stream(streams.stdin)).stdout(stream(streams.stdout)).stderr(stream(streams.stderr));
        // Held across the start, so that `end` cannot miss a process that is just being born.
        let open = lock(&self.open);
        if !*open {
            return Err(io::Error::other("the step was stopped"));
        }
        let process = self.owner.start(prepared).map_err(|error| command.cannot_start(error))?;
        Ok(Child { tree: self, process })
    }

    /// Ends the tree, politely and then by force, and returns the ids of processes that would not go.
    /// A second caller waits for the first.
    pub fn end(&self) -> Vec<u32> {
        *lock(&self.open) = false;
        lock(&self.ending).get_or_insert_with(|| end(sys::Members::of(vec![&self.owner], None), &self.hurry)).clone()
    }
}

impl Child<'_> {
    pub fn wait(mut self) -> io::Result<Exit> {
        let status = self.process.wait();
        self.tree.owner.reaped(self.process.id());
        Ok(sys::exit_of(status?))
    }

    pub(crate) fn is_running(&mut self) -> bool {
        let running = matches!(self.process.try_wait(), Ok(None));
        if !running {
            self.tree.owner.reaped(self.process.id());
        }
        running
    }
}

fn end(mut members: sys::Members, hurry: &AtomicBool) -> Vec<u32> {
    let started = Instant::now();
    let mut asked = None;
    let mut pause = Duration::from_millis(1);
    loop {
        let alive = members.alive();
        if alive.is_empty() || started.elapsed() > GRACE + PATIENCE {
            return alive;
        }
        // Asking once leaves a process's own shutdown commands in peace.
        let polite = *asked.get_or_insert_with(|| members.ask());
        if !polite || started.elapsed() >= GRACE || hurry.load(Ordering::Relaxed) {
            members.kill();
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(25));
    }
}
