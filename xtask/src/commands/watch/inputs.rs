//! Which files are the gates' inputs, and whether one has changed.
//!
//! Between runs no process of a gate is left, so every change is the user's. During a run only a
//! file that is known to be an input counts. A file that appears then may be anybody's, and is
//! looked at when the run has ended, or has stayed at rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use gates_host::RelPath;
use gates_host::cancel::CancelToken;
use gates_host::file_watcher::FileWatcher;
use gates_host::stamp::Stamp;
use gates_host::{files, git, hash};
use gates_reuse::record::KnownFiles;

use crate::error::Error;
use crate::project::Project;

/// A larger file goes by its times, so that a folder of test data need not be read.
const MOST_BYTES_HASHED: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// Between runs, or in one that is at rest.
    Idle,
    DuringRun,
}

pub struct Inputs<'a> {
    project: &'a Project<'a>,
    watcher: FileWatcher,
    /// The digest of each input, or `None` for an input that is gone.
    contents: BTreeMap<PathBuf, Option<hash::Digest>>,
    /// Files that git does not ignore, and that are taken for outputs.
    outputs: BTreeSet<PathBuf>,
    /// The files that this run has added to `outputs`.
    appeared: Vec<PathBuf>,
    /// The files of `--junit` and `--trace`.
    reports: Vec<PathBuf>,
    tracked: HashSet<RelPath>,
    /// The files that are inputs even if git ignores them.
    needed: BTreeSet<PathBuf>,
}

fn content_of(path: &Path) -> Option<hash::Digest> {
    let stamp = Stamp::of(path).ok()?;
    if !stamp.is_file() || stamp.size > MOST_BYTES_HASHED {
        return Some(hash::digest(&stamp.bytes()));
    }

    let digest = hash::digest_of_file(path, &CancelToken::default()).ok()?;
    Some(hash::digest(&[&digest[..], &[stamp.kind as u8]].concat()))
}

impl<'a> Inputs<'a> {
    pub fn watch(
        project: &'a Project<'a>,
        reports: Vec<PathBuf>,
        report: impl Fn(Vec<PathBuf>) + Send + 'static,
    ) -> Result<Inputs<'a>, Error> {
        let mut watcher = FileWatcher::start(
            &project.root,
            project.home()?.path(),
            &project.env,
            project.engine.owner(),
            report,
        )?;
        let not_ignored = watcher.files_at(&BTreeSet::from([project.root.clone()]))?;

        let mut inputs = Inputs {
            project,
            watcher,
            contents: BTreeMap::new(),
            outputs: BTreeSet::new(),
            appeared: Vec::new(),
            reports,
            tracked: HashSet::new(),
            needed: BTreeSet::new(),
        };

        inputs.add(not_ignored);
        inputs.learn_from_history()?;
        Ok(inputs)
    }

    fn add(&mut self, paths: Vec<PathBuf>) {
        let contents = gates_host::parallel(&paths, |path| content_of(path));
        self.contents.extend(paths.into_iter().zip(contents));
    }

    /// Drops the files that gates have made. Adds those that count although git ignores them, such
    /// as CMakeUserPresets.json.
    pub fn learn_from_history(&mut self) -> Result<(), Error> {
        let project = self.project;
        let root = &project.root;
        let KnownFiles { made, read, .. } = KnownFiles::load(&project.home()?.checkout(root), root);
        self.tracked = git::tracked_from(root, &project.env, project.engine.owner())?;

        for name in &made {
            if !self.is_tracked(name)
                && let Some((path, _)) = self.contents.remove_entry(&root.join(name))
            {
                self.outputs.insert(path);
            }
        }

        let read = read.difference(&made).map(|name| root.join(name));
        let tracked = self.tracked.iter().map(|path| path.under(root));
        let mut more: BTreeSet<PathBuf> = read
            .chain(tracked)
            .map(|path| files::normalize(&path))
            .filter(|path| path.starts_with(root))
            .collect();
        let config_files = project.config_files();
        more.extend(config_files.iter().cloned());
        self.needed = more.clone();

        // An included file that is missing stops every run until it appears.
        more.retain(|path| {
            !self.contents.contains_key(path) && (path.is_file() || config_files.contains(path))
        });

        let folders: BTreeSet<&Path> = more.iter().filter_map(|path| path.parent()).collect();
        for folder in folders {
            self.watcher.watch_folder(folder)?;
        }

        self.add(more.into_iter().collect());
        Ok(())
    }

    /// The new files of the last run that are still there.
    pub fn take_appeared(&mut self) -> Vec<PathBuf> {
        let mut appeared = std::mem::take(&mut self.appeared);
        appeared.retain(|path| path.symlink_metadata().is_ok() && !self.reports.contains(path));
        appeared.retain(|path| self.outputs.contains(path));
        appeared
    }

    /// Whether git tracked the file at the last `learn_from_history`.
    pub fn is_tracked(&self, name: &str) -> bool {
        self.tracked.contains(name.as_bytes())
    }

    /// The inputs at and below these paths that differ from when they were last looked at.
    pub fn changed(&mut self, paths: &BTreeSet<PathBuf>, when: When) -> io::Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        self.watcher
            .read_ignore_rules_again(&self.project.env, self.project.engine.owner());

        let not_ignored = BTreeSet::from_iter(self.watcher.files_at(paths)?);
        let mut candidates = BTreeSet::new();
        for path in &not_ignored {
            if when == When::Idle {
                self.outputs.remove(path);
                candidates.insert(path.clone());
            } else if !self.contents.contains_key(path) && self.outputs.insert(path.clone()) {
                self.appeared.push(path.clone());
            }
        }

        for path in paths {
            let known = self.contents.range(path.clone()..).map(|(known, _)| known);
            candidates.extend(known.take_while(|known| known.starts_with(path)).cloned());
        }

        candidates.retain(|path| !self.reports.contains(path));

        let mut changed = Vec::new();
        for path in candidates {
            let now = content_of(&path);
            let is_ignored_by_now =
                now.is_some() && !not_ignored.contains(&path) && !self.needed.contains(&path);
            if is_ignored_by_now {
                self.contents.remove(&path);
            } else if self.contents.insert(path.clone(), now).flatten() != now {
                changed.push(path);
            }
        }
        Ok(changed)
    }
}
