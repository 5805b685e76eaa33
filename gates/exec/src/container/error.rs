//! Why a container cannot be used.

use std::io;

use gates_host::process::ProcessError;

use crate::step::Failure;

/// No container engine is on PATH. The text completes "... needs ".
#[derive(Debug, thiserror::Error)]
#[error("a container engine, and {} is not on PATH", .tried.join(" or "))]
pub struct MissingEngine {
    pub(super) tried: Vec<String>,
}

/// Why a container could not be made, used or removed.
#[derive(Debug, thiserror::Error)]
pub enum ContainerError {
    #[error("this needs {0}")]
    NoEngine(MissingEngine),
    #[error("`container` needs a Linux host, since the root must have the same path inside")]
    NotLinux,
    #[error("{engine} says: {}", .said.replace('\n', " "))]
    Refused { engine: String, said: String },
    #[error("the image {image} is not here, and `pull` is \"never\" ({refusal})")]
    ImageNotHere {
        image: String,
        refusal: Box<Failure>,
    },
    #[error("{said}")]
    NotRemoved { said: String },
    #[error(transparent)]
    Client(io::Error),
}

impl From<ProcessError> for ContainerError {
    fn from(error: ProcessError) -> ContainerError {
        ContainerError::Client(error.into())
    }
}

impl From<ContainerError> for Failure {
    fn from(error: ContainerError) -> Failure {
        Failure::cannot_start(error)
    }
}
