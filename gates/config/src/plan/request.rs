//! What a run is asked to do.

use std::path::PathBuf;

/// What a run is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// `xtask gate`: what a fresh clone would say.
    #[default]
    Verdict,
    /// `xtask run`: what typing the steps would do. No file is removed or given another time.
    Work,
}

/// What the command line or a git hook asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub purpose: Purpose,
    /// The names of the gates to run. With none, the default gates run.
    pub gates: Vec<String>,
    /// Leave out what the named gates need.
    pub only: bool,
    /// The names of the gates to leave out.
    pub skip: Vec<String>,
    /// Each `-p NAME=VALUE`.
    pub params: Vec<(String, String)>,
    /// The number of parallel compiles, in place of the config's.
    pub jobs: Option<usize>,
    /// The value of `args`.
    pub args: Vec<String>,
    /// Slugs, and `KEY=VALUE`. Values for one key are alternatives; all keys must match.
    pub cells: Vec<String>,
    /// Also the cells that `[matrix] local` leaves out.
    pub all_cells: bool,
    pub handover: Handover,
    /// The other flags that decide what `gate` or `run` does. `None` for any other command.
    pub flags_to_repeat: Option<Vec<String>>,
}

/// For a run that is one job of a CI workflow: what it gets from the CI jobs before it, and what it
/// sends to those after it.
#[derive(Clone, Debug, Default)]
pub struct Handover {
    /// A folder of what earlier jobs have sent.
    pub receive: Option<PathBuf>,
    /// How many files must be in that folder.
    pub expected: usize,
    /// The file to write the artifacts and the captures to.
    pub send: Option<PathBuf>,
    /// The gates' `outputs` go to that file too.
    pub sends_outputs: bool,
}
