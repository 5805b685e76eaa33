//! A lasting second checkout, in which a commit or the index is checked. The user's own is only read.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gates::cache::history::kinds;
use gates::config::Checkout;
use gates::events::Events;
use gates::host::files::{self, At};
use gates::host::git::{self, Repo};
use gates::host::hash;
use gates::host::scratch::Scratch;
use gates::host::stamp::Stamp;
use gates::plan::Plan;
use gates::store::{self, Home};
use serde::{Deserialize, Serialize};

/// The top of the snapshot for a project. Each project has its own, so the lock on its root covers it all.
pub fn folder(home: &Home, repo: &Repo, root: &Path) -> PathBuf {
    // Builds put the folder's name into packages, so it keeps the checkout's.
    home.snapshots().join(store::key_of(root)).join(repo.top.file_name().unwrap_or("root".as_ref()))
}

/// What a snapshot's leftovers were built for.
#[derive(Default, Serialize, Deserialize)]
struct Purpose {
    /// Of the tree's names and modes, and of the files that describe its build.
    shape: String,
    /// The jobs that have built there.
    jobs: BTreeSet<String>,
}

fn purpose_file(folder: &Path) -> PathBuf {
    folder.join(".git/xtask-purpose-1")
}

fn shape_of(repo: &Repo, tree: &str) -> io::Result<String> {
    let mut parts = Vec::new();
    for entry in repo.tree_entries(tree)? {
        let name = String::from_utf8_lossy(&entry.path);
        let counts_by_content = matches!(entry.mode, git::SUBMODULE | git::LINK)
            || kinds::describes_a_build(&name)
            || name.ends_with(".gitignore");
        parts.push(format!("{:o} {name} {}", entry.mode, if counts_by_content { entry.id() } else { String::new() }));
    }
    Ok(hash::of_texts(parts))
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
    head: Option<&str>,
    tree: &str,
    plan: &Plan,
    events: &Events,
) -> io::Result<Repo> {
    let builders = plan.jobs.iter().filter(|job| job.runs() && !plan.gate(job).only_checks());
    let mut purpose =
        Purpose { shape: shape_of(repo, tree)?, jobs: builders.map(|job| job.label.to_string()).collect() };
    let earlier: Purpose =
        serde_json::from_slice(&std::fs::read(purpose_file(folder)).unwrap_or_default()).unwrap_or_default();
    // What another gate has left could stand in for a file that this plan never makes.
    let can_stay = earlier.shape == purpose.shape && (purpose.jobs.is_empty() || earlier.jobs.is_subset(&purpose.jobs));
    distrust(folder)?;
    let mut updated = None;
    if can_stay {
        // It fails where a step has left a folder that git cannot write to.
        updated = update(repo, folder, head, tree, plan.config.checkout, events).ok();
    }
    let copy = match updated {
        Some(copy) => {
            purpose.jobs.extend(earlier.jobs);
            copy
        }
        None => {
            empty(folder)?;
            update(repo, folder, head, tree, plan.config.checkout, events)?
        }
    };
    files::write_atomic(&purpose_file(folder), &serde_json::to_vec(&purpose)?)?;
    Ok(copy)
}

/// Keeps `.git`, which holds the submodules that were fetched.
fn empty(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    let entries = files::list(folder)?.into_iter().filter(|entry| entry.file_name() != ".git");
    let mut paths = entries.map(|entry| entry.path()).chain([folder.join(".git/index")]);
    if paths.all(|path| files::remove(&path).is_ok()) || files::remove(folder).is_ok() {
        return Ok(());
    }
    // Another user's files, such as a container's, cannot be removed, but the folder that holds them can be moved.
    let aside = folder.with_file_name(format!("unremovable-{:016x}", gates::host::random()));
    std::fs::rename(folder, aside).at("empty", folder)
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
    for entry in copy.index()?.into_iter().filter(|entry| entry.mode == git::SUBMODULE) {
        let (path, commit) = (folder.join(files::path_from_bytes(&entry.path)), entry.id());
        let source = repo
            .submodule_source(&entry.path)
            .filter(|source| source.resolve(&commit).is_ok_and(|found| found.is_some()));
        match (checkout.submodules, source) {
            (None | Some(true), Some(source)) => {
                drop(update(&source, &path, Some(&commit), &source.tree_of(&commit)?, checkout, events)?)
            }
            (Some(true), None) => {
                events.info(format!("fetching the submodule {}", String::from_utf8_lossy(&entry.path)));
                if path.join(".git").is_dir() {
                    files::remove(&path)?;
                }
                copy.fetch_submodule(&entry.path)?;
            }
            (wanted, _) => {
                if wanted.is_none() {
                    let name = String::from_utf8_lossy(&entry.path);
                    events.warn(format!("the submodule {name} is left empty, since its commit is not here; `[checkout] submodules = true` fetches it"));
                }
                files::remove(&path)?;
                files::create_dir_all(&path)?;
            }
        }
    }
    Ok(copy)
}

/// A tracked file that a run in the snapshot changed.
struct Fix {
    path: Vec<u8>,
    checked: Vec<u8>,
    fixed: Vec<u8>,
}

pub struct Fixes(Vec<Fix>);

impl Fixes {
    /// Takes the changes out of the snapshot, which is then as it was checked.
    pub fn take(repo: &Repo, copy: &Repo, head: Option<&str>, tree: &str, checkout: Checkout) -> io::Result<Fixes> {
        let tracked = copy.tree_by_path(tree)?;
        let read = |path: &[u8]| {
            Some(copy.top.join(files::path_from_bytes(path)))
                .filter(|file| !file.is_symlink())
                .and_then(|file| std::fs::read(file).ok())
        };
        let fixed: Vec<_> = copy
            .unstaged()?
            .into_iter()
            .filter(|path| tracked.contains_key(path))
            .filter_map(|path| Some((read(&path)?, path)))
            .collect();
        if !fixed.is_empty() {
            // Only a checkout gives the bytes as filters and line-end rules made them.
            repo.check_out(&copy.top, head, tree, checkout.lfs != Some(false))?;
        }
        let mut fixes = Vec::new();
        for (fixed, path) in fixed {
            if let Some(checked) = read(&path)
                && checked != fixed
            {
                fixes.push(Fix { path, checked, fixed });
            }
        }
        Ok(Fixes(fixes))
    }

    /// Gives each fix to the user's file if that still equals what was checked. The others become a patch.
    pub fn hand_back(self, repo: &Repo, folder: &Path, events: &Events) -> io::Result<()> {
        let scratch = Scratch::at(folder.join("fixing"));
        // A run that was killed here may have left unfinished files.
        scratch.remove()?;
        files::create_dir_all(scratch.path())?;
        let (mut written, mut patch) = (Vec::new(), String::new());
        for Fix { path, checked, fixed } in self.0 {
            let (name, file) =
                (String::from_utf8_lossy(&path).into_owned(), repo.top.join(files::path_from_bytes(&path)));
            let unchanged = Stamp::of(&file)
                .ok()
                .filter(|stamp| stamp.is_file() && std::fs::read(&file).is_ok_and(|own| own == checked));
            match unchanged.map(|stamp| scratch.replace_if_unchanged(&file, &stamp, &fixed[..])).transpose()? {
                Some(true) => written.push(name),
                _ => patch += &git::patch(&name, &checked, &fixed),
            }
        }
        if !written.is_empty() {
            events.warn(format!("fixed in your working tree; review and `git add`: {}", written.join(", ")));
        }
        if !patch.is_empty() {
            let file = folder.join("fixes.patch");
            std::fs::write(&file, &patch).at("write", &file)?;
            let apply = gates::syntax::quote(&files::slashed(&file));
            events.warn(format!("these fixes were not written, since your files differ from what was checked; `git apply {apply}` tries them:\n{patch}"));
        }
        Ok(())
    }
}
