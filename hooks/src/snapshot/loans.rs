//! The user's untracked and ignored files, such as `.venv`, lent to a snapshot for as long as a commit's hooks run.
//!
//! What is small is copied, so that a hook can move it, or back it up and overwrite it, as it would the original.
//! The rest is linked.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use gates_host::files::{self, At};
use gates_host::git::{self, Entry};
use gates_host::stamp::{Kind, Stamp};

/// The most that is copied of one file or folder, and in all.
const MOST_OF_ONE: Size = Size {
    files: 200,
    bytes: 8 << 20,
};
const MOST_OF_ALL: Size = Size {
    files: 2000,
    bytes: 64 << 20,
};

#[derive(Clone, Copy, Default)]
struct Size {
    files: usize,
    bytes: u64,
}

/// All paths in it are from the top.
pub struct Loans {
    snapshot: PathBuf,
    checkout: PathBuf,
    /// The folders with tracked files. Hooks' work shows there as a new entry.
    tracked_folders: BTreeSet<PathBuf>,
    /// What they held before anything was lent.
    own_entries: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Loan>,
    /// Each after the one that holds it. They are never links, which a pattern such as `.venv/` would not match.
    folders: Vec<PathBuf>,
    copied: Size,
}

struct Loan {
    own: Stamp,
    users: Stamp,
    is_link: bool,
}

/// An untracked file that hooks have written.
pub struct Generated {
    pub path: PathBuf,
    /// The stamp of the user's file, if hooks had a copy of it.
    pub replaces: Option<Stamp>,
}

fn entries(top: &Path, folder: &Path) -> Vec<PathBuf> {
    let listed = files::list(&top.join(folder)).unwrap_or_default();
    listed
        .iter()
        .filter(|entry| entry.file_name() != ".git")
        .map(|entry| folder.join(entry.file_name()))
        .collect()
}

impl Size {
    fn add(self, other: Size) -> Size {
        Size {
            files: self.files + other.files,
            bytes: self.bytes + other.bytes,
        }
    }

    fn is_within(self, most: Size) -> bool {
        self.files <= most.files && self.bytes <= most.bytes
    }

    /// `None` if it is too large to copy, or holds something that cannot be.
    fn of_small(path: &Path) -> Option<Size> {
        let mut size = Size::default();
        let counted = files::walk(path, &mut |_, meta| {
            size = size.add(Size {
                files: 1,
                bytes: meta.len(),
            });
            let is_plain = meta.is_file() || meta.is_dir() || meta.is_symlink();
            if is_plain && size.is_within(MOST_OF_ONE) {
                Ok(())
            } else {
                Err(io::ErrorKind::FileTooLarge.into())
            }
        });
        counted.ok().map(|()| size)
    }
}

impl Loans {
    /// `index` is the snapshot's.
    pub fn new(snapshot: &Path, checkout: &Path, index: &[Entry]) -> Loans {
        let mut tracked_folders = BTreeSet::from([PathBuf::new()]);
        for entry in index {
            let path = entry.path.as_path();
            for folder in path
                .ancestors()
                .skip(usize::from(entry.mode != git::SUBMODULE))
            {
                if !tracked_folders.insert(folder.to_owned()) {
                    break;
                }
            }
        }

        Loans {
            snapshot: snapshot.to_owned(),
            checkout: checkout.to_owned(),
            own_entries: tracked_folders
                .iter()
                .flat_map(|folder| entries(snapshot, folder))
                .collect(),
            tracked_folders,
            files: BTreeMap::new(),
            folders: Vec::new(),
            copied: Size::default(),
        }
    }

    /// Lends all that the snapshot lacks. Returns the errors, each of which leaves one thing out.
    pub fn lend(&mut self) -> Vec<io::Error> {
        let mut missing = Vec::from_iter(
            self.tracked_folders
                .iter()
                .flat_map(|folder| entries(&self.checkout, folder)),
        );
        missing.retain(|path| {
            // The snapshot may have it with letters of another case, and `GATES_HOME` may lie in the checkout.
            !self.own_entries.contains(path)
                && Stamp::of(&self.snapshot.join(path)).is_err()
                && !self.snapshot.starts_with(self.checkout.join(path))
        });
        let lent = missing
            .iter()
            .map(|path| self.lend_entry(path).at("lend", path));
        lent.filter_map(Result::err).collect()
    }

    fn lend_entry(&mut self, path: &Path) -> io::Result<()> {
        if self.has_room_to_copy(path) {
            return self.copy(path);
        }
        if Stamp::of(&self.checkout.join(path))?.kind != Kind::Folder {
            return self.link(path);
        }

        self.create_folder(path)?;
        for inside in entries(&self.checkout, path) {
            let is_folder = self.checkout.join(&inside).is_dir();
            if !is_folder && self.has_room_to_copy(&inside) {
                self.copy(&inside)?
            } else {
                self.link(&inside)?
            }
        }
        Ok(())
    }

    /// Takes the room if so.
    fn has_room_to_copy(&mut self, path: &Path) -> bool {
        let Some(size) = Size::of_small(&self.checkout.join(path)) else {
            return false;
        };

        let total = size.add(self.copied);
        let has_room = total.is_within(MOST_OF_ALL);
        if has_room {
            self.copied = total;
        }
        has_room
    }

    fn create_folder(&mut self, path: &Path) -> io::Result<()> {
        self.folders.push(path.to_owned());
        files::create_dir_all(&self.snapshot.join(path))
    }

    fn copy(&mut self, path: &Path) -> io::Result<()> {
        let from = self.checkout.join(path);
        let to = self.snapshot.join(path);
        let users = Stamp::of(&from)?;
        match users.kind {
            Kind::Folder => {
                self.create_folder(path)?;
                for entry in files::list(&from)? {
                    self.copy(&path.join(entry.file_name()))?;
                }
                return Ok(());
            }
            Kind::File | Kind::Executable => {
                std::fs::copy(&from, &to)?;
                files::set_modified(&to, from.metadata()?.modified()?)?;
            }
            // A relative one may lead out of the checkout.
            Kind::Link if from.exists() => return self.link(path),
            Kind::Link | Kind::Other => return Ok(()),
        }

        self.files.insert(
            path.to_owned(),
            Loan {
                own: Stamp::of(&to)?,
                users,
                is_link: false,
            },
        );
        Ok(())
    }

    fn link(&mut self, path: &Path) -> io::Result<()> {
        let target = self.checkout.join(path);
        let link = self.snapshot.join(path);
        let users = Stamp::of(&target)?;
        files::link_to_existing(&target, &link)?;
        self.files.insert(
            path.to_owned(),
            Loan {
                own: Stamp::of(&link)?,
                users,
                is_link: true,
            },
        );
        Ok(())
    }

    /// If the snapshot has one of our links at this path, the path that it was made for.
    pub fn link_at(&self, path: &Path) -> Option<PathBuf> {
        let target = self.snapshot.join(path).read_link().ok()?;
        let lent = target.strip_prefix(&self.checkout).ok()?;
        self.files
            .get(lent)
            .is_some_and(|loan| loan.is_link)
            .then(|| lent.to_owned())
    }

    /// The entries that are lent, or that hooks have made.
    pub fn foreign_entries(&self) -> Vec<PathBuf> {
        let now = self
            .tracked_folders
            .iter()
            .flat_map(|folder| entries(&self.snapshot, folder));
        now.filter(|path| !self.own_entries.contains(path))
            .collect()
    }

    /// Whether this was there before the hooks, or lies in a folder that was, and is not a tracked one.
    pub fn is_snapshots_own(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|above| self.own_entries.contains(above) && !self.tracked_folders.contains(above))
    }

    fn foreign_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for entry in self.foreign_entries() {
            files::walk(&self.snapshot.join(entry), &mut |path, meta| {
                if !meta.is_dir()
                    && let Ok(inside) = path.strip_prefix(&self.snapshot)
                {
                    found.push(inside.to_owned());
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    fn is_as_lent(&self, path: &Path) -> bool {
        let is_unchanged =
            |loan: &Loan| Stamp::of(&self.snapshot.join(path)).ok() == Some(loan.own);
        self.files.get(path).is_some_and(is_unchanged) || self.link_at(path).is_some()
    }

    pub fn generated(&self) -> io::Result<Vec<Generated>> {
        let written = self
            .foreign_files()?
            .into_iter()
            .filter(|path| !self.is_as_lent(path));

        // A hook that has replaced a link may think that it has kept the old content, by moving the link.
        let replaces = |path: &PathBuf| {
            self.files
                .get(path)
                .filter(|loan| !loan.is_link)
                .map(|loan| loan.users)
        };

        Ok(written
            .map(|path| Generated {
                replaces: replaces(&path),
                path,
            })
            .collect())
    }

    /// Takes back all that hooks have neither written nor staged.
    pub fn end(&self, is_staged: impl Fn(&Path) -> bool) -> io::Result<()> {
        for path in self.foreign_files()? {
            if self.link_at(&path).is_some() || (self.is_as_lent(&path) && !is_staged(&path)) {
                files::remove(&self.snapshot.join(path))?;
            }
        }

        for folder in self.folders.iter().rev() {
            // One that is not empty goes after the run.
            let _ = std::fs::remove_dir(self.snapshot.join(folder));
        }
        Ok(())
    }
}
