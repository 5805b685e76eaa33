//! What can go wrong with a bucket.

use std::io;

use ureq::http::StatusCode;

#[derive(Debug, thiserror::Error)]
pub(super) enum S3Error {
    #[error("{endpoint}/{bucket}: {reason}")]
    Failed {
        endpoint: String,
        bucket: String,
        reason: Reason,
    },
    #[error("{key} has vanished from the bucket")]
    Vanished { key: String },
    #[error("the answer is not an S3 server's")]
    NotXml,
}

/// Why one try of a request has failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Reason {
    /// `code` is S3's name for the error.
    #[error("{code}: {message}")]
    Refused { code: String, message: String },
    #[error("{0}")]
    Status(StatusCode),
    #[error("it does not answer")]
    NoAnswer,
    #[error(transparent)]
    Transport(ureq::Error),
}

impl Reason {
    /// For the debug log. A server's message and a transport's error may repeat a header or a URL.
    pub fn summary(&self) -> String {
        match self {
            Reason::Refused { code, .. } => code.clone(),
            Reason::Transport(ureq::Error::Io(error)) => error.kind().to_string(),
            Reason::Transport(_) => "the request did not get through".to_owned(),
            Reason::Status(_) | Reason::NoAnswer => self.to_string(),
        }
    }
}

impl From<S3Error> for io::Error {
    fn from(error: S3Error) -> io::Error {
        io::Error::other(error)
    }
}
