//! Pipelines for CI providers, generated from a config.
//!
//! - `pipeline` decides what CI has to do: which gates form which job, where each job runs, what it
//!   transfers to the next, and which xtask commands it runs. The result is plain data, and the
//!   module knows no provider. Start at `pipeline/model.rs`.
//! - `github` writes that data out as a workflow of GitHub Actions. Start at `github::generate`.
//! - `gitlab` writes it out as a `.gitlab-ci.yml`. Start at `gitlab::generate`.
//! - `shell`, `install` and `yaml` have the commands, the scripts and the text for any provider.
//!
//! The crate reads no file, variable or clock. Its output depends on the config and the
//! [`Repository`] alone, so that every machine generates the same text.

mod environment;
mod generated;
pub mod github;
pub mod gitlab;
mod install;
mod pipeline;
mod shell;
mod yaml;

pub use self::generated::{Error, Generated};
pub use self::pipeline::{
    CachedFolders, CargoAlias, ConfigLocation, DEFAULT_WORKFLOW, Repository, workflow_names,
};
pub use self::yaml::{header, is_same_workflow};
