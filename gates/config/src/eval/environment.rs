//! The folder and the variables of a step's programs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use gates_host::env::Env;
use serde::{Deserialize, Serialize};

use super::gpu_listing::GpuListing;

/// The name of a value that came out empty inside a longer text, such as `{{ git.tag }}` in
/// `work/{{ git.tag }}`. The name travels with that text through vars, variables, items, folders
/// and captures, so that `rm` can refuse the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyValue(pub String);

impl fmt::Display for EmptyValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where a step's programs run, and with which variables.
#[derive(Clone, Default)]
pub struct Environment {
    pub dir: PathBuf,
    /// The empty value inside `dir`, if there is one.
    pub empty_in_dir: Option<EmptyValue>,
    /// Holds no secret; see `Scope::step_env`.
    pub variables: Env,
    /// For each variable that has an empty value inside, that value.
    pub(super) empty_in_variables: BTreeMap<String, EmptyValue>,
    /// The variables that the config declares here, as opposed to inherited ones.
    pub declared: BTreeSet<String>,
    /// The variables that the command itself has assigned. An empty one of these counts as set.
    pub assigned: BTreeSet<String>,
    /// Declared variables whose value waits for a capture, or for the run.
    pub(super) pending: BTreeSet<String>,
    /// The folders of the `path` keys, which a container needs apart from the host's PATH.
    pub own_path: Vec<PathBuf>,
    /// The UUIDs of the GPUs that are leased here. No `env` table can then name others.
    pub leased_gpus: Option<Vec<String>>,
    /// Gives the numbers of `leased_gpus`, also to a lease of a part of them.
    pub gpu_listing: GpuListing,
    /// The secrets that this gate lists.
    pub(super) granted: Vec<String>,
}

impl Environment {
    /// The empty value inside a variable, if there is one.
    pub fn empty_in_variable(&self, name: &str) -> Option<EmptyValue> {
        if name == "PWD" {
            self.empty_in_dir.clone()
        } else {
            self.empty_in_variables.get(name).cloned()
        }
    }

    /// Notes that a variable's new value has an empty value inside, or has none.
    pub fn note_empty_value(&mut self, variable: &str, empty_value: Option<EmptyValue>) {
        match empty_value {
            Some(value) => self.empty_in_variables.insert(variable.to_owned(), value),
            None => self.empty_in_variables.remove(variable),
        };
    }
}
