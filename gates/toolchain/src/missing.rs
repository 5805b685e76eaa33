//! What the host lacks, and what to do about it.

use std::fmt;
use std::sync::Arc;

use super::source::ToolSource;
use gates_config::Cell;
use gates_config::plan::{Job, Plan};

pub struct HostProblem {
    pub cause: String,
    pub fix: String,
}

impl fmt::Display for HostProblem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n  fix: {}", self.cause, self.fix)
    }
}

/// A tool that is not there in a version that will do.
pub struct MissingTool {
    pub name: String,
    pub problem: HostProblem,
    /// Where xtask can get it by itself.
    pub(super) source: Option<ToolSource>,
    pub(super) program: String,
    /// The cell that lacks it, for a tool that differs between cells.
    pub(super) cell: Option<Arc<Cell>>,
}

impl MissingTool {
    pub fn is_needed_by(&self, plan: &Plan, job: &Job) -> bool {
        let has_its_own = job.cell.is_some() && plan.config.tool_differs_by_cell(&self.name);
        let cell = if has_its_own {
            job.label.cell.as_ref()
        } else {
            None
        };

        self.cell.as_ref().map(|cell| &cell.slug) == cell
            && plan
                .config
                .tools_of(plan.gate(job))
                .any(|name| name == self.name)
    }

    pub fn installs_itself(&self) -> bool {
        self.source.is_some()
    }
}
