//! One attempt at some work: its environment, its processes and its output.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gates_config::eval::Scope;
use gates_config::limits;
use gates_exec::events::StepId;
use gates_exec::executor::Executor;
use gates_exec::step::{Context, Failure, Log, OutputScan, ctest};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::process::{OutputPipe, Owner};
use gates_host::{Os, console, files, lock};

use super::cause;
use super::state::Run;

/// How long an interactive step waits for the live view to leave the screen.
const SCREEN_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Attempt<'a> {
    pub run: &'a Run,
    pub id: StepId,
    pub scope: &'a Scope,
    pub log: Arc<Log>,
    pub cancel: CancelToken,
    pub executor: &'a Executor,
    /// Standard output is kept, and not shown.
    pub captures_output: bool,
    pub is_interactive: bool,
}

pub(super) struct AttemptResult<T> {
    pub result: Result<T, Failure>,
    /// With one byte more than a value may have, if there was more.
    pub captured: Vec<u8>,
    /// The last few kilobytes that were shown.
    pub tail: Vec<u8>,
    pub scan: OutputScan,
    /// In bytes.
    pub peak_memory: Option<u64>,
    /// In bytes. It means something only where `peak_memory` is known.
    pub largest_process: u64,
}

impl<T> AttemptResult<T> {
    pub fn not_started(failure: Failure) -> AttemptResult<T> {
        AttemptResult {
            result: Err(failure),
            captured: Vec::new(),
            tail: Vec::new(),
            scan: OutputScan::default(),
            peak_memory: None,
            largest_process: 0,
        }
    }
}

struct Streams {
    stdin: Option<File>,
    /// Takes the place of `shown` in an interactive step.
    terminal: Option<Terminal>,
    /// Leads to the log and the events.
    shown: OutputPipe,
    /// Takes standard output in a step with `capture`.
    captured: Option<OutputPipe>,
}

/// The runner's own output streams.
struct Terminal {
    stdout: File,
    stderr: File,
}

impl Streams {
    fn stdout(&self) -> &File {
        match (&self.captured, &self.terminal) {
            (Some(captured), _) => &captured.pipe,
            (None, Some(terminal)) => &terminal.stdout,
            (None, None) => &self.shown.pipe,
        }
    }

    fn stderr(&self) -> &File {
        match &self.terminal {
            Some(terminal) => &terminal.stderr,
            None => &self.shown.pipe,
        }
    }
}

impl<'a> Attempt<'a> {
    /// An attempt on the host, which is not interactive and captures nothing.
    pub fn new(
        run: &'a Run,
        id: StepId,
        scope: &'a Scope,
        log: Arc<Log>,
        cancel: CancelToken,
    ) -> Attempt<'a> {
        Attempt {
            run,
            id,
            scope,
            log,
            cancel,
            executor: &Executor::Host,
            captures_output: false,
            is_interactive: false,
        }
    }

    /// Gives `work` a context. If the work fails or is stopped, all that it started is ended.
    pub fn perform<T>(self, work: impl FnOnce(&Context) -> Result<T, Failure>) -> AttemptResult<T> {
        let scan = Arc::default();
        let streams = match self.open_streams(&scan) {
            Ok(streams) => streams,
            Err(error) => return AttemptResult::not_started(error.into()),
        };

        let owner = Owner::new(&self.run.processes, self.cancel);
        let mark = gates_host::random();
        let context = Context {
            home: &self.run.home,
            events: &self.run.events,
            scratch: &self.run.scratch,
            label: &self.id.label,
            scope: self.scope,
            env: attempt_env(self.scope, mark),
            owner: &owner,
            mark,
            stdin: streams.stdin.as_ref(),
            stdout: streams.stdout(),
            stderr: streams.stderr(),
            scan: &scan,
        };

        let mut result = cause::catch_bug(|| {
            owner.cancel.check()?;
            work(&context)
        });

        // Work that was stopped fails in its own way, or may not have noticed.
        if let Err(why) = owner.cancel.check() {
            result = Err(Failure::Stopped(why));
        }
        if result.is_err() {
            owner.end();
            self.executor.end_attempt(&context);
        }

        let captured = streams.captured.map(OutputPipe::close).unwrap_or_default();
        let tail = streams.shown.close();
        AttemptResult {
            result,
            captured,
            tail,
            scan: std::mem::take(&mut *lock(&scan)),
            peak_memory: self.executor.peak_memory(&owner),
            largest_process: owner.largest_process(),
        }
    }

    fn open_streams(&self, scan: &Arc<Mutex<OutputScan>>) -> io::Result<Streams> {
        // Even work that starts no process leaves `tmp`, and perhaps an unfinished file.
        self.run.guardian.ensure_started()?;

        let log = self.log.clone();
        let mut streams = Streams {
            stdin: None,
            terminal: None,
            shown: log.pipe(self.id.clone(), self.cancel.clone(), scan.clone())?,
            captured: None,
        };

        if self.captures_output {
            streams.captured = Some(OutputPipe::keeping(limits::VALUE_BYTES + 1)?);
        }

        if self.is_interactive {
            self.run.events.flush(SCREEN_TIMEOUT);

            let [mut stdin, stdout, stderr] = console::standard_streams()?;
            if self.run.input_is_taken
                && let Some(keyboard) = console::keyboard()
            {
                stdin = keyboard;
            }

            streams.stdin = Some(stdin);
            if stdout.is_terminal() || self.scope.config.is_exec {
                streams.terminal = Some(Terminal { stdout, stderr });
            }
        }
        Ok(streams)
    }
}

/// The scope's variables and secrets, with what programs need to behave well under a runner.
fn attempt_env(scope: &Scope, mark: u64) -> Env {
    let mut env = scope.step_env();

    // A child that trusts an inherited PWD would name the wrong folder.
    if env.get("PWD") != Some(scope.dir().as_os_str()) {
        env.set("PWD", files::slashed(scope.dir()));
    }

    ctest::require_tests(&mut env);

    if Os::HERE == Os::Windows {
        // MSVC uses one server for the debug files of all builds, and that would end with the step
        // that started it.
        env.set("_MSPDBSRV_ENDPOINT_", format!("xtask-{mark:016x}"));

        // Python would use the ANSI code page for pipes and files, and die of a character that
        // the page lacks.
        if env.get("PYTHONUTF8").is_none() {
            env.set("PYTHONUTF8", "1");
        }
    }
    env
}
