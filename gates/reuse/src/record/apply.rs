//! The only code in `record` that removes a file from a checkout, moves it, or gives it another
//! time. A restore replaces outputs by itself, in `results/staged.rs`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gates_host::cancel::CancelToken;
use gates_host::files::{self, At};
use gates_host::scratch::Scratch;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::{self, Home};
use gates_host::{random, time};
use tracing::debug;

use super::names::{self, name_of};

const MILLISECOND: i64 = 1_000_000;

/// What is to be taken out of a checkout, by paths from its root.
#[derive(Default)]
pub struct Cleaning {
    pub files: Vec<(PathBuf, Fate)>,
    /// Each goes if it is empty then.
    pub folders: Vec<PathBuf>,
    /// Files and folders that come back after the run, unless it has made them again.
    pub on_trial: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It is plainly a gate's own.
    Delete,
    /// It appeared during a run. It stays in the trash unless a gate makes it again.
    Replace,
    /// As `Replace`, and another version of it will do, such as the package of the next commit.
    ReplaceVersion,
    /// The user may have written it.
    Trash,
}

/// A file that xtask has given a new time.
#[derive(Clone, Debug)]
pub struct Touch {
    pub name: String,
    pub before: Stamp,
    pub after: Stamp,
}

/// What one run has moved to the trash.
#[derive(Default)]
pub struct Trash {
    folder: Option<PathBuf>,
    /// Each with where it is now.
    files: Vec<(PathBuf, Fate, PathBuf)>,
    on_trial: Vec<PathBuf>,
}

/// What a run has left in the trash.
pub struct Trashed {
    pub names: Vec<String>,
    pub folder: PathBuf,
}

impl Trash {
    pub fn clean(
        &mut self,
        mut cleaning: Cleaning,
        root: &Path,
        home: &Home,
        scratch: &Scratch,
        cancel: &CancelToken,
    ) -> io::Result<()> {
        self.on_trial.append(&mut cleaning.on_trial);

        // An unpacked archive may hold read-only folders. Where this fails, the removal says so.
        let names = cleaning.files.iter().map(|(name, _)| name);
        for folder in BTreeSet::from_iter(
            names
                .chain(&cleaning.folders)
                .filter_map(|name| name.parent()),
        ) {
            files::make_writable(&root.join(folder)).unwrap_or_else(|error| debug!("{error}"));
        }

        for (name, fate) in cleaning.files {
            cancel.check()?;
            let path = root.join(&name);
            let Ok(stamp) = Stamp::of(&path) else {
                continue;
            };

            // A pipe or a socket holds nothing, and could not be copied to another disk.
            if fate == Fate::Delete || stamp.kind == Kind::Other {
                files::remove(&path)?;
            } else if stamp.kind != Kind::Folder {
                let place = self.place_for(&name, root, home);
                scratch.move_file(&path, &place, cancel)?;
                self.files.push((name, fate, place));
            }
        }

        cleaning.folders.sort();
        for folder in cleaning.folders.iter().rev() {
            files::remove_if_empty(&root.join(folder));
        }
        Ok(())
    }

    fn place_for(&mut self, name: &Path, root: &Path, home: &Home) -> PathBuf {
        let folder = self.folder.get_or_insert_with(|| {
            store::expire_trash(home).unwrap_or_else(|error| debug!("old trash stays: {error}"));
            home.trash()
                .join(format!("{}-{:016x}", store::key_of(root), random()))
        });

        let mut place = folder.clone();
        place.extend(
            name.components()
                .filter(|part| matches!(part, std::path::Component::Normal(_))),
        );
        while place.symlink_metadata().is_ok() {
            place.as_mut_os_string().push("~");
        }
        place
    }

    /// Puts back what was on trial, and has proved to be the user's. A run that has failed may not have
    /// got as far as making its build folder.
    pub fn put_back(&mut self, root: &Path, has_failed: bool, scratch: &Scratch) {
        let mut tops = std::mem::take(&mut self.on_trial);
        tops.retain(|top| {
            let mut files = self.files.iter().filter(|(name, ..)| name.starts_with(top));
            let is_a_build = files.any(|(name, _, place)| {
                names::is_of_a_build(&files::slashed(name))
                    || names::is_built(Path::new(""), &files::slashed(place))
            });
            root.join(top).symlink_metadata().is_err() && !(has_failed && is_a_build)
        });

        self.files.retain(|(name, _, place)| {
            let is_users = tops.iter().any(|top| name.starts_with(top));
            !is_users
                || scratch
                    .move_file(place, &root.join(name), &CancelToken::default())
                    .is_err()
        });
    }

    /// At the end of a run, drops what the gates have made again.
    pub fn close(self, root: &Path, is_made: impl Fn(&str) -> bool) -> Option<Trashed> {
        let folder = self.folder?;
        let mut names = Vec::new();
        let mut shapes_by_folder = HashMap::new();
        for (name, fate, place) in self.files {
            // A clone stands for all that is in its `.git`.
            let slashed = files::slashed(&name);
            let path = root.join(names::git_folder_around(&slashed).unwrap_or(&slashed));
            let is_made_again = match fate {
                Fate::Trash => false,
                Fate::ReplaceVersion => {
                    let parent = files::folder_of(&path);
                    let made = shapes_by_folder
                        .entry(parent.to_owned())
                        .or_insert_with(|| shapes_made_in(parent, root, &is_made));
                    made.contains(&shape(&path))
                }
                _ => path.symlink_metadata().is_ok(),
            };
            if !is_made_again || files::remove(&place).is_err() {
                names.push(files::slashed(&name));
            }
        }

        if names.is_empty() {
            files::remove(&folder).unwrap_or_else(|error| debug!("{error}"));
            return None;
        }
        Some(Trashed { names, folder })
    }
}

/// The words of a file's name that have no digits, which all its versions share.
fn shape(path: &Path) -> Vec<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let words = name.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .map(str::to_owned)
        .collect()
}

/// A folder that cannot be listed has none.
fn shapes_made_in(
    folder: &Path,
    root: &Path,
    is_made: impl Fn(&str) -> bool,
) -> HashSet<Vec<String>> {
    let mut shapes = HashSet::new();
    for entry in files::list(folder).unwrap_or_default() {
        let path = entry.path();
        if is_made(&name_of(&path, root)) {
            shapes.insert(shape(&path));
        }
    }
    shapes
}

/// `time` is in nanoseconds since 1970. Returns the file's new stamp.
pub fn set_time(path: &Path, time: i64) -> io::Result<Stamp> {
    let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(time.max(0) as u64);
    files::set_modified(path, time).at("set the time of", path)?;
    Stamp::of(path)
}

/// Gives the files the present time. One that cannot get it is left to the check after the run.
pub fn touch(root: &Path, names: Vec<String>) -> Vec<Touch> {
    let now = time::since_epoch().as_nanos() as i64;
    let mut touched = Vec::new();
    for name in names {
        let path = root.join(&name);
        if let (Ok(before), Ok(after)) = (Stamp::of(&path), set_time(&path, now)) {
            debug!("{name} has changed and is no newer than the last build, so it gets a new time");
            touched.push(Touch {
                name,
                before,
                after,
            });
        }
    }

    // Files get their times from a coarse clock, by which what is built next could look older than
    // its source.
    while !touched.is_empty()
        && (now - 50 * MILLISECOND..=now + MILLISECOND).contains(&files::file_clock())
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    touched
}
