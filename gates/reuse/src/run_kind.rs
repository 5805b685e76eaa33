//! What kind of run it is.

use gates_config::plan::Purpose;
use gates_host::hash::Digest;

/// What a run's results depend on beside its plan.
#[derive(Clone, Copy, Default)]
pub struct RunKind {
    /// Stands for the files and the stages that `pre-commit` steps check.
    pub hook_files: Digest,
    /// Its passes may be remembered for a push.
    pub keeps_passes: bool,
    pub is_in_snapshot: bool,
    pub purpose: Purpose,
}
