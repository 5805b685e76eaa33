//! What a plan knows about the host. `toolchain` finds it out; the journal stores it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gates_host::Os;
use serde::{Deserialize, Serialize};

/// The host, the checkout and the command line, as templates see them.
///
/// Journals hold these, so a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub os: Os,
    pub arch: String,
    pub root: PathBuf,
    /// The project's folder in the user's checkout, which is not `root` in a snapshot. Read it
    /// through `Scope::checkout`.
    #[serde(skip)]
    pub checkout: Option<PathBuf>,
    pub jobs: usize,
    /// Neither `-j` nor the config has set `jobs`, so each gate may get what fits its compiles.
    #[serde(skip)]
    pub jobs_is_default: bool,
    pub date: String,
    pub ci: bool,
    pub event: String,
    /// What followed `--` on the command line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    pub git: GitFacts,
    /// The tools outside the cells, and in each cell that has none of its own. Read them through
    /// `Scope::found_tools`.
    #[serde(flatten)]
    pub found_tools: FoundTools,
    /// By the cells' slugs, where `[tools]` depends on the matrix.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tools_of_cells: BTreeMap<String, FoundTools>,
    #[serde(default)]
    pub gpus: GpuPool,
    /// `cache.dirs`: each variable and its folder.
    pub dirs: BTreeMap<String, PathBuf>,
}

/// What the search for `[tools]` found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FoundTools {
    pub cuda: Cuda,
    /// The tools that were found, by their names in the config.
    pub tools: BTreeMap<String, ToolFacts>,
}

/// The CUDA toolkit.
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

/// The GPUs that this run may use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuPool {
    pub gpus: Vec<Gpu>,
    /// The caller's CUDA_VISIBLE_DEVICES leaves some of the host's out.
    pub is_limited: bool,
    /// What nvidia-smi said, if it is there and failed.
    pub driver_problem: Option<String>,
}

/// One GPU of the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    /// CUDA, nvidia-smi and a container each number the GPUs differently, but agree on this.
    pub uuid: String,
    /// Such as `86`. Old drivers do not say.
    pub architecture: Option<String>,
}

impl GpuPool {
    pub fn uuids(&self) -> Vec<String> {
        self.gpus.iter().map(|gpu| gpu.uuid.clone()).collect()
    }

    /// The GPUs' architectures, each once, the oldest first.
    pub fn architectures(&self) -> Vec<String> {
        let mut all = Vec::from_iter(self.gpus.iter().filter_map(|gpu| gpu.architecture.clone()));
        all.sort_by_key(|name| (name.len(), name.clone()));
        all.dedup();
        all
    }

    /// The rest of a sentence that says how many GPUs some work needs.
    pub fn shortage(&self) -> String {
        let count = if self.gpus.is_empty() {
            "none".to_owned()
        } else {
            self.gpus.len().to_string()
        };

        match &self.driver_problem {
            Some(problem) => format!("nvidia-smi says: {problem}"),
            None if self.is_limited => format!("CUDA_VISIBLE_DEVICES leaves {count}"),
            None => format!("this host has {count}"),
        }
    }
}

/// A tool, and what a step needs to use it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolFacts {
    pub version: Option<String>,
    pub program: PathBuf,
    pub path: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    /// The variables of `env` that win over `[env]`, whose values for them served to pick a
    /// toolkit.
    #[serde(default)]
    pub outranks_env: Vec<String>,
}

/// The commit that is checked out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitFacts {
    /// Missing outside a repository and before its first commit.
    pub sha: Option<String>,
    /// Empty when no branch is checked out.
    pub branch: String,
    /// Empty when the commit has no tag.
    pub tag: String,
}
