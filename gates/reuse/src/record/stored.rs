//! A record, as it is kept in the state folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::path::Path;

use gates_config::plan::Label;
use gates_host::activity::{parent, prefixes};
use gates_host::hash;
use gates_host::stamp::Stamp;
use gates_host::store::Format;
use serde::{Deserialize, Serialize};

use super::names::{self, is_within};
use super::reason::Reason;

pub const FORMAT: Format = Format::with_first_line("xtask-record", 1);

/// The digest of a file whose last change the build has not followed yet.
pub const PENDING: &str = "pending";

/// What one gate, in one cell and with one recipe, has made and read.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Record {
    pub gate: String,
    pub cell: Option<String>,
    /// Each value, variable and tool that can change what is built, with a hash.
    pub recipe: BTreeMap<String, String>,
    /// A digest of the steps alone.
    pub steps: String,
    /// A digest of all that can change a compile without showing in its command line or inputs.
    pub compilers: String,
    /// The values that show in the names of its files, such as `debug`.
    pub marks: BTreeSet<String>,

    pub made: BTreeMap<String, Made>,
    pub folders: BTreeSet<String>,
    /// What it has made and cleaning spares. What is below these is not listed.
    pub kept: BTreeSet<String>,

    /// The files and folders that are only taken for its own because they appeared during a run.
    pub doubtful: BTreeSet<String>,

    pub reads: BTreeMap<String, Read>,
    pub listed: BTreeSet<String>,
    /// The files that it could have found, so that a new one is noticed.
    pub names: BTreeSet<String>,
    /// Ignored paths that were there, and that its commands or scripts name. It may test for them.
    pub tested_for: BTreeSet<String>,
    /// A file that it compiled without a record of what that includes.
    pub unrecorded: Option<String>,
    pub last_compile_step: Option<usize>,

    pub must_clean: Option<Reason>,
    /// Its folders may hold files of a build that are not listed here.
    pub must_sweep: bool,
    pub must_redo: bool,
    pub has_failed: bool,
    /// Of its last run, in nanoseconds since 1970.
    pub started: i64,
    pub ended: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Made {
    pub stamp: u64,
    /// Another gate made it, and this one has only changed it.
    #[serde(skip_serializing_if = "Not::not")]
    pub changed: bool,
    /// It was taken away once and made again, so the user has not saved it.
    #[serde(skip_serializing_if = "Not::not")]
    pub twice: bool,
    /// A gate that ran beside this one may have made it.
    #[serde(skip_serializing_if = "Not::not")]
    pub contested: bool,
    /// No build tool looks after it: it was made after the compiles, or by a step that failed.
    #[serde(skip_serializing_if = "Not::not")]
    pub redo: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Read {
    pub digest: String,
    /// The build's own records list it as the input of a compile.
    #[serde(skip_serializing_if = "Not::not")]
    pub compiled: bool,
    /// It only may have been read, since reads could not be seen.
    #[serde(skip_serializing_if = "Not::not")]
    pub assumed: bool,
    /// A bit for each step that read it in the last run from clean.
    #[serde(skip_serializing_if = "is_zero")]
    pub steps: u64,
    /// Its time, if a gate has generated it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
}

fn is_zero(bits: &u64) -> bool {
    *bits == 0
}

pub fn stamp_id(stamp: &Stamp) -> u64 {
    u64::from_le_bytes(hash::digest(&stamp.bytes()).as_chunks().0[0])
}

impl Record {
    pub fn is_of(&self, label: &Label) -> bool {
        self.gate == label.gate && self.cell == label.cell
    }

    pub fn is_doubtful(&self, name: &str) -> bool {
        !self.doubtful.is_empty() && prefixes(name).any(|above| self.doubtful.contains(above))
    }

    /// Whether the gate has made or changed the file, and the user cannot have saved it.
    pub fn has_made_for_sure(&self, name: &str) -> bool {
        self.made.contains_key(name) && !self.is_doubtful(name)
    }

    /// The files that the gate has made, without those of other gates that it only changed.
    pub fn own_files(&self) -> impl Iterator<Item = &String> {
        let own = self.made.iter().filter(|(_, made)| !made.changed);
        own.map(|(name, _)| name)
    }

    /// Whether the build lists the inputs of its compiles, in depfiles or in Ninja's log.
    pub fn lists_compile_inputs(&self) -> bool {
        let mut made = self.made.keys();
        made.any(|name| names::is_depfile(name) || names::file_name(name) == "build.ninja")
    }

    /// Leaves a file or a folder to the user.
    pub fn forget(&mut self, path: &str) {
        for set in [&mut self.folders, &mut self.doubtful] {
            set.retain(|name| !is_within(name, path));
        }
        self.made.retain(|name, _| !is_within(name, path));
    }

    pub fn file_name(&self) -> String {
        let recipe = self.recipe.iter().flat_map(|(input, hash)| [input, hash]);
        let parts = [&self.gate].into_iter().chain(&self.cell).chain(recipe);
        format!("record-{}", hash::of_texts(parts))
    }

    /// The fewest folders and files that hold all that it made. A folder such as `build`, which it
    /// made only on the way to `build/debug`, is not its own.
    pub fn tops(&self) -> BTreeSet<&str> {
        let mut tops = BTreeSet::new();
        for name in self.own_files() {
            let folder = parent(name);
            tops.insert(if self.folders.contains(folder) {
                folder
            } else {
                name
            });
        }

        let all = tops.clone();
        tops.retain(|top| !prefixes(parent(top)).any(|above| all.contains(above)));
        tops
    }

    /// From the list of built files that the first version of this format had for each gate. It
    /// does not say enough for more than a clean.
    pub fn migrate(file: &Path, gate: &str) -> Option<Record> {
        #[derive(Deserialize)]
        struct History {
            files: BTreeMap<String, Built>,
            folders: BTreeSet<String>,
        }

        #[derive(Deserialize)]
        struct Built {
            stamp: u64,
            #[serde(default)]
            adopted: bool,
        }

        let history: History = Format::with_first_line("xtask-history", 1).read_if_usable(file)?;
        let mut record = Record {
            gate: gate.to_owned(),
            folders: history.folders,
            must_clean: Some(Reason::NoRecord),
            ..Record::default()
        };
        for (name, built) in history
            .files
            .into_iter()
            .filter(|(_, built)| !built.adopted)
        {
            record.made.entry(name).or_default().stamp = built.stamp;
        }
        Some(record)
    }
}
