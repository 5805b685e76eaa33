//! Follows what each binary needs, as the loader would, and copies in what is missing.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use globset::GlobMatcher;

use super::system;
use crate::host::binary::{self, Binary, BinaryFormat};
use crate::host::{Os, files};
use crate::shell::{Copier, Links};
use crate::step::{Context, Failure};

/// A binary in the package.
pub(super) struct Member {
    path: PathBuf,
    /// The folder that it was copied from, which is what its `$ORIGIN` meant.
    origin: PathBuf,
    /// The RPATH of the binaries that need it, which the loader searches for its needs too.
    inherited_rpath: Vec<PathBuf>,
    /// Whether that RPATH still reaches the package's folder once the package is unpacked elsewhere.
    inherits_package_dir: bool,
    binary: Binary,
}

pub(super) struct Bundler<'a> {
    context: &'a Context<'a>,
    /// The package's folder.
    dir: PathBuf,
    search: &'a [PathBuf],
    /// The name under which each real file is stored.
    stored: BTreeMap<PathBuf, String>,
    /// The binaries whose needs have not been resolved yet.
    pending: VecDeque<Member>,
}

impl<'a> Bundler<'a> {
    /// Starts with the binaries that are in `dir`.
    pub fn scan(context: &'a Context<'a>, dir: &Path, search: &'a [PathBuf]) -> Result<Self, Failure> {
        let mut bundler =
            Bundler { context, dir: dir.to_owned(), search, stored: BTreeMap::new(), pending: VecDeque::new() };
        files::walk(dir, &mut |path, meta| {
            if meta.is_file() {
                bundler.enqueue(path, path, None)?;
            }
            Ok(())
        })?;
        if bundler.pending.is_empty() {
            return Err(Failure::Error(format!("{} holds no program and no library", context.shown(dir))));
        }
        Ok(bundler)
    }

    /// Copies in what the binaries need, directly or not, and describes each library that was not found.
    pub fn resolve_all(&mut self, excluded: &[GlobMatcher]) -> Result<Vec<String>, Failure> {
        let mut missing = Vec::new();
        while let Some(member) = self.pending.pop_front() {
            for name in member.binary.needs.iter().chain(&member.binary.delayed_needs) {
                let is_excluded = excluded.iter().any(|glob| glob.is_match(name.to_lowercase()));
                if is_excluded || system::provides(name, member.binary.format) {
                    continue;
                }
                if !self.resolve(&member, name)? {
                    missing.push(format!("{name} (needed by {})", files::shown(&member.path, &self.dir)));
                }
            }
        }
        Ok(missing)
    }

    /// Says whether the library was found.
    fn resolve(&mut self, member: &Member, name: &str) -> Result<bool, Failure> {
        if name.contains(['/', '\\']) {
            return Err(Failure::Error(format!(
                "{} names {name} by its path, so no copy would be used; give that library a SONAME",
                self.context.shown(&member.path)
            )));
        }
        let format = member.binary.format;
        let reachable = self.reachable_folders(member);
        if reachable.iter().any(|folder| find_in(folder, name, format).is_some()) {
            return Ok(true);
        }
        if find_in(&self.dir, name, format).is_none() {
            let system_folders = system::folders(format, &self.context.env);
            let Some(found) = self.find_outside(member, name, &system_folders) else { return Ok(false) };
            let is_part_of_windows = format == BinaryFormat::Pe
                && system_folders.iter().any(|folder| found.starts_with(folder))
                && !system::is_redistributable(name);
            if is_part_of_windows {
                return Ok(true);
            }
            self.copy_in(&found, name, Some(member))?;
        }
        if !reachable.contains(&self.dir) {
            let user = files::shown(&member.path, &self.dir);
            let reason = "its run path lacks $ORIGIN (in CMake, set CMAKE_BUILD_RPATH)";
            self.context.events.warn(format!("once unpacked, {user} will not find {name}: {reason}"));
        }
        Ok(true)
    }

    /// The folders of the package that the loader searches for this member, wherever it is unpacked.
    fn reachable_folders(&self, member: &Member) -> Vec<PathBuf> {
        let Binary { format, rpath, runpath, .. } = &member.binary;
        if *format == BinaryFormat::Pe {
            return vec![member.path.with_file_name(""), self.dir.clone()];
        }
        // A RUNPATH turns every RPATH off.
        if !runpath.is_empty() {
            return self.relocatable_folders(member, runpath);
        }
        let mut folders = self.relocatable_folders(member, rpath);
        if member.inherits_package_dir {
            folders.push(self.dir.clone());
        }
        folders
    }

    /// The entries of a run path that lead from `$ORIGIN` to a folder of the package.
    fn relocatable_folders(&self, member: &Member, run_path: &[String]) -> Vec<PathBuf> {
        let relative: Vec<String> = run_path.iter().filter(|folder| folder.starts_with("$ORIGIN")).cloned().collect();
        let mut folders = expand_origin(&relative, &member.path.with_file_name(""));
        folders.retain(|folder| folder.starts_with(&self.dir));
        folders
    }

    /// Searches in the loader's order, with `search` in the place of LD_LIBRARY_PATH.
    fn find_outside(&self, member: &Member, name: &str, system_folders: &[PathBuf]) -> Option<PathBuf> {
        let Binary { format, machine, rpath, runpath, .. } = &member.binary;
        let mut folders = Vec::new();
        if runpath.is_empty() {
            folders.extend(expand_origin(rpath, &member.origin));
            folders.extend_from_slice(&member.inherited_rpath);
        }
        folders.extend_from_slice(self.search);
        folders.extend(expand_origin(runpath, &member.origin));
        if *format == BinaryFormat::Pe {
            folders.push(member.origin.clone());
        }
        folders.extend_from_slice(system_folders);

        let mut candidates = folders.iter().filter_map(|folder| find_in(folder, name, *format));
        candidates.find(|path| matches!(binary::read(path), Ok(Some(found)) if found.machine == *machine))
    }

    pub fn copy_in(&mut self, source: &Path, name: &str, needed_by: Option<&Member>) -> Result<(), Failure> {
        let real = files::canonical(source)?;
        let path = self.dir.join(name);
        if path.exists() {
            return Ok(());
        }
        if Os::HERE == Os::Linux
            && let Some(first_name) = self.stored.get(&real)
        {
            return Ok(files::symlink(first_name.as_ref(), &path)?);
        }
        Copier { context: self.context, links: Links::Follow, keep_times: false }.copy(&real, &path)?;
        self.context.say(&format!("{name} <- {}", self.context.shown(source)));
        self.stored.insert(real, name.to_owned());
        Ok(self.enqueue(&path, source, needed_by)?)
    }

    /// Ignores a file that is not a binary.
    fn enqueue(&mut self, path: &Path, source: &Path, needed_by: Option<&Member>) -> io::Result<()> {
        self.context.cancel().check()?;
        let Some(binary) = binary::read(path)? else { return Ok(()) };
        let mut member = Member {
            path: path.to_owned(),
            origin: source.with_file_name(""),
            inherited_rpath: Vec::new(),
            inherits_package_dir: false,
            binary,
        };
        if let Some(user) = needed_by {
            member.inherited_rpath = expand_origin(&user.binary.rpath, &user.origin);
            member.inherited_rpath.extend_from_slice(&user.inherited_rpath);
            member.inherits_package_dir =
                user.inherits_package_dir || self.relocatable_folders(user, &user.binary.rpath).contains(&self.dir);
        }
        self.pending.push_back(member);
        Ok(())
    }
}

/// Replaces `$ORIGIN`, and drops the folders that are still relative.
fn expand_origin(folders: &[String], origin: &Path) -> Vec<PathBuf> {
    folders
        .iter()
        .map(|folder| files::normalize(Path::new(&folder.replace("$ORIGIN", &files::slashed(origin)))))
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn find_in(folder: &Path, name: &str, format: BinaryFormat) -> Option<PathBuf> {
    let exact = folder.join(name);
    if exact.is_file() {
        return Some(exact);
    }
    if format == BinaryFormat::Elf {
        return None;
    }
    // Windows ignores case in a DLL's name.
    let entries = files::list(folder).ok()?;
    let entry = entries.iter().find(|entry| entry.file_name().eq_ignore_ascii_case(name))?;
    Some(entry.path())
}
