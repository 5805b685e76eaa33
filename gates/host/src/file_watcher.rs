//! Hearing of changes to a project's files, without those of its build folders.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::ModifyKind;
use notify::{Config, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::env::Env;
use crate::ignored::Rules;
use crate::process::Owner;
use crate::{Os, files, walk};

/// Watches the folders of a project that git does not ignore.
pub struct FileWatcher {
    watcher: RecommendedWatcher,
    root: PathBuf,
    /// The state folder, which may lie in the project.
    left_out: PathBuf,
    rules: Arc<Rules>,
}

#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error(
        "cannot watch {}: {error}; raise fs.inotify.max_user_watches, or have git ignore more",
        files::slashed(.folder)
    )]
    AtLimit {
        folder: PathBuf,
        error: notify::Error,
    },
    #[error("cannot watch {}: {error}", files::slashed(.folder))]
    Other {
        folder: PathBuf,
        error: notify::Error,
    },
}

fn cannot_watch(folder: &Path, error: notify::Error) -> io::Error {
    let folder = folder.to_owned();
    io::Error::other(match error.kind {
        notify::ErrorKind::MaxFilesWatch => WatchError::AtLimit { folder, error },
        _ => WatchError::Other { folder, error },
    })
}

/// Windows calls a folder modified for each change inside it, and reports that change as well.
fn only_says_that_folders_changed(event: &notify::Event) -> bool {
    let is_modified_in_place = match event.kind {
        EventKind::Modify(ModifyKind::Name(_)) => false,
        EventKind::Modify(_) => true,
        _ => false,
    };
    is_modified_in_place && event.paths.iter().all(|path| path.is_dir())
}

/// What editors write beside a file, or in its place for a moment.
fn is_editors_own(path: &Path) -> bool {
    const ENDINGS: [&str; 9] = [
        "~",
        ".swp",
        ".swx",
        ".swo",
        ".tmp",
        ".TMP",
        ".kate-swp",
        "___jb_tmp___",
        "___jb_old___",
    ];

    let Some(name) = path.file_name().map(|name| name.to_string_lossy()) else {
        return false;
    };

    // Vim creates `4913` to see whether it can write to a folder.
    name == "4913"
        || name.starts_with(".#")
        || (name.starts_with('#') && name.ends_with('#'))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl FileWatcher {
    /// `report` gets files and folders in which something may have changed, on a thread of the
    /// watcher's own.
    pub fn start(
        root: &Path,
        left_out: &Path,
        env: &Env,
        owner: &Owner,
        report: impl Fn(Vec<PathBuf>) + Send + 'static,
    ) -> io::Result<FileWatcher> {
        let everything = vec![root.to_owned()];
        let handle = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if !event.need_rescan() => {
                if !only_says_that_folders_changed(&event) {
                    report(event.paths);
                }
            }
            _ => {
                tracing::debug!("some changes were not reported, so every file is looked at");
                report(everything.clone());
            }
        };

        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher =
            RecommendedWatcher::new(handle, config).map_err(|error| cannot_watch(root, error))?;

        // On Windows one watch covers a tree at no cost, and a watch on a folder would keep its
        // parent from being renamed.
        if Os::HERE == Os::Windows {
            watcher
                .watch(root, RecursiveMode::Recursive)
                .map_err(|error| cannot_watch(root, error))?;
        }

        let rules = Rules::at_top_above(root, env, owner);
        Ok(FileWatcher {
            watcher,
            root: root.to_owned(),
            left_out: left_out.to_owned(),
            rules,
        })
    }

    /// Some of the files of rules are not watched, so call this before each look at new changes.
    pub fn read_ignore_rules_again(&mut self, env: &Env, owner: &Owner) {
        self.rules = Rules::at_top_above(&self.root, env, owner);
    }

    /// Has changes to the folder's entries reported, even if git ignores them. A folder that has
    /// gone, or that cannot be read, is passed over.
    pub fn watch_folder(&mut self, folder: &Path) -> io::Result<()> {
        if Os::HERE == Os::Windows && folder.starts_with(&self.root) {
            return Ok(());
        }
        match self.watcher.watch(folder, RecursiveMode::NonRecursive) {
            Err(error) if std::fs::read_dir(folder).is_ok() => Err(cannot_watch(folder, error)),
            _ => Ok(()),
        }
    }

    /// The files at and below these paths that git does not ignore, last first. Their folders are
    /// watched from here on.
    pub fn files_at(&mut self, paths: &BTreeSet<PathBuf>) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        let paths = Vec::from_iter(paths);

        for siblings in paths.chunk_by(|one, other| one.parent() == other.parent()) {
            let rules = siblings[0]
                .parent()
                .and_then(|folder| self.rules_inside(folder));
            for &path in siblings {
                if *path == self.root {
                    self.add_files_at(path, &self.rules_around_root(), &mut found)?;
                } else if let Some(rules) = &rules {
                    self.add_files_at(path, rules, &mut found)?;
                }
            }
        }

        found.reverse();
        Ok(found)
    }

    /// `rules` are those of the folder that holds `top`.
    fn add_files_at(
        &mut self,
        top: &Path,
        rules: &Arc<Rules>,
        found: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        // A change may be a removal.
        let Ok(meta) = top.symlink_metadata() else {
            return Ok(());
        };

        let mut walk = walk::Sorted::new();
        let mut path = top.to_owned();
        let mut is_folder = meta.is_dir();
        let mut rules = rules.clone();

        loop {
            let is_wanted = path == self.root || !self.passes_over(&path, is_folder, &rules);
            if is_wanted && is_folder {
                // The watch comes first, so that no file can appear between it and the listing.
                self.watch_folder(&path)?;
                walk.enter_if_readable(&path, rules.inside_on_disk(&path));
            } else if is_wanted && !is_editors_own(&path) {
                found.push(path);
            }

            let Some((entry, around)) = walk.next() else {
                return Ok(());
            };
            path = entry.path();
            is_folder = entry.is_folder();
            rules = around.clone();
        }
    }

    fn passes_over(&self, path: &Path, is_dir: bool, rules: &Rules) -> bool {
        path.ends_with(".git")
            || path.ends_with("__pycache__")
            || path == self.left_out
            || rules.ignore(path, is_dir)
    }

    fn rules_around_root(&self) -> Arc<Rules> {
        self.rules
            .down_to(&self.root)
            .unwrap_or_else(|| self.rules.clone())
    }

    /// `None` for a folder whose files are of no interest.
    fn rules_inside(&self, folder: &Path) -> Option<Arc<Rules>> {
        let mut reached = self.root.clone();
        let mut rules = self.rules_around_root().inside_on_disk(&reached);
        for part in folder.strip_prefix(&self.root).ok()? {
            reached.push(part);
            if self.passes_over(&reached, true, &rules) {
                return None;
            }

            rules = rules.inside_on_disk(&reached);
        }
        Some(rules)
    }
}
