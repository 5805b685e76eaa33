//! Whether a run has used built files that a fresh clone would not have had: the user's own, or
//! stale ones of a gate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gates_host::activity::{parent, prefixes};
use gates_host::survey::{BUILD_MARKERS, Span, Survey};

use super::gate::GateContext;
use super::ledger::Ledger;
use super::made::Work;
use super::make_targets::MakeTargets;
use super::names::{self, is_within};
use super::stored::Read;
use crate::contents::is_outside;

/// With one of these, a folder was installed or cloned, and all in it is an input.
const INSTALLED: [&str; 3] = ["pyvenv.cfg", "conda-meta", ".git"];

pub(super) struct Inspection<'a> {
    pub gate: &'a GateContext<'a>,
    pub survey: &'a Survey,
    pub ledger: &'a Ledger,
    pub id: usize,
    pub span: &'a Span,
    pub work: &'a Work,
    pub reads: &'a BTreeMap<String, Read>,
}

impl Inspection<'_> {
    /// The files that it read from another recipe of a gate, or evidently needed from a later gate.
    pub fn stale_files(&self) -> Vec<(usize, String)> {
        let named = self.gate.named_paths();
        let mut stale = Vec::new();
        for (name, read) in self.reads {
            if read.assumed
                || self.work.files.contains_key(name)
                || self.survey.tracked().contains(name)
            {
                continue;
            }

            // In the user's checkout, a search or an editor may have opened it.
            let is_needed = read.compiled || named.contains(name) || self.gate.kind.is_in_snapshot;
            if self
                .ledger
                .makers(name)
                .all(|(id, _)| self.is_stale(id, is_needed))
            {
                stale.extend(self.ledger.makers(name).map(|(id, _)| (id, name.clone())));
            }
        }
        stale
    }

    fn is_stale(&self, id: usize, is_needed: bool) -> bool {
        let record = &self.ledger.records[id];
        match self
            .ledger
            .current
            .iter()
            .find(|(label, _)| record.is_of(label))
        {
            Some((_, &current)) => current != id,
            None => is_needed && (self.gate.is_needed_by(record) || self.gate.is_orphan(record)),
        }
    }

    /// The files of a build by hand on which the run has rested.
    pub fn foreign_products(&self) -> Vec<String> {
        let targets = self.make_targets();
        let mut candidates = BTreeSet::from_iter(self.used_files().cloned());
        candidates.extend(self.untouched_files(&targets));

        let is_product = |name: &String| {
            self.is_foreign(name)
                && self.is_product(name, &targets)
                && self.gate.root().join(name).is_file()
        };
        candidates.into_iter().filter(is_product).collect()
    }

    fn make_targets(&self) -> MakeTargets {
        let mut programs = self
            .gate
            .fingerprint
            .commands
            .iter()
            .map(|command| command.name());
        let runs_make = programs.any(|name| name.ends_with("make") && name != "cmake");

        let reads = self.ledger.records[self.id].reads.iter().chain(self.reads);
        let read = reads
            .filter(|(_, read)| runs_make || !read.assumed)
            .map(|(name, _)| name);
        let makefiles = read.filter(|name| names::is_makefile(name) && !self.ledger.is_made(name));
        MakeTargets::of(self.gate, self.survey, makefiles.collect())
    }

    /// What was there before, and was read or written to in place.
    fn used_files(&self) -> impl Iterator<Item = &String> {
        let accesses = &self.span.accesses;
        let opened = accesses
            .iter()
            .filter(|(_, access)| !access.is_folder && (access.was_used() || !access.created));
        let listed = self
            .reads
            .iter()
            .filter(|(name, read)| !read.assumed && !is_outside(name));

        opened
            .map(|(name, _)| name)
            .chain(listed.map(|(name, _)| name))
            .filter(|name| {
                let is_new = accesses.get(*name).is_some_and(|access| access.is_new);
                !is_new && !names::is_depfile(name) && names::source_of_bytecode(name).is_none()
            })
    }

    /// make goes by times alone, and opens no file that it takes for up to date. Without a watch,
    /// nothing is known to be opened.
    fn untouched_files(&self, targets: &MakeTargets) -> Vec<String> {
        let root = self.gate.root();
        let mut names = Vec::from_iter(targets.names().cloned());
        let mut folders = BTreeSet::from_iter(targets.folders().map(str::to_owned));
        if !targets.is_empty() {
            let untracked = self
                .survey
                .files()
                .iter()
                .filter(|name| self.is_foreign(name));
            names.extend(untracked.filter(|name| targets.has(root, name)).cloned());
        }

        for name in self
            .gate
            .named_paths()
            .into_iter()
            .filter(|name| !is_outside(name))
        {
            if self.gate.is_output(&name) {
                names.push(name.clone());
                folders.insert(name);
            } else if !self.span.saw_reads && self.is_build_folder(&name) {
                folders.insert(name);
            }
        }
        if !self.span.saw_reads {
            let written = BTreeSet::from_iter(
                self.span
                    .accesses
                    .keys()
                    .flat_map(|name| self.untracked_folders(name)),
            );
            folders.extend(
                written
                    .into_iter()
                    .filter(|folder| self.is_build_folder(folder))
                    .map(str::to_owned),
            );
        }

        folders.retain(|folder| {
            !self.survey.has_tracked_files(folder) && !self.ledger.has_folder(folder)
        });
        for name in folders
            .iter()
            .flat_map(|folder| names::first_files(root, folder))
        {
            if names::is_build_marker(&name)
                || targets.has(root, &name)
                || names::is_built(root, &name)
            {
                names.push(name);
            }
        }
        names
    }

    /// Neither git, a gate nor the config accounts for it.
    fn is_foreign(&self, name: &str) -> bool {
        !self.survey.tracked().contains(name)
            && !self.ledger.is_made(name)
            && !self.survey.is_in_cache(name)
            && !self.gate.records.is_in_keep(name)
            && !self.ledger.is_kept(name)
            && !self.is_declared_input(name)
    }

    /// Whether a path in `sources` starts in an ignored folder that holds it.
    fn is_declared_input(&self, name: &str) -> bool {
        let root = self.gate.root();
        let Some(sources) = self
            .gate
            .sources
            .as_ref()
            .filter(|sources| sources.has(name))
        else {
            return false;
        };

        let mut starts = sources.starts().filter(|start| !root.starts_with(start));
        let is_around = |start: &Path| {
            let own = names::name_of(start, root);
            is_within(name, &own) && self.survey.is_ignored(&own, start.is_dir())
        };
        starts.any(is_around) && !self.gate.is_output(name)
    }

    /// Whether a foreign file comes from a build. Anything else is an input, as `local.h`, an SDK or
    /// a downloaded program is.
    fn is_product(&self, name: &str, targets: &MakeTargets) -> bool {
        let root = self.gate.root();
        let folders = self.untracked_folders(name);
        let lies_beside =
            |names: &[&str]| folders.iter().any(|folder| self.holds_any(folder, names));
        if lies_beside(&INSTALLED) {
            return false;
        }

        let access = self.span.accesses.get(name);
        let is_updated = access.is_some_and(|access| access.written && access.read_first);
        let is_ignored = self.survey.is_ignored(name, false);
        folders.iter().any(|folder| self.is_build_folder(folder))
            || name.contains("CMakeFiles/")
            || names::is_build_marker(name)
            || self.gate.is_output(name)
            || targets.has(root, name)
            || (names::is_object(name) && names::is_built(root, name) && !lies_beside(&["include"]))
            || (is_updated && (names::is_built(root, name) || (is_ignored && !folders.is_empty())))
            || (is_ignored && self.ledger.has_lost_a_record)
            || (is_ignored
                && !folders.is_empty()
                && self.builds_in(parent(name))
                && names::is_built(root, name))
    }

    fn builds_in(&self, folder: &str) -> bool {
        let made = self
            .work
            .files
            .range(format!("{folder}/")..)
            .map(|(name, _)| name);
        let mut inside = made.take_while(|name| is_within(name, folder));
        inside.any(|name| parent(name) == folder && names::is_built(self.gate.root(), name))
    }

    /// The folders around a name that hold no tracked file, outermost first.
    fn untracked_folders<'n>(&self, name: &'n str) -> Vec<&'n str> {
        let folders = prefixes(parent(name)).filter(|folder| !folder.ends_with(".."));
        folders
            .skip_while(|folder| self.survey.has_tracked_files(folder))
            .collect()
    }

    /// Whether a build system has configured the folder, and keeps no sources there.
    fn is_build_folder(&self, folder: &str) -> bool {
        self.holds_any(folder, &BUILD_MARKERS)
            && !self.holds_any(folder, &["CMakeLists.txt", "configure"])
    }

    fn holds_any(&self, folder: &str, names: &[&str]) -> bool {
        names
            .iter()
            .any(|name| self.gate.root().join(folder).join(name).exists())
    }

    /// The folder in which a gate builds, if a foreign file lies in one.
    pub fn gates_folder_around(&self, name: &str) -> Option<String> {
        let is_around = |record: &&super::stored::Record| {
            prefixes(parent(name)).any(|above| record.folders.contains(above))
        };
        let mut tops = self
            .ledger
            .records
            .iter()
            .filter(is_around)
            .flat_map(|record| record.tops());
        tops.find(|top| is_within(name, top)).map(str::to_owned)
    }

    /// What the user would remove to be rid of a foreign product.
    pub fn place_of(&self, name: &str) -> String {
        let mut folders = self
            .untracked_folders(name)
            .into_iter()
            .filter(|folder| !self.ledger.has_folder(folder));
        let folder = folders
            .find(|folder| self.survey.is_ignored(folder, true) || self.is_build_folder(folder));
        folder.unwrap_or(name).to_owned()
    }
}
