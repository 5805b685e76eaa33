//! What passes from one job of a workflow to a later one. It travels as one packed file, since
//! GitHub's artifacts keep neither modes nor links.
//!
//! In this module a job is a workflow's job, on a machine of its own. Only `plan.jobs` are gates in
//! cells.

mod receive;
mod send;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use gates_config::eval::EmptyValue;
use gates_config::plan::Plan;
use gates_exec::step::Failure;
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::store::Format;
use gates_host::{RelPath, files};
use serde::{Deserialize, Serialize};
use tracing::debug;

pub(super) use self::receive::{Received, receive};
pub(super) use self::send::send;

const MANIFEST_FORMAT: Format = Format::with_version_field(1);

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// What the sender had checked out.
    #[serde(default)]
    tree: Option<String>,
    /// Files that the sender had got from earlier jobs, and that its gates have removed.
    #[serde(default)]
    removed: Vec<String>,
    /// Those of the files that are artifacts, and not just outputs.
    #[serde(default)]
    artifacts: BTreeSet<String>,
    /// By their keys.
    captures: BTreeMap<String, (String, Option<EmptyValue>)>,
}

#[derive(Debug, thiserror::Error)]
enum HandoverError {
    #[error("the artifact {0} lies outside the project")]
    ArtifactOutside(String),
    #[error("{0} is a link to an absolute path; make it relative, or leave it out")]
    AbsoluteLink(RelPath),
    #[error(
        "{} holds {found} of the {expected} files of earlier jobs; run all jobs again",
        files::slashed(.folder)
    )]
    MissingPacks {
        folder: PathBuf,
        found: usize,
        expected: usize,
    },
    #[error("it was not written by `xtask gate --send` of this version")]
    UnknownFormat,
    #[error("it was built from another commit than this job's; run all jobs again")]
    OtherCommit,
    #[error("Linux and Windows have captured different values as `{key}`")]
    CapturesDiffer { key: String },
    #[error(
        "several cells have made the artifact {0} differently; give each cell paths of its own, \
         with {{{{ cell }}}} in them"
    )]
    ArtifactsDiffer(RelPath),
}

impl From<HandoverError> for Failure {
    fn from(error: HandoverError) -> Failure {
        Failure::error(error)
    }
}

impl From<HandoverError> for io::Error {
    fn from(error: HandoverError) -> io::Error {
        io::Error::other(error)
    }
}

/// HEAD's tree, in a run that sends or receives. Each job resolves a branch anew, and the branch
/// may have moved. Without a tree, as outside a repository, the jobs' commits are not compared.
pub(super) fn checked_out_tree(plan: &Plan, owner: &Owner) -> Option<String> {
    if plan.request.handover.send.is_none() && plan.request.handover.receive.is_none() {
        return None;
    }

    tree_of_head(plan, owner).unwrap_or_else(|error| {
        debug!("this job's commit is not compared with other jobs': {error}");
        None
    })
}

fn tree_of_head(plan: &Plan, owner: &Owner) -> io::Result<Option<String>> {
    match Repo::discover(plan.scope.root(), &plan.scope.inherited_env(), owner)? {
        Some(repo) => repo.tree_of("HEAD").map(Some),
        None => Ok(None),
    }
}
