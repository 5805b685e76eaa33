//! Follows what each binary needs, as the loader would, and puts what is missing where the loader
//! will look.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use gates_exec::step::{Context, Failure};
use gates_host::binary::{self, BinaryFormat, BinaryKind};
use gates_host::{Os, files};
use tracing::{debug, trace};

use super::copies::{CopyRecord, is_same_library};
use super::error::{BundleError, MissingLibrary};
use super::member::Member;
use super::search::{Conflict, Place, Search, find_in};
use crate::library_names::LibraryNames;
use crate::{companions, system};

/// The state of one `bundle` step.
pub(super) struct Bundler<'a> {
    context: &'a Context<'a>,
    /// The package's folder.
    dir: &'a Path,
    into: Option<PathBuf>,
    /// Where a library goes if its dependent's run path leads nowhere in the package.
    default_folder: PathBuf,
    /// The processor of the package's first program.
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
    /// The copies that `also` has asked for.
    chosen: BTreeSet<PathBuf>,
    /// The binaries whose needs are still to be followed, unless they are in `followed` by then.
    pending: VecDeque<Member>,
    followed: BTreeSet<PathBuf>,
    missing: Vec<MissingLibrary>,
}

impl<'a> Bundler<'a> {
    /// Starts with the binaries that are in `dir`. `None` if it has none that loads anything.
    pub fn new(
        context: &'a Context<'a>,
        dir: &'a Path,
        into: Option<PathBuf>,
        search: &'a Search<'a>,
        excluded: &'a LibraryNames,
    ) -> Result<Option<Self>, Failure> {
        let mut bundler = Bundler {
            context,
            dir,
            into,
            default_folder: dir.to_owned(),
            machine: 0,
            search,
            excluded,
            own: BTreeSet::new(),
            stale: BTreeSet::new(),
            copied: BTreeMap::new(),
            sources: BTreeMap::new(),
            chosen: BTreeSet::new(),
            pending: VecDeque::new(),
            followed: BTreeSet::new(),
            missing: Vec::new(),
        };

        // The walk ends before any file is looked at, since that may change the folder.
        let mut paths = Vec::new();
        files::walk(dir, &mut |path, _| {
            paths.push(path.to_owned());
            Ok(())
        })?;
        for path in paths.iter().filter(|path| path.is_file()) {
            context.cancel().check()?;
            bundler.classify(path)?;
        }

        let pending = bundler.pending.make_contiguous();
        pending.sort_by_key(|member| member.binary.kind != BinaryKind::Program);
        let Some(first) = bundler.pending.front() else {
            return Ok(None);
        };

        bundler.machine = first.binary.machine;
        bundler.default_folder = bundler.folder_for(first);
        debug!(
            "libraries go to {} by default",
            bundler.default_folder.display()
        );
        Ok(Some(bundler))
    }

    /// Tells the project's own binaries from earlier copies. A link that leads out of the package
    /// is replaced by a copy of its target.
    fn classify(&mut self, path: &Path) -> Result<(), Failure> {
        let Some(member) = Member::read(path, path, None)? else {
            return Ok(());
        };

        let mut outside_target = self.target_outside_package(path);
        if outside_target.is_none()
            && let Some(record) = CopyRecord::of(self.context, path)
        {
            let Some(former_target) = record.link_target else {
                self.stale.insert(path.to_owned());
                return Ok(());
            };
            outside_target = Some(former_target).filter(|target| target.is_file());
        }

        self.own.insert(path.to_owned());
        if let Some(target) = outside_target {
            debug!("{} stands for a link out of the package", path.display());
            self.put(&target, path, None)?;
            CopyRecord::save(self.context, path, Some(target))?;
        } else if !path.is_symlink() {
            self.pending.push_back(member);
        }
        Ok(())
    }

    /// Where `path` leads, if it is a link out of the package. An absolute link always counts as
    /// one, since it breaks when the package moves.
    fn target_outside_package(&self, path: &Path) -> Option<PathBuf> {
        // This fails for all that is no link.
        let text = path.read_link().ok()?;

        let target = files::link_target(path, &text);
        let leaves_package = text.has_root() || !target.starts_with(self.dir);
        if leaves_package { Some(target) } else { None }
    }

    /// Copies in the files that an entry of `also` names.
    pub fn add_by_name(&mut self, pattern: &str) -> Result<(), Failure> {
        let names = LibraryNames::new(&[pattern])?;
        let found = self.search.by_pattern(pattern, self.machine)?;
        if found.is_empty() && !self.own.iter().any(|path| names.contains(&name_of(path))) {
            self.missing.push(MissingLibrary::Named(pattern.to_owned()));
        }

        for source in found {
            let path = self.default_folder.join(name_of(&source));
            let is_own = self
                .own
                .iter()
                .any(|own| own.file_name() == source.file_name());

            if is_own || self.is_taken(&path) {
                debug!("the package has its own file for {}", source.display());
            } else {
                self.copy_in(&source, &path, None)?;
                self.chosen.insert(path);
            }
        }
        Ok(())
    }

    /// Copies in what the binaries need, directly or not, and returns what was not found.
    pub fn add_all_needs(mut self) -> Result<Vec<MissingLibrary>, Failure> {
        while let Some(member) = self.pending.pop_front() {
            self.context.cancel().check()?;
            if !self.followed.insert(member.path.clone()) {
                continue;
            }

            let binary = &member.binary;
            for name in binary.needs.iter().chain(&binary.delayed_needs) {
                if self.excluded.contains(name) {
                    debug!("{name} is left out, since it is in `exclude`");
                } else if system::provides(name, binary.format) {
                    trace!("{name} is left out, since it belongs to the system or the driver");
                } else {
                    self.add_need(&member, name)?;
                }
            }
            self.add_companions(&member)?;
        }

        if self.missing.is_empty() {
            self.remove_left_over_copies()?;
        }
        Ok(self.missing)
    }

    /// Puts beside a library of NVIDIA's those that it opens by name.
    fn add_companions(&mut self, library: &Member) -> Result<(), Failure> {
        let file_name = name_of(&library.path);
        for companion in companions::of(library.binary.soname.as_ref().unwrap_or(&file_name)) {
            for source in self.search.companions(library, &companion.pattern)? {
                let name = name_of(&source);
                let path = library.path.with_file_name(&name);
                let is_there = self.own_library(library, &name).is_some() || self.is_taken(&path);

                if !is_there && !self.excluded.contains(&name) {
                    debug!("{file_name} opens {name} at run time");
                    self.copy_in(&source, &path, Some(library))?;
                }
            }
        }
        Ok(())
    }

    /// Removes the earlier copies that nothing needs, which a fresh clone's package would not have.
    fn remove_left_over_copies(&self) -> io::Result<()> {
        // All are judged before any is removed, since a link is judged by what it leads to.
        let left_over: Vec<_> = self
            .stale
            .iter()
            .filter(|path| self.is_left_over(path))
            .collect();

        for path in left_over {
            files::remove(path)?;
            let path = files::shown(path, self.dir);
            self.context
                .say(&format!("{path} is no longer needed, and is removed"));
        }
        Ok(())
    }

    fn add_need(&mut self, dependent: &Member, name: &str) -> Result<(), Failure> {
        if dependent.names_file_in(self.dir, name) {
            return Ok(());
        }
        if name.contains(['/', '\\']) {
            return Err(Failure::from(BundleError::NeedIsAPath {
                dependent: self.context.shown(&dependent.path),
                library: name.to_owned(),
            }));
        }

        let folder = self.folder_for(dependent);
        let reachable = dependent.reachable_folders(self.dir);
        let mut folders = reachable.iter().chain([&folder]);
        let present = folders.find_map(|folder| find_in(folder, name, dependent.binary.format));
        if let Some(path) = &present
            && !self.stale.contains(path)
        {
            trace!("the package has {name} already, as {}", path.display());
            self.check_that_it_is_meant(dependent, path, name)?;
            return self.follow_next(path, Some(dependent));
        }

        let own = self.own_library(dependent, name);
        if let Some(own) = &own {
            debug!("{name} is the project's own {}", own.display());

            // No copy would help a binary whose run path reaches no folder of the package.
            if reachable.is_empty() {
                return Ok(());
            }
        }

        // From here on, a file that is present is an earlier copy.
        match (own.or_else(|| self.search.find(dependent, name)), present) {
            (Some(source), _) if self.search.is_part_of_windows(dependent, &source, name) => {
                debug!("{name} is left out, since it is a part of Windows");
                Ok(())
            }
            (Some(source), Some(copy)) => self.copy_in(&source, &copy, Some(dependent)),
            (Some(source), None) => self.copy_in(&source, &folder.join(name), Some(dependent)),
            (None, Some(copy)) if !self.is_left_over(&copy) => {
                debug!(
                    "{} is kept, since another step has copied it",
                    copy.display()
                );
                self.stale.remove(&copy);
                self.follow_next(&copy, Some(dependent))
            }
            (None, _) => {
                self.note_missing(dependent, name);
                Ok(())
            }
        }
    }

    /// One of the project's own binaries, anywhere in the package, that has this name.
    fn own_library(&self, dependent: &Member, name: &str) -> Option<PathBuf> {
        self.own
            .iter()
            .filter(|path| match dependent.binary.format {
                BinaryFormat::Elf => name_of(path) == name,
                BinaryFormat::Pe => name_of(path).eq_ignore_ascii_case(name),
            })
            .find(|path| dependent.can_load(path))
            .cloned()
    }

    /// Whether the package has a file there that stays as it is. An earlier copy is refreshed.
    fn is_taken(&self, path: &Path) -> bool {
        path.exists() && !self.stale.contains(path)
    }

    fn is_left_over(&self, copy: &Path) -> bool {
        CopyRecord::of(self.context, copy).is_some_and(|record| record.is_left_over(self.context))
    }

    fn note_missing(&mut self, dependent: &Member, name: &str) {
        let on_library_path = self.search.look_in(Place::LibraryPath, dependent, name);
        self.missing.push(MissingLibrary::Needed {
            name: name.to_owned(),
            dependent: files::shown(&dependent.path, self.dir),
            on_library_path: on_library_path.map(|path| self.context.shown(&path)),
        });
    }

    /// `path` is the file of the package that the dependent will get for `name`.
    fn check_that_it_is_meant(
        &self,
        dependent: &Member,
        path: &Path,
        name: &str,
    ) -> Result<(), BundleError> {
        let context = self.context;
        if let Some(source) = self.sources.get(path)
            && let Some(loaded) = self.search.look_in(Place::RunPath, dependent, name)
            && !is_same_library(context, source, &loaded)
            && !self.chosen.contains(path)
        {
            // A library may share a process with the first dependent, and then it gets the same.
            if dependent.binary.kind == BinaryKind::Program {
                return Err(BundleError::NameIsTaken {
                    program: context.shown(&dependent.path),
                    loaded: context.shown(&loaded),
                    taken: context.shown(source),
                });
            }

            self.search
                .warn(dependent, source, &loaded, Conflict::NameIsTaken);
        }

        if self.own.contains(path)
            && let Some(named) = self.search.look_in(Place::Named, dependent, name)
            && !is_same_library(context, path, &named)
        {
            context.events.warn(format!(
                "{} differs from {}; it is kept, as it may be the project's own",
                context.shown(path),
                context.shown(&named),
            ));
        }
        Ok(())
    }

    /// Where the libraries go that this member needs.
    fn folder_for(&self, member: &Member) -> PathBuf {
        if let Some(into) = &self.into {
            return into.clone();
        }

        let reachable = member.reachable_folders(self.dir);
        let shared = reachable
            .iter()
            .find(|folder| **folder == self.default_folder);
        let for_libraries = reachable
            .iter()
            .find(|folder| name_of(folder).starts_with("lib"));

        let best = shared.or(for_libraries).or(reachable.first());
        best.unwrap_or(&self.default_folder).clone()
    }

    fn copy_in(
        &mut self,
        source: &Path,
        path: &Path,
        dependent: Option<&Member>,
    ) -> Result<(), Failure> {
        self.put(source, path, dependent)?;
        Ok(CopyRecord::save(self.context, path, None)?)
    }

    /// Makes `path` a copy of `source`, or a link if the package has that file under another name.
    fn put(
        &mut self,
        source: &Path,
        path: &Path,
        dependent: Option<&Member>,
    ) -> Result<(), Failure> {
        let context = self.context;
        let real = files::canonical(source)?;
        let folder = path.with_file_name("");
        self.create_folder(&folder)?;

        if let Some(twin) = self.file_to_link_to(&real)? {
            debug!("{} becomes a link to {}", path.display(), twin.display());
            let target = files::relative(&twin, &files::canonical(&folder)?);
            context.scratch.create_link(&target, path)?;
        } else {
            context
                .scratch
                .copy_file(&real, path, false, context.cancel())?;
            let shown = files::shown(path, self.dir);
            context.say(&format!("{shown} <- {}", context.shown(source)));
            self.copied.insert(real, files::canonical(path)?);
        }

        self.stale.remove(path);
        self.sources.insert(path.to_owned(), source.to_owned());
        self.follow_next(path, dependent)
    }

    /// Refuses a folder that a link would put outside the package.
    fn create_folder(&self, folder: &Path) -> Result<(), Failure> {
        let existing = folder.ancestors().find(|above| above.exists());
        let existing = existing.unwrap_or(self.dir);
        if !files::canonical(existing)?.starts_with(self.dir) {
            let link = self.context.shown(existing);
            return Err(BundleError::LinkLeavesPackage { link }.into());
        }

        Ok(files::create_dir_all(folder)?)
    }

    /// Where the package has this real file already. Links are made neither on Windows nor for it.
    fn file_to_link_to(&self, real: &Path) -> io::Result<Option<PathBuf>> {
        let is_elf = binary::read(real)?.is_some_and(|binary| binary.format == BinaryFormat::Elf);
        if Os::HERE != Os::Linux || !is_elf {
            return Ok(None);
        }

        if real.starts_with(self.dir) {
            return Ok(Some(real.to_owned()));
        }
        Ok(self.copied.get(real).cloned())
    }

    /// Queues a library before the package's other binaries, so that it is first seen with the
    /// RPATH of its dependent.
    fn follow_next(&mut self, path: &Path, dependent: Option<&Member>) -> Result<(), Failure> {
        let source = match self.sources.get(path) {
            Some(source) => source,
            None => path,
        };

        if let Some(member) = Member::read(path, source, dependent)? {
            self.pending.push_front(member);
        }
        Ok(())
    }
}

/// The last part of a path, as text to compare with the names in binaries and in the config.
fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
