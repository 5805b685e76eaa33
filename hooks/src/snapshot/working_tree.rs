//! Copying the working tree into a snapshot, byte for byte. Only what differs is written.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::Path;

use gates_host::RelPath;
use gates_host::files::{self, At};
use gates_host::git::{self, Entry, IndexChanges, Repo};
use gates_host::hash::Digest;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::StatCache;

use super::selection::{Item, Selection, WorkingTree, folders_above};
use super::update::leave_empty;

/// Makes `folder` and its index hold the selection. Returns the repository there.
pub(super) fn copy(source: &WorkingTree, selection: &Selection, folder: &Path) -> io::Result<Repo> {
    let copy = match source.repo {
        Some(repo) => open_copy(repo, folder)?,
        None => Repo::open_private(folder, source.env, source.owner)?,
    };

    let copier = Copier {
        source,
        from: source.top(),
        selection,
        copy: &copy,
    };
    copier.apply()?;
    Ok(copy)
}

fn open_copy(repo: &Repo, folder: &Path) -> io::Result<Repo> {
    repo.open_copy(folder, repo.resolve("HEAD")?.as_deref())
}

/// Copies the files of one repository.
struct Copier<'a> {
    source: &'a WorkingTree<'a>,
    from: &'a Path,
    selection: &'a Selection,
    copy: &'a Repo,
}

impl Copier<'_> {
    fn apply(&self) -> io::Result<()> {
        let changes = self.index_changes()?;
        for entry in &changes.removed {
            self.copy.remove_from_copy(&entry.path)?;
        }

        let items = &self.selection.items;
        for folder in BTreeSet::from_iter(items.keys().flat_map(folders_above)) {
            make_real_folder(&folder.under(&self.copy.top))?;
        }

        let unchanged = self.unchanged_files()?;
        let mut written = Vec::new();
        for (path, item) in items {
            self.source.owner.cancel.check()?;
            if !unchanged.contains(path) {
                self.write(path, item)?;
            }
            if !matches!(item, Item::EmptyFolder) {
                written.push(path);
            }
        }

        self.copy.index_copied_files(&changes, &written)
    }

    /// The entries that the copy's index loses, and the user's that it lacks.
    fn index_changes(&self) -> io::Result<IndexChanges> {
        let mut changes = IndexChanges::default();
        let mut kept = HashSet::new();
        for entry in self.copy.index()? {
            if self.still_has(&entry) {
                kept.insert(entry.path);
            } else {
                changes.removed.push(entry);
            }
        }

        for entry in &self.selection.tracked {
            if self.still_has(entry) && !kept.contains(&entry.path) {
                changes.entries.push(entry.clone());
            }
        }
        Ok(changes)
    }

    fn still_has(&self, entry: &Entry) -> bool {
        match self.selection.items.get(&entry.path) {
            Some(Item::Copy | Item::Link) => entry.mode != git::SUBMODULE,
            Some(Item::Submodule(..) | Item::EmptyFolder) => entry.mode == git::SUBMODULE,
            None => false,
        }
    }

    /// The files that have the same content and mode on both sides.
    fn unchanged_files(&self) -> io::Result<HashSet<&RelPath>> {
        let git_dir = &self.copy.git_dir;
        let mut users_hashes = StatCache::<Digest>::open(&git_dir.join("xtask-source-hashes"));
        let mut own_hashes = StatCache::<Digest>::open(&git_dir.join("xtask-copy-hashes"));

        let mut users_files = Vec::new();
        let mut own_files = Vec::new();
        for path in self.selection.items.keys() {
            if let Ok(users) = Stamp::of(&path.under(self.from))
                && let Ok(own) = Stamp::of(&path.under(&self.copy.top))
                && users.is_file()
                && users.kind == own.kind
                && users.size == own.size
            {
                users_files.push((path, users));
                own_files.push((path, own));
            }
        }

        let cancel = &self.source.owner.cancel;
        let users_digests = users_hashes.hashes(self.from, &users_files, cancel)?;
        let own_digests = own_hashes.hashes(&self.copy.top, &own_files, cancel)?;
        users_hashes.save();
        own_hashes.save();

        let mut unchanged = HashSet::new();
        for (index, (path, _)) in users_files.into_iter().enumerate() {
            if users_digests[index] == own_digests[index] {
                unchanged.insert(path);
            }
        }
        Ok(unchanged)
    }

    fn write(&self, path: &RelPath, item: &Item) -> io::Result<()> {
        let from = path.under(self.from);
        let to = path.under(&self.copy.top);

        match item {
            Item::Copy if from.is_symlink() => {
                let target = from.read_link().at("read", &from)?;
                replace_with_link(&target, &to, files::symlink)
            }
            Item::Copy => self.copy_file(path, &from, &to),
            Item::Link => replace_with_link(&from, &to, files::link_to_existing),
            Item::EmptyFolder => leave_empty(&to),
            Item::Submodule(repo, selection) => {
                make_real_folder(&to)?;
                let copier = Copier {
                    source: self.source,
                    from: &from,
                    selection,
                    copy: &open_copy(repo, &to)?,
                };
                copier.apply()
            }
        }
    }

    /// The copy has the present time, so that a build sees the change.
    fn copy_file(&self, path: &RelPath, from: &Path, to: &Path) -> io::Result<()> {
        files::remove(to)?;

        // An editor's temporary file may be gone by now, and a container's file be unreadable.
        match files::open_regular(from).at("read", from) {
            Ok(_) => {}
            Err(error) if files::is_missing(&error) => return Ok(()),
            Err(error) if self.is_tracked(path) => return Err(error),
            Err(error) => {
                let events = self.source.events;
                events.warn(format!("the clean copy lacks an untracked file: {error}"));
                return Ok(());
            }
        }

        std::fs::copy(from, to).at("write", to)?;
        files::set_modified(to, std::time::SystemTime::now()).at("write", to)
    }

    fn is_tracked(&self, path: &RelPath) -> bool {
        let mut tracked = self.selection.tracked.iter();
        tracked.any(|entry| entry.path == *path)
    }
}

/// A link in a folder's place could lead into the user's checkout.
fn make_real_folder(folder: &Path) -> io::Result<()> {
    if Stamp::of(folder).is_ok_and(|stamp| stamp.kind == Kind::Folder) {
        return Ok(());
    }

    files::remove(folder)?;
    files::create_dir_all(folder)
}

fn replace_with_link(
    target: &Path,
    link: &Path,
    create: fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    if link.read_link().is_ok_and(|present| present == target) {
        return Ok(());
    }

    files::remove(link)?;
    create(target, link).at("create the link", link)
}
