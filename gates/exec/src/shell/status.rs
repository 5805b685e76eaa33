//! How a command ends, and which endings a condition may take for a no.

use gates_host::process::Exit;

use crate::step::Failure;

/// Why a command did not succeed, or why the script stops early.
pub(super) enum ShellError {
    /// An ordinary failure, which `||` can handle, and `if` and `!` too if it is exit code 1.
    Failed(Failure),
    /// As `Failed`, but no answer to an `if` or a `!`, as when a word could not be expanded.
    Inconclusive(Failure),
    /// A mistake in the config or a refusal, which no `|| true` may hide.
    Fatal(Failure),
    /// The `exit` built-in ran.
    Exit(i32),
}

impl ShellError {
    pub(super) fn exit_code(code: i32) -> ShellError {
        ShellError::Failed(Failure::Exit(Exit::Code(code)))
    }

    /// Whether a condition may take this for a no. Programs have their other codes for trouble,
    /// and `! ./check` must not pass because `check` could not do its work.
    pub(super) fn means_no(&self) -> bool {
        matches!(self, ShellError::Failed(Failure::Exit(Exit::Code(1))))
    }

    /// Whether the command after a `||` runs.
    pub(super) fn can_be_handled(&self) -> bool {
        matches!(self, ShellError::Failed(_) | ShellError::Inconclusive(_))
    }

    /// The code that a bare `exit` would report after this.
    pub(super) fn code(&self) -> i32 {
        match self {
            ShellError::Failed(Failure::Exit(exit))
            | ShellError::Inconclusive(Failure::Exit(exit)) => exit.code(),
            _ => 127,
        }
    }

    /// The same failure, which no condition may take for a no.
    pub(super) fn inconclusive(self) -> ShellError {
        match self {
            ShellError::Failed(failure) => ShellError::Inconclusive(failure),
            other => other,
        }
    }

    pub(super) fn into_failure(self) -> Failure {
        match self {
            ShellError::Failed(failure)
            | ShellError::Inconclusive(failure)
            | ShellError::Fatal(failure) => failure,
            ShellError::Exit(code) => Failure::Exit(Exit::Code(code)),
        }
    }
}

impl<T: Into<Failure>> From<T> for ShellError {
    fn from(failure: T) -> ShellError {
        ShellError::Fatal(failure.into())
    }
}

/// For the end of a script, a subshell or a pipeline's stage, which is as far as an `exit` reaches.
pub(super) fn exit_as_status(result: Result<(), ShellError>) -> Result<(), ShellError> {
    match result {
        Err(ShellError::Exit(0)) => Ok(()),
        Err(ShellError::Exit(code)) => Err(ShellError::exit_code(code)),
        other => other,
    }
}
