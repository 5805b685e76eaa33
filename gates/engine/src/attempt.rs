//! One attempt at some work: its deadline, its processes and its output.

use gates_exec::step::ContainerCommands;
use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::cause;
use super::state::Run;
use gates_config::eval::{Container, Scope};
use gates_config::limits;
use gates_exec::events::StepId;
use gates_exec::step::{Context, Failure, Log, OutputScan};
use gates_host::cancel::CancelToken;
use gates_host::process::{OutputPipe, Owner};
use gates_host::{Os, clock, console, files, time};

const TIME_TO_MAKE_WAY: Duration = Duration::from_secs(2);

/// A timeout that is running.
#[derive(Clone, Copy)]
pub(super) struct Timeout {
    length: Duration,
    /// On the `clock`.
    deadline: Duration,
    is_gates: bool,
}

impl Timeout {
    pub fn of_gate(length: Duration) -> Timeout {
        Timeout {
            length,
            deadline: clock::now() + length,
            is_gates: true,
        }
    }

    fn of_step(length: Duration) -> Timeout {
        Timeout {
            is_gates: false,
            ..Timeout::of_gate(length)
        }
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whose = if self.is_gates { "gate" } else { "step" };
        write!(
            f,
            "the {whose}'s timeout of {} ran out",
            time::human(self.length)
        )
    }
}

/// What can stop a gate's steps just now.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    Steps {
        gate_timeout: Option<Timeout>,
    },
    /// A cancel does not stop cleanup, so each of its steps has a timeout.
    Cleanup {
        default_timeout: Duration,
    },
}

impl Mode {
    pub fn is_cleanup(self) -> bool {
        matches!(self, Mode::Cleanup { .. })
    }

    /// The token for an attempt that starts now, and the timeout that would stop it.
    pub fn token(
        self,
        run: &Run,
        step_timeout: Option<Duration>,
    ) -> (CancelToken, Option<Timeout>) {
        let (parent, timeouts) = match self {
            Mode::Steps { gate_timeout } => (
                run.cancel.clone(),
                [step_timeout.map(Timeout::of_step), gate_timeout],
            ),
            Mode::Cleanup { default_timeout } => (
                CancelToken::default(),
                [
                    Some(Timeout::of_step(step_timeout.unwrap_or(default_timeout))),
                    None,
                ],
            ),
        };

        let first = timeouts
            .into_iter()
            .flatten()
            .min_by_key(|timeout| timeout.deadline);
        (parent.until(first.map(|timeout| timeout.deadline)), first)
    }
}

pub(super) struct Attempt<'a> {
    pub run: &'a Run,
    pub id: StepId,
    pub scope: &'a Scope,
    pub log: Arc<Log>,
    pub cancel: CancelToken,
    /// Its standard output is kept, and not shown.
    pub captures_output: bool,
    pub is_interactive: bool,
    pub own_container: Option<&'a Container>,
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
}

impl<T> AttemptResult<T> {
    pub fn not_started(failure: Failure) -> AttemptResult<T> {
        AttemptResult {
            result: Err(failure),
            captured: Vec::new(),
            tail: Vec::new(),
            scan: OutputScan::default(),
            peak_memory: None,
        }
    }
}

struct Streams {
    stdin: Option<File>,
    /// The runner's own output and error, which then take the place of `shown`.
    terminal: Option<[File; 2]>,
    shown: OutputPipe,
    kept: Option<OutputPipe>,
}

impl<'a> Attempt<'a> {
    /// One that is not interactive, captures nothing and has no container of its own.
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
            captures_output: false,
            is_interactive: false,
            own_container: None,
        }
    }

    /// Gives `work` a context. If it fails or is stopped, all that it started is ended.
    pub fn perform<T>(self, work: impl FnOnce(&Context) -> Result<T, Failure>) -> AttemptResult<T> {
        let scan = Arc::default();
        let Streams {
            stdin,
            terminal,
            shown,
            kept,
        } = match self.open_streams(&scan) {
            Ok(streams) => streams,
            Err(error) => return AttemptResult::not_started(error.into()),
        };

        let Attempt { run, scope, .. } = self;
        let owner = Owner::new(&run.processes, self.cancel);
        let mark = gates_host::random();
        let mut env = scope.step_env();
        env.show_nvcc_variables_to_ccache();

        // A child that trusts an inherited PWD would name the wrong folder.
        if env.get("PWD") != Some(scope.dir().as_os_str()) {
            env.set("PWD", files::slashed(scope.dir()));
        }

        if Os::HERE == Os::Windows {
            // MSVC shares one server for debug files among all builds, and it would end with the step that started it.
            env.set("_MSPDBSRV_ENDPOINT_", format!("xtask-{mark:016x}"));
            // Python would use the ANSI code page for pipes and files, and die of a character outside it.
            if env.get("PYTHONUTF8").is_none() {
                env.set("PYTHONUTF8", "1");
            }
        }

        let [stdout, stderr] = terminal
            .as_ref()
            .map_or([&shown.pipe; 2], <[File; 2]>::each_ref);
        let context = Context {
            home: &run.home,
            events: &run.events,
            scratch: &run.scratch,
            label: &self.id.label,
            scope,
            env,
            owner: &owner,
            mark,
            stdin: stdin.as_ref(),
            stdout: kept.as_ref().map_or(stdout, |kept| &kept.pipe),
            stderr,
            scan: &scan,
            own_container: self.own_container,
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
            if let Some(container) = &scope.environment.container {
                container.end_processes(Some(mark), scope.env(), &owner);
            }
        }

        let captured = kept.map(OutputPipe::close).unwrap_or_default();
        let tail = shown.close();

        // Of a container, only the engine's client is seen.
        let is_measured = owner.peak_memory() > 0 && scope.environment.container.is_none();
        let peak_memory = if is_measured {
            Some(owner.peak_memory())
        } else {
            None
        };

        AttemptResult {
            result,
            captured,
            tail,
            scan: std::mem::take(&mut *gates_host::lock(&scan)),
            peak_memory,
        }
    }

    fn open_streams(&self, scan: &Arc<Mutex<OutputScan>>) -> io::Result<Streams> {
        // Even work that starts no process leaves `tmp`, and perhaps an unfinished file.
        self.run.guardian.ensure_started()?;
        let shown = self
            .log
            .clone()
            .pipe(self.id.clone(), self.cancel.clone(), scan.clone())?;
        let kept = if self.captures_output {
            Some(OutputPipe::keeping(limits::VALUE_BYTES + 1)?)
        } else {
            None
        };

        if !self.is_interactive {
            return Ok(Streams {
                stdin: None,
                terminal: None,
                shown,
                kept,
            });
        }

        // The live view must have left the screen first.
        self.run.events.flush(TIME_TO_MAKE_WAY);
        let [stdin, stdout, stderr] = console::standard_streams()?;
        let terminal = if stdout.is_terminal() || self.scope.config.is_exec {
            Some([stdout, stderr])
        } else {
            None
        };

        Ok(Streams {
            stdin: Some(stdin),
            terminal,
            shown,
            kept,
        })
    }
}
