//! Listing what a Clean takes away.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use gates_host::activity::parent;
use gates_host::file_set::FileSet;
use gates_host::files;
use gates_host::stamp::Stamp;
use gates_host::survey::Survey;

use super::apply::{Cleaning, Fate};
use super::carry::with_side_files;
use super::compiles::Compiles;
use super::decide::Observation;
use super::gate::GateContext;
use super::ledger::Ledger;
use super::names::{self, is_within};
use super::records::Records;
use super::stored::Record;
use crate::declared::output_set;

impl Cleaning {
    /// The files, as a record names them.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|(path, _)| files::slashed(path))
    }
}

/// Gathers a [`Cleaning`].
pub(super) struct Cleaner<'a> {
    records: &'a Records<'a>,
    survey: &'a Survey,
    ledger: &'a Ledger,
    is_in_snapshot: bool,
    pub spares_caches: bool,
    pub cleaning: Cleaning,
}

impl<'a> Cleaner<'a> {
    pub fn new(
        records: &'a Records<'a>,
        survey: &'a Survey,
        ledger: &'a Ledger,
        is_in_snapshot: bool,
    ) -> Cleaner<'a> {
        Cleaner {
            records,
            survey,
            ledger,
            is_in_snapshot,
            spares_caches: true,
            cleaning: Cleaning::default(),
        }
    }

    fn is_spared(&self, name: &str) -> bool {
        self.survey.tracked().contains(name) || (self.spares_caches && self.is_cached(name))
    }

    fn is_cached(&self, name: &str) -> bool {
        self.survey.is_in_cache(name) || self.records.is_in_keep(name) || self.ledger.is_kept(name)
    }

    /// Takes one file of a record, unless another gate makes it too. `is_declared` says that it is
    /// an output or an artifact.
    pub fn take(&mut self, id: usize, name: &str, is_declared: bool) {
        let gate = &self.ledger.records[id].gate;
        for (other, made) in self.ledger.makers(name) {
            if !made.changed && self.ledger.records[other].gate != *gate {
                return;
            }
        }
        self.take_even_if_shared(id, name, is_declared);
    }

    pub fn take_even_if_shared(&mut self, id: usize, name: &str, is_declared: bool) {
        if let Some(fate) = self.fate_of_made(&self.ledger.records[id], name, is_declared) {
            self.cleaning.files.push((name.into(), fate));
        }
    }

    /// `None` if the file stays, or is gone already.
    fn fate_of_made(&self, record: &Record, name: &str, is_declared: bool) -> Option<Fate> {
        let root = self.records.root();
        let stamp = Stamp::of(&root.join(name)).ok()?;
        if self.is_spared(name) {
            return None;
        }

        let is_as_left = self.ledger.has_left(name, &stamp);
        let is_made_twice = record.made.get(name).is_some_and(|made| made.twice);
        let is_plainly_own = self.is_in_snapshot
            || (is_as_left && is_made_twice && self.may_be_of_a_build(name))
            || (names::is_object(name) && !names::is_text(root, name) && !record.is_doubtful(name));

        if is_plainly_own {
            Some(Fate::Delete)
        } else if is_as_left && (is_declared || names::is_package(name)) {
            Some(Fate::ReplaceVersion)
        } else if is_as_left {
            Some(Fate::Replace)
        } else if is_declared || self.may_be_of_a_build(name) {
            Some(Fate::Trash)
        } else {
            // The user has taken it over, and could commit it.
            None
        }
    }

    fn may_be_of_a_build(&self, name: &str) -> bool {
        self.survey.is_ignored(name, false) || names::is_built(self.records.root(), name)
    }

    fn may_sweep(&self, name: &str) -> bool {
        self.is_in_snapshot
            || self.may_be_of_a_build(name)
            || names::git_folder_around(name).is_some()
    }

    /// Goes through a folder, and takes the files that no gate made if `fate_of` gives them a fate.
    /// Returns the files that gates have made.
    pub fn sweep(
        &mut self,
        top: &str,
        fate_of: impl Fn(&str) -> Option<Fate>,
    ) -> io::Result<Vec<String>> {
        let root = self.records.root();
        let mut made = Vec::new();
        let mut folders = vec![PathBuf::from(top)];

        while let Some(folder) = folders.pop() {
            for entry in files::if_present(files::list(&root.join(&folder)))?.unwrap_or_default() {
                let path = folder.join(entry.file_name());
                let name = files::slashed(&path);
                let is_the_repository =
                    entry.file_name() == ".git" && self.survey.has_tracked_files(parent(&name));
                if self.is_spared(&name) || is_the_repository {
                    continue;
                }

                if entry.file_type()?.is_dir() {
                    if fate_of(&name).is_some() && !self.ledger.has_folder(&name) {
                        self.cleaning.folders.push(path.clone());
                    }
                    folders.push(path);
                } else if self.ledger.is_made(&name) {
                    made.push(name);
                } else if let Some(fate) = fate_of(&name)
                    && self.may_sweep(&name)
                {
                    self.cleaning.files.push((path, fate));
                }
            }
        }
        Ok(made)
    }

    /// Takes all that a record made but `spared`, and what later gates made from it in its folders.
    pub fn take_all(
        &mut self,
        gate: &GateContext,
        id: usize,
        seen: &Observation,
        spared: &HashSet<String>,
    ) -> io::Result<()> {
        let record = &self.ledger.records[id];
        for name in record.own_files() {
            if !spared.contains(name) {
                self.take(id, name, gate.declares(name));
            }
        }
        self.cleaning
            .folders
            .extend(record.folders.iter().map(Into::into));
        self.cleaning
            .on_trial
            .extend(record.doubtful.iter().map(Into::into));

        let is_disturbed = is_disturbed(record, seen);
        let mut made = Vec::new();
        for folder in folders_to_sweep(record) {
            if !spared.contains(folder) {
                made.extend(self.sweep(folder, |name| {
                    fate_of_stray(gate, record, name, is_disturbed)
                })?);
            }
        }

        for (other, names) in self.by_maker(made) {
            let later = &self.ledger.records[other];
            if other != id && gate.is_needed_by(later) && has_used(later, record) {
                self.take_of_later_gate(other, &names);
            }
        }
        Ok(())
    }

    /// Groups files by the first record that has made each, and not only changed it.
    fn by_maker(&self, names: Vec<String>) -> BTreeMap<usize, Vec<String>> {
        let mut groups: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for name in names {
            let maker = self.ledger.makers(&name).find(|(_, made)| !made.changed);
            if let Some((id, _)) = maker {
                groups.entry(id).or_default().push(name);
            }
        }
        groups
    }

    /// Its outputs stay, and so do its objects, which it checks when it is cleaned itself.
    fn take_of_later_gate(&mut self, id: usize, names: &[String]) {
        let record = &self.ledger.records[id];
        let outputs = self.outputs_of(record);
        let mut objects = Compiles::of_ninja(self.records.root(), record).targets;
        objects.retain(|name, _| record.made.contains_key(name));
        let objects = with_side_files(record, objects.into_keys());

        for name in names {
            if !objects.contains(name) && !outputs.as_ref().is_some_and(|set| set.has(name)) {
                self.take(id, name, false);
            }
        }
        for folder in &record.folders {
            if names.iter().any(|name| is_within(name, folder)) {
                self.cleaning.folders.push(folder.into());
            }
        }
    }

    fn outputs_of(&self, record: &Record) -> Option<FileSet> {
        let plan = self.records.plan;
        let job = plan.jobs.iter().find(|job| record.is_of(&job.label))?;
        output_set(&plan.scope.in_cell(job.cell.as_ref()), plan.gate(job)).ok()
    }
}

/// Whether the record's folders may hold a build's files that it does not list, as after a build by
/// hand. Nothing in them can be trusted then.
fn is_disturbed(record: &Record, seen: &Observation) -> bool {
    let mut made = record.made.keys();
    let is_a_build = made.any(|name| names::is_of_a_build(name) || names::is_depfile(name));
    record.must_sweep || (is_a_build && !seen.altered.is_empty())
}

fn folders_to_sweep(record: &Record) -> BTreeSet<&str> {
    let mut folders = record.tops();
    folders.retain(|top| record.folders.contains(*top));

    // `tops` goes by the listed files, so it lacks a folder in which none is listed.
    if record.must_sweep {
        for folder in &record.folders {
            let next = record.made.range(format!("{folder}/")..).next();
            if !next.is_some_and(|(name, _)| is_within(name, folder)) {
                folders.insert(folder);
            }
        }
    }
    folders
}

/// For a file in the record's folders that no gate has made. `None` leaves it to the user.
fn fate_of_stray(
    gate: &GateContext,
    record: &Record,
    name: &str,
    is_disturbed: bool,
) -> Option<Fate> {
    if gate.secrets.mask_text(name) != name {
        Some(Fate::Delete)
    } else if !is_disturbed && is_in_clone(gate.root(), record, name) {
        Some(Fate::Replace)
    } else if is_disturbed || names::is_object(name) {
        Some(Fate::Trash)
    } else {
        None
    }
}

/// No record lists what is in the `.git` of a repository that a gate has cloned.
fn is_in_clone(root: &Path, record: &Record, name: &str) -> bool {
    names::git_folder_around(name).is_some_and(|folder| {
        record.folders.contains(parent(folder))
            && names::born(&root.join(folder)).is_none_or(|born| born <= record.ended)
    })
}

fn has_used(later: &Record, earlier: &Record) -> bool {
    later
        .reads
        .keys()
        .chain(later.made.keys())
        .any(|name| earlier.made.contains_key(name))
}
