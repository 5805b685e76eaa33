//! What a dead run still had to do, worked out from its journal's records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gates_config::eval::{self, Capture, Captures, Scope, Status};
use gates_config::plan::Label;
use gates_config::{Config, GateId, VISIBLE_DEVICES};
use gates_exec::container::Container;
use gates_host::env::Env;
use tracing::debug;

use super::journal::PendingCleanup;
use super::record::{CleanupId, Record, SavedConfig};

/// One gate's cleanup, as the journal left it.
pub(super) struct UnfinishedCleanup {
    pub pending: PendingCleanup,
    pub job: usize,
    pub label: Arc<Label>,
    /// The inherited variables that the cleanup names.
    variables: BTreeMap<String, String>,
    pub status: Status,
}

/// The journal's copy of the config, loaded again.
struct RestoredConfig {
    config: Arc<Config>,
    saved: Box<SavedConfig>,
}

/// What is still to do, after all of a journal's records.
#[derive(Default)]
pub(super) struct PendingWork {
    /// `None` if the journal has no copy, or this xtask cannot load it.
    config: Option<RestoredConfig>,
    pub captures: Captures,
    pub cleanups: BTreeMap<CleanupId, UnfinishedCleanup>,
    containers: Vec<(Label, Container)>,
    /// Secrets that records refer to and the environment lacks.
    missing_secrets: BTreeSet<String>,
}

impl PendingWork {
    pub fn replay(records: Vec<Record>, missing_secrets: BTreeSet<String>) -> PendingWork {
        let mut work = PendingWork {
            missing_secrets,
            ..PendingWork::default()
        };
        for record in records {
            work.apply(record);
        }
        work
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Config(saved) => self.config = restore_config(saved),
            Record::Registered {
                cleanup: id,
                job,
                label,
                env,
            } => {
                let cleanup = UnfinishedCleanup {
                    pending: PendingCleanup::new(id),
                    job,
                    label: Arc::new(label),
                    variables: env,
                    // The run died before the gate's steps had ended.
                    status: Status::Cancelled,
                };
                self.cleanups.insert(id, cleanup);
            }
            Record::Captured {
                id,
                value: text,
                empty_value,
            } => {
                self.captures.insert(id, Capture { text, empty_value });
            }
            Record::Started { cleanup, status } => {
                if let Some(cleanup) = self.cleanups.get_mut(&cleanup) {
                    cleanup.status = status;
                }
            }
            Record::StepDone {
                cleanup,
                step,
                item,
            } => {
                if let Some(cleanup) = self.cleanups.get_mut(&cleanup) {
                    cleanup.pending.done.insert((step, item));
                }
            }
            Record::Finished { cleanup } => {
                self.cleanups.remove(&cleanup);
            }
            Record::Container { label, container } => self.containers.push((label, container)),
            Record::Removed { name } => {
                self.containers.retain(|(_, other)| other.name() != name);
            }
        }
    }

    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().map(|(_, container)| container)
    }

    /// The first container that a job made, which is its executor's if the gate has one.
    pub fn container_of(&self, job: &Label) -> Option<&Container> {
        let (_, container) = self.containers.iter().find(|(label, _)| label == job)?;
        Some(container)
    }

    /// The names of the secrets that the cleanup may need and `env` lacks.
    pub fn secrets_missing_from(&self, env: &Env) -> Vec<&str> {
        let mut missing: BTreeSet<&str> = self.missing_secrets.iter().map(String::as_str).collect();

        if let Some(RestoredConfig { config, .. }) = &self.config {
            for cleanup in self.cleanups.values() {
                if let Some(id) = gate_of(config, &cleanup.label) {
                    let required = config.gate(id).required_secrets();
                    missing.extend(required.filter(|name| env.get(name).is_none()));
                }
            }
        }

        missing.into_iter().collect()
    }

    /// A cleanup's gate, and the scope from which it was entered. `None` without a usable config.
    pub fn scope_of(&self, cleanup: &UnfinishedCleanup, env: &Env) -> Option<(GateId, Scope)> {
        let RestoredConfig { config, saved } = self.config.as_ref()?;
        let id = gate_of(config, &cleanup.label)?;

        let mut env = env.clone();
        let secrets = config.secret_names();
        for (name, value) in &cleanup.variables {
            if !secrets.contains(name.as_str()) {
                env.set_or_remove(name, value);
            }
        }

        let slug = cleanup.label.cell.as_ref();
        let cell = slug.and_then(|slug| config.find_cell(slug));
        let mut scope = Scope::new(
            config.clone(),
            saved.facts.clone(),
            saved.params.clone(),
            &env,
        );
        scope.values.cell = cell.cloned();
        scope.values.captures = Arc::new(self.captures.clone());

        if config.gate(id).gpus.is_some()
            && let Some(leased) = cleanup.variables.get(VISIBLE_DEVICES)
        {
            // Without a listing, each GPU keeps the name that the lease gave it.
            let names: Vec<String> = leased.split(',').map(str::to_owned).collect();
            scope = scope.with_gpus(&names, &eval::GpuListing::default());
        }
        Some((id, scope))
    }
}

fn restore_config(saved: Box<SavedConfig>) -> Option<RestoredConfig> {
    let Ok(config) = eval::load_saved_config(&saved.config_name, &saved.config, &saved.included)
    else {
        // The recovery warns of each cleanup that is lost by this.
        debug!("the journal's copy of {} does not load", saved.config_name);
        return None;
    };

    let config = Arc::new(config);
    Some(RestoredConfig { config, saved })
}

fn gate_of(config: &Config, label: &Label) -> Option<GateId> {
    config
        .gate_ids()
        .find(|&id| config.name_of(id) == label.gate)
}
