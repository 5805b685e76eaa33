//! The variables and secrets of a job. Values reach xtask this way only, and never as part of a
//! command.

use std::collections::{BTreeMap, BTreeSet};

use gates_config::{Access, Action, Gate, Templated};
use gates_host::env::{CI_SECRET_PREFIX, CI_VARIABLE_PREFIX};

use super::model::{CiOverride, Instance, Secret};
use super::planner::{Planner, first_part};
use super::request::TriggerSet;

const DEFAULT_STORE_KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

/// The secrets of one job, by the names of their variables.
#[derive(Default)]
struct Secrets<'a>(BTreeMap<String, Secret<'a>>);

impl<'a> Secrets<'a> {
    /// Records one use of a secret, which cannot happen on the `excluded` triggers.
    fn add(&mut self, variable: String, name: &str, excluded: &TriggerSet) -> &mut Secret<'a> {
        let secret = self.0.entry(variable).or_insert_with(|| Secret {
            name: name.to_owned(),
            withheld_on: excluded.clone(),
            declared_by: Vec::new(),
        });

        secret.withheld_on = &secret.withheld_on & excluded;
        secret
    }

    /// An empty CI override leaves alone what the runner or an earlier step has set.
    fn add_ci_override(&mut self, name: &str, excluded: &TriggerSet) {
        self.add(format!("{CI_SECRET_PREFIX}{name}"), name, excluded);
    }
}

impl<'a> Planner<'a> {
    /// The repository's variables that the job's templates and stores read.
    pub(super) fn ci_overrides(&self, gates: &[usize]) -> Vec<CiOverride> {
        let gates = self.with_setup_and_cleanup(gates);
        let mut read = self.names_read_outside_gates();
        read.extend(self.names_read_by(&gates));

        for access in self.config.stores_of(gates.iter().copied()) {
            if access.region.is_none() {
                read.insert("env.AWS_REGION".to_owned());
            }
            if access.endpoint.is_none() {
                read.insert("env.AWS_ENDPOINT_URL".to_owned());
            }
        }

        self.repository_variables(&read)
            .map(|name| CiOverride {
                variable: format!("{CI_VARIABLE_PREFIX}{name}"),
                name: name.to_owned(),
            })
            .collect()
    }

    /// The secrets of a job that does not run on the triggers in `skipped_on`.
    pub(super) fn secrets(
        &self,
        gates: &[usize],
        instances: &[Instance],
        skipped_on: &TriggerSet,
    ) -> BTreeMap<String, Secret<'a>> {
        let mut secrets = Secrets::default();

        if let Some(remote) = &self.config.cache.remote {
            let never = TriggerSet::new();
            for name in remote.secret_names() {
                secrets.add_ci_override(name, &never);
            }
            self.add_store(&mut secrets, remote.access(), remote.values(), &never);
        }

        for gate in self.with_setup_and_cleanup(gates) {
            let excluded = self.excluded_triggers(gate, instances);
            if !self.triggers.are_covered_by(&excluded) {
                self.add_gate(&mut secrets, gate, &excluded);
            }
        }

        for secret in secrets.0.values_mut() {
            secret.withheld_on = &secret.withheld_on - skipped_on;
        }
        secrets.0
    }

    /// Empty if no run writes the remote cache, or if proposed changes may.
    pub(super) fn cache_write_keys(&self) -> Vec<&'a str> {
        let config = self.config;
        match &config.cache.remote {
            Some(remote) if remote.write.is_some() && !config.ci.pull_requests_write_cache => {
                keys_of(remote.access())
            }
            _ => Vec::new(),
        }
    }

    fn add_gate(&self, secrets: &mut Secrets<'a>, gate: &'a Gate, excluded: &TriggerSet) {
        for name in &gate.secrets {
            let secret = secrets.add(name.value.clone(), name, excluded);
            secret.declared_by.push(gate);
        }

        for step in gate.all_steps() {
            if let Action::Upload(upload) = &step.action {
                let access = upload.access();
                let address = [Some(&upload.to), access.endpoint, access.region];
                self.add_store(secrets, access, address.into_iter().flatten(), excluded);
            }
        }
    }

    fn add_store(
        &self,
        secrets: &mut Secrets,
        access: Access,
        address: impl Iterator<Item = &'a Templated>,
        excluded: &TriggerSet,
    ) {
        for name in keys_of(access) {
            secrets.add_ci_override(name, excluded);
        }

        // Teams keep a store's address among their secrets as often as among their variables.
        let read = self.config.uses(address.flat_map(Templated::exprs));
        for name in self.repository_variables(&read) {
            secrets.add_ci_override(name, excluded);
        }
    }

    /// The `NAME` of each `env.NAME` among the dotted names, if a repository can set it.
    fn repository_variables<'n>(
        &self,
        dotted: &'n BTreeSet<String>,
    ) -> impl Iterator<Item = &'n str> {
        dotted
            .iter()
            .filter_map(|name| name.strip_prefix("env."))
            .map(first_part)
            .filter(|name| !self.is_reserved(name))
    }

    fn is_reserved(&self, variable: &str) -> bool {
        let mut prefixes = self.provider.reserved_prefixes.iter();
        variable.starts_with("GATES_") || prefixes.any(|prefix| variable.starts_with(prefix))
    }
}

/// The names of the secrets that open a store.
fn keys_of(access: Access<'_>) -> Vec<&str> {
    let Some(credentials) = access.credentials else {
        return DEFAULT_STORE_KEYS.to_vec();
    };

    let mut keys = vec![credentials.id.as_str(), credentials.secret.as_str()];
    if let Some(token) = &credentials.token {
        keys.push(token.as_str());
    }
    keys
}
