//! Why no remembered pass stands for a commit. Each reason ends the sentence "..., since".

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum MustRun {
    #[error("only {host} knows whether its tools are as they were")]
    OtherHost { host: String },
    #[error("{job} has no pass on record")]
    NeverPassed { job: String },
    #[error("{job} last passed on other content")]
    OtherContent { job: String },
    #[error("{file} is not as it was when {job} last passed")]
    FileDiffers { job: String, file: String },
    #[error("{input} is not as it was when {job} passed")]
    InputDiffers { job: String, input: String },
    #[error("{file}, which {job} read, has changed")]
    OutsideChanged { job: String, file: String },
    #[error("{job} ran git, whose answer may differ for this commit ({part})")]
    GitDiffers { job: String, part: String },
    #[error("{job} has failed on this content")]
    Failed { job: String },
    #[error("{job} passed after other gates than those that it needs now")]
    OtherNeeds { job: String },
    #[error("the hooks of {job} checked only some of the files")]
    OtherFiles { job: String },
    #[error("{job} checks only tracked files, and {file} was untracked when it passed")]
    WasUntracked { job: String, file: String },
    #[error("{job} read {file}, which the commit lacks")]
    Read { job: String, file: String },
    #[error("{job} may need {file}, which the commit lacks ({hint})")]
    MayNeed {
        job: String,
        file: String,
        hint: Hint,
    },
    #[error("a program or the image of {job} is known only once it runs")]
    UnknownProgram { job: String },
    #[error("the last pass of {job} cannot be reused: {flaw}")]
    Flawed { job: String, flaw: Flaw },
}

/// How a gate may have come by the name of a file that it did not read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Hint {
    #[error("its steps or variables name it")]
    Steps,
    #[error("{0} names it")]
    File(String),
    #[error("it listed that folder")]
    Listing,
    #[error("it is one of its `sources`")]
    Sources,
}

/// Why a pass stands for no commit at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Flaw {
    #[error("{0} changed during the run")]
    FileChanged(String),
    #[error("a tool changed during the run")]
    ToolChanged,
    #[error("a submodule was not filled as `[checkout]` says")]
    Submodules,
    #[error("it checked less than a push does")]
    Partial,
    #[error("{0}")]
    Caveat(crate::record::Reason),
}
