//! Finding the files of a [`FileSet`] in the folders that its globs start in.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{FileSet, Matches, Stamped, WalkStart};
use crate::cancel::CancelToken;
use crate::files::{self, At};
use crate::ignored::Rules;
use crate::stamp::{Kind, Stamp};
use crate::walk::{self, Entry, has_entry};
use crate::{RelPath, git, letter_case};

/// Which of the matching entries a search lists.
#[derive(Clone, Copy)]
pub(super) enum Selection<'a> {
    /// Files, links and folders.
    Everything,
    /// The files and links that git does not ignore, given the rules at the repository's top.
    Sources(&'a Arc<Rules>),
}

impl FileSet {
    pub(super) fn list(&self, selection: Selection, cancel: &CancelToken) -> io::Result<Matches> {
        let mut matches = Matches::default();
        for start in &self.starts {
            let search = Search {
                set: self,
                start,
                selection,
                cancel,
                has_matched: AtomicBool::new(false),
            };
            search.run(&mut matches.files)?;

            if !search.has_matched.into_inner() {
                matches.unmatched.push(start.written.clone());
            }
        }

        matches.sort();
        Ok(matches)
    }
}

type Folder = walk::Folder<FolderState>;

#[derive(Default)]
struct FolderState {
    name: RelPath,
    /// The ignore rules of the folder around this one.
    rules: Option<Arc<Rules>>,
    /// The folder is entered only because git tracks something in it.
    is_ignored: bool,
    /// The glob can match only the folder's own entries.
    is_shallow: bool,
    /// The folder matches, and so does all that it holds.
    is_wanted: bool,
    /// The targets of the links through which the walk came here.
    followed: Vec<PathBuf>,
}

/// The folder that a link in `folder` leads to, unless going there would go in a circle.
fn folder_behind(link: &Path, folder: &Folder) -> Option<PathBuf> {
    let target = files::canonical(link)
        .ok()
        .filter(|target| target.is_dir())?;
    let here = files::canonical(&folder.path).ok()?;

    if here.starts_with(&target) || folder.state.followed.contains(&target) {
        return None;
    }
    Some(target)
}

/// The search for one glob.
struct Search<'a> {
    set: &'a FileSet,
    start: &'a WalkStart,
    selection: Selection<'a>,
    cancel: &'a CancelToken,
    has_matched: AtomicBool,
}

impl Search<'_> {
    fn lists_folders(&self) -> bool {
        matches!(self.selection, Selection::Everything)
    }

    fn run(&self, found: &mut Vec<Stamped>) -> io::Result<()> {
        let path = &self.start.path;
        if let Err(error) = letter_case::check(&self.set.root, path) {
            tracing::debug!("`{}` matches nothing: {error}", self.start.written);
            return Ok(());
        }

        // A start that is a link counts itself, and is then walked as a folder.
        let name = RelPath::of(path, &self.set.root);
        if let Ok(stamp) = Stamp::of(path)
            && (stamp.kind != Kind::Folder || self.lists_folders())
            && !name.is_root()
            && self.wants(&name, false)
        {
            found.push(Stamped {
                path: name.clone(),
                stamp,
            });
        }

        if !path.is_dir() || self.is_listed_as_a_link_only() {
            return Ok(());
        }

        let state = FolderState {
            name,
            rules: self.rules_at_start(),
            is_shallow: self.start.is_shallow,
            ..FolderState::default()
        };
        let top = Folder {
            path: path.clone(),
            state,
        };
        let mut by_folder = walk::parallel(top, |folder, entries, below| {
            entries
                .and_then(|entries| self.match_entries(&folder, &entries, below))
                .at("list", &folder.path)
        })?;

        // Each folder's files are sorted, so this leaves little for the last sort to do.
        by_folder.sort_unstable_by(|a, b| first_path(a).cmp(&first_path(b)));
        found.extend(by_folder.into_iter().flatten());
        Ok(())
    }

    /// What lies behind a link inside the root has a name of its own there.
    fn is_listed_as_a_link_only(&self) -> bool {
        let path = &self.start.path;
        self.lists_folders()
            && !self.start.is_wild
            && path.is_symlink()
            && files::canonical(path).is_ok_and(|real| real.starts_with(&self.set.root))
    }

    /// `None` where the glob starts outside the project's repository, behind a link, or inside an
    /// ignored folder.
    fn rules_at_start(&self) -> Option<Arc<Rules>> {
        let Selection::Sources(rules_at_top) = self.selection else {
            return None;
        };

        let root = &self.set.root;
        let start = &self.start.path;
        let top = git::top_or_itself(root);
        if !start.starts_with(root) && start != top {
            return None;
        }
        rules_at_top.down_to(start)
    }

    /// Whether the set has `name`. Also notes whether this search's own glob matches it.
    fn wants(&self, name: &RelPath, is_in_wanted_folder: bool) -> bool {
        if !self.has_matched.load(Ordering::Relaxed) {
            let globs = self.set.wanted.matches(name.as_path());
            if globs.iter().any(|glob| self.start.globs.contains(glob)) {
                self.has_matched.store(true, Ordering::Relaxed);
            }
        }

        if is_in_wanted_folder {
            !self.set.leaves_out(name)
        } else {
            self.set.has(name)
        }
    }

    /// Returns what matches in a folder, sorted, and adds the folders to be entered to `below`.
    fn match_entries(
        &self,
        folder: &Folder,
        entries: &[Entry],
        below: &mut Vec<Folder>,
    ) -> io::Result<Vec<Stamped>> {
        let state = &folder.state;
        let are_all_ignored = state.is_ignored && !has_entry(entries, ".git");
        let rules = state
            .rules
            .as_ref()
            .map(|rules| rules.inside(&folder.path, |name| has_entry(entries, name)));

        let mut found = Vec::with_capacity(entries.len());
        for entry in entries {
            self.cancel.check()?;
            if entry.name == ".git" && !self.lists_folders() {
                continue;
            }

            let path = entry.path();
            let kind = entry.inner.file_type()?;
            let mut is_ignored = false;
            if let Some(rules) = &rules {
                is_ignored = are_all_ignored || rules.ignore(&path, kind.is_dir());
                if is_ignored && !rules.tracks_at_or_below(&path) {
                    continue;
                }
            }

            let name = state.name.join(entry.name.as_encoded_bytes());
            if kind.is_dir() {
                let is_wanted = state.is_wanted || self.set.has(&name);
                if (is_wanted || !state.is_shallow) && !self.set.leaves_out(&name) {
                    let state = FolderState {
                        name: name.clone(),
                        rules: rules.clone(),
                        is_ignored,
                        is_shallow: false,
                        is_wanted,
                        followed: state.followed.clone(),
                    };
                    below.push(Folder { path, state });
                }
            } else if kind.is_symlink() {
                below.extend(self.follow(path, &name, folder));
            }

            if (!kind.is_dir() || self.lists_folders()) && self.wants(&name, state.is_wanted) {
                found.push(Stamped {
                    path: name,
                    stamp: Stamp::of_entry(&entry.inner)?,
                });
            }
        }

        found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    /// The folder behind a link that does not match itself, since sources in that folder may.
    fn follow(&self, link: PathBuf, name: &RelPath, folder: &Folder) -> Option<Folder> {
        if self.lists_folders()
            || folder.state.is_shallow
            || self.set.has(name)
            || self.set.leaves_out(name)
        {
            return None;
        }

        let target = folder_behind(&link, folder)?;
        let mut followed = folder.state.followed.clone();
        followed.push(target);

        let state = FolderState {
            name: name.clone(),
            followed,
            ..FolderState::default()
        };
        Some(Folder { path: link, state })
    }
}

fn first_path(files: &[Stamped]) -> Option<&RelPath> {
    Some(&files.first()?.path)
}
