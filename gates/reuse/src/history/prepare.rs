//! Before a gate's steps: making the build tools see every change.
//!
//! In the user's checkout this changes times. It removes files only from CMake's and cargo's
//! folders, and from declared outputs.

use std::io;
use std::time::Duration;

use super::changes::Changes;
use super::depends::{self, Depends};
use super::gate::{GateHistory, Touch};
use super::kinds::{self, Role, file_name};
use super::records::{BuiltFile, Freshness};
use super::{cmake, python};
use crate::contents::is_outside;
use gates_host::cancel::CancelToken;
use gates_host::scan::join;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{files, time};

const MILLISECOND: i64 = 1_000_000;
/// The most that the file system's clock is taken to be behind.
const CLOCK_LAG: i64 = 50 * MILLISECOND;

impl GateHistory<'_> {
    pub fn prepare(&mut self, cancel: &CancelToken) -> io::Result<()> {
        let makes = ["make", "gmake", "nmake", "mingw32-make"];
        self.reads.runs_make |= self
            .context
            .fingerprint
            .commands
            .iter()
            .any(|command| makes.contains(&command.name().as_str()));
        let mut changes = self.changes(cancel)?;
        self.touch_old_files(&mut changes);
        for folder in self.cmake_folders.clone() {
            self.prepare_cmake_folder(&folder, &changes)?;
        }

        self.drop_stale_objects(&changes)?;
        self.prepare_cargo_folders(&changes)?;
        self.drop_stale_bytecode(&changes)?;
        self.mark_plain_built_files(&changes);
        self.retire_stale_built_files(cancel)?;
        self.context
            .histories
            .save_built_files(&self.context.label.gate, self.built_files.clone())
    }

    /// The names of the built files that this run may build on. It skips the folders of other
    /// cells, which have the cell's name in their path.
    fn usable_built_files(&self) -> Vec<String> {
        let is_usable = |name: &str, cell: &Option<String>| {
            *cell == self.recipe.cell
                || !cell
                    .as_ref()
                    .is_some_and(|cell| kinds::parent(name).contains(cell))
        };

        let files = self.built_files.files.iter().filter(|(name, built_file)| {
            is_usable(name, &self.built_files.recipe(built_file).cell)
        });
        files
            .map(|(name, _)| name.clone())
            .filter(|name| self.checkout.files.contains_key(name))
            .collect()
    }

    /// Gives a new time to each changed file that is no newer than what was built from it.
    fn touch_old_files(&mut self, changes: &mut Changes) {
        if self.built_files.files.is_empty() && !self.compiles() {
            return;
        }

        let ended = self.reads.ended;
        let mut names = changes.edited.clone();

        // A wildcard in a Makefile finds a new file, and make then goes by its time.
        let is_listed = |name: &str| {
            !self.reads.assumed.is_empty()
                || self.reads.listed_folders.contains(kinds::parent(name))
        };

        let arrived =
            self.checkout.files.iter().filter(|(name, found)| {
                found.stamp.ctime > ended && !found.ignored && is_listed(name)
            });
        names.extend(
            arrived
                .map(|(name, _)| name)
                .filter(|name| {
                    !self.reads.files.contains_key(*name)
                        && !self.built_files.files.contains_key(*name)
                })
                .cloned(),
        );
        if names.is_empty() {
            return;
        }

        // The user may have built by hand since.
        let products = self
            .checkout
            .files
            .iter()
            .filter(|(name, _)| self.role(name).is_product());
        let now = time::since_epoch().as_nanos() as i64;
        let last_built = products
            .map(|(_, found)| found.stamp.mtime.min(now))
            .fold(ended, i64::max);
        for name in names.into_iter().filter(|name| !is_outside(name)) {
            let path = self.context.root().join(&name);
            let Ok(real) = files::canonical(&path).and_then(|real| Stamp::of(&real)) else {
                continue;
            };

            let before = self.checkout.stamp(&name).unwrap_or(real);
            if real.mtime > last_built || !real.is_file() {
                continue;
            }

            // One that changed during the last run may be generated itself, and must stay older
            // than later edits.
            let changed_meanwhile =
                self.reads.files.get(&name).is_some_and(String::is_empty) && real.ctime <= ended;
            let time = if changed_meanwhile {
                ended + MILLISECOND
            } else {
                now.max(last_built + MILLISECOND)
            };

            // With another stamp, a gate's file would count as edited by hand.
            let touched = if self.is_made_by_another_gate(&name) {
                None
            } else {
                self.set_time(&name, time).ok()
            };

            match touched {
                Some(after) => {
                    self.verbose_notes
                        .push(format!("{name} has changed and is no newer than the last build, so it gets a new time"));
                    self.touched.push(Touch {
                        name,
                        before,
                        after,
                    });
                }
                None if self.role(&name) == Role::Unit => drop(changes.header.get_or_insert(name)),
                None => {}
            }
        }

        // Files get their times from a coarse clock, by which what is built next could look older
        // than its source.
        while !self.touched.is_empty()
            && (now - CLOCK_LAG..=now + MILLISECOND).contains(&files::file_clock())
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The build's own records say which objects a header went into. Any header may have gone into
    /// one that has none.
    fn drop_stale_objects(&mut self, changes: &Changes) -> io::Result<()> {
        let has_header_change =
            changes.header.is_some() || changes.other.is_some() || !changes.new_headers.is_empty();
        let mut depends = Depends::new(self.context.scope.root());
        if has_header_change {
            for name in self.checkout.files.keys() {
                if file_name(name) == ".ninja_deps" {
                    depends.add_ninja_log(name);
                } else if self.role(name) == Role::Depfile && !self.tracked.contains(name) {
                    depends.add_depfile(name);
                }
            }
        }

        let (new_names, askers) = self.affected_by_new_headers(changes);
        let is_changed = |input: &str| {
            changes.edited.contains(input)
                || askers.contains(input)
                || new_names.contains(file_name(input))
        };

        let configured = self.configured_folders();
        let mut candidates = self.usable_built_files();
        let in_configured = |name: &&String| {
            self.cmake_folder_of(name)
                .is_some_and(|folder| configured.contains(folder))
        };

        candidates.extend(
            depends
                .targets
                .keys()
                .filter(in_configured)
                .filter(|name| self.is_unknown(name))
                .cloned(),
        );
        let mut stale = Vec::new();
        for name in candidates
            .into_iter()
            .filter(|name| self.role(name) == Role::Object)
        {
            let built_file = self.built_files.files.get(&name);
            let is_in_cmake_folder = self.cmake_folder_of(&name).is_some();
            let is_of_another_run = built_file.is_some_and(|built_file| {
                let recipe = self.built_files.recipe(built_file);
                let has_other_compilers =
                    changes.compiler.is_some() || recipe.compilers != self.recipe.compilers;
                (recipe.cell == self.recipe.cell && has_other_compilers)
                    || (is_in_cmake_folder && built_file.freshness != Freshness::Current)
            });
            let has_changed_input = match depends
                .targets
                .get(&name)
                .filter(|inputs| !inputs.is_empty())
            {
                Some(inputs) => inputs.iter().any(|input| is_changed(input)),
                // MSBuild keeps records of its own, and follows them.
                None if is_in_cmake_folder && !cmake::is_cmakes_own(&name) => false,
                None => {
                    is_in_cmake_folder
                        && !name.contains("/CompilerId")
                        && (changes.header.is_some() || !new_names.is_empty())
                }
            };

            let lacks_record = !is_in_cmake_folder && !depends.targets.contains_key(&name);
            if is_of_another_run
                || has_changed_input
                || (lacks_record && (changes.header.is_some() || !new_names.is_empty()))
            {
                stale.push(name);
            }
        }

        if let Some(first) = stale.first() {
            self.verbose_notes.push(format!(
                "{} objects, such as {first}, may be stale, and are made again",
                stale.len()
            ));
        }

        for name in stale {
            let is_plain = self.is_plain(&name);
            match self.built_files.files.get_mut(&name) {
                Some(built_file) if is_plain => {
                    built_file.freshness = built_file.freshness.max(Freshness::Outdated)
                }
                _ => self.remove(&name)?,
            }
        }
        Ok(())
    }

    /// Cargo follows its own compiler, and not the one that a build script runs.
    fn prepare_cargo_folders(&mut self, changes: &Changes) -> io::Result<()> {
        for name in self.usable_built_files() {
            let folder = self.context.root().join(&name);
            let is_cargos = self.checkout.files[&name].stamp.kind == Kind::Folder
                && folder.join(".rustc_info.json").exists();
            let compilers = &self
                .built_files
                .recipe(&self.built_files.files[&name])
                .compilers;
            if !is_cargos || (changes.compiler.is_none() && *compilers == self.recipe.compilers) {
                continue;
            }

            self.verbose_notes.push(format!(
                "a compiler has changed, so the build scripts in {name} run again"
            ));

            let below = |folder: &std::path::Path| {
                files::list(folder)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|entry| entry.path())
            };

            for profile in depends::cargo_profiles(&folder) {
                for unit in below(&profile.join(".fingerprint")).flat_map(|package| below(&package))
                {
                    if unit
                        .file_name()
                        .is_some_and(|name| name.to_string_lossy().starts_with("run-build-script"))
                    {
                        files::remove(&unit)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Python takes a source for unchanged while its size and the second of its time are.
    fn drop_stale_bytecode(&self, changes: &Changes) -> io::Result<()> {
        for source in changes
            .edited
            .iter()
            .filter(|name| name.ends_with(".py") && !is_outside(name))
        {
            let cache = join(kinds::parent(source), python::CACHE);
            for entry in files::list(&self.context.root().join(&cache)).unwrap_or_default() {
                let name = join(&cache, &entry.file_name().to_string_lossy());
                if python::source_of(&name).as_ref() == Some(source)
                    && !self.tracked.contains(&name)
                {
                    files::remove(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    /// Outside CMake's and cargo's folders nothing says what a file was made from. The build is
    /// trusted to follow only an edit to a translation unit.
    fn mark_plain_built_files(&mut self, changes: &Changes) {
        let unfollowed = changes
            .header
            .as_ref()
            .or(changes.library.as_ref())
            .or(changes.new_headers.first());
        let (freshness, cause) = match (
            changes.other.as_ref().or(changes.cmake_input.as_ref()),
            unfollowed,
        ) {
            (Some(cause), _) => (Freshness::Obsolete, cause),
            (None, Some(cause)) => (Freshness::Outdated, cause),
            (None, None) => return,
        };

        let mut count = 0;
        for name in self.usable_built_files() {
            let recipe = self.built_files.recipe(&self.built_files.files[&name]);
            let is_concerned = recipe.cell == self.recipe.cell || recipe.builds_like(&self.recipe);

            // The objects that a header concerns are marked already.
            let is_checked = freshness == Freshness::Outdated
                && matches!(self.role(&name), Role::Object | Role::Depfile);
            if is_concerned
                && !is_checked
                && self.is_plain(&name)
                && let Some(built_file) = self.built_files.files.get_mut(&name)
                && built_file.freshness < freshness
            {
                built_file.freshness = freshness;
                count += 1;
            }
        }

        if count > 0 {
            self.verbose_notes.push(format!(
                "{cause} has changed, so {count} files of the last run count as out of date"
            ));
        }
    }

    pub(super) fn is_plain(&self, name: &str) -> bool {
        self.cmake_folder_of(name).is_none()
            && self
                .checkout
                .stamp(name)
                .is_some_and(|stamp| stamp.kind != Kind::Folder)
    }

    pub(super) fn freshness(&self, name: &str) -> Freshness {
        let built_file = &self.built_files.files[name];
        if self
            .built_files
            .recipe(built_file)
            .builds_like(&self.recipe)
        {
            built_file.freshness
        } else {
            Freshness::Obsolete
        }
    }

    fn may_remove(&self, name: &str, built_file: &BuiltFile) -> bool {
        if self.built_files.recipe(built_file).cell != self.recipe.cell
            || self.is_made_by_another_gate(name)
        {
            return false;
        }

        let is_all_built = !built_file.adopted || self.role(name).is_product();
        self.context.is_snapshot
            || (self.context.is_output(name)
                && is_all_built
                && self.freshness(name) == Freshness::Obsolete)
    }

    /// Makes each stale file older than every source, so that make builds it again; or removes it
    /// where that is safe.
    fn retire_stale_built_files(&mut self, cancel: &CancelToken) -> io::Result<()> {
        let mut stale = self.usable_built_files();
        stale.retain(|name| self.is_plain(name) && self.freshness(name) != Freshness::Current);
        if self.reads.runs_make {
            stale.extend(self.unknown_products());
        }

        let is_source = |name: &String| {
            self.tracked.contains(name)
                || (self.reads.files.contains_key(name) && !self.role(name).is_product())
        };

        let sources = self.checkout.files.iter().filter(|(name, found)| {
            is_source(name) || (!found.ignored && self.role(name) == Role::Unit)
        });
        let oldest = sources
            .map(|(_, found)| found.stamp.mtime)
            .min()
            .unwrap_or(self.reads.ended);

        // Some file systems keep times to 2 s.
        let older = oldest - 2000 * MILLISECOND;
        for name in stale {
            cancel.check()?;
            let stamp = self.checkout.files[&name].stamp;
            let built_file = self.built_files.files.get(&name).copied();
            if built_file.is_some_and(|built_file| self.may_remove(&name, &built_file)) {
                self.remove(&name)?;
            } else if stamp.is_file() && stamp.mtime > older {
                self.set_time(&name, older)?;
                if built_file.is_some_and(|built_file| built_file.freshness == Freshness::Current) {
                    self.backdated.push((name, stamp.mtime));
                }
            }
        }
        Ok(())
    }
}
