//! Why a program did not run to its end.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use crate::cancel::Stop;
use crate::files::slashed;

/// A program has no exit status to report.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    /// The message names the program.
    #[error(transparent)]
    CannotStart(io::Error),
    /// The owner's token stopped, and the owner's processes were ended.
    #[error("{} was ended, since {why}", slashed(.program))]
    Stopped { program: PathBuf, why: Stop },
    /// The program would have waited for ever, so the owner's processes were ended.
    #[error("a program tried to use the terminal, perhaps to ask for a password")]
    WantsTerminal,
}

impl From<ProcessError> for io::Error {
    fn from(error: ProcessError) -> io::Error {
        io::Error::other(error)
    }
}

/// A name means no program.
#[derive(Debug, thiserror::Error)]
pub(super) enum LookupError {
    #[error("cannot start `{}`: {reason}", .name.display())]
    Program { name: OsString, reason: NotFound },
    #[error("{error}; the #! line of {script} names it")]
    Interpreter {
        script: String,
        error: Box<LookupError>,
    },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NotFound {
    #[error("it is a folder")]
    Folder,
    #[error("the file is not executable")]
    NotExecutable,
    #[error("there is no such file")]
    NoSuchFile,
    #[error("the only one on PATH starts WSL or the Store")]
    OnlyWindowsStub,
    #[error("it is not on PATH (put ./ in front to run the file in this folder)")]
    OnlyInThisFolder,
    #[error("it is not on PATH")]
    NotOnPath,
}

impl From<LookupError> for io::Error {
    fn from(error: LookupError) -> io::Error {
        io::Error::new(io::ErrorKind::NotFound, error)
    }
}

/// The system would not start a program that was found.
#[derive(Debug, thiserror::Error)]
pub(super) enum StartError {
    #[error("cannot start {}: the folder {} does not exist", slashed(.program), slashed(.dir))]
    NoFolder { program: PathBuf, dir: PathBuf },
    #[error(
        "cannot start {}: its interpreter is missing (look at the #! line, and for a CRLF at its \
         end)",
        slashed(.program)
    )]
    NoInterpreter { program: PathBuf },
    #[error("cannot start {}: {error}", slashed(.program))]
    Other { program: PathBuf, error: io::Error },
}
