//! A lasting second checkout, in which a commit, the index or the working tree is checked. It is
//! xtask's own. Only what hooks change in it goes back to the user's checkout, and the artifacts of
//! a run that was meant to happen there.
//!
//! An update changes tracked files only. What gates have built is judged by their records, as in
//! any checkout.
//!
//! Another host gets the same `selection` of the working tree, through `for_hosts`.

mod artifacts;
mod fixes;
mod for_hosts;
mod hook_step;
mod line_ends;
mod marker;
mod returned;
mod selection;
mod staged_files;
mod sync_metadata;
mod untracked_mirror;
mod update;
mod working_tree;

use std::io;
use std::path::{Path, PathBuf};

use gates_config::plan::Plan;
use gates_exec::events::Events;
use gates_host::git::{Repo, Untracked};
use gates_host::letter_case;
use gates_host::stamp::KnownStamps;
use gates_host::store::Home;
use tracing::debug;

pub use self::artifacts::{accept_artifacts, return_artifacts};
pub use self::hook_step::HookSteps;
use self::marker::Marker;
pub use self::selection::{Extent, WorkingTree};
use self::sync_metadata::sync_metadata;
use self::update::{Update, empty};

/// What a snapshot holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Commit,
    Index,
    WorkingTree,
}

/// The top of a project's snapshot. Each project has its own, so the lock on its root covers it
/// all. There is one for each content, so that a commit never waits for a push.
///
/// `top` is the repository's, or else the root.
pub fn folder(home: &Home, top: &Path, root: &Path, content: Content) -> PathBuf {
    let holder = match content {
        Content::Commit => home.snapshot(root),
        Content::Index => home.snapshot(&root.join(".git/index")),
        Content::WorkingTree => home.snapshot(&root.join(".git/working-tree")),
    };

    // Builds put the folder's name into packages, so it keeps the checkout's.
    holder.join(top.file_name().unwrap_or("root".as_ref()))
}

/// Makes `folder` hold a commit for a plan. The caller holds the snapshot's lock.
pub fn prepare_commit(
    repo: &Repo,
    folder: &Path,
    commit: &str,
    tree: &str,
    plan: &Plan,
    events: &Events,
) -> io::Result<Repo> {
    // Of two files that differ only in letter case, Windows could check just one. The index gets no
    // such check, or nothing could be committed.
    let entries = repo.tree_entries(tree)?;
    letter_case::check_distinct(
        entries
            .iter()
            .map(|entry| entry.path.as_path().into_owned()),
    )?;

    let (update, marker) = plan_update(folder, tree, plan, events);
    let copy = update_or_start_again(folder, || update.apply(repo, folder, Some(commit), tree))?;

    marker.write(folder)?;
    Ok(copy)
}

/// Makes `folder` hold the index for a plan. The caller holds the snapshot's lock.
pub fn prepare_index(
    repo: &Repo,
    folder: &Path,
    plan: &Plan,
    known: &KnownStamps,
    events: &Events,
) -> io::Result<Repo> {
    let head = repo.resolve("HEAD")?;
    let head = head.as_deref();

    if plan.only_checks() && Marker::read(folder) == Some(Marker::Tidy) {
        let update = Update {
            checkout: plan.config.checkout,
            untracked: Untracked::KeepIgnored,
            spares_submodules: true,
            events,
        };
        if let Some(copy) = follow_index(&update, repo, folder, head, known)? {
            return Ok(copy);
        }
    }

    let tree = repo.staged_tree()?;
    let (mut update, marker) = plan_update(folder, &tree, plan, events);
    update.spares_submodules = plan.only_checks();
    let copy = update_or_start_again(folder, || update.apply(repo, folder, head, &tree))?;

    if plan.only_checks() && !sync_metadata(repo, &copy)? {
        update.apply(repo, folder, head, &tree)?;
    }

    known.forget_all();
    marker.write(folder)?;
    Ok(copy)
}

/// Updates a tidy snapshot without a checkout. `None` if that cannot be done.
fn follow_index(
    update: &Update,
    repo: &Repo,
    folder: &Path,
    head: Option<&str>,
    known: &KnownStamps,
) -> io::Result<Option<Repo>> {
    Marker::remove(folder)?;

    let followed = repo.open_copy(folder, head).and_then(|copy| {
        let entries = staged_files::copy_changes(repo, &copy, update.wants_lfs(), known)?;
        update.fill_submodules(repo, &copy, entries)?;
        Ok(copy)
    });

    match followed {
        Ok(copy) => {
            Marker::Tidy.write(folder)?;
            Ok(Some(copy))
        }
        // A checkout mends whatever was begun.
        Err(error) => {
            debug!("the snapshot needs a checkout: {error}");
            Marker::Unknown.write(folder)?;
            Ok(None)
        }
    }
}

/// Also returns the marker for afterwards.
fn plan_update<'a>(
    folder: &Path,
    tree: &str,
    plan: &Plan,
    events: &'a Events,
) -> (Update<'a>, Marker) {
    let built = Marker::BuiltFrom(tree.to_owned());

    // Hooks have no record, so nothing else keeps another tree's built files from them.
    let (untracked, marker) = match Marker::read(folder) {
        _ if !plan.only_checks() => (Untracked::Keep, built),
        Some(last) if last == built => (Untracked::KeepIgnored, built),
        None | Some(Marker::Tidy) => (Untracked::KeepIgnored, Marker::Tidy),
        Some(Marker::Unknown | Marker::BuiltFrom(_)) => (Untracked::Remove, Marker::Tidy),
    };
    debug!("updating the snapshot; for its untracked files: {untracked:?}");

    let update = Update {
        checkout: plan.config.checkout,
        untracked,
        spares_submodules: false,
        events,
    };
    (update, marker)
}

/// Makes `folder` hold the working tree. The caller holds the snapshot's lock.
pub fn prepare_working_tree(source: &WorkingTree, folder: &Path) -> io::Result<Repo> {
    let selection = source.select(Extent::WithIgnoredInputs)?;
    let copy = update_or_start_again(folder, || working_tree::copy(source, &selection, folder))?;

    Marker::Unknown.write(folder)?;
    Ok(copy)
}

fn update_or_start_again(folder: &Path, update: impl Fn() -> io::Result<Repo>) -> io::Result<Repo> {
    let is_usable = Marker::read(folder).is_some();

    // If this run is killed from here on, the next one starts from an empty folder.
    Marker::remove(folder)?;

    if is_usable {
        match update() {
            Ok(copy) => return Ok(copy),
            // A step may have left a folder that cannot be written to.
            Err(error) => debug!("the snapshot cannot be updated in place: {error}"),
        }
    }

    debug!("filling the snapshot from empty");
    empty(folder)?;
    update()
}
