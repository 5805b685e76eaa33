//! What a run is asked to do.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Label;
use crate::eval::Captures;

/// What a run is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// `xtask gate`: what a fresh clone would say.
    #[default]
    Verdict,
    /// `xtask run`: what typing the steps would do. No file is removed or given another time.
    Work,
}

/// What the command line or a git hook asks for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// The host for all gates, in place of their own.
    pub host: Option<String>,
    /// For the part of a run that another machine has sent here: the jobs of the other parts.
    pub left_out: HashSet<Label>,
    /// Those of them that no part runs in this checkout.
    pub in_other_places: HashSet<Label>,
    #[serde(skip)]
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
    /// What the jobs in `Request::left_out` have captured.
    pub captures: Captures,
    /// A later run goes on in this checkout, so what `[cleanup]` removes there is put back.
    pub keeps_files: bool,
    /// For the first part of a run in a mirror.
    pub mirrored: Option<Mirrored>,
}

/// What another machine has sent to a checkout here.
#[derive(Clone, Debug)]
pub struct Mirrored {
    /// From the root.
    pub files: HashSet<String>,
    /// They are not those of a commit or of the index.
    pub is_working_tree: bool,
}
