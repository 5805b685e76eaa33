//! What the host lacks, and what to do about it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use gates_config::Cell;
use gates_config::plan::{Job, Plan};
use gates_host::files;
use semver::Version;

use crate::source::ToolSource;

/// A reason why gates cannot run on this host, in words for the user.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}\n  fix: {fix}")]
pub struct HostProblem {
    pub cause: String,
    pub fix: String,
}

/// A tool that the host does not have in a version that will do.
pub struct MissingTool {
    /// The tool's name in `[tools]`.
    pub name: String,
    pub problem: HostProblem,
    /// Where xtask can get the tool by itself.
    pub(crate) source: Option<ToolSource>,
    pub(crate) program: String,
    /// The cell that lacks the tool, if the tool differs between cells.
    pub(crate) cell: Option<Arc<Cell>>,
}

impl MissingTool {
    /// Whether the job's gate uses this tool, in the cell that lacks it.
    pub fn is_needed_by(&self, plan: &Plan, job: &Job) -> bool {
        let config = &plan.config;
        let lacking_cell = self.cell.as_ref().map(|cell| &cell.slug);
        let deciding_cell = if job.cell.is_some() && config.tool_differs_by_cell(&self.name) {
            job.label.cell.as_ref()
        } else {
            None
        };

        lacking_cell == deciding_cell
            && config
                .tools_of(plan.gate(job))
                .any(|name| name == self.name)
    }

    /// Whether xtask can install the tool without being asked.
    pub fn installs_itself(&self) -> bool {
        self.source.is_some()
    }
}

/// A candidate that was passed over. Its text follows "there is only".
pub(crate) enum Unfit {
    UnknownVersion {
        program: PathBuf,
    },
    OutOfRange {
        program: PathBuf,
        version: Version,
    },
    LacksLibrary {
        program: PathBuf,
        version: Version,
        library: String,
    },
    /// An MSVC toolset whose version is out of range.
    Toolset(Version),
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Unfit::UnknownVersion { program } => {
                write!(f, "one of no known version at {}", files::slashed(program))
            }
            Unfit::OutOfRange { program, version } => {
                write!(f, "{version} at {}", files::slashed(program))
            }
            Unfit::LacksLibrary {
                program,
                version,
                library,
            } => {
                let place = files::slashed(program);
                write!(f, "{version} without {library} at {place}")
            }
            Unfit::Toolset(version) => version.fmt(f),
        }
    }
}
