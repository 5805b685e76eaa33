//! What a plan knows about the host. `toolchain` finds it out; the journal stores it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::host::Os;

/// Journals hold these, so a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub os: Os,
    pub arch: String,
    pub root: PathBuf,

    pub jobs: usize,
    pub date: String,
    pub ci: bool,
    pub event: String,
    pub git: GitFacts,
    /// Outside the cells, and in all of them unless they have their own. Read it through `Scope::toolset`.
    #[serde(flatten)]
    pub toolset: Toolset,
    /// By the cells' slugs, where `[tools]` depends on the matrix.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cell_toolsets: BTreeMap<String, Toolset>,
    /// `cache.dirs`: each variable and its folder.
    pub dirs: BTreeMap<String, PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Toolset {
    pub cuda: Cuda,
    /// The tools that were found, by their names in the config.
    pub tools: BTreeMap<String, ToolFacts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cuda {
    /// Not looked for yet, or about to be installed.
    #[default]
    Unknown,
    Absent,
    /// `version` is major and minor, such as `12.4`.
    Found {
        version: String,
        root: String,
        nvcc: String,
    },
}

/// A tool, and what a step needs to use it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolFacts {
    pub version: Option<String>,
    pub program: PathBuf,
    pub path: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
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

/// A container that a run has made, or is about to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    pub engine: PathBuf,
    pub name: String,
    /// The variables that every command in it starts with.
    #[serde(skip)]
    pub env: Vec<(String, String)>,
}
