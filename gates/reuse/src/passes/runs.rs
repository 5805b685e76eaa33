//! The stored form of remembered runs.
//!
//! Each run is a file of its own, so two checkouts need no lock and lose no failure. Its name
//! starts with a key of the project, and goes on with a number that gives the order.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use gates_host::git::Repo;
use gates_host::store::{Home, PASS_FORMAT};
use gates_host::{files, hash};
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::needs::Need;
use super::reason::Flaw;
use crate::listing::FileDigests;

/// The oldest runs go first, so a pass never outlives a later failure.
const MOST_RUNS: usize = 64;

const PROJECT_DIGITS: usize = 16;
const NUMBER_DIGITS: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    pub content: Content,
    /// The digest of the look at the working tree, if a later one can be compared with it.
    pub look: Option<String>,
    /// Hooks checked the files that had changed since these commits. Empty for all files.
    pub bases: Vec<String>,
    /// By the jobs' labels.
    pub passed: BTreeMap<String, Pass>,
    /// The fingerprint of each gate that failed, by its label.
    pub failed: BTreeMap<String, String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Pass {
    pub fingerprint: String,
    /// The labels of the jobs that it passed with, its own among them.
    pub counted: Vec<String>,
    /// The name of the file with its [`Details`].
    pub details: String,
    /// The key of its result, which must not have failed since.
    pub result: Option<String>,
    pub needs: Vec<Need>,
    /// It takes the names of the files that it checks from git's index.
    pub skips_untracked: bool,
    pub flaw: Option<Flaw>,
}

/// What is large and seldom changes, so that runs share one file.
#[derive(Serialize, Deserialize)]
pub(super) struct Details {
    /// The parts of the fingerprint, to name the one that differs.
    pub inputs: BTreeMap<String, String>,
    /// The files outside the repository that the job read, such as system headers.
    pub outside: FileDigests,
}

/// The runs of one project, in all worktrees of its repository.
pub(super) struct Runs {
    folder: PathBuf,
    project: String,
}

impl Runs {
    pub fn of(home: &Home, repo: &Repo, prefix: &str) -> Runs {
        let mut project = hash::of_texts([files::slashed(&repo.common_dir).as_str(), prefix]);
        project.truncate(PROJECT_DIGITS);
        Runs {
            folder: home.passes(),
            project,
        }
    }

    /// Newest first. A folder that cannot be listed has no passes.
    fn names(&self) -> Vec<String> {
        let entries = files::list(&self.folder).into_iter().flatten();
        let mut names: Vec<String> = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| name.starts_with(&self.project) && hash::is_hex(name, 32))
            .collect();
        names.sort_unstable_by(|a, b| b.cmp(a));
        names
    }

    fn read(&self, name: &str) -> Option<Run> {
        PASS_FORMAT.read_if_usable(&self.folder.join(name))
    }

    /// Ends before a run that cannot be read, since that may be a failure of what passed earlier.
    pub fn newest_first(&self) -> impl Iterator<Item = Run> {
        self.names().into_iter().map_while(|name| self.read(&name))
    }

    pub fn add(&self, run: &Run) -> io::Result<()> {
        let names = self.names();
        let newest = names.first();
        let number = newest.map_or(0, |name| number_in(name) + 1);
        let unique = hash::random() & 0xff_ffff;
        let name = format!("{}{number:0NUMBER_DIGITS$x}{unique:06x}", self.project);
        PASS_FORMAT.write(&self.folder.join(name), run)?;

        if let Some(name) = newest
            && self.read(name).is_some_and(|last| last.says_the_same(run))
        {
            return files::remove(&self.folder.join(name));
        }
        for name in names.iter().skip(MOST_RUNS - 1).rev() {
            files::remove(&self.folder.join(name))?;
        }
        Ok(())
    }

    pub fn details(&self, pass: &Pass) -> Option<Details> {
        PASS_FORMAT.read_if_usable(&self.folder.join(&pass.details))
    }

    /// Returns the file's name. One that is there is written again, so that it is pruned last.
    pub fn add_details(&self, details: &Details) -> io::Result<String> {
        let bytes = PASS_FORMAT.encode(details)?;
        let name = hash::of_texts([&bytes]);
        files::write_atomic(&self.folder.join(&name), &bytes)?;
        Ok(name)
    }
}

fn number_in(name: &str) -> u64 {
    let digits = &name[PROJECT_DIGITS..][..NUMBER_DIGITS];
    u64::from_str_radix(digits, 16).expect("a run's name is hex")
}

impl Run {
    fn says_the_same(&self, other: &Run) -> bool {
        self.content == other.content
            && self.bases == other.bases
            && self.passed == other.passed
            && self.failed == other.failed
    }
}
