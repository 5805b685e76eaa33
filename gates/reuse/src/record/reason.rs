//! Why a gate runs from clean, or why its pass is of no use to a later run.

use serde::{Deserialize, Serialize};

use crate::git_use::shown;

/// Each reads as a sentence after "since".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    #[error("--force is given")]
    Forced,
    #[error("it has not run here with these steps and values")]
    NoRecord,
    #[error("{} changed", shown(.0))]
    Changed(String),
    #[error("{0} is new")]
    New(String),
    #[error("{0} is gone")]
    Gone(String),
    #[error("{0} was changed after the gate made it")]
    Altered(String),
    #[error("{edited} changed, and {unrecorded} is compiled without a depfile")]
    NoDepfile { edited: String, unrecorded: String },
    #[error("its last run did not end in order")]
    Unfinished,
    #[error("a gate that ran beside it may have made {0}")]
    Contested(String),
    #[error("its outputs came from a store")]
    Restored,
    #[error("the build did not follow the change to {0}")]
    NotFollowed(String),
    #[error("it used {0}, which a fresh clone would not have had")]
    UsedStale(String),
    #[error("{0} was not made by a gate")]
    UsersBuild(String),
    #[error("it built on {0}, which `xtask gate` would have cleaned first")]
    BuiltOn(String),
    #[error("{0} changed while it ran")]
    ChangedMeanwhile(String),
    #[error("the name of a file holds a secret or is not Unicode")]
    UnusableName,
    #[error("it may read {0}, which is too large to watch")]
    TooLarge(String),
    /// An error from below, which is a sentence itself.
    #[error("{0}")]
    Error(String),
}

impl Reason {
    pub fn of_error(error: impl std::fmt::Display) -> Reason {
        Reason::Error(error.to_string())
    }
}
