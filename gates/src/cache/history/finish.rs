//! After a gate's steps: what they made, what they read, and what they built on.

use std::collections::BTreeSet;
use std::io;

use super::cmake;
use super::depends::{self, Depends};
use super::gate::GateHistory;
use super::kinds::{self, Role, file_name, is_within, parent};
use super::records::{self, Freshness, Maker};
use crate::cache::contents::is_outside;
use crate::cache::listing::ABSENT;
use crate::host::opened::Opened;
use crate::host::process::Owner;
use crate::host::scan::{Scan, join};
use crate::host::stamp::{Kind, Stamp};
use crate::host::{files, time};

/// A file that the gate has read, in this run or in an earlier one whose leftovers it still has.
pub struct ReadFile {
    pub name: String,
    pub is_tracked: bool,
    pub is_ignored: bool,
    pub is_output: bool,
    /// The other gates that claim to have made it.
    pub makers: Vec<String>,
    pub changed_meanwhile: bool,
}

#[derive(Default)]
pub struct Findings {
    pub reads: Vec<ReadFile>,
    pub listed_folders: BTreeSet<String>,
    /// Whether `reads` holds every file that was opened, and not only those in the build's records.
    pub was_watched: bool,
    /// Why `reads` cannot be relied on.
    pub gap: Option<String>,
    /// A file that the run built on and that cannot be accounted for, and why.
    pub doubt: Option<(String, String)>,
    /// The fewest paths that hold all the gate's leftovers outside its outputs. Sorted.
    pub extras: Vec<String>,
}

/// What the steps did.
struct Work {
    after: Scan,
    /// `None` where the system does not tell.
    opened: Option<Opened>,
    made: BTreeSet<String>,
    /// The CMake folders in which they worked.
    cmake_folders: Vec<String>,
}

impl Work {
    fn has_opened(&self, name: &str) -> bool {
        self.opened.as_ref().is_some_and(|opened| opened.files.contains(name))
    }
}

impl GateHistory<'_> {
    pub fn finish(mut self, has_passed: bool, owner: &Owner) -> io::Result<Findings> {
        let opened = self.watch.take().map(|watch| watch.finish()).transpose().unwrap_or_else(|error| {
            self.reads.gap = Some(error.to_string());
            None
        });
        let work = self.examine_work(self.site.scan(owner)?, opened);
        if !self.needs_watching() {
            if work.made.is_empty() {
                files::remove(&self.site.running_mark())?;
                return Ok(Findings::default());
            }
            self.reads.gap =
                Some("some of its files were made while it was not watched; remove them for a clean run".to_owned());
        }
        let read_now = self.files_read(&work);
        let doubt = self.doubt(&work, &read_now);
        self.record_leftovers(&work, doubt.as_ref().map(|(name, why)| format!("{name} {why}")));
        self.record_reads(&work, read_now, owner)?;
        let findings = self.findings(&work, doubt);
        self.reads.built_nothing = has_passed && self.leftovers.files.is_empty() && !self.compiles();
        if self.leftovers.files.is_empty() {
            // The next run is a cold one again.
            self.reads.gap = None;
        }
        records::save(&self.site.reads_file(), &self.reads)?;
        self.site.histories.save_leftovers(&self.site.label.gate, self.leftovers)?;
        files::remove(&self.site.running_mark())?;
        Ok(findings)
    }

    fn examine_work(&mut self, mut after: Scan, opened: Option<Opened>) -> Work {
        let mut made = BTreeSet::new();
        for (name, found) in &after.files {
            let is_made = match self.checkout.stamp(name) {
                _ if self.tracked.contains(name) => false,
                None => true,
                Some(before) if before.kind == Kind::Folder => opened.as_ref().is_none_or(|opened| {
                    opened.files.range(join(name, "")..).next().is_some_and(|file| is_within(file, name))
                }),
                Some(before) if before == found.stamp => false,
                // The user may have saved a file of their own meanwhile.
                Some(_) => {
                    !self.is_unknown(name)
                        || self.site.is_output(name)
                        || self.role(name).is_product()
                        || (found.ignored && !self.reads.files.contains_key(name))
                }
            };
            if is_made {
                made.insert(name.clone());
            }
        }
        if !self.site.secrets.is_empty() {
            for name in made.extract_if(.., |name| self.site.secrets.mask_text(name) != *name) {
                after.files.remove(&name);
                self.reads.gap = Some("the name of a file holds a secret".to_owned());
            }
        }
        self.cmake_folders = cmake::folders_in(&after);
        let named: Vec<String> = self.named_paths().collect();
        let mut work = Work { after, opened, made, cmake_folders: Vec::new() };
        for folder in &self.cmake_folders {
            let is_used = work
                .after
                .below(folder)
                .any(|(name, _)| work.made.contains(name) || (work.has_opened(name) && !self.tracked.contains(name)));
            if is_used || (!folder.is_empty() && named.iter().any(|path| is_within(path, folder))) {
                work.cmake_folders.push(folder.clone());
            }
        }
        work
    }

    fn named_paths(&self) -> impl Iterator<Item = String> {
        let paths = self.site.fingerprint.commands.iter().flat_map(|command| command.paths());
        paths.filter(|path| path.starts_with(self.site.root())).map(|path| depends::name_of(&path, self.site.root()))
    }

    /// What was opened, what the commands name, and what the build's own records list.
    fn files_read(&self, work: &Work) -> BTreeSet<String> {
        let root = self.site.root();
        let is_unchanged = |name: &str| {
            work.after
                .stamp(name)
                .is_some_and(|stamp| Some(stamp) == self.checkout.stamp(name) && stamp.kind != Kind::Folder)
        };
        let mut read: BTreeSet<String> =
            self.named_paths().filter(|name| is_unchanged(name) && root.join(name).is_file()).collect();
        if let Some(opened) = &work.opened {
            let is_read = |name: &&String| {
                let is_behind_link = || work.after.stamp(parent(name)).is_some_and(|stamp| stamp.kind == Kind::Link);
                is_unchanged(name)
                    || (opened.read_only.contains(*name) && (work.after.files.contains_key(*name) || is_behind_link()))
            };
            read.extend(opened.files.iter().filter(is_read).cloned());
        }
        let is_link = |name: &str| work.after.stamp(name).is_some_and(|stamp| stamp.kind == Kind::Link);
        let linked = read.iter().filter(|name| is_link(name) || is_link(parent(name)));
        let targets: Vec<_> = linked.filter_map(|name| files::canonical(&root.join(name)).ok()).collect();
        read.extend(targets.iter().map(|target| depends::name_of(target, root)).filter(|name| is_outside(name)));
        let mut depends = Depends::new(root);
        for name in &work.made {
            if file_name(name) == ".ninja_deps" {
                depends.add_ninja_log(name);
            } else if self.role(name) == Role::Depfile {
                depends.add_depfile(name);
            }
        }
        // Ninja's log also holds what other gates have built.
        let built = depends.targets.iter().filter(|(target, _)| work.made.contains(*target) || self.is_unknown(target));
        let recorded: BTreeSet<&str> = built.flat_map(|(_, inputs)| inputs).map(AsRef::as_ref).collect();
        read.extend(recorded.into_iter().map(str::to_owned));
        for folder in
            work.cmake_folders.iter().filter(|folder| work.made.contains(&join(folder, "CMakeFiles/cmake.check_cache")))
        {
            read.extend(cmake::inputs_of(&root.join(folder)).iter().map(|path| depends::name_of(path, root)));
        }
        // A container has files of its own outside the root, and tools in the state folder count by their versions.
        read.retain(|name| {
            !is_outside(name)
                || !(self.site.in_container || std::path::Path::new(name).starts_with(self.site.home.path()))
        });
        read
    }

    /// The first file that the run used as it found it, and that a fresh clone might not have had.
    fn doubt(&self, work: &Work, read: &BTreeSet<String>) -> Option<(String, String)> {
        let newly_runs_make = !self.reads.runs_make && self.has_run_make(work);
        let unknown_products = if newly_runs_make { self.unknown_products() } else { Vec::new() };
        let earlier = self.site.histories.leftovers(&self.site.label.gate);
        for (name, found) in &self.checkout.files {
            if self.tracked.contains(name) || found.stamp.kind == Kind::Folder {
                continue;
            }
            let folder = work.cmake_folders.iter().find(|folder| is_within(name, folder));
            let has_survived = work.after.stamp(name) == Some(found.stamp);
            // CMake rewrites its cache, and keeps what it said, unless the steps start by removing the folder.
            let is_kept_cache = file_name(name) == cmake::CACHE
                && cmake::first_configure_mark(&work.after, parent(name))
                    .is_some_and(|mark| !work.made.contains(&mark));
            if !has_survived && !is_kept_cache {
                continue;
            }
            let is_used = read.contains(name) || self.site.is_output(name);
            let why = if let Some(leftover) = self.leftovers.files.get(name) {
                let maker = self.leftovers.maker(leftover);
                let is_obsolete = match folder {
                    Some(_) => leftover.freshness == Freshness::Obsolete,
                    None => is_used && self.is_plain(name) && self.freshness(name) == Freshness::Obsolete,
                };
                match &maker.doubt {
                    Some(doubt) if maker.cell == self.maker.cell || is_used => {
                        format!("was made by a run in which {doubt}")
                    }
                    _ if is_obsolete => "is left from a run with other steps, values, tools or files".to_owned(),
                    _ => continue,
                }
            } else if is_used || folder.is_some() || unknown_products.contains(name) {
                let makers = self.site.histories.other_makers(&self.site.label.gate, name, &found.stamp);
                let is_built =
                    found.stamp.is_file() && (self.role(name) == Role::Object || file_name(name) == cmake::CACHE);
                let in_build_folder = folder.is_some_and(|folder| !folder.is_empty());
                // Any other unknown file that was read is an input, and joins the key.
                let is_taken_for_built = self.site.is_output(name)
                    || is_built
                    || unknown_products.contains(name)
                    || (is_used && (in_build_folder || earlier.files.contains_key(name)));
                match makers.iter().find_map(|(_, doubt)| doubt.as_ref()) {
                    Some(doubt) if folder.is_some() => format!("was made by a run in which {doubt}"),
                    _ if makers.is_empty() && is_taken_for_built && !self.is_link_to_outputs(name, work) => {
                        "was not made by a gate, or has been changed since".to_owned()
                    }
                    _ => continue,
                }
            } else {
                continue;
            };
            let name = folder.filter(|folder| !folder.is_empty()).unwrap_or(name);
            // One cause is enough, however many runs have built on it since.
            let why = match why.rsplit_once("was made by a run in which ") {
                Some((_, first_cause)) => format!("was made by a run in which {first_cause}"),
                None => why,
            };
            return Some((name.clone(), why));
        }
        None
    }

    /// The user's own link to a build folder on another disk.
    fn is_link_to_outputs(&self, name: &str, work: &Work) -> bool {
        work.after.folders.iter().any(|folder| folder == name)
    }

    fn has_run_make(&self, work: &Work) -> bool {
        let mut opened = work.opened.iter().flat_map(|opened| &opened.files);
        // Hooks open every file.
        !self.site.runs_hooks && opened.any(|name| kinds::is_makefile(name) && self.cmake_folder_of(name).is_none())
    }

    fn record_leftovers(&mut self, work: &Work, doubt: Option<String>) {
        let checkout = &self.checkout;
        self.leftovers
            .files
            .retain(|name, _| work.after.files.contains_key(name) || !checkout.files.contains_key(name));
        let maker = Maker { doubt, ..self.maker.clone() };
        for name in &work.made {
            let stamp = work.after.files[name].stamp;
            let custom = work.cmake_folders.iter().find(|folder| is_within(name, folder)).is_some_and(|folder| {
                let configured = work.after.stamp(&join(folder, "CMakeFiles/cmake.check_cache"));
                let is_candidate = cmake::may_be_custom_output(&name[join(folder, "").len()..])
                    && !kinds::role(name, stamp.kind).is_product();
                is_candidate && configured.is_some_and(|configured| stamp.mtime > configured.mtime)
            });
            self.leftovers.add(name, &stamp, &maker, Freshness::Current).custom = custom;
        }
    }

    fn record_reads(&mut self, work: &Work, read_now: BTreeSet<String>, owner: &Owner) -> io::Result<()> {
        self.reads.runs_make |= self.has_run_make(work);
        self.reads.assumed.retain(|name| !read_now.contains(name));
        let mut names = read_now;
        names.extend(self.reads.files.keys().cloned());
        match &work.opened {
            Some(opened) => self.reads.listed_folders.extend(opened.folders.iter().cloned()),
            None => {
                let sources =
                    work.after.files.iter().filter(|(name, found)| !found.ignored || self.tracked.contains(*name));
                let unseen: Vec<String> =
                    sources.map(|(name, _)| name).filter(|name| !names.contains(*name)).cloned().collect();
                names.extend(unseen.iter().cloned());
                self.reads.assumed.extend(unseen);
            }
        }
        names.retain(|name| self.is_input(name, work));
        let mut marks = self.site.contents.marks_of(&names, &owner.cancel)?;
        if let Some(name) = marks.keys().find(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            self.reads.gap = Some(format!("the name of {name} is not Unicode"));
        }
        marks.retain(|_, mark| mark != ABSENT);
        for (_, mark) in marks.iter_mut().filter(|(name, _)| self.has_changed_meanwhile(name, work)) {
            mark.clear();
        }
        let folders: BTreeSet<&String> = work.after.folders.iter().collect();
        let is_own = |folder: &str| {
            !folder.is_empty()
                && work.after.below(folder).next().is_some()
                && work.after.below(folder).all(|(name, _)| self.leftovers.files.contains_key(name))
        };
        self.reads.listed_folders.retain(|name| folders.contains(name) && !is_own(name));
        self.reads.assumed.retain(|name| marks.contains_key(name));
        self.reads.files = marks;
        self.reads.headers = self.headers_in(&work.after);
        self.reads.had_leftovers = !self.leftovers.files.is_empty();
        self.reads.compilers = self.maker.compilers.clone();
        self.reads.ended = time::since_epoch().as_nanos() as i64;
        Ok(())
    }

    /// What the gate makes itself is none, nor is a link to that, nor the rest of a CMake folder that it builds in.
    fn is_input(&self, name: &str, work: &Work) -> bool {
        let is_own = |name: &str| self.leftovers.files.contains_key(name);
        let is_own_folder = |folder: &String| {
            let builds_there = || {
                self.leftovers
                    .files
                    .range(join(folder, "")..)
                    .take_while(|(own, _)| is_within(own, folder))
                    .any(|(own, _)| cmake::is_cmakes_own(own))
            };
            is_within(name, folder)
                && !is_outside(name)
                && (!folder.is_empty() || cmake::is_cmakes_own(name))
                && builds_there()
        };
        if is_own(name) || (!self.tracked.contains(name) && work.cmake_folders.iter().any(is_own_folder)) {
            return false;
        }
        let is_link = |name: &str| work.after.stamp(name).is_some_and(|stamp| stamp.kind == Kind::Link);
        if is_link(name) || is_link(parent(name)) {
            let real = files::canonical(&self.site.root().join(name));
            return !is_own(parent(name)) && real.is_ok_and(|real| !is_own(&depends::name_of(&real, self.site.root())));
        }
        // A tracked file that the gate generates.
        !(self.site.is_output(name) && self.has_changed_meanwhile(name, work))
    }

    fn has_changed_meanwhile(&self, name: &str, work: &Work) -> bool {
        match work.after.stamp(name) {
            Some(stamp) => Some(stamp) != self.checkout.stamp(name),
            None => Stamp::of(&self.site.root().join(name)).is_ok_and(|stamp| stamp.ctime > self.started),
        }
    }

    fn findings(&self, work: &Work, doubt: Option<(String, String)>) -> Findings {
        let mut reads = Vec::new();
        for (name, mark) in self.reads.files.iter().filter(|(name, _)| !self.reads.assumed.contains(*name)) {
            // Behind a link, the link is what the commit has or lacks.
            let entry = if work.after.files.contains_key(name) { name } else { parent(name) };
            let (found, is_tracked) =
                (work.after.files.get(entry), self.tracked.contains(entry) || self.tracked.contains(name));
            let mut makers = Vec::new();
            if let (Some(found), false) = (found, is_tracked) {
                let claims = self.site.histories.other_makers(&self.site.label.gate, entry, &found.stamp);
                makers.extend(claims.into_iter().map(|(gate, _)| gate.to_owned()));
            }
            let is_ignored = found.is_none_or(|found| found.ignored);
            reads.push(ReadFile {
                name: name.clone(),
                is_tracked,
                is_ignored,
                is_output: self.site.is_output(name),
                makers,
                changed_meanwhile: mark.is_empty(),
            });
        }
        Findings {
            reads,
            listed_folders: self.reads.listed_folders.clone(),
            was_watched: work.opened.is_some(),
            gap: self.reads.gap.clone(),
            doubt,
            extras: self.extras(),
        }
    }

    /// Each leftover counts by the highest folder that holds neither an output nor a tracked file.
    fn extras(&self) -> Vec<String> {
        let starts = self.site.outputs.iter().flat_map(|outputs| outputs.starts());
        let starts: Vec<String> = starts.map(|start| depends::name_of(start, self.site.root())).collect();
        let above = |name: &'_ str| name.match_indices('/').map(|(end, _)| end).collect::<Vec<_>>();
        let mut shared: BTreeSet<&str> = starts.iter().map(String::as_str).collect();
        for name in starts.iter().chain(&self.tracked) {
            shared.extend(above(name).into_iter().map(|end| &name[..end]));
        }
        let mut extras = BTreeSet::new();
        for (name, leftover) in &self.leftovers.files {
            if !self.site.is_output(name) && self.leftovers.maker(leftover).builds_like(&self.maker) {
                let mut folders = above(name).into_iter().map(|end| &name[..end]);
                extras.insert(folders.find(|folder| !folder.is_empty() && !shared.contains(folder)).unwrap_or(name));
            }
        }
        extras.into_iter().map(str::to_owned).collect()
    }
}
