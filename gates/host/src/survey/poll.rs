//! Finding what was written without a watch, by the times of files and folders.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use super::tree::{Folder, Tree};
use crate::activity::{Access, Accesses, join};
use crate::cancel::CancelToken;
use crate::stamp::{Kind, Stamp};
use crate::{files, threads, walk};

pub(super) struct Poll {
    /// No file that has changed since the last poll has an earlier time.
    since: i64,
    /// The clock is coarse, so these were seen by the last poll although they have a later time.
    seen: HashMap<String, Stamp>,
}

/// The entries of one folder. One that is too old to have changed has no stamp.
type Listing = Vec<(String, Option<Stamp>)>;

impl Poll {
    pub fn from_now() -> Poll {
        Poll {
            since: files::file_clock(),
            seen: HashMap::new(),
        }
    }

    /// For a file that was found in another way, and is not to be reported as it is now.
    pub fn note(&mut self, root: &Path, name: &str) {
        if let Ok(stamp) = Stamp::of(&root.join(name)) {
            self.seen.insert(name.to_owned(), stamp);
        }
    }

    /// What has been written since the last call, apart from the content of new folders.
    ///
    /// Each change counts as something made. The survey corrects that for the names that it knows,
    /// so in an ignored folder a file that was replaced cannot be told from a new one.
    pub fn changes(&mut self, tree: &Tree, cancel: &CancelToken) -> io::Result<Accesses> {
        let last = std::mem::replace(self, Poll::from_now());
        let folders = Vec::from_iter(&tree.folders);
        let listings = threads::parallel(&folders, |(name, folder)| {
            cancel.check().map(|()| last.list(tree, name, folder))
        });

        let mut accesses = Accesses::new();
        let mut present = HashSet::new();
        for ((folder, _), listing) in folders.iter().zip(listings) {
            let Some(listing) = listing? else {
                accesses.insert(folder.to_string(), Access::made(true));
                continue;
            };

            for (name, stamp) in listing {
                if let Some(stamp) = stamp {
                    if last.seen.get(&name) != Some(&stamp) || stamp.kind == Kind::Folder {
                        accesses.insert(name.clone(), Access::made(stamp.kind == Kind::Folder));
                    }
                    self.seen.insert(name.clone(), stamp);
                }
                present.insert(name);
            }
        }

        for gone in tree.files.iter().filter(|name| !present.contains(*name)) {
            accesses.insert(gone.clone(), Access::made(false));
        }
        Ok(accesses)
    }

    /// `None` if the folder is gone.
    fn list(&self, tree: &Tree, name: &str, folder: &Folder) -> Option<Listing> {
        let path = tree.root.join(name);
        let is_listed = matches!(folder, Folder::Listed(_));
        if !is_listed {
            // The dot leads through a link.
            let stamp = Stamp::of(&path.join(".")).ok()?;
            let is_unchanged =
                stamp.kind == Kind::Folder && stamp.ctime.max(stamp.mtime) < self.since;
            if is_unchanged || matches!(folder, Folder::Cache) {
                return Some(Listing::new());
            }
        }

        let mut listing = Listing::new();
        for entry in walk::read(&path).ok()? {
            let own = join(name, &entry.name.to_string_lossy());
            if entry.name == ".git" || (entry.is_folder() && tree.folders.contains_key(&own)) {
                continue;
            }

            if entry.is_folder()
                && matches!(folder, Folder::Shallow)
                && !is_born_since(&entry, self.since)
            {
                continue;
            }

            let is_unknown = is_listed && !tree.files.contains(&own);
            let stamp = Stamp::of_entry(&entry.inner).ok();
            listing.push((
                own,
                stamp.filter(|stamp| is_unknown || stamp.ctime >= self.since),
            ));
        }
        Some(listing)
    }
}

/// Above the root the survey has not listed the old folders, so a new one is told by its birth time.
fn is_born_since(entry: &walk::Entry, time: i64) -> bool {
    let born = entry.inner.metadata().and_then(|meta| meta.created()).ok();
    let born = born.and_then(|born| born.duration_since(std::time::UNIX_EPOCH).ok());
    born.is_none_or(|born| born.as_nanos() as i64 >= time)
}
