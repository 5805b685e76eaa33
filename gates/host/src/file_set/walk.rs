//! Walking the folders that a set of globs starts in.

use super::{FileSet, Matches, Stamped, WalkStart, name_of};
use crate::cancel::CancelToken;
use crate::files::{self, At};
use crate::ignored::Rules;
use crate::stamp::{Kind, Stamp};
use crate::{git, letter_case, threads};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

impl FileSet {
    /// With git's rules for the top folder, ignored files are left out, and folders are not listed.
    pub(super) fn list(
        &self,
        rules_at_top: Option<&Arc<Rules>>,
        cancel: &CancelToken,
    ) -> io::Result<Matches> {
        let mut matches = Matches::default();
        for start in &self.starts {
            if letter_case::check(&self.root, &start.path).is_err() {
                matches.unmatched.push(start.written.clone());
                continue;
            }

            let name = name_of(&start.path, &self.root).into_bytes();
            let folders_too = rules_at_top.is_none();
            let walk = FolderWalk {
                set: self,
                start,
                folders_too,
                cancel,
                matched: AtomicBool::new(false),
            };

            // A start that is a link counts itself, and is then walked as a folder.
            if let Ok(stamp) = Stamp::of(&start.path)
                && (stamp.kind != Kind::Folder || folders_too)
                && !name.is_empty()
                && walk.wants(&name, false)
            {
                matches.files.push((name.clone(), stamp));
            }

            let is_link_inside = || {
                start.path.is_symlink()
                    && files::canonical(&start.path).is_ok_and(|real| real.starts_with(&self.root))
            };

            if start.path.is_dir() && !(folders_too && !start.is_wild && is_link_inside()) {
                let rules = rules_at_top.and_then(|rules| self.rules_at(&start.path, rules));
                let path = start.path.clone();
                let first = Folder {
                    path,
                    name,
                    rules,
                    ignored: false,
                    shallow: start.shallow,
                    is_wanted: false,
                    followed: Vec::new(),
                };
                let mut listed = threads::parallel_tree(first, |folder| {
                    walk.read(&folder).at("list", &folder.path)
                })?;

                // Each is sorted, so this leaves little for the last sort to do.
                listed.sort_unstable_by(|a, b| {
                    a.first()
                        .map(|file| &file.0)
                        .cmp(&b.first().map(|file| &file.0))
                });
                matches.files.extend(listed.into_iter().flatten());
            }

            if !walk.matched.into_inner() {
                matches.unmatched.push(start.written.clone());
            }
        }

        matches.sort();
        Ok(matches)
    }

    /// `None` where the glob starts outside the project's repository, behind a link, or inside an ignored folder.
    fn rules_at(&self, start: &Path, rules_at_top: &Arc<Rules>) -> Option<Arc<Rules>> {
        let top = git::top_of(&self.root).unwrap_or(&self.root);
        if !start.starts_with(&self.root) && start != top {
            return None;
        }

        rules_at_top.down_to(start)
    }
}

struct Folder {
    path: PathBuf,
    name: Vec<u8>,
    rules: Option<Arc<Rules>>,
    /// It is here only because git tracks something in it.
    ignored: bool,
    shallow: bool,
    /// It matches, and so does all that it holds.
    is_wanted: bool,
    /// Where the links lead that the walk came here through.
    followed: Vec<PathBuf>,
}

impl Folder {
    /// The folder that a link in this one leads to, unless going there would go in a circle.
    fn behind(&self, link: &Path) -> Option<PathBuf> {
        let target = files::canonical(link)
            .ok()
            .filter(|target| target.is_dir())?;
        let is_circle = files::canonical(&self.path).ok()?.starts_with(&target)
            || self.followed.contains(&target);
        if is_circle { None } else { Some(target) }
    }
}

struct FolderWalk<'a> {
    set: &'a FileSet,
    start: &'a WalkStart,
    folders_too: bool,
    cancel: &'a CancelToken,
    matched: AtomicBool,
}

impl FolderWalk<'_> {
    fn wants(&self, name: &[u8], is_inside_wanted: bool) -> bool {
        if !self.matched.load(Ordering::Relaxed)
            && self
                .set
                .wanted
                .matches(files::path_from_bytes(name))
                .iter()
                .any(|glob| self.start.globs.contains(glob))
        {
            self.matched.store(true, Ordering::Relaxed);
        }
        if is_inside_wanted {
            !self.set.leaves_out(name)
        } else {
            self.set.has(name)
        }
    }

    /// What matches in a folder, and the folders in it that are still to be read.
    fn read(&self, folder: &Folder) -> io::Result<(Vec<Stamped>, Vec<Folder>)> {
        let mut entries = Vec::new();
        for entry in std::fs::read_dir(&folder.path)? {
            let entry = entry?;
            entries.push((entry.file_name(), entry));
        }

        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let all_ignored = folder.ignored && !has(".git");
        let rules = folder
            .rules
            .as_ref()
            .map(|rules| rules.inside(&folder.path, has));
        let separator: &[u8] = if folder.name.is_empty() || folder.name.ends_with(b"/") {
            b""
        } else {
            b"/"
        };

        let mut found = Vec::with_capacity(entries.len());
        let mut below = Vec::new();
        for (own, entry) in &entries {
            self.cancel.check()?;
            if own == ".git" && !self.folders_too {
                continue;
            }

            let path = entry.path();
            let is_dir = entry.file_type()?.is_dir();
            let ignored = all_ignored
                || rules
                    .as_ref()
                    .is_some_and(|rules| rules.ignore(&path, is_dir));
            if ignored
                && rules
                    .as_ref()
                    .is_some_and(|rules| !rules.tracks_at_or_below(&path))
            {
                continue;
            }

            let name = [&folder.name, separator, own.as_encoded_bytes()].concat();
            let is_wanted = is_dir && (folder.is_wanted || self.set.has(&name));
            if is_dir && (!folder.shallow || is_wanted) && !self.set.leaves_out(&name) {
                let name = name.clone();
                let rules = rules.clone();
                let followed = folder.followed.clone();
                below.push(Folder {
                    path,
                    name,
                    rules,
                    ignored,
                    shallow: false,
                    is_wanted,
                    followed,
                });
            } else if !self.folders_too
                && !folder.shallow
                && entry.file_type()?.is_symlink()
                && !self.set.has(&name)
                && !self.set.leaves_out(&name)
                && let Some(target) = folder.behind(&path)
            {
                // The link does not match, but what lies behind it may.
                let followed = [&folder.followed[..], &[target]].concat();
                below.push(Folder {
                    path,
                    name: name.clone(),
                    rules: None,
                    ignored: false,
                    shallow: false,
                    is_wanted: false,
                    followed,
                });
            }

            if (!is_dir || self.folders_too) && self.wants(&name, folder.is_wanted) {
                found.push((name, Stamp::of_entry(entry)?));
            }
        }

        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok((found, below))
    }
}
