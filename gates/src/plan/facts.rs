//! What a plan knows about the host. `toolchain` finds it out; the journal stores it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::host::Os;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub os: Os,
    pub arch: String,
    pub root: PathBuf,
    /// Known once a run has started.
    pub tmp: Option<PathBuf>,
    pub jobs: usize,
    pub date: String,
    pub ci: bool,
    pub event: String,
    pub git: GitFacts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitFacts {
    /// Missing outside a repository and before its first commit.
    pub sha: Option<String>,
    /// Empty when no branch is checked out.
    pub branch: String,
    /// Empty when the commit has no tag.
    pub tag: String,
}
