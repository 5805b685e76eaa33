//! Giving a snapshot's files the times and the line ends of the user's, where git takes the two
//! for equal. Hooks see more than git does, and make goes by times.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use gates_host::git::{Entry, IndexChanges, Repo};
use gates_host::stamp::Stamp;
use gates_host::{RelPath, files};

/// Returns false if the user has saved a file meanwhile, so that the snapshot has lost the index's
/// content.
pub(super) fn sync_metadata(origin: &Repo, copy: &Repo) -> io::Result<bool> {
    if !copy.has_program() {
        return Ok(true);
    }

    // These may differ from the index, so the snapshot keeps its own.
    let mut left_alone: HashSet<RelPath> = origin.edited()?.into_iter().collect();
    for entry in origin.index()? {
        if entry.unwatched {
            left_alone.insert(entry.path);
        }
    }

    let index = copy.index()?;
    let was_synced = gates_host::parallel(&index, |entry| {
        !left_alone.contains(&entry.path) && sync_file(origin, copy, entry)
    });

    let mut synced = Vec::new();
    for (entry, was_synced) in index.iter().zip(was_synced) {
        if was_synced {
            synced.push(&entry.path);
        }
    }
    if synced.is_empty() {
        return Ok(true);
    }

    Ok(copy.reread(&synced).is_ok() && IndexChanges::between(&index, &copy.index()?).is_empty())
}

/// Returns whether the snapshot's file may have changed.
fn sync_file(origin: &Repo, copy: &Repo, entry: &Entry) -> bool {
    let from = entry.path.under(&origin.top);
    let to = entry.path.under(&copy.top);
    let (Ok(users), Ok(own)) = (Stamp::of(&from), Stamp::of(&to)) else {
        return false;
    };

    let is_in_sync = users.size == own.size && users.mtime == own.mtime;
    if !users.is_file() || users.kind != own.kind || is_in_sync {
        return false;
    }

    // Errors can be ignored, since git reads the file afterwards and sees any wrong content.
    if users.size != own.size {
        let _ = std::fs::copy(&from, &to);
    }
    let _ = copy_time(&from, &to);
    true
}

fn copy_time(from: &Path, to: &Path) -> io::Result<()> {
    files::set_modified(to, from.metadata()?.modified()?)
}
