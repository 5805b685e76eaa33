//! Making a snapshot's files like the user's, where git takes the two for equal. Hooks see more than git does: the
//! line ends that an editor has written, and the times by which make goes.

use std::collections::HashSet;
use std::io;

use gates_host::git::{Entry, IndexChanges, Repo};
use gates_host::stamp::Stamp;
use gates_host::{RelPath, files};

/// False if the user has saved a file meanwhile, so that the snapshot no longer holds the index.
pub(super) fn match_working_tree(origin: &Repo, copy: &Repo) -> io::Result<bool> {
    if !copy.has_program() {
        return Ok(true);
    }

    let mut left_alone: HashSet<RelPath> = HashSet::from_iter(origin.edited()?);
    left_alone.extend(
        origin
            .index()?
            .into_iter()
            .filter(|entry| entry.unwatched)
            .map(|entry| entry.path),
    );
    let index = copy.index()?;
    let copied = gates_host::parallel(&index, |entry| {
        !left_alone.contains(&entry.path) && copy_if_unlike(origin, copy, entry)
    });
    let paths = Vec::from_iter(
        index
            .iter()
            .zip(copied)
            .filter(|(_, copied)| *copied)
            .map(|(entry, _)| &entry.path),
    );
    if paths.is_empty() {
        return Ok(true);
    }

    Ok(copy.reread(&paths).is_ok() && IndexChanges::between(&index, &copy.index()?).is_empty())
}

/// Says whether it has touched the file.
fn copy_if_unlike(origin: &Repo, copy: &Repo, entry: &Entry) -> bool {
    let from = entry.path.under(&origin.top);
    let to = entry.path.under(&copy.top);
    let (Ok(users), Ok(own)) = (Stamp::of(&from), Stamp::of(&to)) else {
        return false;
    };

    if !users.is_file()
        || users.kind != own.kind
        || (users.size, users.mtime) == (own.size, own.mtime)
    {
        return false;
    }

    // Whatever comes of these, git reads the file afterwards.
    if users.size != own.size {
        let _ = std::fs::copy(&from, &to);
    }

    let _ = from
        .metadata()
        .and_then(|meta| files::set_modified(&to, meta.modified()?));
    true
}
