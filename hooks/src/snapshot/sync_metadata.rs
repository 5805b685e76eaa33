//! Giving a snapshot's files the times and the line ends of the user's, where git takes the two
//! for equal. Hooks see more than git does, and make goes by times.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use gates_host::files;
use gates_host::git::{Entry, IndexChanges, Repo};
use gates_host::stamp::Stamp;

/// Returns false if the user has saved a file meanwhile, so that the snapshot has lost the index's
/// content.
pub(super) fn sync_metadata(origin: &Repo, copy: &Repo) -> io::Result<bool> {
    if !copy.has_program() {
        return Ok(true);
    }

    let index = copy.index()?;
    let [users, own] = [origin, copy].map(|repo| {
        let paths = Vec::from_iter(index.iter().map(|entry| entry.path.under(&repo.top)));
        Stamp::of_each(&paths)
    });

    let mut differing = Vec::new();
    for ((entry, users), own) in index.iter().zip(users).zip(own) {
        if let (Ok(users), Ok(own)) = (users, own)
            && users.is_file()
            && users.kind == own.kind
            && (users.size, users.mtime) != (own.size, own.mtime)
        {
            differing.push((&entry.path, users, own));
        }
    }

    // A file that may differ from the index keeps the snapshot's own.
    let staged = origin.index()?;
    let mut edited = HashSet::new();
    if staged.iter().any(|entry| entry.seen.is_none()) {
        edited.extend(origin.edited()?);
    }
    differing.retain(|(path, users, _)| {
        let found = staged.binary_search_by(|entry| entry.path.cmp(path));
        found.is_ok_and(|position| {
            let Entry {
                unwatched, seen, ..
            } = &staged[position];
            let is_as_seen = seen.is_none_or(|seen| seen.has_size_and_time_of(users));
            is_as_seen && !unwatched && !edited.contains(*path)
        })
    });

    let synced = gates_host::parallel(&differing, |&(path, users, own)| {
        let from = path.under(&origin.top);
        let to = path.under(&copy.top);

        // Errors can be ignored, since git reads the file afterwards and sees any wrong content.
        if users.size != own.size {
            let _ = std::fs::copy(&from, &to);
        }
        let _ = copy_time(&from, &to);
        path
    });
    if synced.is_empty() {
        return Ok(true);
    }

    Ok(copy.reread(&synced).is_ok() && IndexChanges::between(&index, &copy.index()?).is_empty())
}

/// Gives `to` the time at which `from` was last written.
pub(super) fn copy_time(from: &Path, to: &Path) -> io::Result<()> {
    files::set_modified(to, from.metadata()?.modified()?)
}
