//! The names in a checkout. Of a tree that git ignores, only the folders are known.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::activity::{join, parent};
use crate::cancel::CancelToken;
use crate::files::{self, At};
use crate::ignored::Rules;
use crate::sys::files::count_of_subfolders;
use crate::walk::{self, Entry, has_entry};

/// How much of one ignored tree is looked at. An entry costs 1.
const BUDGET: usize = 200_000;
/// A folder also needs a watch.
const COST_OF_A_FOLDER: usize = 10;

/// With one of these, a folder is one that a build system has configured.
pub const BUILD_MARKERS: [&str; 5] = [
    "CMakeCache.txt",
    "build.ninja",
    ".ninja_log",
    "meson-private",
    "config.status",
];

#[derive(Clone)]
pub(super) enum Folder {
    /// Git does not ignore it, and these rules hold in it.
    Listed(Arc<Rules>),
    Ignored,
    /// A tool's cache, such as cargo's `target`. It is not looked into.
    Cache,
    /// It holds tracked files, and lies above the root. Only its new subfolders are looked into.
    Shallow,
}

pub(super) struct Tree {
    pub root: PathBuf,
    pub left_out: PathBuf,
    /// The files and links in the listed folders.
    pub files: BTreeSet<String>,
    /// Those of `files` that are links to files.
    pub links: Vec<String>,
    /// The root's name is empty.
    pub folders: BTreeMap<String, Folder>,
    /// Ignored trees that are too large for all their folders to be known.
    pub too_large: BTreeSet<String>,
}

/// What a walk has found.
#[derive(Default)]
pub(super) struct Found {
    pub folders: Vec<(String, Folder)>,
    pub files: Vec<String>,
    links: Vec<String>,
    too_large: Option<String>,
}

/// What a walk knows of a folder before it reads it.
struct Ahead {
    name: String,
    place: Place,
}

#[derive(Clone)]
enum Place {
    /// Git does not ignore the folder. These are the rules around it.
    Listed(Arc<Rules>),
    Ignored(Arc<IgnoredTree>),
}

struct IgnoredTree {
    top: String,
    spent: AtomicUsize,
}

impl Place {
    fn top_of_ignored_tree(name: &str) -> Place {
        Place::Ignored(Arc::new(IgnoredTree {
            top: name.to_owned(),
            spent: AtomicUsize::new(0),
        }))
    }
}

impl Tree {
    /// The rules in the folder that holds `name`, unless that is ignored.
    pub fn rules_around(&self, name: &str) -> Option<&Arc<Rules>> {
        match self.folders.get(parent(name)) {
            Some(Folder::Listed(rules)) => Some(rules),
            _ => None,
        }
    }

    /// Forgets a folder and all that is in it.
    pub fn remove(&mut self, folder: &str) {
        let inside = format!("{folder}/")..format!("{folder}0");
        self.files.extract_if(inside.clone(), |_| true).count();
        self.folders.extract_if(inside, |_, _| true).count();
        self.folders.remove(folder);
    }

    /// Adds a folder and all below it. `rules` are those around it, unless it is ignored. With
    /// `all_files`, the files of ignored trees are found too.
    pub fn enter(
        &mut self,
        name: &str,
        rules: Option<Arc<Rules>>,
        all_files: bool,
        cancel: &CancelToken,
    ) -> io::Result<Found> {
        let place = match rules {
            Some(rules) => Place::Listed(rules),
            None => Place::top_of_ignored_tree(name),
        };
        let top = walk::Folder {
            path: self.root.join(name),
            state: Ahead {
                name: name.to_owned(),
                place,
            },
        };
        let parts = walk::parallel(top, |folder, entries, below| {
            cancel.check()?;
            match entries {
                Ok(entries) => Ok(self.visit(folder, &entries, all_files, below)),
                Err(error) if cannot_be_entered(&error) => Ok(Found::default()),
                Err(error) => Err(error).at("list", &folder.path),
            }
        })?;

        let mut found = Found::default();
        for part in parts {
            found.folders.extend(part.folders);
            found.files.extend(part.files);
            self.links.extend(part.links);
            self.too_large.extend(part.too_large);
        }

        self.folders.extend(found.folders.iter().cloned());
        for file in &found.files {
            if self.rules_around(file).is_some() {
                self.files.insert(file.clone());
            }
        }
        Ok(found)
    }

    fn visit(
        &self,
        folder: walk::Folder<Ahead>,
        entries: &[Entry],
        all_files: bool,
        below: &mut Vec<walk::Folder<Ahead>>,
    ) -> Found {
        let Ahead { name, mut place } = folder.state;
        let mut found = Found::default();
        if !name.is_empty() && is_cache(&folder.path, entries) {
            found.folders.push((name, Folder::Cache));
            return found;
        }

        if let Place::Listed(rules) = &mut place {
            *rules = rules.inside(&folder.path, |own| has_entry(entries, own));
        }

        let subfolders = entries.iter().filter(|entry| entry.is_folder()).count();
        let mut skips_leaves = false;
        if !all_files && let Place::Ignored(tree) = &place {
            let cost = entries.len() + subfolders * COST_OF_A_FOLDER;
            if tree.spent.fetch_add(cost, Ordering::Relaxed) > BUDGET {
                found.too_large = Some(tree.top.clone());
                return found;
            }
            skips_leaves = subfolders > 0 && says_it_holds(&folder.path, subfolders);
        }

        for entry in entries.iter().filter(|entry| entry.name != ".git") {
            let is_folder = entry.is_folder();
            if !is_folder && matches!(place, Place::Ignored(_)) && !all_files {
                continue;
            }

            let name = join(&name, &entry.name.to_string_lossy());
            let path = entry.path();
            if !is_folder {
                // What is opened through a link is seen too, one folder deep.
                if entry.inner.file_type().is_ok_and(|kind| kind.is_symlink()) {
                    if path.is_dir() {
                        found.folders.push((name.clone(), Folder::Ignored));
                    } else {
                        found.links.push(name.clone());
                    }
                }
                found.files.push(name);
            } else if skips_leaves && says_it_holds(&path, 0) {
                found.folders.push((name, Folder::Ignored));
            } else if path != self.left_out {
                let place = match &place {
                    Place::Listed(rules) if rules.ignore(&path, true) => {
                        Place::top_of_ignored_tree(&name)
                    }
                    other => other.clone(),
                };
                let state = Ahead { name, place };
                below.push(walk::Folder { path, state });
            }
        }

        let own = match place {
            Place::Listed(rules) => Folder::Listed(rules),
            Place::Ignored(_) => Folder::Ignored,
        };
        found.folders.push((name, own));
        found
    }
}

fn cannot_be_entered(error: &io::Error) -> bool {
    files::is_missing(error) || error.kind() == io::ErrorKind::PermissionDenied
}

/// A folder without subfolders need not be listed. The count is trusted where it was right for the
/// parent.
fn says_it_holds(folder: &Path, subfolders: usize) -> bool {
    let count = folder
        .metadata()
        .ok()
        .and_then(|meta| count_of_subfolders(&meta));
    count == Some(subfolders as u64)
}

/// Python environments and Meson's build folders have a `CACHEDIR.TAG` too, but no tool checks
/// their content.
fn is_cache(folder: &Path, entries: &[Entry]) -> bool {
    let is_tagged = has_entry(entries, "CACHEDIR.TAG")
        && !has_entry(entries, "pyvenv.cfg")
        && !BUILD_MARKERS
            .iter()
            .any(|marker| has_entry(entries, marker));

    // clangd keeps its index in a `.cache` in the build folder.
    is_tagged || has_entry(entries, ".rustc_info.json") || folder.ends_with(".cache/clangd")
}
