//! Why `archive` fails. Paths in these errors are as they are shown to the user.

use std::io;

use gates_exec::step::Failure;

#[derive(Debug, thiserror::Error)]
pub(super) enum ArchiveError {
    #[error("the archive {0} would be inside the folder that it packs")]
    InsideItsFolder(String),
    #[error("SOURCE_DATE_EPOCH is `{0}`; write it as seconds since 1970")]
    InvalidEpoch(String),
    #[error("cannot pack {path}: {reason}")]
    CannotPack { path: String, reason: Unpackable },
    #[error("{0}")]
    BrokenLink(String),
    #[error("{0} changed while it was being packed")]
    Changed(String),
    #[error("deflate did not take a whole block")]
    PartialBlock,
}

/// Why a path cannot go into an archive.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unpackable {
    #[error("there is no such folder")]
    NoSuchFolder,
    #[error("it has no name")]
    NoName,
    #[error("it is empty")]
    Empty,
    #[error("its name is not Unicode")]
    NotUnicode,
    #[error("it is neither a file, a folder nor a link")]
    SpecialFile,
}

impl From<ArchiveError> for Failure {
    fn from(error: ArchiveError) -> Failure {
        Failure::error(error)
    }
}

/// For errors that pass through a reader, a writer or the walker.
impl From<ArchiveError> for io::Error {
    fn from(error: ArchiveError) -> io::Error {
        io::Error::other(error)
    }
}
