//! After a gate's steps: what they made, what they read, and what they built on.

use std::collections::{BTreeSet, HashSet};
use std::io;

use super::aside::Kept;
use super::gate::GateHistory;
use super::kinds::{self, Role, is_within, parent};
use super::origin::Unaccounted;
use super::records::{self, Freshness, Recipe};
use super::work::Work;
use super::{cmake, depends, ninja_log};
use crate::contents::is_outside;
use crate::listing::ABSENT;
use gates_exec::events::Compile;
use gates_host::process::Owner;
use gates_host::scan::join;
use gates_host::stamp::{Kind, Stamp};
use gates_host::{files, time};

/// A file that the gate has read, in this run or in an earlier one whose built files it still has.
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
    pub doubt: Option<Unaccounted>,
    pub kept: Option<Kept>,
    /// The fewest paths that hold all the gate's built files outside its outputs. Sorted.
    pub extras: Vec<String>,
    pub has_made_objects: bool,
    /// The slowest first.
    pub compiles: Vec<Compile>,
}

impl GateHistory<'_> {
    pub fn finish(mut self, has_passed: bool, owner: &Owner) -> io::Result<Findings> {
        let opened = self
            .watch
            .take()
            .map(|watch| watch.finish())
            .transpose()
            .unwrap_or_else(|error| {
                self.reads.gap = Some(error.to_string());
                None
            });
        let work = self.examine_work(self.context.scan(&self.tracked, owner)?, opened);
        if !self.needs_watching() {
            if work.made.is_empty() {
                files::remove(&self.context.run_marker())?;
                return Ok(Findings::default());
            }
            self.reads.gap = Some(
                "some of its files were made while it was not watched; remove them for a clean run"
                    .to_owned(),
            );
        }

        let read_now = self.files_read(&work);
        let doubt = self.first_unaccounted(&work, &read_now);
        self.record_built_files(&work, doubt.as_ref().map(Unaccounted::first_cause));
        self.record_reads(&work, read_now, owner)?;
        let findings = self.findings(&work, doubt);
        self.give_times_back(&work);
        self.reads.built_nothing =
            has_passed && self.built_files.files.is_empty() && !self.compiles();
        if self.built_files.files.is_empty() {
            // The next run is a cold one again.
            self.reads.gap = None;
        }

        records::save(&self.context.reads_file(), &self.reads)?;
        self.context
            .histories
            .save_built_files(&self.context.label.gate, self.built_files)?;
        files::remove(&self.context.run_marker())?;
        Ok(findings)
    }

    fn record_built_files(&mut self, work: &Work, doubt: Option<String>) {
        let checkout = &self.checkout;
        self.built_files.files.retain(|name, _| {
            work.after.files.contains_key(name) || !checkout.files.contains_key(name)
        });
        let recipe = Recipe {
            doubt,
            has_configured: work.configured_folders().next().is_some(),
            ..self.recipe.clone()
        };
        for name in &work.made {
            let adopted = match self.built_files.files.get(name) {
                Some(earlier) => earlier.adopted,
                None => self.checkout.files.contains_key(name),
            };

            let built_file = self.built_files.add(
                name,
                &work.after.files[name].stamp,
                &recipe,
                Freshness::Current,
            );
            (built_file.custom, built_file.adopted) = (may_be_custom_output(name, work), adopted);
        }

        let of_cell = self
            .built_files
            .files
            .iter()
            .filter(|(_, own)| self.built_files.recipe(own).cell == recipe.cell);
        for name in of_cell.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let superseded = self.is_plain(&name) && self.freshness(&name) == Freshness::Obsolete;
            self.built_files
                .files
                .entry(name)
                .and_modify(|built_file| built_file.superseded = superseded);
        }

        let were_there: HashSet<&String> = self.checkout.folders.iter().collect();
        self.built_files.folders.extend(
            work.after
                .folders
                .iter()
                .filter(|name| !were_there.contains(name))
                .cloned(),
        );
    }

    fn record_reads(
        &mut self,
        work: &Work,
        read_now: BTreeSet<String>,
        owner: &Owner,
    ) -> io::Result<()> {
        if let (Some(presets), Some(_)) = (self.context.presets(), work.configured_folders().next())
        {
            self.reads
                .preset_folders
                .insert(presets, work.configured_folders().cloned().collect());
        }

        self.reads.runs_make |= self.has_run_make(work);
        self.reads.assumed.retain(|name| !read_now.contains(name));
        let mut names = read_now;
        names.extend(self.reads.files.keys().cloned());
        match &work.opened {
            Some(opened) => self
                .reads
                .listed_folders
                .extend(opened.folders.iter().cloned()),
            None => {
                let sources = work
                    .after
                    .files
                    .iter()
                    .filter(|(name, found)| !found.ignored || self.tracked.contains(*name));
                let unseen: Vec<String> = sources
                    .map(|(name, _)| name)
                    .filter(|name| !names.contains(*name))
                    .cloned()
                    .collect();
                names.extend(unseen.iter().cloned());
                self.reads.assumed.extend(unseen);
            }
        }

        names.retain(|name| self.is_input(name, work));
        let mut digests = self.context.contents.digests_of(&names, &owner.cancel)?;
        if let Some(name) = digests
            .keys()
            .find(|name| name.contains(char::REPLACEMENT_CHARACTER))
        {
            self.reads.gap = Some(format!("the name of {name} is not Unicode"));
        }

        digests.retain(|_, mark| mark != ABSENT);
        for (_, mark) in digests
            .iter_mut()
            .filter(|(name, _)| self.has_changed_meanwhile(name, work))
        {
            mark.clear();
        }

        let folders: BTreeSet<&String> = work.after.folders.iter().collect();
        let is_own = |folder: &str| {
            !folder.is_empty()
                && work.after.below(folder).next().is_some()
                && work
                    .after
                    .below(folder)
                    .all(|(name, _)| self.built_files.files.contains_key(name))
        };

        self.reads
            .listed_folders
            .retain(|name| folders.contains(name) && !is_own(name));
        self.reads.assumed.retain(|name| digests.contains_key(name));
        self.reads.files = digests;
        self.reads.headers = self.headers_in(&work.after);
        self.reads.had_built_files = !self.built_files.files.is_empty();
        self.reads.compilers = self.recipe.compilers.clone();
        self.reads.ended = time::since_epoch().as_nanos() as i64;
        Ok(())
    }

    /// Not inputs: the gate's own files, links to them, and untracked files in a CMake folder that
    /// it builds in.
    fn is_input(&self, name: &str, work: &Work) -> bool {
        let is_own = |name: &str| self.built_files.files.contains_key(name);
        let is_own_folder = |folder: &String| {
            let builds_there = || {
                self.built_files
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

        if is_own(name)
            || (!self.tracked.contains(name) && work.cmake_folders.iter().any(is_own_folder))
        {
            return false;
        }

        let is_link = |name: &str| {
            work.after
                .stamp(name)
                .is_some_and(|stamp| stamp.kind == Kind::Link)
        };

        if is_link(name) || is_link(parent(name)) {
            let real = files::canonical(&self.context.root().join(name));
            return !is_own(parent(name))
                && real.is_ok_and(|real| !is_own(&depends::name_of(&real, self.context.root())));
        }

        // A tracked file that the gate generates.
        !(self.context.is_output(name) && self.has_changed_meanwhile(name, work))
    }

    fn has_changed_meanwhile(&self, name: &str, work: &Work) -> bool {
        match work.after.stamp(name) {
            Some(stamp) => Some(stamp) != self.checkout.stamp(name),
            None => Stamp::of(&self.context.root().join(name))
                .is_ok_and(|stamp| stamp.ctime > self.started),
        }
    }

    fn findings(&self, work: &Work, doubt: Option<Unaccounted>) -> Findings {
        let mut reads = Vec::new();
        for (name, mark) in self
            .reads
            .files
            .iter()
            .filter(|(name, _)| !self.reads.assumed.contains(*name))
        {
            // Behind a link, the link is what the commit has or lacks.
            let entry = if work.after.files.contains_key(name) {
                name
            } else {
                parent(name)
            };

            let found = work.after.files.get(entry);
            let is_tracked = self.tracked.contains(entry) || self.tracked.contains(name);
            let mut makers = Vec::new();
            if let (Some(found), false) = (found, is_tracked) {
                let claims = self.context.histories.other_claims(
                    &self.context.label.gate,
                    entry,
                    &found.stamp,
                );
                makers.extend(claims.into_iter().map(|claim| claim.gate.to_owned()));
            }

            let is_ignored = found.is_none_or(|found| found.ignored);
            reads.push(ReadFile {
                name: name.clone(),
                is_tracked,
                is_ignored,
                is_output: self.context.is_output(name),
                makers,
                changed_meanwhile: mark.is_empty(),
            });
        }

        let is_gone =
            |name: &&String| self.tracked.contains(*name) && !work.after.files.contains_key(*name);

        let gone = work
            .opened
            .iter()
            .flat_map(|opened| &opened.read_only)
            .find(is_gone);
        Findings {
            reads,
            listed_folders: self.reads.listed_folders.clone(),
            was_watched: work.opened.is_some(),
            gap: self
                .reads
                .gap
                .clone()
                .or(gone.map(|name| format!("{name} was removed while it ran"))),
            doubt,
            kept: self.kept_copies(work),
            extras: self.extras(),
            compiles: ninja_log::compiles(self.context.root(), work),
            has_made_objects: work.made.iter().any(|name| self.role(name) == Role::Object),
        }
    }

    /// Each built file counts by the highest folder that holds neither an output nor a tracked
    /// file.
    fn extras(&self) -> Vec<String> {
        let starts = self
            .context
            .outputs
            .iter()
            .flat_map(|outputs| outputs.starts());
        let starts: Vec<String> = starts
            .map(|start| depends::name_of(start, self.context.root()))
            .collect();
        let above = |name: &'_ str| {
            name.match_indices('/')
                .map(|(end, _)| end)
                .collect::<Vec<_>>()
        };

        let mut shared: BTreeSet<&str> = starts.iter().map(String::as_str).collect();
        for name in starts.iter().chain(&self.tracked) {
            shared.extend(above(name).into_iter().map(|end| &name[..end]));
        }

        let mut extras = BTreeSet::new();
        for (name, built_file) in &self.built_files.files {
            if !self.context.is_output(name)
                && self
                    .built_files
                    .recipe(built_file)
                    .builds_like(&self.recipe)
            {
                let mut folders = above(name).into_iter().map(|end| &name[..end]);
                extras.insert(
                    folders
                        .find(|folder| !folder.is_empty() && !shared.contains(folder))
                        .unwrap_or(name),
                );
            }
        }

        extras.into_iter().map(str::to_owned).collect()
    }
}

fn may_be_custom_output(name: &str, work: &Work) -> bool {
    let Some(folder) = work
        .cmake_folders
        .iter()
        .find(|folder| is_within(name, folder))
    else {
        return false;
    };

    let stamp = work.after.files[name].stamp;
    name.strip_prefix(&join(folder, ""))
        .is_some_and(cmake::may_be_custom_output)
        && !kinds::role(name, stamp.kind).is_product()
        && cmake::generated_at(&work.after, folder).is_some_and(|generated| stamp.mtime > generated)
}
