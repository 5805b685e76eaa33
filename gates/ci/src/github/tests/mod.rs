//! What a config's workflow holds. These tests cover the planning of the pipeline too.

mod events;
mod jobs;
mod runners;
mod transfers;

use gates_config::eval::testing;
use serde_json::Value;

use super::{Error, Generated};
use crate::{Repository, workflow_names};

const BUILD: &str = "[[gate]]\nname = 'build'\n";
const BOTH_SYSTEMS: &str = "[ci]\nruns-on = { linux = 'l', windows = 'w' }\n";

/// The config's first workflow.
fn generate(config: &str) -> Result<Generated, Error> {
    let config = testing::config(config);
    let workflow = super::generate(&config, &Repository::default(), workflow_names(&config)[0])?;
    Ok(workflow.file)
}

fn workflow(config: &str) -> Value {
    serde_saphyr::from_str(&generate(config).unwrap().text).unwrap()
}

fn refusal(config: &str) -> String {
    match generate(config) {
        Err(Error::Config(error)) => error.problems[0].message.clone(),
        _ => panic!("the config was not refused"),
    }
}

fn step<'a>(job: &'a Value, id: &str) -> &'a Value {
    job["steps"]
        .as_array()
        .unwrap()
        .iter()
        .find(|step| step["id"] == id)
        .unwrap()
}

/// Less the check of the workflow itself.
fn commands(job: &Value) -> Vec<&str> {
    job["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|step| step["run"].as_str())
        .filter(|command| !command.contains("ci github"))
        .collect()
}
