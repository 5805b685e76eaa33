//! What stops a command before it has a result. A failed gate is a result, and not one of these.

use std::io;

use gates_config::ConfigError;
use gates_config::plan::PlanError;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The kind decides the exit code. Each module has an error type of its own for the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command line is wrong, or a file that it names.
    #[error("{0}")]
    Usage(Cause),
    #[error("{0}")]
    Config(ConfigError),
    /// The host is not ready.
    #[error("{0}")]
    Host(Cause),
}

impl Error {
    pub fn usage(cause: impl Into<Cause>) -> Error {
        Error::Usage(cause.into())
    }

    pub fn host(cause: impl Into<Cause>) -> Error {
        Error::Host(cause.into())
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Error::Usage(_) | Error::Config(_) => crate::exit_code::USAGE,
            Error::Host(_) => crate::exit_code::HOST_NOT_READY,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::host(error)
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Error {
        Error::Config(error)
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Error {
        match error {
            PlanError::Config(error) => Error::Config(error),
            other => Error::usage(other),
        }
    }
}
