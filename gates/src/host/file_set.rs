//! Listing the files that a set of globs means, with their stamps.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use std::sync::atomic::{AtomicBool, Ordering};

use globset::{GlobSet, GlobSetBuilder};

use super::env::Env;
use super::files::{self, At};
use super::git;
use super::glob::{self, Pattern};
use super::ignored::Rules;
use super::stamp::{Kind, Stamp};

/// A path from the root, with `/`, and its stamp.
pub type Found = (Vec<u8>, Stamp);

/// A path without a wildcard means all that is below it too. A wildcard here matches a leading dot.
pub struct FileSet {
    root: PathBuf,
    /// Each glob as written, where its walk starts, and whether it can match only one level below that.
    starts: Vec<(String, PathBuf, bool)>,
    wanted: GlobSet,
    unwanted: GlobSet,
}

impl FileSet {
    /// A pattern that starts with a written `!` leaves files out.
    pub fn new(root: &Path, patterns: &[Pattern]) -> io::Result<FileSet> {
        let (mut starts, mut wanted, mut unwanted) = (Vec::new(), GlobSetBuilder::new(), GlobSetBuilder::new());
        for written in patterns {
            let (pattern, set) =
                written.without_prefix('!').map_or((written.clone(), &mut wanted), |rest| (rest, &mut unwanted));
            let start = files::normalize(&root.join(pattern.base()));
            let base = start.strip_prefix(root).map_or_else(|_| files::slashed(&start), files::slashed);
            let wild = pattern.wild_part();
            let text = [globset::escape(&base).replace('\\', r"\\"), wild.clone()]
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("/");
            // A folder that matches brings all that it holds.
            // Two for each, which `list` counts on.
            for glob in [text.clone(), if text.is_empty() { "**".to_owned() } else { format!("{text}/**") }] {
                set.add(glob::compile(&glob).map_err(io::Error::other)?);
            }
            if written.without_prefix('!').is_none() {
                starts.push((written.text(), start, !wild.is_empty() && !wild.contains('/') && !wild.contains("**")));
            }
        }
        let build = |set: GlobSetBuilder| set.build().map_err(io::Error::other);
        Ok(FileSet { root: root.to_owned(), starts, wanted: build(wanted)?, unwanted: build(unwanted)? })
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.wanted.is_match(files::path_from_bytes(name)) && !self.leaves_out(name)
    }

    fn leaves_out(&self, name: &[u8]) -> bool {
        !self.unwanted.is_empty() && self.unwanted.is_match(files::path_from_bytes(name))
    }

    /// Where the walks start.
    pub fn starts(&self) -> impl Iterator<Item = &Path> {
        self.starts.iter().map(|(_, start, _)| start.as_path())
    }

    /// Every file, link and folder that matches, whatever git ignores; and the globs that match nothing.
    pub fn all(&self) -> io::Result<(Vec<Found>, Vec<String>)> {
        self.list(None)
    }

    /// The files and links that match, less what git ignores, and with what the links lead to.
    pub fn sources(&self, env: &Env) -> io::Result<(Vec<Found>, Vec<String>)> {
        let (mut found, unmatched) = self.list(Some(env))?;
        let mut followed = BTreeSet::new();
        let mut next = 0;
        while let Some((name, stamp)) = found.get(next) {
            next += 1;
            let link = (stamp.kind == Kind::Link).then(|| self.root.join(files::path_from_bytes(name)));
            // One that leads to a folder above itself adds nothing but a loop.
            let target = link.and_then(|link| files::canonical(&link).ok().filter(|target| !link.starts_with(target)));
            if let Some(target) = target.filter(|target| followed.insert(target.clone())) {
                let behind = Pattern::literal(&files::slashed(&target));
                found.extend(FileSet::new(&self.root, &[behind])?.list(Some(env))?.0);
            }
        }
        if !followed.is_empty() {
            found.sort_by(|a, b| a.0.cmp(&b.0));
            found.dedup_by(|a, b| a.0 == b.0);
        }
        Ok((found, unmatched))
    }

    fn list(&self, ignoring: Option<&Env>) -> io::Result<(Vec<Found>, Vec<String>)> {
        let (mut found, mut unmatched) = (Vec::new(), Vec::new());
        for (index, (written, start, shallow)) in self.starts.iter().enumerate() {
            let name =
                start.strip_prefix(&self.root).map_or_else(|_| files::slashed(start), files::slashed).into_bytes();
            let walk = Walk {
                selection: self,
                globs: 2 * index..2 * index + 2,
                folders_too: ignoring.is_none(),
                matched: AtomicBool::new(false),
            };
            // A start that is a link counts itself, and is then walked as a folder.
            let own = Stamp::of(start).ok().filter(|stamp| {
                (stamp.kind != Kind::Folder || walk.folders_too) && !name.is_empty() && walk.wants(&name, false)
            });
            found.extend(own.map(|stamp| (name.clone(), stamp)));
            let first = || Folder {
                path: start.clone(),
                name,
                rules: ignoring.and_then(|env| self.rules_at(start, env)),
                ignored: false,
                shallow: *shallow,
                is_wanted: false,
            };
            let read = |folder: Folder| match walk.read(&folder).at("list", &folder.path) {
                Ok((files, below)) => (Ok(files), below),
                Err(error) => (Err(error), Vec::new()),
            };
            let listed = if start.is_dir() { super::threads::parallel_tree(first(), read) } else { Vec::new() };
            // Each is sorted, so this leaves little for the last sort to do.
            let mut listed = listed.into_iter().collect::<io::Result<Vec<Vec<Found>>>>()?;
            listed.sort_unstable_by(|a, b| a.first().map(|file| &file.0).cmp(&b.first().map(|file| &file.0)));
            listed.into_iter().for_each(|files| found.extend(files));
            unmatched.extend((!walk.matched.into_inner()).then(|| written.clone()));
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        found.dedup_by(|a, b| a.0 == b.0);
        Ok((found, unmatched))
    }

    /// `None` where the glob starts outside the project's repository, behind a link, or inside an ignored folder.
    fn rules_at(&self, start: &Path, env: &Env) -> Option<Arc<Rules>> {
        let top = git::top_of(&self.root).unwrap_or(&self.root);
        let inside = start.strip_prefix(top).ok().filter(|_| start.starts_with(&self.root) || start == top)?;
        let (mut rules, mut folder) = (Rules::at_top(top, env), top.to_owned());
        for part in inside {
            rules = rules.inside(&folder, |name| folder.join(name).exists());
            folder.push(part);
            if folder.is_symlink() || rules.ignore(&folder, true) {
                return None;
            }
        }
        Some(rules)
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
}

struct Walk<'a> {
    selection: &'a FileSet,
    /// This walk's own globs, among `wanted`.
    globs: std::ops::Range<usize>,
    folders_too: bool,
    matched: AtomicBool,
}

impl Walk<'_> {
    fn wants(&self, name: &[u8], is_inside_wanted: bool) -> bool {
        if !self.matched.load(Ordering::Relaxed)
            && self.selection.wanted.matches(files::path_from_bytes(name)).iter().any(|glob| self.globs.contains(glob))
        {
            self.matched.store(true, Ordering::Relaxed);
        }
        if is_inside_wanted { !self.selection.leaves_out(name) } else { self.selection.has(name) }
    }

    fn read(&self, folder: &Folder) -> io::Result<(Vec<Found>, Vec<Folder>)> {
        let entries = std::fs::read_dir(&folder.path)?
            .map(|entry| entry.map(|entry| (entry.file_name(), entry)))
            .collect::<io::Result<Vec<_>>>()?;
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let (ignored, rules) =
            (folder.ignored && !has(".git"), folder.rules.as_ref().map(|rules| rules.inside(&folder.path, has)));
        let separator: &[u8] = if folder.name.is_empty() || folder.name.ends_with(b"/") { b"" } else { b"/" };
        let (mut found, mut below) = (Vec::with_capacity(entries.len()), Vec::new());
        for (own, entry) in entries.iter().filter(|(own, _)| self.folders_too || own != ".git") {
            let (path, is_dir) = (entry.path(), entry.file_type()?.is_dir());
            let ignored = ignored || rules.as_ref().is_some_and(|rules| rules.ignore(&path, is_dir));
            if ignored && rules.as_ref().is_some_and(|rules| !rules.tracks_at_or_below(&path)) {
                continue;
            }
            let name = [&folder.name, separator, own.as_encoded_bytes()].concat();
            let is_wanted = is_dir && (folder.is_wanted || self.selection.has(&name));
            if is_dir && (!folder.shallow || is_wanted) && !self.selection.leaves_out(&name) {
                below.push(Folder {
                    path,
                    name: name.clone(),
                    rules: rules.clone(),
                    ignored,
                    shallow: false,
                    is_wanted,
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
