//! Why no plan can be made.

use crate::eval::ParamError;
use crate::model::{ConfigError, UnknownGate};

/// Why no plan can be made.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Param(#[from] ParamError),
    #[error("{0}")]
    Config(ConfigError),
}

/// A mistake on the command line.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    UnknownGate(#[from] UnknownGate),
    #[error("no cell matches `--cell {}`; {hint}", selectors.join(" --cell "))]
    NoSuchCell {
        selectors: Vec<String>,
        hint: String,
    },
    #[error("unknown host `{name}`; {hint}")]
    UnknownHost { name: String, hint: String },
    #[error("{job} has an interactive step, and {host} has no terminal; run it with --host local")]
    InteractiveElsewhere { job: String, host: String },
    #[error(
        "{0} has secrets or uploads, so it runs once, but gates in several places need it; name \
         the files that they get in its `artifacts`, or give it a `host` if they need none"
    )]
    OnceInTwoPlaces(String),
    #[error("--only needs the names of the gates to run")]
    OnlyWithoutGates,
    #[error("the config has only tasks; `xtask list` shows them")]
    OnlyTasks,
    #[error("no gate is a default one; name one of: {}", gates.join(", "))]
    NoDefaultGate { gates: Vec<String> },
    #[error(
        "no selected gate uses the arguments after `--`; \
         put {{{{ args }}}} into the step that should get them"
    )]
    UnusedArguments,
}
