//! The user's untracked and ignored files, such as `.venv`, mirrored in a snapshot for as long as a
//! commit's hooks run.
//!
//! Small files are copied, so that a hook can move one, or back it up and overwrite it, as it would
//! the original. The rest is linked.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gates_host::files::{self, At};
use gates_host::git::{self, Entry};
use gates_host::stamp::{Kind, Stamp};

use super::sync_metadata::copy_time;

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

/// All its paths are from the top of the repository.
pub struct UntrackedMirror {
    snapshot: PathBuf,
    checkout: PathBuf,
    /// The folders with tracked files. Hooks' work shows there as a new entry.
    tracked_folders: BTreeSet<PathBuf>,
    /// What the tracked folders held before anything was mirrored.
    own_entries: HashSet<OsString>,
    /// Is set when it is first asked for, which is after the hooks.
    added_entries: OnceLock<Vec<PathBuf>>,
    files: BTreeMap<PathBuf, Mirrored>,
    /// The folders that were created, each after its parent. They are never links, since an ignore
    /// pattern such as `.venv/` does not match a link.
    folders: Vec<PathBuf>,
    copied: Size,
}

struct Mirrored {
    /// The stamp of the copy or the link.
    own: Stamp,
    /// The stamp of the user's file.
    users: Stamp,
    is_link: bool,
}

/// An untracked file that hooks have written.
pub struct Generated {
    pub path: PathBuf,
    /// The stamp of the user's file, if hooks had a copy of it.
    pub replaces: Option<Stamp>,
}

/// The entries of a folder, from `top`. A folder that cannot be listed has none: it may be missing
/// from one of the two trees.
fn entries(top: &Path, folder: &Path) -> Vec<PathBuf> {
    let Ok(listed) = files::list(&top.join(folder)) else {
        return Vec::new();
    };

    let names = listed.iter().map(|entry| entry.file_name());
    names
        .filter(|name| name != ".git")
        .map(|name| folder.join(name))
        .collect()
}

fn entries_of_all(
    top: &Path,
    folders: &BTreeSet<PathBuf>,
) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = Vec::from_iter(folders);
    let listed = gates_host::parallel(&folders, |folder| entries(top, folder));
    listed.into_iter().flatten()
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

    /// `None` if the file or folder is too large to copy, or holds something that cannot be copied.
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

impl UntrackedMirror {
    /// `index` is the snapshot's.
    pub fn new(snapshot: &Path, checkout: &Path, index: &[Entry]) -> UntrackedMirror {
        let mut tracked_folders = BTreeSet::from([PathBuf::new()]);
        for (position, entry) in index.iter().enumerate() {
            let has_known_folder =
                position > 0 && index[position - 1].path.parent() == entry.path.parent();
            if has_known_folder && entry.mode != git::SUBMODULE {
                continue;
            }

            let path = entry.path.as_path();
            let mut folders = path.ancestors();
            if entry.mode != git::SUBMODULE {
                folders.next();
            }

            for folder in folders {
                if !tracked_folders.insert(folder.to_owned()) {
                    break;
                }
            }
        }

        UntrackedMirror {
            snapshot: snapshot.to_owned(),
            checkout: checkout.to_owned(),
            own_entries: entries_of_all(snapshot, &tracked_folders)
                .map(PathBuf::into_os_string)
                .collect(),
            added_entries: OnceLock::new(),
            tracked_folders,
            files: BTreeMap::new(),
            folders: Vec::new(),
            copied: Size::default(),
        }
    }

    /// Mirrors all that the snapshot lacks. Returns the errors, each of which leaves one entry out.
    pub fn fill(&mut self) -> Vec<io::Error> {
        let users = entries_of_all(&self.checkout, &self.tracked_folders);
        let missing: Vec<PathBuf> = users.filter(|path| self.lacks(path)).collect();

        let mut errors = Vec::new();
        for path in missing {
            if let Err(error) = self.mirror_entry(&path).at("lend", &path) {
                errors.push(error);
            }
        }
        errors
    }

    /// The snapshot may have the entry in another letter case, and may itself lie inside it, if
    /// `GATES_HOME` is in the checkout.
    fn lacks(&self, path: &Path) -> bool {
        !self.own_entries.contains(path.as_os_str())
            && Stamp::of(&self.snapshot.join(path)).is_err()
            && !self.snapshot.starts_with(self.checkout.join(path))
    }

    fn mirror_entry(&mut self, path: &Path) -> io::Result<()> {
        if self.reserve_copy_budget(path) {
            return self.copy(path);
        }
        if Stamp::of(&self.checkout.join(path))?.kind != Kind::Folder {
            return self.link(path);
        }

        self.create_folder(path)?;
        for inside in entries(&self.checkout, path) {
            let is_folder = self.checkout.join(&inside).is_dir();
            if !is_folder && self.reserve_copy_budget(&inside) {
                self.copy(&inside)?
            } else {
                self.link(&inside)?
            }
        }
        Ok(())
    }

    /// Reserves the copy budget for `path`. False if too little is left.
    fn reserve_copy_budget(&mut self, path: &Path) -> bool {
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

    /// Copies a file, or a folder with all that it holds.
    fn copy(&mut self, path: &Path) -> io::Result<()> {
        let checkout = self.checkout.clone();
        files::walk(&checkout.join(path), &mut |found, _| {
            self.copy_entry(&files::relative(found, &checkout))
        })
    }

    fn copy_entry(&mut self, path: &Path) -> io::Result<()> {
        let from = self.checkout.join(path);
        let to = self.snapshot.join(path);
        let users = Stamp::of(&from)?;
        match users.kind {
            Kind::Folder => return self.create_folder(path),
            Kind::File | Kind::Executable => {
                std::fs::copy(&from, &to)?;
                copy_time(&from, &to)?;
            }
            // A relative link may lead out of the checkout.
            Kind::Link if from.exists() => return self.link(path),
            Kind::Link | Kind::Other => return Ok(()),
        }

        self.files.insert(
            path.to_owned(),
            Mirrored {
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
            Mirrored {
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
        let mirrored = target.strip_prefix(&self.checkout).ok()?;
        self.files
            .get(mirrored)
            .is_some_and(|mirrored| mirrored.is_link)
            .then(|| mirrored.to_owned())
    }

    /// The entries that are mirrored, or that hooks have made.
    pub fn added_entries(&self) -> &[PathBuf] {
        self.added_entries.get_or_init(|| {
            let now = entries_of_all(&self.snapshot, &self.tracked_folders);
            now.filter(|path| !self.own_entries.contains(path.as_os_str()))
                .collect()
        })
    }

    /// Whether an untracked `path` was there before the hooks, or lies in a folder that was.
    pub fn was_there_before(&self, path: &Path) -> bool {
        path.ancestors().any(|above| {
            self.own_entries.contains(above.as_os_str()) && !self.tracked_folders.contains(above)
        })
    }

    fn added_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for entry in self.added_entries() {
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

    fn is_as_mirrored(&self, path: &Path) -> bool {
        if let Some(mirrored) = self.files.get(path)
            && Stamp::of(&self.snapshot.join(path)).ok() == Some(mirrored.own)
        {
            return true;
        }
        self.link_at(path).is_some()
    }

    /// The untracked files that hooks have written.
    pub fn generated(&self) -> io::Result<Vec<Generated>> {
        let mut generated = Vec::new();

        for path in self.added_files()? {
            if self.is_as_mirrored(&path) {
                continue;
            }

            // A hook that moves a link to keep a backup has kept nothing, so only a file that was
            // copied may be replaced.
            let copy = self.files.get(&path).filter(|mirrored| !mirrored.is_link);
            let replaces = copy.map(|mirrored| mirrored.users);
            generated.push(Generated { path, replaces });
        }
        Ok(generated)
    }

    /// Removes all that hooks have neither written nor staged.
    pub fn clear(&self, is_staged: impl Fn(&Path) -> bool) -> io::Result<()> {
        for path in self.added_files()? {
            if self.link_at(&path).is_some() || (self.is_as_mirrored(&path) && !is_staged(&path)) {
                files::remove(&self.snapshot.join(path))?;
            }
        }

        for folder in self.folders.iter().rev() {
            // A folder that is not empty is removed after the run.
            files::remove_if_empty(&self.snapshot.join(folder));
        }
        Ok(())
    }
}
