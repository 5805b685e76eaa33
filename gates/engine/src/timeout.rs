//! What can stop an attempt: a cancel, the step's timeout and the gate's.

use std::fmt;
use std::time::Duration;

use gates_exec::events::StepKind;
use gates_host::cancel::CancelToken;
use gates_host::{clock, time};

/// A timeout that is running.
#[derive(Clone, Copy)]
pub(super) struct Timeout {
    of: Timed,
    length: Duration,
    /// On the `clock`.
    deadline: Duration,
}

#[derive(Clone, Copy)]
enum Timed {
    Gate,
    Step,
}

impl Timeout {
    /// Starts a gate's timeout.
    pub fn of_gate(length: Duration) -> Timeout {
        Timeout::start(Timed::Gate, length)
    }

    fn of_step(length: Duration) -> Timeout {
        Timeout::start(Timed::Step, length)
    }

    fn start(of: Timed, length: Duration) -> Timeout {
        Timeout {
            of,
            length,
            deadline: clock::now() + length,
        }
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whose = match self.of {
            Timed::Gate => "gate",
            Timed::Step => "step",
        };
        let length = time::human(self.length);
        write!(f, "the {whose}'s timeout of {length} ran out")
    }
}

/// The part of a gate that is running, which decides what can stop its steps.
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

/// The limit on one attempt.
pub(super) struct Limit {
    pub cancel: CancelToken,
    /// The timeout at which `cancel` stops, for the message.
    pub timeout: Option<Timeout>,
}

impl Mode {
    pub fn is_cleanup(self) -> bool {
        matches!(self, Mode::Cleanup { .. })
    }

    pub fn step_kind(self) -> StepKind {
        match self {
            Mode::Steps { .. } => StepKind::Step,
            Mode::Cleanup { .. } => StepKind::Cleanup,
        }
    }

    /// The limit on an attempt that starts now.
    pub fn limit(self, run_cancel: &CancelToken, step_timeout: Option<Duration>) -> Limit {
        match self {
            Mode::Steps { gate_timeout } => {
                let timeouts = step_timeout.map(Timeout::of_step).into_iter();
                let first = timeouts
                    .chain(gate_timeout)
                    .min_by_key(|timeout| timeout.deadline);
                Limit::new(run_cancel, first)
            }
            Mode::Cleanup { default_timeout } => {
                let timeout = Timeout::of_step(step_timeout.unwrap_or(default_timeout));
                Limit::new(&CancelToken::default(), Some(timeout))
            }
        }
    }
}

impl Limit {
    fn new(parent: &CancelToken, timeout: Option<Timeout>) -> Limit {
        Limit {
            cancel: parent.until(timeout.map(|timeout| timeout.deadline)),
            timeout,
        }
    }
}
