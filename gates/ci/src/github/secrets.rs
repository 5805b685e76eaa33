//! A job's secrets, as the `env` of the steps that run gates.

use gates_config::Problem;

use super::expression::{embed, operand_of_and};
use super::generator::Generator;
use super::value::Table;
use crate::pipeline::{Job, Secret};

/// The secret that GitHub gives every job.
pub const JOB_TOKEN: &str = "GITHUB_TOKEN";

impl Generator<'_> {
    pub(super) fn secrets_env(&self, job: &Job) -> Result<Table, Problem> {
        let mut env = Table::default();

        for (variable, secret) in &job.secrets {
            check_name(secret)?;

            let mut value = format!("secrets.{}", secret.name);
            if falls_back_to_job_token(secret) {
                value += " || github.token";
            }
            if let Some(is_usable) = self.unless_on(&secret.withheld_on) {
                let is_usable = operand_of_and(&is_usable);
                value = format!("{is_usable} && {} || ''", operand_of_and(&value));
            }

            env.set(variable, embed(&value));
        }
        Ok(env)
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
