//! The one walker of folders. Only the built-in `cp` recurses by itself, since it follows links and
//! sets a folder's mode after its content.
//!
//! The caller decides which folders are entered, and gives each a state of its own, such as the
//! ignore rules that hold there or the links that led there. [`Sorted`] goes depth first on the
//! calling thread, and `parallel` uses all cores. Neither follows a link or reads an entry's
//! metadata by itself. Errors come without the folder's name, since many callers pass over them.

use std::ffi::OsString;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use crate::threads;

/// Beyond this, threads that list folders only wait for one another in the kernel.
const MOST_THREADS: usize = 16;
/// Starting threads takes longer than listing this many folders.
const FOLDERS_WITHOUT_THREADS: usize = 24;

/// An entry of a folder. Its name is kept, since `DirEntry` copies the name on each request.
pub struct Entry {
    pub name: OsString,
    pub inner: DirEntry,
}

impl Entry {
    pub fn path(&self) -> PathBuf {
        self.inner.path()
    }

    /// False for a link to a folder, and for an entry that has gone since it was listed.
    pub fn is_folder(&self) -> bool {
        self.inner.file_type().is_ok_and(|kind| kind.is_dir())
    }
}

/// Whether one of the entries has this name.
pub(crate) fn has_entry(entries: &[Entry], name: &str) -> bool {
    entries.iter().any(|entry| entry.name == name)
}

/// The entries of one folder, in no order.
pub(crate) fn read(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for inner in fs::read_dir(folder)? {
        let inner = inner?;
        entries.push(Entry {
            name: inner.file_name(),
            inner,
        });
    }
    Ok(entries)
}

/// The entries of one folder, sorted by the bytes of their names.
pub(crate) fn read_sorted(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = read(folder)?;
    entries.sort_unstable_by(|a, b| a.name.as_encoded_bytes().cmp(b.name.as_encoded_bytes()));
    Ok(entries)
}

/// A depth-first walk in sorted order. A folder is pruned by not entering it.
pub struct Sorted<State> {
    /// The folders that have been entered, outermost first, with the entries still to come.
    open: Vec<(std::vec::IntoIter<Entry>, State)>,
}

impl<State> Default for Sorted<State> {
    fn default() -> Self {
        Sorted::new()
    }
}

impl<State> Sorted<State> {
    pub fn new() -> Self {
        Sorted { open: Vec::new() }
    }

    /// Reads a folder. Its entries come next, before the rest of the folder around it.
    pub fn enter(&mut self, folder: &Path, state: State) -> io::Result<()> {
        self.open.push((read_sorted(folder)?.into_iter(), state));
        Ok(())
    }

    /// As `enter`, for a search in which a folder that cannot be read counts as empty.
    pub fn enter_if_readable(&mut self, folder: &Path, state: State) {
        if let Err(error) = self.enter(folder, state) {
            tracing::trace!("passing over the folder {}: {error}", folder.display());
        }
    }

    /// The next entry, and the state of the folder that holds it.
    #[expect(
        clippy::should_implement_trait,
        reason = "an iterator cannot lend its state"
    )]
    pub fn next(&mut self) -> Option<(Entry, &State)> {
        while self.open.last()?.0.len() == 0 {
            self.open.pop();
        }

        let (entries, state) = self.open.last_mut()?;
        Some((entries.next()?, state))
    }
}

/// A folder that [`parallel`] is to read.
pub(crate) struct Folder<State> {
    pub path: PathBuf,
    pub state: State,
}

/// Walks on all cores. `visit` gets a folder with its entries, and adds the folders to be entered
/// to its last argument. The results come in no order.
pub(crate) fn parallel<State: Send, R: Send>(
    top: Folder<State>,
    visit: impl Fn(Folder<State>, io::Result<Vec<Entry>>, &mut Vec<Folder<State>>) -> io::Result<R>
    + Sync,
) -> io::Result<Vec<R>> {
    let mut results = Vec::new();
    let mut unread = vec![top];
    while results.len() < FOLDERS_WITHOUT_THREADS
        && let Some(folder) = unread.pop()
    {
        let entries = read(&folder.path);
        results.push(visit(folder, entries, &mut unread)?);
    }

    if !unread.is_empty() {
        let count = threads::cores().min(MOST_THREADS);
        results.extend(threads::parallel_queue(count, unread, |folder, below| {
            let entries = read(&folder.path);
            visit(folder, entries, below)
        })?);
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sorted_walk_goes_depth_first_and_only_where_it_is_sent() {
        let top = tempfile::tempdir().unwrap();
        for name in ["b/y", "b/x", "a", "pruned/z", "c"] {
            fs::create_dir_all(top.path().join(name)).unwrap();
        }

        let mut seen = Vec::new();
        let mut walk = Sorted::new();
        walk.enter(top.path(), 0).unwrap();
        while let Some((entry, &depth)) = walk.next() {
            seen.push(format!("{depth}{}", entry.name.display()));
            if entry.name != "pruned" {
                walk.enter(&entry.path(), depth + 1).unwrap();
            }
        }

        assert_eq!(seen, ["0a", "0b", "1x", "1y", "0c", "0pruned"]);
    }

    #[test]
    fn a_parallel_walk_reads_each_folder_once() {
        let top = tempfile::tempdir().unwrap();
        for number in 0..50 {
            fs::create_dir_all(top.path().join(format!("{number}/inner"))).unwrap();
        }

        let first = Folder {
            path: top.path().to_owned(),
            state: 0,
        };
        let depths = parallel(first, |folder, entries, below| {
            for entry in entries? {
                below.push(Folder {
                    path: entry.path(),
                    state: folder.state + 1,
                });
            }
            Ok(folder.state)
        })
        .unwrap();

        assert_eq!(depths.len(), 101);
        assert_eq!(depths.iter().sum::<u32>(), 150);
    }
}
