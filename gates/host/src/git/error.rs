//! What can go wrong with a repository.

use std::io;
use std::path::PathBuf;

use crate::files::slashed;

#[derive(Debug, thiserror::Error)]
pub(super) enum GitError {
    #[error("the repository {} needs the git program, which is not on PATH", slashed(.top))]
    NeedsProgram { top: PathBuf },
    #[error("`git {arguments}` failed: {reason}")]
    Failed { arguments: String, reason: String },
    #[error("{}", .0.message())]
    Library(git2::Error),
    #[error("the commit {commit} has no tree here")]
    NoTree { commit: String },
    #[error("git wrote no tree for {}", slashed(.index))]
    NoTreeWritten { index: PathBuf },
    #[error("{} lies in a submodule that is not here", slashed(.path))]
    InMissingSubmodule { path: PathBuf },
    #[error("the links to {} go in a circle", slashed(.path))]
    LinkLoop { path: PathBuf },
}

impl From<GitError> for io::Error {
    fn from(error: GitError) -> io::Error {
        io::Error::other(error)
    }
}
