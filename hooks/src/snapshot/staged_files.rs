//! Bringing the index's snapshot up to date by copying the few files that differ from the user's.
//! A checkout would examine every file and folder twice more.

use std::io;
use std::path::PathBuf;

use gates_host::files::{self, At};
use gates_host::git::{self, Entry, Index, IndexChanges, Repo};
use gates_host::stamp::{KnownStamps, Stamp};
use gates_host::{RelPath, unpack};

use super::sync_metadata::copy_time;

/// Beyond this many, a checkout is quicker.
const MOST_COPIES: usize = 500;
/// Of those, the ones that git must write, each with a process of its own.
const MOST_FROM_GIT: usize = 4;

#[derive(Debug, thiserror::Error)]
enum NeedsCheckout {
    #[error("the rules for writing its files have changed")]
    NewRules,
    #[error("only git can read the index, or it has a conflict or a `git add -N`")]
    SpecialIndex,
    #[error("many files differ")]
    ManyFiles,
    #[error("{0} is no plain file, or has no plain name")]
    NoPlainFile(RelPath),
    #[error("a copy is not what the index holds")]
    WrongCopy,
}

impl From<NeedsCheckout> for io::Error {
    fn from(reason: NeedsCheckout) -> io::Error {
        io::Error::other(reason)
    }
}

/// Makes `copy`, which has no untracked file, hold the index of `origin`, with the user's times and
/// line ends. Returns its entries. After an error it needs a checkout.
pub(super) fn copy_changes(
    origin: &Repo,
    copy: &Repo,
    lfs: bool,
    known: &KnownStamps,
) -> io::Result<Vec<Entry>> {
    let staged = origin.whole_index()?;
    if !staged.is_known_in_full() || staged.entries.iter().any(|entry| entry.unmerged) {
        return Err(NeedsCheckout::SpecialIndex.into());
    }

    let staged = staged.entries;
    if !copy.follows_rules_of(&staged, lfs)? {
        return Err(NeedsCheckout::NewRules.into());
    }

    let own = copy.whole_index()?;
    let removed = IndexChanges::between(&own.entries, &staged).removed;
    let outdated = outdated_entries(origin, copy, &staged, &own, known);
    if outdated.is_empty() && removed.is_empty() {
        return Ok(own.entries);
    }

    let from_git = outdated.iter().filter(|it| !user_has(origin, it));
    if outdated.len() + removed.len() > MOST_COPIES || from_git.count() > MOST_FROM_GIT {
        return Err(NeedsCheckout::ManyFiles.into());
    }

    for entry in &removed {
        place_of(copy, entry)?;
        copy.remove_from_copy(&entry.path)?;
    }
    for entry in &outdated {
        write(origin, copy, entry)?;
        known.forget(&entry.path.under(&copy.top));
    }

    // Git reads the copies, and so shows it if the user has saved a file meanwhile.
    let changed = removed.iter().chain(outdated);
    copy.reread(&Vec::from_iter(changed.map(|entry| &entry.path)))?;

    let entries = copy.index()?;
    if !IndexChanges::between(&entries, &staged).is_empty() {
        return Err(NeedsCheckout::WrongCopy.into());
    }
    Ok(entries)
}

/// The staged entries whose files the copy lacks, or has with other content or another time.
fn outdated_entries<'a>(
    origin: &Repo,
    copy: &Repo,
    staged: &'a [Entry],
    own: &Index,
    known: &KnownStamps,
) -> Vec<&'a Entry> {
    let paths = Vec::from_iter(own.entries.iter().map(|entry| entry.path.under(&copy.top)));
    let mut present = own.entries.iter().zip(known.of_each(&paths)).peekable();

    let mut outdated = Vec::new();
    for entry in staged {
        while present.next_if(|(old, _)| old.path < entry.path).is_some() {}

        let is_current = match present.next_if(|(old, _)| old.path == entry.path) {
            Some((old, Some(stamp))) if old.has_same_content(entry) => {
                is_untouched(copy, old, &stamp, own.mtime) && !has_other_time(origin, entry, &stamp)
            }
            _ => false,
        };
        if !is_current {
            outdated.push(entry);
        }
    }
    outdated
}

fn is_untouched(copy: &Repo, entry: &Entry, stamp: &Stamp, index_mtime: i64) -> bool {
    if entry.mode == git::SUBMODULE || entry.is_as_seen(stamp, index_mtime) {
        return true;
    }

    // A file that is as new as the index must be read.
    entry.seen.is_some_and(|seen| seen.matches(stamp)) && copy.holds_as_stored(entry)
}

/// Whether the user's file is as staged, and has another time or size than `own`.
fn has_other_time(origin: &Repo, entry: &Entry, own: &Stamp) -> bool {
    let differs = entry
        .seen
        .is_some_and(|seen| !seen.has_size_and_time_of(own));
    differs && user_has(origin, entry)
}

/// Whether the user's file is likely to be as staged.
fn user_has(origin: &Repo, entry: &Entry) -> bool {
    let Ok(users) = Stamp::of(&entry.path.under(&origin.top)) else {
        return false;
    };
    let is_as_seen = entry
        .seen
        .is_some_and(|seen| seen.has_size_and_time_of(&users));
    is_as_seen && users.is_file() && !entry.unwatched
}

/// Where a file lies in the copy. A hook may have put a link in a folder's place, and what lies
/// behind that is not the copy's.
fn place_of(copy: &Repo, entry: &Entry) -> io::Result<PathBuf> {
    match entry.path.to_str() {
        Some(name) if entry.is_file() => unpack::place(&copy.top, name),
        _ => Err(NeedsCheckout::NoPlainFile(entry.path.clone()).into()),
    }
}

fn write(origin: &Repo, copy: &Repo, entry: &Entry) -> io::Result<()> {
    let to = place_of(copy, entry)?;
    files::remove(&to)?;

    if !user_has(origin, entry) {
        let content = copy.checked_out_form(entry)?;
        return unpack::write_file(&to, entry.mode | 0o666, &mut content.as_slice());
    }

    let from = entry.path.under(&origin.top);
    files::create_parent(&to)?;
    std::fs::copy(&from, &to).at("copy", &from)?;
    copy_time(&from, &to).at("write", &to)
}
