//! The variables and secrets of a job. Values reach xtask this way only, and never as part of a command.

use std::collections::{BTreeMap, BTreeSet};

use super::Generator;
use super::expression::{all_of, embed};
use super::occasions::OccasionSet;
use super::runners::Instance;
use super::yaml::Table;
use gates_config::eval::param_variable;
use gates_config::{Access, Action, Gate, Problem, Templated};
use gates_host::env::{CI_SECRET_PREFIX, CI_VARIABLE_PREFIX};

const STORE_KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

/// The secrets of one job, by the names of their variables.
#[derive(Default)]
pub struct Secrets(BTreeMap<String, Secret>);

struct Secret {
    /// GitHub's name for it.
    name: String,
    /// The occasions on which nothing in the job can use it.
    excluded: OccasionSet,
    /// The job's own token serves if there is no such secret.
    or_token: bool,
}

impl Secrets {
    fn add(&mut self, variable: String, name: &str, excluded: &OccasionSet) -> &mut Secret {
        let new = || Secret {
            name: name.to_owned(),
            excluded: excluded.clone(),
            or_token: false,
        };

        let secret = self.0.entry(variable).or_insert_with(new);
        secret.excluded = &secret.excluded & excluded;
        secret
    }

    /// An offer that is empty leaves alone what the runner or an earlier step has set.
    fn offer(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>, excluded: &OccasionSet) {
        for name in names {
            self.add(
                format!("{CI_SECRET_PREFIX}{}", name.as_ref()),
                name.as_ref(),
                excluded,
            );
        }
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.values().map(|secret| secret.name.clone())
    }
}

/// The runner sets those of its own, and a repository can have none like them.
fn variables_among(names: BTreeSet<String>) -> Vec<String> {
    let is_runners = |name: &str| {
        ["GITHUB_", "RUNNER_", "GATES_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };

    let variables = names
        .iter()
        .filter_map(|name| name.strip_prefix("env.")?.split('.').next());
    variables
        .filter(|name| !is_runners(name))
        .map(str::to_owned)
        .collect()
}

fn keys_of(access: Access<'_>) -> Vec<&str> {
    match access.credentials {
        Some(own) => [&own.id, &own.secret]
            .into_iter()
            .chain(&own.token)
            .map(|name| name.as_str())
            .collect(),
        None => STORE_KEYS.to_vec(),
    }
}

impl Generator<'_> {
    /// The params, and the repository's variables that the job's templates and stores read.
    pub(super) fn variables(&self, gates: &[usize]) -> Table {
        let config = self.config;
        let gates = self.with_setup_and_cleanup(gates);
        let mut env = Table::default();
        for (name, param) in self.params() {
            env.set_if_some(
                &param_variable(name),
                self.given(name, param).map(|given| embed(&given)),
            );
        }

        let mut read = self.read_outside_gates();
        read.extend(
            gates
                .iter()
                .flat_map(|gate| config.template_uses_of(gate, gate.all_steps())),
        );
        for access in config.stores_of(gates.iter().copied()) {
            if access.region.is_none() {
                read.insert("env.AWS_REGION".to_owned());
            }
            if access.endpoint.is_none() {
                read.insert("env.AWS_ENDPOINT_URL".to_owned());
            }
        }

        for name in variables_among(read) {
            env.set(
                &format!("{CI_VARIABLE_PREFIX}{name}"),
                embed(&format!("vars.{name}")),
            );
        }
        env
    }

    pub(super) fn secrets(
        &self,
        gates: &[usize],
        instances: &[Instance],
    ) -> Result<Secrets, Problem> {
        let mut secrets = Secrets::default();
        if let Some(remote) = &self.config.cache.remote {
            secrets.offer(remote.secret_names(), &OccasionSet::new());
            self.add_store(
                &mut secrets,
                remote.access(),
                Vec::from_iter(remote.values()),
                &OccasionSet::new(),
            );
        }

        for gate in self.with_setup_and_cleanup(gates) {
            let excluded = self.excluded(gate, instances);
            if !self.occasions.are_all(&excluded) {
                self.add_gate(&mut secrets, gate, &excluded)?;
            }
        }
        Ok(secrets)
    }

    fn add_gate(
        &self,
        secrets: &mut Secrets,
        gate: &Gate,
        excluded: &OccasionSet,
    ) -> Result<(), Problem> {
        for name in &gate.secrets {
            if name.starts_with("GITHUB_") && name.value != "GITHUB_TOKEN" {
                let message = format!(
                    "GitHub keeps the prefix GITHUB_ to itself, so rename the secret {}",
                    name.value
                );
                return Err(Problem::new(&name.span, message, ""));
            }

            let secret = secrets.add(name.value.clone(), name, excluded);
            secret.or_token |= name.value == "GH_TOKEN" && gate.permissions.is_some();
        }

        for step in gate.all_steps() {
            if let Action::Upload(upload) = &step.action {
                let access = upload.access();
                let address = [&upload.to]
                    .into_iter()
                    .chain(access.endpoint)
                    .chain(access.region)
                    .collect();
                self.add_store(secrets, access, address, excluded);
            }
        }
        Ok(())
    }

    /// Teams keep a store's address among their secrets as often as among their variables.
    fn add_store(
        &self,
        secrets: &mut Secrets,
        access: Access,
        address: Vec<&Templated>,
        excluded: &OccasionSet,
    ) {
        secrets.offer(keys_of(access), excluded);
        secrets.offer(
            variables_among(
                self.config
                    .uses(address.into_iter().flat_map(Templated::exprs)),
            ),
            excluded,
        );
    }

    /// The `env` of the steps that run gates. The job itself does not run on the occasions in `skipped`.
    pub(super) fn env_of_secrets(&self, secrets: &Secrets, skipped: &OccasionSet) -> Table {
        let mut env = Table::default();
        for (variable, secret) in &secrets.0 {
            let token = if secret.or_token {
                " || github.token"
            } else {
                ""
            };

            let value = format!("secrets.{}{token}", secret.name);
            let value = match self.occasions.condition(&(&secret.excluded - skipped)) {
                Some(condition) => {
                    format!("{} || ''", all_of([condition, value]).unwrap_or_default())
                }
                None => value,
            };

            env.set(variable, embed(&value));
        }
        env
    }
}
