//! What CI has to do for a config, as plain data that is the same for every provider.
//!
//! A provider's module makes a [`Selection`] of gates, turns the workflow's [`events`] into
//! triggers, describes those and itself in a [`Request`], and gets a [`Pipeline`] from [`plan`].
//! Writing that out takes no further decision about gates, cells or files.
//!
//! `groups` shares the gates out among jobs, `instances`, `once` and `runner` say where each job runs,
//! `triggers` when it has nothing to do, and `transfer` what it sends to later jobs. `jobs` puts
//! these together.

mod alias;
mod caches;
mod commands;
pub mod events;
mod groups;
mod install;
mod instances;
mod jobs;
mod model;
mod once;
mod params;
mod planner;
mod request;
mod runner;
mod selection;
mod timeout;
mod transfer;
mod triggers;
mod variables;

pub use self::alias::CargoAlias;
pub use self::caches::{CachedFolders, read_only_name};
pub use self::groups::slug;
pub use self::jobs::plan;
pub use self::model::*;
pub use self::params::text_of;
pub use self::request::{
    ConfigLocation, Inputs, KnownFacts, ProviderProfile, RefKind, Repository, Request, Trigger,
    TriggerSet, Triggers,
};
pub use self::selection::{DEFAULT_WORKFLOW, Selection, workflow_names};
