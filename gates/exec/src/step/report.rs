//! What a step returns: a report if it passed, and else a failure.

use std::error::Error;
use std::io;

use gates_config::eval::{EmptyValue, EvalError};
use gates_config::{Problem, limits};
use gates_host::cancel::Stop;
use gates_host::process::{Exit, ProcessError};
use gates_host::text;

/// What a step that passed has to tell the run.
#[derive(Debug, Default)]
pub struct StepReport {
    /// The step checked less than it would for a push, so its pass cannot stand for one.
    pub partial: bool,
    /// The words of its commands that had an empty value inside.
    pub args_with_empty_value: Vec<(String, EmptyValue)>,
}

type BoxedError = Box<dyn Error + Send + Sync>;

/// Why a step did not pass.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A command ran, and ended with this status.
    #[error("{0}")]
    Exit(Exit),
    /// Made by [`Failure::cannot_start`].
    #[error("{0}")]
    CannotStart(BoxedError),
    /// Made by [`Failure::error`].
    #[error("{0}")]
    Error(BoxedError),
    /// A template could not be evaluated.
    #[error("{0}")]
    Template(EvalError),
    /// A cancel or a timeout ended the step.
    #[error("{0}")]
    Stopped(Stop),
}

impl Failure {
    /// The step failed for a reason other than a command's exit status.
    pub fn error(error: impl Error + Send + Sync + 'static) -> Failure {
        Failure::Error(Box::new(error))
    }

    /// A program that the step needs is missing, or cannot be started.
    pub fn cannot_start(error: impl Error + Send + Sync + 'static) -> Failure {
        Failure::CannotStart(Box::new(error))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::error(error)
    }
}

impl From<Stop> for Failure {
    fn from(why: Stop) -> Failure {
        Failure::Stopped(why)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; only a step with interactive = true may")]
struct NotInteractive(ProcessError);

impl From<ProcessError> for Failure {
    fn from(error: ProcessError) -> Failure {
        match error {
            ProcessError::CannotStart(error) => Failure::cannot_start(error),
            ProcessError::WantsTerminal => Failure::error(NotInteractive(error)),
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

#[derive(Debug, thiserror::Error)]
enum CaptureError {
    #[error(
        "the output cannot be captured: it is above the limit of {} bytes; \
         redirect it to a file instead",
        limits::VALUE_BYTES
    )]
    TooLong,
    #[error("the output cannot be captured: it is not UTF-8 text; redirect it to a file instead")]
    NotText,
}

/// What a `capture` or a `$(...)` makes of a command's output.
pub fn captured_text(bytes: &[u8]) -> Result<String, Failure> {
    if bytes.len() > limits::VALUE_BYTES {
        return Err(Failure::error(CaptureError::TooLong));
    }

    let decoded = text::decode(bytes);
    if decoded.is_malformed || decoded.text.contains('\0') {
        return Err(Failure::error(CaptureError::NotText));
    }

    Ok(decoded.text.replace("\r\n", "\n"))
}
