//! Docker and Podman containers, behind [`Executor`](crate::executor::Executor) and the `extract`
//! action.
//!
//! `client` talks to the container engine, `options`, `gpus` and `user` spell what a container is
//! created with, `lifecycle` takes one from its image to its removal, `compiler_cache` shares the
//! host's cache with it, and `command` runs a command in it.

mod client;
mod command;
mod compiler_cache;
mod error;
mod gpus;
mod lifecycle;
mod options;
mod user;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gates_config::eval::{GpuListing, Scope};
use gates_host::process::RunId;
use serde::{Deserialize, Serialize};

pub use client::{find_engine, local_image_id};
pub use error::{ContainerError, MissingEngine};

/// A flag of `docker create`, and its value.
type Flag = (&'static str, String);

/// A container that a run has made, or is about to. Journals store it, so no field may change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    /// The `docker` or `podman` program.
    engine: PathBuf,
    name: String,
}

impl Container {
    /// Finds the container engine and picks a name. Nothing is created.
    pub fn with_new_name(scope: &Scope, run: RunId) -> Result<Container, ContainerError> {
        Ok(Container {
            engine: find_engine(scope).map_err(ContainerError::NoEngine)?,
            name: format!("xtask-{run}-{:08x}", gates_host::random() as u32),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

/// The container in which a gate's commands run.
pub struct GateContainer {
    pub(crate) container: Container,
    /// Known once the image has been fetched. A recovery needs none.
    image_id: Option<String>,
    /// The variables that every command starts with: the image's, the user's and the compiler
    /// cache's.
    variables: BTreeMap<String, String>,
    /// The compiler cache's launcher, if it works in this image.
    launcher: Option<String>,
    /// The GPUs that are visible inside, which have other numbers there than on the host.
    gpu_listing: GpuListing,
}

impl GateContainer {
    pub(crate) fn new(container: Container) -> GateContainer {
        GateContainer {
            container,
            image_id: None,
            variables: BTreeMap::new(),
            launcher: None,
            gpu_listing: GpuListing::default(),
        }
    }
}

/// A compiler cache of the host that a container can use too.
#[derive(Clone, Copy)]
pub struct SharedCache<'a> {
    pub folder: &'a Path,
    /// The program that stands before the image's own cache. It needs the files beside it.
    pub launcher: &'a Path,
    /// The variables that turn it on. An empty one is unset.
    pub variables: &'a [(String, String)],
}
