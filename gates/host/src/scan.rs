//! Every file in a checkout with its stamp, whether git ignores it or not.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::env::Env;
use crate::files::{self, At};
use crate::git;
use crate::ignored::Rules;
use crate::process::Owner;
use crate::stamp::{Kind, Stamp};
use crate::walk::{self, Entry, has_entry};

/// A scan of a larger checkout fails.
const MOST_FILES: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
#[error("the checkout holds more than {MOST_FILES} files")]
struct TooManyFiles;

/// One file of a [`Scan`].
#[derive(Clone, Copy)]
pub struct Scanned {
    pub stamp: Stamp,
    /// Some rule of git's matches it. It may be tracked all the same.
    pub ignored: bool,
}

/// Stands for a tool's cache folder, whatever that holds.
const TOOL_CACHE: Scanned = Scanned {
    stamp: Stamp {
        kind: Kind::Folder,
        size: 0,
        mtime: 0,
        ctime: 0,
        inode: 0,
    },
    ignored: true,
};

/// The files and folders of a checkout at one moment.
#[derive(Default)]
pub struct Scan {
    /// By their paths from the root. The cache folder of a tool that checks it by itself, such as
    /// cargo's `target`, is one entry, and is not looked into.
    pub files: BTreeMap<String, Scanned>,
    /// The folders that were looked into. The root's name is empty.
    pub folders: Vec<String>,
}

type Folder = walk::Folder<FolderState>;

struct FolderState {
    name: String,
    /// `None` inside an ignored folder.
    rules: Option<Arc<Rules>>,
}

/// What one folder adds to a scan.
#[derive(Default)]
struct Part {
    files: Vec<(String, Scanned)>,
    /// The folder's name, if it was looked into.
    folder: Option<String>,
}

impl Scan {
    /// `elsewhere` are folders that count too, though they lie behind a link or outside the root.
    pub fn of(
        root: &Path,
        elsewhere: &[PathBuf],
        left_out: &Path,
        env: &Env,
        owner: &Owner,
    ) -> io::Result<Scan> {
        let rules = Rules::at_top(git::top_of(root).unwrap_or(root), env, owner).down_to(root);
        let mut tops = vec![Folder {
            path: root.to_owned(),
            state: FolderState {
                name: String::new(),
                rules,
            },
        }];
        for path in elsewhere {
            let state = FolderState {
                name: files::shown(path, root),
                rules: None,
            };
            tops.push(Folder {
                path: path.clone(),
                state,
            });
        }

        let count = AtomicUsize::new(0);
        let mut files = Vec::new();
        let mut folders = Vec::new();
        for top in tops {
            let parts = walk::parallel(top, |folder, entries, below| {
                owner.cancel.check()?;

                let part = scan_folder(folder, entries, left_out, below)?;
                if count.fetch_add(part.files.len(), Ordering::Relaxed) > MOST_FILES {
                    return Err(io::Error::other(TooManyFiles));
                }
                Ok(part)
            })?;

            for part in parts {
                files.extend(part.files);
                folders.extend(part.folder);
            }
        }

        Ok(Scan {
            files: files.into_iter().collect(),
            folders,
        })
    }

    /// Adds those of some single files that exist, and their folders.
    pub fn add_files<'a>(&mut self, root: &Path, names: impl Iterator<Item = &'a String>) {
        let mut folders = BTreeSet::new();
        for name in names {
            let Ok(stamp) = Stamp::of(&root.join(name)) else {
                continue;
            };

            self.files.insert(
                name.clone(),
                Scanned {
                    stamp,
                    ignored: false,
                },
            );
            if let Some((folder, _)) = name.rsplit_once('/') {
                folders.insert(folder.to_owned());
            }
        }

        self.folders.extend(folders);
    }

    /// The files at any depth in a folder.
    pub fn below<'a>(
        &'a self,
        folder: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Scanned)> + use<'a> {
        let prefix = join(folder, "");
        self.files
            .range(prefix.clone()..)
            .take_while(move |(name, _)| name.starts_with(&prefix))
    }

    pub fn stamp(&self, name: &str) -> Option<Stamp> {
        self.files.get(name).map(|found| found.stamp)
    }
}

/// The path of `name` in `folder`, which is empty for the root.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// A Python environment has a `CACHEDIR.TAG` too, but nothing checks its content.
fn is_tool_cache(folder: &Path, entries: &[Entry]) -> bool {
    has_entry(entries, ".rustc_info.json")
        || (has_entry(entries, "CACHEDIR.TAG") && !has_entry(entries, "pyvenv.cfg"))
        || folder.ends_with("__pycache__")
}

fn scan_folder(
    folder: Folder,
    entries: io::Result<Vec<Entry>>,
    left_out: &Path,
    below: &mut Vec<Folder>,
) -> io::Result<Part> {
    let entries = match entries {
        Err(error)
            if files::is_missing(&error) || error.kind() == io::ErrorKind::PermissionDenied =>
        {
            tracing::debug!("not scanning {}: {error}", folder.path.display());
            return Ok(Part::default());
        }
        other => other.at("list", &folder.path)?,
    };

    let FolderState {
        name: folder_name,
        rules,
    } = folder.state;
    if !folder_name.is_empty() && is_tool_cache(&folder.path, &entries) {
        return Ok(Part {
            files: vec![(folder_name, TOOL_CACHE)],
            folder: None,
        });
    }

    let rules = rules.map(|rules| rules.inside(&folder.path, |name| has_entry(&entries, name)));
    let mut files = Vec::with_capacity(entries.len());
    for entry in entries.iter().filter(|entry| entry.name != ".git") {
        let path = entry.path();
        let name = join(&folder_name, &entry.name.to_string_lossy());
        let is_folder = entry.is_folder();
        let ignored = rules
            .as_ref()
            .is_none_or(|rules| rules.ignore(&path, is_folder));

        if !is_folder {
            // The file may have gone since the folder was listed.
            if let Ok(stamp) = Stamp::of_entry(&entry.inner) {
                files.push((name, Scanned { stamp, ignored }));
            }
        } else if path != left_out {
            let rules = if ignored { None } else { rules.clone() };
            below.push(Folder {
                path,
                state: FolderState { name, rules },
            });
        }
    }

    Ok(Part {
        files,
        folder: Some(folder_name),
    })
}
