//! Every file in a checkout with its stamp, whether git ignores it or not.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::env::Env;
use super::files::{self, At};
use super::ignored::Rules;
use super::process::Owner;
use super::stamp::{Kind, Stamp};
use super::{git, threads};

pub const MOST_FILES: usize = 1_000_000;

#[derive(Clone, Copy)]
pub struct Scanned {
    pub stamp: Stamp,
    /// Some rule of git's matches it. It may be tracked all the same.
    pub ignored: bool,
}

#[derive(Default)]
pub struct Scan {
    /// By their paths from the root. The cache folder of a tool that checks it by itself, such as cargo's
    /// `target`, is one entry, and is not looked into.
    pub files: BTreeMap<String, Scanned>,
    /// Those that were looked into. The root's name is empty.
    pub folders: Vec<String>,
}

struct Unread {
    path: PathBuf,
    name: String,
    /// `None` inside an ignored folder.
    rules: Option<Arc<Rules>>,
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
        let mut tops = vec![Unread {
            path: root.to_owned(),
            name: String::new(),
            rules,
        }];
        for path in elsewhere {
            tops.push(Unread {
                path: path.clone(),
                name: files::shown(path, root),
                rules: None,
            });
        }

        let count = AtomicUsize::new(0);
        let mut files = Vec::new();
        let mut folders = Vec::new();
        for top in tops {
            let parts = threads::parallel_tree(top, |folder| {
                owner.cancel.check()?;
                let (part, below) = read(folder, left_out)?;
                if count.fetch_add(part.0.len(), Ordering::Relaxed) > MOST_FILES {
                    return Err(io::Error::other(format!(
                        "the checkout holds more than {MOST_FILES} files"
                    )));
                }
                Ok((part, below))
            })?;
            for (found, folder) in parts {
                files.extend(found);
                folders.extend(folder);
            }
        }

        Ok(Scan {
            files: files.into_iter().collect(),
            folders,
        })
    }

    /// Adds single files, and their folders.
    pub fn add_files<'a>(&mut self, root: &Path, names: impl Iterator<Item = &'a String>) {
        let mut folders = BTreeSet::new();
        for name in names {
            if let Ok(stamp) = Stamp::of(&root.join(name)) {
                self.files.insert(
                    name.clone(),
                    Scanned {
                        stamp,
                        ignored: false,
                    },
                );
                folders.extend(name.rsplit_once('/').map(|(folder, _)| folder.to_owned()));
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

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// A folder's own entries, and its name if it was looked into.
type Part = (Vec<(String, Scanned)>, Option<String>);

fn read(folder: Unread, left_out: &Path) -> io::Result<(Part, Vec<Unread>)> {
    let listed = match std::fs::read_dir(&folder.path) {
        Err(error)
            if files::is_missing(&error) || error.kind() == io::ErrorKind::PermissionDenied =>
        {
            return Ok(Default::default());
        }
        other => other.at("list", &folder.path)?,
    };

    let entries: Vec<_> = listed
        .flatten()
        .map(|entry| (entry.file_name(), entry))
        .collect();
    let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
    let is_tagged = has(".rustc_info.json") || (has("CACHEDIR.TAG") && !has("pyvenv.cfg"));
    if !folder.name.is_empty() && (is_tagged || folder.path.ends_with("__pycache__")) {
        let stamp = Stamp {
            kind: Kind::Folder,
            size: 0,
            mtime: 0,
            ctime: 0,
            inode: 0,
        };
        return Ok((
            (
                vec![(
                    folder.name,
                    Scanned {
                        stamp,
                        ignored: true,
                    },
                )],
                None,
            ),
            Vec::new(),
        ));
    }

    let rules = folder.rules.map(|rules| rules.inside(&folder.path, has));
    let mut found = Vec::with_capacity(entries.len());
    let mut below = Vec::new();
    for (own, entry) in entries.iter().filter(|(own, _)| own != ".git") {
        let path = entry.path();
        let name = join(&folder.name, &own.to_string_lossy());
        let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let ignored = rules
            .as_ref()
            .is_none_or(|rules| rules.ignore(&path, is_dir));
        if !is_dir {
            // It may have gone since the folder was listed.
            found.extend(
                Stamp::of_entry(entry)
                    .ok()
                    .map(|stamp| (name, Scanned { stamp, ignored })),
            );
        } else if path != left_out {
            below.push(Unread {
                path,
                name,
                rules: if ignored { None } else { rules.clone() },
            });
        }
    }

    Ok(((found, Some(folder.name)), below))
}
