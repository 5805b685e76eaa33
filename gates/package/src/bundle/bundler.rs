//! Follows what each binary needs, as the loader would, and puts what is missing where the loader will look.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::copies::{CopyRecord, is_same_library};
use super::search::{Member, Search, expand_origin, find_in};
use crate::{LibraryNames, system};
use gates_exec::step::{Context, Failure};
use gates_host::binary::{self, BinaryFormat, BinaryKind};
use gates_host::{Os, files};

pub(super) struct Bundler<'a> {
    context: &'a Context<'a>,
    /// The package's folder.
    dir: &'a Path,
    into: Option<PathBuf>,
    /// For a library whose user's run path leads nowhere in the package.
    usual_folder: PathBuf,
    /// That of the package's first program.
    machine: u32,
    search: &'a Search<'a>,
    excluded: &'a LibraryNames,
    /// The project's own binaries, and the links to them.
    own: BTreeSet<PathBuf>,
    /// What an earlier `bundle` copied in, and this one has not yet looked for.
    stale: BTreeSet<PathBuf>,
    /// Where in the package each real file from outside has gone.
    copied: BTreeMap<PathBuf, PathBuf>,
    /// Where each copy was found.
    sources: BTreeMap<PathBuf, PathBuf>,
    /// The binaries whose needs are still to be followed, unless they have been.
    pending: VecDeque<Member>,
    followed: BTreeSet<PathBuf>,
    missing: Vec<String>,
}

impl<'a> Bundler<'a> {
    /// Starts with the binaries that are in `dir`.
    pub fn new(
        context: &'a Context<'a>,
        dir: &'a Path,
        into: Option<PathBuf>,
        search: &'a Search<'a>,
        excluded: &'a LibraryNames,
    ) -> Result<Self, Failure> {
        let mut bundler = Bundler {
            context,
            dir,
            into,
            usual_folder: dir.to_owned(),
            machine: 0,
            search,
            excluded,
            own: BTreeSet::new(),
            stale: BTreeSet::new(),
            copied: BTreeMap::new(),
            sources: BTreeMap::new(),
            pending: VecDeque::new(),
            followed: BTreeSet::new(),
            missing: Vec::new(),
        };
        let mut paths = Vec::new();
        files::walk(dir, &mut |path, _| {
            paths.push(path.to_owned());
            Ok(())
        })?;
        for path in paths.iter().filter(|path| path.is_file()) {
            context.cancel().check()?;
            bundler.take_stock(path)?;
        }

        bundler
            .pending
            .make_contiguous()
            .sort_by_key(|member| member.binary.kind != BinaryKind::Program);
        let Some(first) = bundler.pending.front() else {
            return Err(Failure::Error(format!(
                "{} holds no program and no library",
                context.shown(dir)
            )));
        };

        bundler.machine = first.binary.machine;
        bundler.usual_folder = bundler.folder_for(first);
        Ok(bundler)
    }

    fn take_stock(&mut self, path: &Path) -> Result<(), Failure> {
        let Some(member) = read_member(path, path, None)? else {
            return Ok(());
        };

        let link_target = match (CopyRecord::of(self.context, path), path.read_link()) {
            (_, Ok(target)) if self.leaves_package(path, &target) => {
                Some(files::link_target(path, &target))
            }
            (
                Some(CopyRecord {
                    link_target: None, ..
                }),
                _,
            ) => {
                self.stale.insert(path.to_owned());
                return Ok(());
            }
            (Some(record), _) => record.link_target.filter(|target| target.is_file()),
            (None, _) => None,
        };

        self.own.insert(path.to_owned());
        if let Some(target) = link_target {
            self.put(&target, path, None)?;
            CopyRecord::save(self.context, path, Some(target))?;
        } else if !path.is_symlink() {
            self.pending.push_back(member);
        }
        Ok(())
    }

    /// An absolute link does, wherever it leads.
    fn leaves_package(&self, link: &Path, target: &Path) -> bool {
        target.has_root() || !files::link_target(link, target).starts_with(self.dir)
    }

    /// For an entry of `also`.
    pub fn add_by_name(&mut self, wanted: &str) -> Result<(), Failure> {
        let names = LibraryNames::new(&[wanted.to_owned()])?;
        let found = self.search.by_pattern(wanted, self.machine)?;
        if found.is_empty() && !self.own.iter().any(|path| names.contains(&name_of(path))) {
            self.missing.push(format!("{wanted} (named in `also`)"));
        }

        for source in found {
            let path = self.usual_folder.join(name_of(&source));
            let is_own = self
                .own
                .iter()
                .any(|own| own.file_name() == source.file_name());
            if !is_own && (!path.exists() || self.stale.contains(&path)) {
                self.copy_in(&source, &path, None)?;
            }
        }
        Ok(())
    }

    /// Copies in what the binaries need, directly or not, and describes each library that was not found.
    pub fn add_all_needs(mut self) -> Result<Vec<String>, Failure> {
        while let Some(member) = self.pending.pop_front() {
            self.context.cancel().check()?;
            if !self.followed.insert(member.path.clone()) {
                continue;
            }

            for name in member
                .binary
                .needs
                .iter()
                .chain(&member.binary.delayed_needs)
            {
                if !self.excluded.contains(name) && !system::provides(name, member.binary.format) {
                    self.add_need(&member, name)?;
                }
            }
        }

        if self.missing.is_empty() {
            self.remove_left_over_copies()?;
        }
        Ok(self.missing)
    }

    /// A fresh clone's package would not have them.
    fn remove_left_over_copies(&self) -> Result<(), Failure> {
        let is_left_over = |path: &&PathBuf| {
            CopyRecord::of(self.context, path)
                .is_some_and(|record| record.is_left_over(self.context))
        };

        // All are judged first, since a link is judged by what it leads to.
        for path in Vec::from_iter(self.stale.iter().filter(is_left_over)) {
            files::remove(path)?;
            self.context.say(&format!(
                "{} is no longer needed, and is removed",
                files::shown(path, self.dir)
            ));
        }
        Ok(())
    }

    fn add_need(&mut self, user: &Member, name: &str) -> Result<(), Failure> {
        if let [path] = &expand_origin(&[name.to_owned()], &user.path.with_file_name(""))[..]
            && name.starts_with("$ORIGIN")
            && path.starts_with(self.dir)
            && path.is_file()
        {
            return Ok(());
        }

        if name.contains(['/', '\\']) {
            return Err(Failure::Error(format!(
                "{} names {name} by its path, so no copy would be used; give that library a plain name as its SONAME",
                self.context.shown(&user.path)
            )));
        }

        let format = user.binary.format;
        let folder = self.folder_for(user);
        let reachable = self.reachable_folders(user);
        let present = reachable
            .iter()
            .chain([&folder])
            .find_map(|folder| find_in(folder, name, format));
        if let Some(path) = &present
            && !self.stale.contains(path)
        {
            self.warn_if_another_is_meant(user, path, name);
            return self.follow_next(path, Some(user));
        }

        let has_name = |path: &&PathBuf| {
            name_of(path) == name
                || (format == BinaryFormat::Pe && name_of(path).eq_ignore_ascii_case(name))
        };

        let own = self
            .own
            .iter()
            .filter(has_name)
            .find(|path| user.can_load(path))
            .cloned();
        if own.is_some() && reachable.is_empty() {
            return Ok(());
        }

        match (own.or_else(|| self.search.find(user, name)), present) {
            (Some(source), _) if self.search.is_part_of_windows(user, &source, name) => Ok(()),
            (Some(source), present) => {
                self.copy_in(&source, &present.unwrap_or(folder.join(name)), Some(user))
            }
            (None, Some(kept)) => {
                self.stale.remove(&kept);
                CopyRecord::save(self.context, &kept, None)?;
                self.context.events.warn(format!(
                    "{} is kept, but its original is gone",
                    self.context.shown(&kept)
                ));
                self.follow_next(&kept, Some(user))
            }
            (None, None) => {
                let seen = self.search.on_library_path(user, name);
                let seen = seen.map(|path| {
                    format!(
                        "; only LD_LIBRARY_PATH has it, as {}",
                        self.context.shown(&path)
                    )
                });
                let user = files::shown(&user.path, self.dir);
                self.missing.push(format!(
                    "{name} (needed by {user}{})",
                    seen.unwrap_or_default()
                ));
                Ok(())
            }
        }
    }

    fn warn_if_another_is_meant(&self, user: &Member, path: &Path, name: &str) {
        if let Some(source) = self.sources.get(path)
            && let Some(loaded) = self.search.on_run_path(user, name)
            && !is_same_library(self.context, source, &loaded)
        {
            self.search.warn_of_choice(
                user,
                source,
                &loaded,
                "another binary needs the first by that name",
            );
        }
        if self.own.contains(path)
            && let Some(named) = self.search.in_named_folders(user, name)
            && !is_same_library(self.context, path, &named)
        {
            let [path, named] = [path, &named].map(|path| self.context.shown(path));
            self.context.events.warn(format!(
                "{path} differs from {named}; it is kept, as it may be the project's own"
            ));
        }
    }

    /// The folders of the package that the loader searches for this member, wherever it is unpacked.
    fn reachable_folders(&self, member: &Member) -> Vec<PathBuf> {
        let binary = &member.binary;
        if binary.format == BinaryFormat::Pe {
            return vec![member.process_folder.clone()];
        }

        let mut run_path = binary.run_path().to_vec();

        // `$LIB` and `$PLATFORM` differ from machine to machine.
        run_path.retain(|folder| {
            folder
                .strip_prefix("$ORIGIN")
                .is_some_and(|rest| !rest.contains('$'))
        });
        let mut folders = expand_origin(&run_path, &member.path.with_file_name(""));
        folders.retain(|folder| folder.starts_with(self.dir));
        folders
    }

    /// Where the libraries go that this member needs.
    fn folder_for(&self, member: &Member) -> PathBuf {
        let reachable = self.reachable_folders(member);
        let shared = reachable
            .iter()
            .find(|folder| **folder == self.usual_folder);
        let for_libraries = reachable
            .iter()
            .find(|folder| name_of(folder).starts_with("lib"));
        self.into
            .as_ref()
            .or(shared)
            .or(for_libraries)
            .or(reachable.first())
            .unwrap_or(&self.usual_folder)
            .clone()
    }

    fn copy_in(
        &mut self,
        source: &Path,
        path: &Path,
        user: Option<&Member>,
    ) -> Result<(), Failure> {
        self.put(source, path, user)?;
        Ok(CopyRecord::save(self.context, path, None)?)
    }

    /// A file that the package has under another name gets a link, unless either system involved is Windows.
    fn put(&mut self, source: &Path, path: &Path, user: Option<&Member>) -> Result<(), Failure> {
        let real = files::canonical(source)?;
        let folder = path.with_file_name("");
        let existing = folder
            .ancestors()
            .find(|above| above.exists())
            .unwrap_or(self.dir);
        if !files::canonical(existing)?.starts_with(self.dir) {
            return Err(Failure::Error(format!(
                "{} is a link that leads out of the package",
                self.context.shown(existing)
            )));
        }

        files::create_dir_all(&folder)?;
        let inside = if real.starts_with(self.dir) {
            Some(&real)
        } else {
            self.copied.get(&real)
        };

        let is_elf = binary::read(&real)?.is_some_and(|binary| binary.format == BinaryFormat::Elf);
        match inside {
            Some(first) if Os::HERE == Os::Linux && is_elf => self
                .context
                .scratch
                .create_link(&files::relative(first, &files::canonical(&folder)?), path)?,
            _ => {
                self.context
                    .scratch
                    .copy_file(&real, path, false, self.context.cancel())?;
                self.context.say(&format!(
                    "{} <- {}",
                    files::shown(path, self.dir),
                    self.context.shown(source)
                ));
                self.copied.insert(real, files::canonical(path)?);
            }
        }

        self.stale.remove(path);
        self.sources.insert(path.to_owned(), source.to_owned());
        self.follow_next(path, user)
    }

    /// Before the package's other binaries, so that a library is first seen with the RPATH of its user.
    fn follow_next(&mut self, path: &Path, user: Option<&Member>) -> Result<(), Failure> {
        let source = self.sources.get(path).map_or(path, PathBuf::as_path);
        if let Some(member) = read_member(path, source, user)? {
            self.pending.push_front(member);
        }
        Ok(())
    }
}

/// `None` for a file that no loader opens.
fn read_member(
    path: &Path,
    source: &Path,
    user: Option<&Member>,
) -> Result<Option<Member>, Failure> {
    let Some(binary) = binary::read(path)?.filter(|binary| binary.kind != BinaryKind::NeverLoaded)
    else {
        return Ok(None);
    };
    Ok(Some(Member {
        path: path.to_owned(),
        binary,
        origin: source.with_file_name(""),
        inherited_rpath: user.map(Member::rpath).unwrap_or_default(),
        process_folder: user.map_or_else(
            || path.with_file_name(""),
            |user| user.process_folder.clone(),
        ),
    }))
}

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
