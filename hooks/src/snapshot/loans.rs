//! The user's untracked and ignored files, such as `.venv`, lent to a snapshot for as long as a commit's hooks run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use gates::host::files;
use gates::host::git::{self, Entry};
use gates::host::stamp::{Kind, Stamp};

/// All paths are from the top.
pub struct Loans {
    snapshot: PathBuf,
    /// The folders in which a new entry is a hook's work: those with tracked files, and the lent ones.
    watched: BTreeSet<PathBuf>,
    /// What they held when the hooks began.
    known: BTreeSet<PathBuf>,
    links: BTreeMap<PathBuf, Link>,
    /// They are real ones with links in them, since a pattern such as `.venv/` does not match a link.
    folders: Vec<PathBuf>,
}

struct Link {
    own: Stamp,
    users: Stamp,
}

/// An untracked file that hooks have written.
pub struct Generated {
    pub path: PathBuf,
    /// The stamp that the user's file had, if there was one.
    pub replaces: Option<Stamp>,
}

fn entries(top: &Path, folder: &Path) -> Vec<PathBuf> {
    let listed = files::list(&top.join(folder)).unwrap_or_default();
    listed.iter().filter(|entry| entry.file_name() != ".git").map(|entry| folder.join(entry.file_name())).collect()
}

impl Loans {
    /// `index` is the snapshot's.
    pub fn new(snapshot: &Path, index: &[Entry]) -> Loans {
        let mut watched = BTreeSet::from([PathBuf::new()]);
        for entry in index {
            let path = files::path_from_bytes(&entry.path);
            for folder in path.ancestors().skip(usize::from(entry.mode != git::SUBMODULE)) {
                if !watched.insert(folder.to_owned()) {
                    break;
                }
            }
        }
        let known = watched.iter().flat_map(|folder| entries(snapshot, folder)).collect();
        Loans { snapshot: snapshot.to_owned(), watched, known, links: BTreeMap::new(), folders: Vec::new() }
    }

    /// Lends all that the snapshot lacks. Returns the errors, each of which leaves one thing out.
    pub fn lend(&mut self, checkout: &Path) -> Vec<io::Error> {
        let users = self.watched.iter().flat_map(|folder| entries(checkout, folder));
        let missing = Vec::from_iter(users.filter(|path| !self.known.contains(path)));
        // `GATES_HOME` may lie in the checkout.
        let snapshot = self.snapshot.clone();
        let missing = missing.into_iter().filter(|path| !snapshot.starts_with(checkout.join(path)));
        missing.filter_map(|path| self.lend_one(checkout, path).err()).collect()
    }

    fn lend_one(&mut self, checkout: &Path, path: PathBuf) -> io::Result<()> {
        if Stamp::of(&checkout.join(&path))?.kind != Kind::Folder {
            return self.link(checkout, path);
        }
        files::create_dir_all(&self.snapshot.join(&path))?;
        self.known.insert(path.clone());
        self.watched.insert(path.clone());
        self.folders.push(path.clone());
        entries(checkout, &path).into_iter().try_for_each(|inside| self.link(checkout, inside))
    }

    fn link(&mut self, checkout: &Path, path: PathBuf) -> io::Result<()> {
        use files::At;
        let (target, link) = (checkout.join(&path), self.snapshot.join(&path));
        let users = Stamp::of(&target).at("lend", &target)?;
        files::link_to_existing(&target, &link).at("lend", &target)?;
        self.known.insert(path.clone());
        self.links.insert(path, Link { own: Stamp::of(&link)?, users });
        Ok(())
    }

    /// Whether this is a lent link, or lies behind one.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.links.contains_key(above) && self.snapshot.join(above).is_symlink())
    }

    /// The entries that are new, or that have taken a link's place.
    pub fn new_entries(&self) -> Vec<PathBuf> {
        let is_replaced = |path: &PathBuf| {
            self.links.get(path).is_some_and(|link| Stamp::of(&self.snapshot.join(path)).ok() != Some(link.own))
        };
        let now = self.watched.iter().flat_map(|folder| entries(&self.snapshot, folder));
        now.filter(|path| !self.known.contains(path) || is_replaced(path)).collect()
    }

    /// The files in and below `new_entries`.
    pub fn generated(&self) -> io::Result<Vec<Generated>> {
        let mut generated = Vec::new();
        for entry in self.new_entries() {
            files::walk(&self.snapshot.join(entry), &mut |found, meta| {
                let path = found.strip_prefix(&self.snapshot).unwrap_or(found).to_owned();
                if !meta.is_dir() && !self.covers(&path) {
                    generated.push(Generated { replaces: self.links.get(&path).map(|link| link.users), path });
                }
                Ok(())
            })?;
        }
        Ok(generated)
    }

    /// Removes the links. What hooks have put in their place stays.
    pub fn end(&self) -> io::Result<()> {
        for (path, link) in &self.links {
            let path = self.snapshot.join(path);
            if path.is_symlink() || Stamp::of(&path).ok() == Some(link.own) {
                files::remove(&path)?;
            }
        }
        for folder in &self.folders {
            let _ = std::fs::remove_dir(self.snapshot.join(folder));
        }
        Ok(())
    }
}
