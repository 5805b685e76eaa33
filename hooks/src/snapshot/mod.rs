//! A lasting second checkout, in which a commit or the index is checked. It is xtask's own, and only what hooks
//! change in it goes back to the user's.

mod fixes;
mod hook_step;
mod likeness;
mod loans;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gates_config::Checkout;
use gates_config::plan::Plan;
use gates_exec::events::Events;
use gates_host::files::{self, At};
use gates_host::git::{self, Entry, Repo};
use gates_host::store::Home;
use gates_host::{hash, letter_case};
use gates_reuse::history::kinds;
use serde::{Deserialize, Serialize};

pub use self::hook_step::HookSteps;

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Commit,
    Index,
}

/// The top of a project's snapshot. Each project has its own, so the lock on its root covers it all; and one for
/// each content, so that a commit never waits for a push.
pub fn folder(home: &Home, repo: &Repo, root: &Path, content: Content) -> PathBuf {
    let holder = match content {
        Content::Commit => home.snapshot(root),
        Content::Index => home.snapshot(&root.join(".git/index")),
    };
    // Builds put the folder's name into packages, so it keeps the checkout's.
    holder.join(repo.top.file_name().unwrap_or("root".as_ref()))
}

/// What a snapshot's leftovers were built for.
#[derive(Default, Serialize, Deserialize)]
struct Purpose {
    /// Of the tree's names and modes, and of the files that describe its build.
    shape: String,
    /// The jobs that have built there.
    jobs: BTreeSet<String>,
    /// It holds nothing but its tree, since only a commit's hooks have run there.
    #[serde(default)]
    has_no_leftovers: bool,
}

fn purpose_file(folder: &Path) -> PathBuf {
    folder.join(".git/xtask-purpose-1")
}

fn shape_of(entries: &[Entry]) -> String {
    let mut parts = Vec::new();
    for entry in entries {
        let name = entry.path.to_string_lossy();
        let counts_by_content = matches!(entry.mode, git::SUBMODULE | git::LINK)
            || kinds::describes_a_build(&name)
            || name.ends_with(".gitignore");
        parts.push(format!(
            "{:o} {name} {}",
            entry.mode,
            if counts_by_content {
                entry.id()
            } else {
                String::new()
            }
        ));
    }
    hash::of_texts(parts)
}

/// Has the snapshot emptied before its next use.
pub fn distrust(folder: &Path) -> io::Result<()> {
    files::remove(&purpose_file(folder))
}

/// Makes `folder` hold `tree` for a plan. What builds have left there stays only if nothing but the content of
/// ordinary files has changed. The caller holds the snapshot's lock.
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

    // Only one of two such files could be checked. A commit's hooks still run, or nothing could be committed.
    if content == Content::Commit {
        letter_case::check_distinct(
            entries
                .iter()
                .map(|entry| entry.path.as_path().into_owned()),
        )?;
    }

    let has_no_leftovers = content == Content::Index && plan.only_checks();
    let builders = plan
        .jobs
        .iter()
        .filter(|job| job.runs() && !plan.gate(job).only_checks());
    let mut purpose = Purpose {
        shape: shape_of(&entries),
        jobs: builders.map(|job| job.label.to_string()).collect(),
        has_no_leftovers,
    };
    let earlier: Purpose =
        serde_json::from_slice(&std::fs::read(purpose_file(folder)).unwrap_or_default())
            .unwrap_or_default();

    // What another gate has left could stand in for a file that this plan never makes.
    let fits = earlier.shape == purpose.shape
        && (purpose.jobs.is_empty() || earlier.jobs.is_subset(&purpose.jobs));
    let can_stay = fits || earlier.has_no_leftovers;
    distrust(folder)?;
    let mut updated = None;
    if can_stay {
        // It fails where a step has left a folder that git cannot write to.
        updated = update(repo, folder, head, tree, plan.config.checkout, events).ok();
    }

    let copy = match updated {
        Some(copy) => {
            purpose.jobs.extend(earlier.jobs);
            purpose.has_no_leftovers &= earlier.has_no_leftovers;
            copy
        }
        None => {
            empty(folder)?;
            update(repo, folder, head, tree, plan.config.checkout, events)?
        }
    };

    if has_no_leftovers && !likeness::match_working_tree(repo, &copy)? {
        update(repo, folder, head, tree, plan.config.checkout, events)?;
    }

    files::write_atomic(&purpose_file(folder), &serde_json::to_vec(&purpose)?)?;
    Ok(copy)
}

/// Keeps `.git`, which holds the submodules that were fetched.
fn empty(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }

    let entries = files::list(folder)?
        .into_iter()
        .filter(|entry| entry.file_name() != ".git");
    let mut paths = entries
        .map(|entry| entry.path())
        .chain([folder.join(".git/index")]);
    if paths.all(|path| files::remove(&path).is_ok()) || files::remove(folder).is_ok() {
        return Ok(());
    }

    // Another user's files, such as a container's, cannot be removed, but the folder that holds them can be moved.
    let aside = folder.with_file_name(format!("unremovable-{:016x}", gates_host::random()));
    files::rename(folder, &aside).at("empty", folder)
}

/// Makes `folder` hold `tree`, with its submodules.
fn update(
    repo: &Repo,
    folder: &Path,
    head: Option<&str>,
    tree: &str,
    checkout: Checkout,
    events: &Events,
) -> io::Result<Repo> {
    let copy = repo.check_out(folder, head, tree, checkout.lfs != Some(false))?;
    for entry in copy
        .index()?
        .into_iter()
        .filter(|entry| entry.mode == git::SUBMODULE)
    {
        let path = entry.path.under(folder);
        let commit = entry.id();
        let source = repo
            .submodule_source(folder, &entry.path)
            .filter(|source| source.resolve(&commit).is_ok_and(|found| found.is_some()));
        match (checkout.submodules, source) {
            (None | Some(true), Some(source)) => drop(update(
                &source,
                &path,
                Some(&commit),
                &source.tree_of(&commit)?,
                checkout,
                events,
            )?),
            (Some(true), None) => {
                events.info(format!("fetching the submodule {}", entry.path));
                if path.join(".git").is_dir() {
                    files::remove(&path)?;
                }

                copy.fetch_submodule(&entry.path)?;
            }
            (wanted, _) => {
                if wanted.is_none() {
                    let name = &entry.path;
                    events.warn(format!("the submodule {name} is left empty, since its commit is not here; `[checkout] submodules = true` fetches it"));
                }

                files::remove(&path)?;
                files::create_dir_all(&path)?;
            }
        }
    }
    Ok(copy)
}
