//! What the files that write a job share.

use gates_config::{Config, WorkflowKeys};

use super::rules::Rules;
use crate::pipeline::{ConfigLocation, Pipeline};

/// The context in which one workflow is generated. The other files add their methods to it.
pub(super) struct Generator<'a> {
    pub config: &'a Config,
    pub location: &'a ConfigLocation,
    pub pipeline: &'a Pipeline<'a>,
    pub keys: &'a WorkflowKeys,
    pub rules: &'a Rules,
}
