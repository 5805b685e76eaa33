//! Why a result is not stored, or a stored one is not used.

use std::io;

use gates_exec::step::Failure;

#[derive(Debug, thiserror::Error)]
pub(super) enum NotStored {
    #[error("{change} while it ran")]
    InputChanged { change: String },
    #[error("nothing matches its output `{0}`")]
    MissingOutput(String),
    #[error("{0} came out empty inside one of its captures")]
    EmptyValueInCapture(String),
    #[error("the name of an output holds a secret")]
    SecretInName,
    #[error("its outputs changed while they were being read")]
    OutputsChanged,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadEntry {
    #[error("it is empty")]
    Empty,
    #[error("it is of another format, or for another key")]
    OtherFormatOrKey,
    #[error("`{0}` is not among the gate's outputs")]
    NotAnOutput(String),
    #[error("its content is not what its manifest says")]
    WrongContent,
}

impl From<NotStored> for Failure {
    fn from(error: NotStored) -> Failure {
        Failure::error(error)
    }
}

impl From<BadEntry> for io::Error {
    fn from(error: BadEntry) -> io::Error {
        io::Error::other(error)
    }
}
