//! A lasting second checkout, in which a commit or the index is checked. It is xtask's own, and
//! only what hooks change in it goes back to the user's checkout.

mod fixes;
mod hook_step;
mod sync_metadata;
mod untracked_mirror;
mod update;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gates_config::plan::Plan;
use gates_exec::events::Events;
use gates_host::git::{self, Entry, Repo};
use gates_host::store::Home;
use gates_host::{files, hash, letter_case};
use gates_reuse::history::kinds;
use serde::{Deserialize, Serialize};
use tracing::debug;

pub use self::hook_step::HookSteps;
use self::sync_metadata::sync_metadata;
use self::update::{Update, empty};

/// What a snapshot holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Commit,
    Index,
}

/// What the built files in a snapshot were built for. The file's name holds the format's version.
#[derive(Serialize, Deserialize)]
struct BuiltFor {
    /// A digest of the tree's names and modes, and of the files that describe its build.
    shape: String,
    /// The jobs that have built there.
    jobs: BTreeSet<String>,
    /// The snapshot holds nothing but its tree, since only a commit's hooks have run there.
    #[serde(default, rename = "has_no_leftovers")]
    has_no_built_files: bool,
}

impl BuiltFor {
    fn of(plan: &Plan, content: Content, entries: &[Entry]) -> BuiltFor {
        let builders = plan
            .jobs
            .iter()
            .filter(|job| job.runs() && !plan.gate(job).only_checks());

        BuiltFor {
            shape: shape_of(entries),
            jobs: builders.map(|job| job.label.to_string()).collect(),
            has_no_built_files: content == Content::Index && plan.only_checks(),
        }
    }

    fn file(folder: &Path) -> PathBuf {
        folder.join(".git/xtask-purpose-1")
    }

    /// `None` if the record is missing or damaged. The snapshot is then emptied.
    fn read(folder: &Path) -> Option<BuiltFor> {
        let bytes = files::read_if_readable(&BuiltFor::file(folder))?;
        serde_json::from_slice(&bytes).ok()
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        files::write_atomic(&BuiltFor::file(folder), &serde_json::to_vec(self)?)
    }

    /// Whether the files that were built for this can stay for `next`.
    fn suits(&self, next: &BuiltFor) -> bool {
        // What another gate has left could stand in for a file that the next plan never makes.
        let has_no_other_jobs = next.jobs.is_empty() || self.jobs.is_subset(&next.jobs);
        self.has_no_built_files || (self.shape == next.shape && has_no_other_jobs)
    }
}

/// The top of a project's snapshot. Each project has its own, so the lock on its root covers it
/// all. There is one for each content, so that a commit never waits for a push.
pub fn folder(home: &Home, repo: &Repo, root: &Path, content: Content) -> PathBuf {
    let holder = match content {
        Content::Commit => home.snapshot(root),
        Content::Index => home.snapshot(&root.join(".git/index")),
    };

    // Builds put the folder's name into packages, so it keeps the checkout's.
    holder.join(repo.top.file_name().unwrap_or("root".as_ref()))
}

/// Has the snapshot emptied before its next use.
pub fn invalidate(folder: &Path) -> io::Result<()> {
    files::remove(&BuiltFor::file(folder))
}

/// Makes `folder` hold `tree` for a plan. What builds have left there stays only if nothing but
/// the content of ordinary files has changed. The caller holds the snapshot's lock.
pub fn prepare(
    repo: &Repo,
    folder: &Path,
    content: Content,
    head: Option<&str>,
    tree: &str,
    plan: &Plan,
    events: &Events,
) -> io::Result<Repo> {
    let entries = repo.tree_entries(tree)?;

    // Of two files that differ only in letter case, Windows could check just one. A commit's hooks
    // still run, or nothing could be committed.
    if content == Content::Commit {
        letter_case::check_distinct(
            entries
                .iter()
                .map(|entry| entry.path.as_path().into_owned()),
        )?;
    }

    let mut built_for = BuiltFor::of(plan, content, &entries);
    let only_runs_hooks = built_for.has_no_built_files;
    let earlier = BuiltFor::read(folder).filter(|earlier| earlier.suits(&built_for));

    // If this run is killed from here on, the next one starts from an empty folder.
    invalidate(folder)?;

    let update = Update {
        checkout: plan.config.checkout,
        events,
    };
    let mut updated = None;
    if let Some(earlier) = earlier {
        match update.apply(repo, folder, head, tree) {
            Ok(copy) => {
                debug!("the snapshot keeps its built files");
                built_for.jobs.extend(earlier.jobs);
                built_for.has_no_built_files &= earlier.has_no_built_files;
                updated = Some(copy);
            }
            // A step may have left a folder that git cannot write to.
            Err(error) => debug!("the snapshot cannot be updated in place: {error}"),
        }
    }

    let copy = match updated {
        Some(copy) => copy,
        None => {
            debug!("emptying the snapshot, since its built files may not suit this tree and plan");
            empty(folder)?;
            update.apply(repo, folder, head, tree)?
        }
    };

    if only_runs_hooks && !sync_metadata(repo, &copy)? {
        update.apply(repo, folder, head, tree)?;
    }

    built_for.write(folder)?;
    Ok(copy)
}

fn shape_of(entries: &[Entry]) -> String {
    let mut parts = Vec::new();

    for entry in entries {
        let name = entry.path.to_string_lossy();
        let counts_by_content = matches!(entry.mode, git::SUBMODULE | git::LINK)
            || kinds::describes_a_build(&name)
            || name.ends_with(".gitignore");

        let id = if counts_by_content {
            entry.id()
        } else {
            String::new()
        };
        parts.push(format!("{:o} {name} {id}", entry.mode));
    }
    hash::of_texts(parts)
}
