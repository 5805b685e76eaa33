//! One look at a checkout for a whole run, kept up to date, and what happened there in each span of
//! the run.
//!
//! A span is the time in which one gate runs. On Linux one inotify watch serves all spans, and no
//! file is examined unless something has happened to it. Without a watch, the changes are found by
//! their times, and no read is seen.

mod poll;
mod tree;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::Path;

use tracing::debug;

use self::poll::Poll;
pub use self::tree::BUILD_MARKERS;
use self::tree::{Folder, Tree};
use crate::activity::{self, Access, Accesses, parent, prefixes};
use crate::cancel::CancelToken;
use crate::env::Env;
use crate::ignored::Rules;
use crate::process::Owner;
use crate::stamp::Stamp;
use crate::sys::watch::Watch;
use crate::{git, time};

/// Up to this many names, comparing times is quicker than ending a watch.
const FEW_NAMES: usize = 400;

pub struct Survey {
    tree: Tree,
    tracked: HashSet<String>,
    tracked_folders: HashSet<String>,
    watch: Option<Watch>,
    has_tried_to_watch: bool,
    poll: Poll,
    /// The open ones, by their ids.
    spans: BTreeMap<usize, Span>,
}

/// What happened in the checkout while one gate ran.
#[derive(Default)]
pub struct Span {
    pub accesses: Accesses,
    /// If not, only writes are known, and in ignored trees only those that changed a folder.
    pub saw_reads: bool,
    /// The ids of the spans that overlapped this one.
    pub beside: BTreeSet<usize>,
    /// When each step after the first started, in nanoseconds since 1970.
    step_starts: Vec<i64>,
}

impl Span {
    pub fn last_step(&self) -> usize {
        self.step_starts.len()
    }

    /// The step that wrote a file, which now has this stamp.
    pub fn step_of(&self, name: &str, stamp: &Stamp) -> usize {
        match self.accesses.get(name) {
            Some(access) if self.saw_reads => access.step,
            _ => self
                .step_starts
                .partition_point(|&start| start <= stamp.ctime),
        }
    }
}

impl Survey {
    /// Looks at all of `root` but the folder `left_out`.
    pub fn take(root: &Path, left_out: &Path, env: &Env, owner: &Owner) -> io::Result<Survey> {
        let poll = Poll::from_now();
        let mut tree = Tree {
            root: root.to_owned(),
            left_out: left_out.to_owned(),
            files: BTreeSet::new(),
            links: Vec::new(),
            folders: BTreeMap::new(),
            too_large: BTreeSet::new(),
        };
        let rules = Rules::at_top_above(root, env, owner).down_to(root);

        // A project in a folder that the repository ignores has only its own rules.
        let rules = rules.unwrap_or_else(|| Rules::at_top(root, env, owner));
        tree.enter("", Some(rules), false, &owner.cancel)?;

        let tracked = git::tracked_from(root, env, owner)?;
        let tracked = HashSet::from_iter(tracked.iter().map(ToString::to_string));
        let mut tracked_folders = HashSet::from([String::new()]);
        for name in &tracked {
            if tracked_folders.insert(parent(name).to_owned()) {
                tracked_folders.extend(prefixes(parent(name)).map(str::to_owned));
            }
        }
        for folder in &tracked_folders {
            tree.folders
                .entry(folder.clone())
                .or_insert(Folder::Shallow);
        }

        Ok(Survey {
            tree,
            tracked,
            tracked_folders,
            watch: None,
            has_tried_to_watch: false,
            poll,
            spans: BTreeMap::new(),
        })
    }

    /// The files that git tracks, those above the root too.
    pub fn tracked(&self) -> &HashSet<String> {
        &self.tracked
    }

    /// Whether git tracks a file in the folder, at any depth.
    pub fn has_tracked_files(&self, folder: &str) -> bool {
        self.tracked_folders.contains(folder)
    }

    /// The files in the folders that git does not ignore.
    pub fn files(&self) -> &BTreeSet<String> {
        &self.tree.files
    }

    /// The ignored folders whose parents are not ignored.
    pub fn ignored_trees(&self) -> impl Iterator<Item = &String> {
        let ignored = self
            .tree
            .folders
            .iter()
            .filter(|(_, folder)| matches!(folder, Folder::Ignored));
        ignored
            .map(|(name, _)| name)
            .filter(|name| self.is_beside_sources(name))
    }

    /// The ignored trees in which a read may go unseen.
    pub fn too_large(&self) -> &BTreeSet<String> {
        &self.tree.too_large
    }

    /// Whether git does not ignore the folder that holds it.
    pub fn is_beside_sources(&self, name: &str) -> bool {
        self.tree.rules_around(name).is_some()
    }

    /// By git's rules alone, so also for a file that is tracked all the same.
    pub fn is_ignored(&self, name: &str, is_folder: bool) -> bool {
        let rules = self.tree.rules_around(name);
        rules.is_none_or(|rules| rules.ignore(&self.tree.root.join(name), is_folder))
    }

    /// The tool's cache, such as cargo's `target`, that `name` is or lies in.
    pub fn cache_around<'n>(&self, name: &'n str) -> Option<&'n str> {
        prefixes(name).find(|above| matches!(self.tree.folders.get(*above), Some(Folder::Cache)))
    }

    pub fn is_in_cache(&self, name: &str) -> bool {
        self.cache_around(name).is_some()
    }

    /// For a caller that has removed files and folders itself.
    pub fn forget_if_gone(&mut self, names: &[String]) {
        for name in names {
            let is_known = self.tree.files.contains(name) || self.tree.folders.contains_key(name);
            if is_known && self.tree.root.join(name).symlink_metadata().is_err() {
                self.tree.files.remove(name);
                self.tree.remove(name);
            }
        }
    }

    /// Adds a folder that lies behind a link or outside the root. With `is_new`, the open spans
    /// have made it.
    pub fn include(&mut self, name: &str, is_new: bool, cancel: &CancelToken) -> io::Result<()> {
        if self.tree.folders.contains_key(name) || self.is_in_cache(name) {
            return Ok(());
        }

        let mut accesses = Accesses::new();
        let entered = self.enter(name, is_new, &mut accesses, cancel)?;
        self.share(accesses);
        self.catch_up_after(entered, cancel)
    }

    /// Starts a span. Without `wants_reads` it may do without a watch.
    pub fn open(&mut self, id: usize, wants_reads: bool, cancel: &CancelToken) -> io::Result<()> {
        let is_small = self.tree.files.len() + self.tree.folders.len() <= FEW_NAMES;
        let starts_watch = !self.has_tried_to_watch && (wants_reads || !is_small);
        if !starts_watch || !self.spans.is_empty() {
            self.catch_up(cancel)?;
        }
        if starts_watch {
            self.has_tried_to_watch = true;
            self.watch = self.start_watch().unwrap_or_else(|error| {
                debug!("no read is seen: {error}");
                None
            });
            if self.watch.is_none() {
                self.catch_up(cancel)?;
            }
        }

        let span = Span {
            saw_reads: self.watch.is_some(),
            beside: self.spans.keys().copied().collect(),
            ..Span::default()
        };
        for other in self.spans.values_mut() {
            other.beside.insert(id);
        }
        self.spans.insert(id, span);
        Ok(())
    }

    pub fn next_step(&mut self, id: usize, cancel: &CancelToken) -> io::Result<()> {
        if self.watch.is_some() {
            self.catch_up(cancel)?;
        }
        if let Some(span) = self.spans.get_mut(&id) {
            span.step_starts.push(time::since_epoch().as_nanos() as i64);
        }
        Ok(())
    }

    /// The files that an open span has opened, or may have.
    pub fn opened_so_far(&mut self, id: usize, cancel: &CancelToken) -> io::Result<Vec<String>> {
        if self.watch.is_some() {
            self.catch_up(cancel)?;
        }

        let Some(span) = self.spans.get(&id).filter(|span| span.saw_reads) else {
            return Ok(self.tree.files.iter().cloned().collect());
        };
        let opened = span
            .accesses
            .iter()
            .filter(|(_, access)| access.opened && !access.written && !access.is_folder);
        Ok(opened.map(|(name, _)| name.clone()).collect())
    }

    pub fn close(&mut self, id: usize, cancel: &CancelToken) -> io::Result<Span> {
        let caught_up = self.catch_up(cancel);
        let span = self.spans.remove(&id).unwrap_or_default();
        caught_up.map(|()| span)
    }

    /// The kernel takes some milliseconds to end a watch, which can pass beside other work. A later
    /// span starts a new one.
    pub fn end_watch(&mut self) {
        if self.spans.is_empty() && self.watch.take().is_some() {
            self.has_tried_to_watch = false;
        }
    }

    /// Ignored folders come last, and the deepest of them may be left out at the system's limit.
    fn start_watch(&mut self) -> io::Result<Option<Watch>> {
        let Some(watch) = Watch::start()? else {
            return Ok(None);
        };

        let mut ignored = Vec::new();
        for (name, folder) in &self.tree.folders {
            if matches!(folder, Folder::Listed(_) | Folder::Shallow) {
                watch.add(&self.tree.root.join(name), name)?;
            } else {
                ignored.push(name.clone());
            }
        }

        for link in &self.tree.links {
            watch.add(&self.tree.root.join(link), link)?;
        }

        ignored.sort_by_cached_key(|name| name.matches('/').count());
        for name in ignored {
            if watch.add(&self.tree.root.join(&name), &name).is_err() {
                let top = prefixes(&name).rfind(|above| self.is_beside_sources(above));
                self.tree.too_large.extend(top.map(str::to_owned));
                self.tree.folders.remove(&name);
            }
        }
        Ok(Some(watch))
    }

    fn lose_watch(&mut self, error: &io::Error) {
        debug!("no more reads are seen: {error}");
        self.watch = None;
        for span in self.spans.values_mut() {
            span.saw_reads = false;
        }
    }

    /// Brings the names and the open spans up to date.
    pub fn catch_up(&mut self, cancel: &CancelToken) -> io::Result<()> {
        self.catch_up_after(HashSet::new(), cancel)
    }

    /// `entered` are folders that this survey has just listed itself.
    fn catch_up_after(
        &mut self,
        mut entered: HashSet<String>,
        cancel: &CancelToken,
    ) -> io::Result<()> {
        loop {
            let mut accesses = self.take_accesses(cancel)?;
            accesses.retain(|name, access| access.written || !entered.contains(name));

            entered = self.follow(&mut accesses, cancel)?;
            self.share(accesses);
            if entered.is_empty() || self.watch.is_none() {
                return Ok(());
            }
        }
    }

    fn take_accesses(&mut self, cancel: &CancelToken) -> io::Result<Accesses> {
        let next = Poll::from_now();
        match self.watch.as_ref().map(Watch::take) {
            Some(Ok(accesses)) => {
                self.poll = next;
                return Ok(accesses);
            }
            Some(Err(error)) => self.lose_watch(&error),
            None => {}
        }
        self.poll.changes(&self.tree, cancel)
    }

    /// Follows what was made and removed. Returns the new folders, whose content joins `accesses`.
    fn follow(
        &mut self,
        accesses: &mut Accesses,
        cancel: &CancelToken,
    ) -> io::Result<HashSet<String>> {
        let mut folders = BTreeSet::new();
        for (name, access) in accesses.iter_mut().filter(|(_, access)| access.written) {
            if access.is_folder {
                access.is_new = !self.tree.folders.contains_key(name);
                folders.insert(name.clone());
            } else if self.is_beside_sources(name) {
                // An editor saves by renaming a new file over the old one.
                access.is_new = !self.tree.files.remove(name);
                access.created &= access.is_new || self.watch.is_some();
                if self.tree.root.join(name).symlink_metadata().is_ok() {
                    self.tree.files.insert(name.clone());
                }
            }
        }

        let mut entered = HashSet::new();
        for name in folders {
            let path = self.tree.root.join(&name);
            let is_left_out = path.ends_with(".git") || path == self.tree.left_out;
            if entered.contains(&name) || is_left_out || self.is_in_cache(parent(&name)) {
                continue;
            }

            self.tree.remove(&name);
            entered.extend(self.enter(&name, true, accesses, cancel)?);
        }
        Ok(entered)
    }

    /// Lists a folder and those below it, watches them, and returns their names.
    fn enter(
        &mut self,
        name: &str,
        is_new: bool,
        accesses: &mut Accesses,
        cancel: &CancelToken,
    ) -> io::Result<HashSet<String>> {
        let rules = if self.is_ignored(name, true) {
            None
        } else {
            self.tree.rules_around(name).cloned()
        };

        // A gate that still runs may add files between a listing and its watch. So if there is one,
        // the folders are listed until each had its watch before.
        let mut entered = HashSet::new();
        loop {
            let found = self.tree.enter(name, rules.clone(), is_new, cancel)?;
            let known = entered.len();
            for (folder, _) in &found.folders {
                let is_first_visit = entered.insert(folder.clone());
                if is_first_visit
                    && let Some(watch) = &self.watch
                    && let Err(error) = watch.add(&self.tree.root.join(folder), folder)
                {
                    self.lose_watch(&error);
                }
            }

            if is_new {
                self.add_as_new(found, accesses);
            }
            if entered.len() == known || self.spans.len() < 2 || self.watch.is_none() {
                return Ok(entered);
            }
        }
    }

    fn add_as_new(&mut self, found: tree::Found, accesses: &mut Accesses) {
        let folders = found.folders.into_iter().map(|(name, _)| (name, true));
        let files = found.files.into_iter().map(|name| (name, false));

        for (name, is_folder) in folders.chain(files) {
            if self.watch.is_none() {
                self.poll.note(&self.tree.root, &name);
            }
            activity::add(accesses, &name, Access::made(is_folder));
        }
    }

    fn share(&mut self, accesses: Accesses) {
        let is_alone = self.spans.len() == 1;
        for span in self.spans.values_mut() {
            let step = span.last_step();
            for (name, access) in &accesses {
                let access = Access {
                    step,
                    opened_in: u64::from(access.opened) << step.min(63),
                    written_alone: is_alone && access.written,
                    ..*access
                };
                activity::add(&mut span.accesses, name, access);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    /// The names that were written, each with `+` if it is new.
    fn written(wants_reads: bool) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str| files::write_atomic(&root.path().join(name), b"text").unwrap();
        for name in ["same", "saved", "gone", "old/deep/same"] {
            write(name);
        }
        std::fs::write(root.path().join(".gitignore"), "old\nout\n").unwrap();

        let owner = Owner::standalone();
        let mut survey =
            Survey::take(root.path(), Path::new("none"), &Env::default(), &owner).unwrap();
        assert_eq!(
            Vec::from_iter(survey.files()),
            [".gitignore", "gone", "same", "saved"]
        );

        survey.open(0, wants_reads, &owner.cancel).unwrap();
        for name in ["saved", "out/sub/a", "old/deep/b", "cache/CACHEDIR.TAG"] {
            write(name);
        }
        files::remove(&root.path().join("gone")).unwrap();
        let span = survey.close(0, &owner.cancel).unwrap();

        survey.open(1, wants_reads, &owner.cancel).unwrap();
        assert_eq!(
            survey.close(1, &owner.cancel).unwrap().accesses,
            Accesses::new()
        );

        let mut names = Vec::new();
        for (name, access) in span.accesses {
            if access.written && !name.contains(files::UNFINISHED) {
                names.push(name + if access.is_new { "+" } else { "" });
            }
        }
        names.sort();
        names
    }

    #[test]
    fn a_watch_and_a_poll_find_the_same_writes() {
        for wants_reads in [true, false] {
            assert_eq!(
                written(wants_reads),
                [
                    "cache+",
                    "gone",
                    "old/deep/b+",
                    "out+",
                    "out/sub+",
                    "out/sub/a+",
                    "saved"
                ]
            );
        }
    }
}
