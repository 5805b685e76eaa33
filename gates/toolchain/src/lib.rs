//! Finds out what a plan needs to know about the host, and installs the tools that it lacks.

mod ci_ref;
mod conda;
mod cuda;
mod download;
mod facts;
mod gpus;
mod install;
mod jobs;
mod missing;
mod msvc;
pub mod python;
mod source;
mod tools;
mod version;
mod wanted;

pub use cuda::DLL_FOLDERS as CUDA_DLL_FOLDERS;
pub use cuda::host_compiler::{HostCompilerVerdict, check_host_compilers};
pub use facts::{facts, is_ci, jobs};
pub use gpus::describe_gpus;
pub use install::{install, install_from_pypi, run_install_command};
pub use jobs::ran_out_of_memory;
pub use missing::{HostProblem, MissingTool};
pub use msvc::has_msvc;
pub use tools::{ProbeFor, ToolProbe};
pub use version::parse as parse_version;
