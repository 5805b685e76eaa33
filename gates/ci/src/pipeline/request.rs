//! What a pipeline is planned from, besides the config.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gates_host::Os;

use super::alias::CargoAlias;

pub struct Request<'a> {
    /// The workflow's name in the config.
    pub name: &'a str,
    pub repository: &'a Repository,
    pub provider: &'a ProviderProfile,
    pub triggers: &'a Triggers,
    /// Params that the provider's own settings read. They are passed in even if no gate reads them.
    pub params_in_settings: BTreeSet<&'a str>,
}

/// What a pipeline must know of the files around the config.
#[derive(Default)]
pub struct Repository {
    pub location: ConfigLocation,
    pub alias: Option<CargoAlias>,
    pub has_lfs: bool,
    pub has_submodules: bool,
}

/// Where a config is in its repository.
#[derive(Clone, Default)]
pub struct ConfigLocation {
    /// The project's folder, from the top of the repository. `None` for the top itself.
    pub folder: Option<String>,
    /// The config file, from the project's folder. `None` for the usual file.
    pub file: Option<String>,
}

impl ConfigLocation {
    /// The config file, from the top of the repository.
    pub(crate) fn path(&self) -> String {
        self.in_folder(self.file.as_deref().unwrap_or(gates_config::FILE))
    }

    /// A workflow's title. No other config of the repository gives the same.
    pub(super) fn title_of(&self, workflow: &str) -> String {
        let title = self.in_folder(workflow);
        match &self.file {
            Some(file) => format!("{title} ({file})"),
            None => title,
        }
    }

    pub(crate) fn in_folder(&self, name: &str) -> String {
        match &self.folder {
            Some(folder) => format!("{folder}/{name}"),
            None => name.to_owned(),
        }
    }
}

/// A provider's defaults and limits.
pub struct ProviderProfile {
    /// For messages.
    pub name: &'static str,
    /// The word after `xtask ci`.
    pub command: &'static str,
    /// The label of the runner that a job gets if the config names none. `None` for any runner.
    pub default_label: fn(Os) -> Option<&'static str>,
    /// As `default_label` for a project that uses CUDA, whose toolkits refuse newer compilers.
    pub default_cuda_label: fn(Os) -> Option<&'static str>,
    /// What a repository may keep in the provider's cache, unless it has bought more.
    pub cache_bytes: u64,
    /// The most instances that one job may have.
    pub max_instances: usize,
    /// The time that the provider gives a job without a timeout.
    pub default_timeout: Duration,
    /// The time after which the provider ends any job.
    pub max_timeout: Duration,
    /// The prefixes of the variables that the runner sets. A repository can have none like them.
    pub reserved_prefixes: &'static [&'static str],
}

/// An event that starts a pipeline. A push of a branch and a push of a tag are two triggers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trigger {
    /// The value of `event` in templates.
    pub event: String,
    /// What was pushed, for a push.
    pub pushed: Option<RefKind>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RefKind {
    Branch,
    Tag,
}

pub type TriggerSet = BTreeSet<Trigger>;

/// What is certain about every run on one trigger.
#[derive(Clone, Copy)]
pub struct KnownFacts {
    pub never_has_tag: bool,
    pub never_has_branch: bool,
    pub always_has_default_params: bool,
}

/// On how many of a pipeline's triggers the run can be given values for params.
#[derive(Clone, Copy)]
pub enum Inputs {
    Never,
    Sometimes,
    Always,
}

/// All that starts one pipeline.
pub struct Triggers {
    pub known: BTreeMap<Trigger, KnownFacts>,
    /// Whether a run can also start on a trigger that is not in `known`.
    pub has_others: bool,
    pub inputs: Inputs,
}

impl Triggers {
    pub(super) fn all(&self) -> TriggerSet {
        self.known.keys().cloned().collect()
    }

    /// Whether every run starts on one of these triggers.
    pub(super) fn are_covered_by(&self, triggers: &TriggerSet) -> bool {
        !self.has_others && self.known.keys().eq(triggers)
    }
}
