//! A job's secrets, as the `env` of the steps that run gates.

use gates_config::Problem;
use gates_host::env::READ_ONLY_VARIABLE;

use super::events::is_one_of;
use super::expression::{embed, operand_of_and};
use super::generator::Generator;
use crate::pipeline::{Job, Secret, read_only_name};
use crate::yaml::Table;

/// The secret that GitHub gives every job.
pub const JOB_TOKEN: &str = "GITHUB_TOKEN";

impl Generator<'_> {
    pub(super) fn secrets_env(&self, job: &Job) -> Result<Table, Problem> {
        let mut env = Table::default();

        for (variable, secret) in &job.secrets {
            check_name(secret)?;

            let mut value = self.secret_value(&secret.name);
            if falls_back_to_job_token(secret) {
                value += " || github.token";
            }
            if let Some(is_usable) = self.unless_on(&secret.withheld_on) {
                let is_usable = operand_of_and(&is_usable);
                value = format!("{is_usable} && {} || ''", operand_of_and(&value));
            }

            env.set(variable, embed(&value));
        }

        let proposed = self.events.with_proposed_code(self.keys);
        if !proposed.is_empty() && !self.pipeline.cache_write_keys.is_empty() {
            env.set(READ_ONLY_VARIABLE, embed(&is_one_of(&proposed)));
        }
        Ok(env)
    }

    /// The secret that a pull request gets in place of one that writes the remote cache. Whoever
    /// can write there can change every later build.
    pub(super) fn read_only_secret(&self, name: &str) -> Option<String> {
        if self.pipeline.cache_write_keys.contains(&name) && self.may_run_proposed_code() {
            Some(read_only_name(name))
        } else {
            None
        }
    }

    fn may_run_proposed_code(&self) -> bool {
        !self.events.with_proposed_code(self.keys).is_empty()
    }

    fn secret_value(&self, name: &str) -> String {
        let Some(read_only) = self.read_only_secret(name) else {
            return format!("secrets.{name}");
        };

        let proposed = self.events.with_proposed_code(self.keys);
        if self.events.names().all(|event| proposed.contains(&event)) {
            return format!("secrets.{read_only}");
        }

        // Without the second test, a missing read-only key would give way to the other.
        let is_proposed = is_one_of(&proposed);
        format!("{is_proposed} && secrets.{read_only} || !({is_proposed}) && secrets.{name} || ''")
    }
}

/// A gate that asks for `permissions` means them for the token that `gh` uses.
fn falls_back_to_job_token(secret: &Secret) -> bool {
    let mut gates = secret.declared_by.iter();
    secret.name == "GH_TOKEN" && gates.any(|gate| gate.permissions.is_some())
}

fn check_name(secret: &Secret) -> Result<(), Problem> {
    let name = &secret.name;
    if !name.starts_with("GITHUB_") || name == JOB_TOKEN {
        return Ok(());
    }

    let mut declarations = secret.declared_by.iter().flat_map(|gate| &gate.secrets);
    let Some(declaration) = declarations.find(|declared| declared.value == *name) else {
        return Ok(());
    };

    let message = format!("GitHub keeps the prefix GITHUB_ to itself, so rename the secret {name}");
    Err(Problem::new(&declaration.span, message, ""))
}
