//! What a step returns: a report if it passed, and else a failure.

use std::error::Error;
use std::{fmt, io};

use gates_config::eval::{EmptyValue, EvalError};
use gates_config::{Problem, limits};
use gates_host::cancel::Stop;
use gates_host::process::{Exit, ProcessError};

/// What a step that passed has to tell the run.
#[derive(Debug, Default)]
pub struct StepReport {
    /// It checked less than it would for a push, so its pass cannot stand for one.
    pub partial: bool,
    /// The words of its commands that had an empty value inside.
    pub args_with_empty_value: Vec<(String, EmptyValue)>,
}

/// Why a step did not pass.
#[derive(Debug)]
pub enum Failure {
    Exit(Exit),
    CannotStart(String),
    Error(String),
    Template(EvalError),
    Stopped(Stop),
}

impl Failure {
    /// The step failed for a reason other than a command's exit status.
    pub fn error(error: impl Error + Send + Sync + 'static) -> Failure {
        Failure::Error(error.to_string())
    }

    /// A program that the step needs is missing, or cannot be started.
    pub fn cannot_start(error: impl Error + Send + Sync + 'static) -> Failure {
        Failure::CannotStart(error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Failure::Exit(exit) => exit.fmt(f),
            Failure::CannotStart(message) | Failure::Error(message) => f.write_str(message),
            Failure::Template(error) => error.fmt(f),
            Failure::Stopped(why) => why.fmt(f),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Error(error.to_string())
    }
}

impl From<Stop> for Failure {
    fn from(why: Stop) -> Failure {
        Failure::Stopped(why)
    }
}

impl From<ProcessError> for Failure {
    fn from(error: ProcessError) -> Failure {
        match error {
            ProcessError::CannotStart(error) => Failure::CannotStart(error.to_string()),
            ProcessError::WantsTerminal => {
                Failure::Error(format!("{error}; only a step with interactive = true may"))
            }
            ProcessError::Stopped { why, .. } => Failure::Stopped(why),
        }
    }
}

impl From<EvalError> for Failure {
    fn from(error: EvalError) -> Failure {
        Failure::Template(error)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Failure {
        Failure::Template(problem.into())
    }
}

/// What a `capture` or a `$(...)` makes of a command's output.
pub fn captured_text(bytes: &[u8]) -> Result<String, Failure> {
    let refuse = |reason: &str| {
        Failure::Error(format!(
            "the output cannot be captured: {reason}; redirect it to a file instead"
        ))
    };

    if bytes.len() > limits::VALUE_BYTES {
        return Err(refuse(&format!(
            "it is above the limit of {} bytes",
            limits::VALUE_BYTES
        )));
    }

    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(refuse("it is not UTF-8 text"));
    }

    Ok(text.replace("\r\n", "\n"))
}
