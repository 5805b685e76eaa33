//! Finds out what a plan needs to know about the host, and installs the tools that the host lacks.
//!
//! This crate owns the facts that templates can ask for, the search for each entry of `[tools]`,
//! and all knowledge of CUDA toolkits, MSVC, GPUs and Python environments. It may not know how
//! gates are scheduled, what their keys hold, or how a problem is shown.
//!
//! A run uses it in this order:
//!
//! 1. [`facts()`] describes the host, before there is a plan.
//! 2. [`ToolProbe::run`] looks for the plan's tools, and installs nothing. Start reading there.
//! 3. [`install()`] fetches each [`MissingTool`] that has a source, into `GATES_HOME`.
//! 4. [`check_host_compilers`] asks nvcc whether it accepts the compiler that it would get.

mod ci_ref;
mod conda;
mod cuda;
mod download;
mod facts;
mod folder;
mod gpus;
mod install;
mod jobs;
mod missing;
mod msvc;
mod out_of_memory;
pub mod python;
mod source;
mod tools;
mod version;
mod version_cache;
mod wanted;

pub use ci_ref::is_ci;
pub use cuda::{DLL_FOLDERS as CUDA_DLL_FOLDERS, HostCompilerVerdict, check_host_compilers};
pub use facts::facts;
pub use gpus::{describe_gpus, list_gpus};
pub use install::{install, install_from_pypi, run_install_command};
pub use jobs::{Capacity, assumed_per_job, jobs};
pub use missing::{HostProblem, MissingTool};
pub use msvc::has_msvc;
pub use out_of_memory::ran_out_of_memory;
pub use tools::{ProbeFor, ToolProbe};
pub use version::parse as parse_version;
