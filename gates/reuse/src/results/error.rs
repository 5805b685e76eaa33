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
    #[error("an output's name is not Unicode")]
    NotUnicode,
    #[error("the output {0} is neither a file, a folder nor a link")]
    SpecialFile(String),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadEntry {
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

impl From<NotStored> for io::Error {
    fn from(error: NotStored) -> io::Error {
        io::Error::other(error)
    }
}

impl From<BadEntry> for io::Error {
    fn from(error: BadEntry) -> io::Error {
        io::Error::other(error)
    }
}
