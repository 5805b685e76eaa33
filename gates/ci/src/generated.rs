//! What a provider's module makes of a config.

use std::collections::BTreeSet;

use gates_config::plan::PlanError;
use gates_config::{Config, ConfigError, Problem};
use serde::Serialize;

use crate::pipeline::{Install, Pipeline};
use crate::yaml;

const NEEDS_XTASK_ON_PATH: &str =
    "The runners need xtask on PATH, since `[ci] xtask` does not say where to get it.";

/// One file.
pub struct Generated {
    pub text: String,
    /// What a local run does and this file does not. Sorted, and each once.
    pub warnings: Vec<String>,
    /// Whether nothing says where the runners get xtask.
    pub needs_xtask_on_path: bool,
}

/// Why there is no file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("GitHub would take the folder {0} for an expression; rename it")]
    FolderIsExpression(String),
    #[error("{0}")]
    Plan(PlanError),
    #[error("{0}")]
    Config(ConfigError),
    #[error("cannot write the workflow as YAML: {0}")]
    Yaml(#[from] serde_saphyr::SerializeError),
}

impl Error {
    pub(crate) fn refusal(config: &Config, problem: Problem) -> Error {
        Error::Config(config.files.error(vec![problem]))
    }
}

impl Generated {
    /// `content` is made from the pipelines, whose warnings join the provider's own.
    pub(crate) fn new(
        header: String,
        content: &impl Serialize,
        pipelines: &[&Pipeline],
        own_warnings: Vec<String>,
    ) -> Result<Generated, Error> {
        let mut warnings = BTreeSet::from_iter(own_warnings);
        for pipeline in pipelines {
            warnings.extend(pipeline.warnings.iter().map(ToString::to_string));
        }

        let mut jobs = pipelines.iter().flat_map(|pipeline| &pipeline.jobs);
        let needs_xtask_on_path = jobs.any(|job| matches!(job.install, Install::OnPath));

        let mut notes = Vec::new();
        if needs_xtask_on_path {
            notes.push(NEEDS_XTASK_ON_PATH);
        }
        notes.extend(warnings.iter().map(String::as_str));

        Ok(Generated {
            text: yaml::write(header, &notes, content)?,
            warnings: warnings.into_iter().collect(),
            needs_xtask_on_path,
        })
    }
}
