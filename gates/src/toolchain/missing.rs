//! What the host lacks, and what to do about it.

use std::fmt;

use super::source::ToolSource;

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
}

impl MissingTool {
    pub fn installs_itself(&self) -> bool {
        self.source.is_some()
    }
}
