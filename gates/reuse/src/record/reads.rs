//! What a run has read: what was opened, what its commands name, and what the build's own records
//! list.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use gates_host::activity::parent;
use gates_host::files;
use gates_host::stamp::Stamp;
use gates_host::survey::{Span, Survey};

use super::compiles::{self, Compiles};
use super::configure;
use super::gate::GateContext;
use super::ledger::Ledger;
use super::made::Work;
use super::names::{self, file_name, name_of};
use super::observe::foreign_trees;
use super::stored::{Read, Record};
use crate::contents::is_outside;
use crate::libraries::outside_libraries;
use crate::mentions::{mentions, paths_after, text_of};

/// A file that the gate has read, in this run or in an earlier one whose files it still has.
pub struct ReadFile {
    pub name: String,
    pub is_tracked: bool,
    pub is_ignored: bool,
    /// The other gates that have made it.
    pub makers: Vec<String>,
}

/// All that tells what one run has read.
pub(super) struct Search<'a> {
    pub gate: &'a GateContext<'a>,
    pub survey: &'a Survey,
    pub ledger: &'a Ledger,
    pub record: &'a Record,
    pub span: &'a Span,
    pub work: &'a Work,
}

impl Search<'_> {
    /// The digests are left empty. `visible` are the files that the gate could have found.
    pub fn find_reads(&self, visible: &BTreeSet<String>) -> BTreeMap<String, Read> {
        let mut used = self.used_files();
        used.extend(self.targets_of_links(&used));
        used.extend(self.outside_libraries(&used));

        // Of its own files only the inputs of compiles matter, and those that the user may have
        // saved.
        let mut reads = BTreeMap::new();
        for name in used {
            if !self.record.has_made_for_sure(&name) && !names::is_build_note(&name) {
                reads.insert(name, Read::default());
            }
        }
        for input in inputs_compiled_now(self.gate.root(), self.work) {
            reads.entry(input.to_string()).or_default().compiled = true;
        }

        if !self.span.saw_reads {
            for name in visible.iter().filter(|name| self.may_have_read(name)) {
                let assumed = Read {
                    assumed: true,
                    ..Read::default()
                };
                reads.entry(name.clone()).or_insert(assumed);
            }
        }

        reads.retain(|name, read| self.gate.counts(name) && (read.compiled || !self.is_kept(name)));
        reads
    }

    /// What the commands name, what was opened, and what cargo and a configure list as inputs.
    fn used_files(&self) -> BTreeSet<String> {
        let root = self.gate.root();
        let mut used = self.gate.named_paths();
        used.retain(|name| self.is_unwritten_file(name));

        for (name, access) in &self.span.accesses {
            let is_read = !access.is_folder && (access.read || access.was_used());
            if is_read && !self.survey.is_in_cache(name) {
                used.insert(names::source_of_bytecode(name).unwrap_or(name.clone()));
            }
        }
        for cache in &self.work.kept {
            used.extend(compiles::inputs_of_cargo(root, cache));
        }
        for name in self.work.files.keys() {
            for path in configure::inputs_in(root, name) {
                used.insert(name_of(&path, root));
            }
        }
        used
    }

    /// No watch sees outside the root, so there the file's time tells.
    fn is_unwritten_file(&self, name: &str) -> bool {
        let Ok(stamp) = Stamp::of_target(&self.gate.root().join(name)) else {
            return false;
        };

        if is_outside(name) {
            stamp.is_file() && stamp.ctime <= self.record.started
        } else {
            stamp.is_file() && !was_written(self.span, name)
        }
    }

    /// What a link leads to outside the repository is read too.
    fn targets_of_links(&self, used: &BTreeSet<String>) -> Vec<String> {
        let root = self.gate.root();
        let mut inside = Vec::from_iter(used);
        inside.retain(|name| !is_outside(name) && !self.ledger.is_made(name));
        let mut linked_folders = BTreeSet::from_iter(inside.iter().map(|name| parent(name)));
        linked_folders.retain(|folder| root.join(folder).is_symlink());

        let mut targets = Vec::new();
        for name in inside {
            let path = root.join(name);
            let is_linked = linked_folders.contains(parent(name)) || path.is_symlink();
            if is_linked && let Ok(target) = files::canonical(&path) {
                targets.push(name_of(&target, root));
            }
        }
        targets.retain(|name| is_outside(name));
        targets
    }

    fn outside_libraries(&self, used: &BTreeSet<String>) -> Vec<String> {
        let mut files = Vec::from_iter(self.work.files.keys().chain(used).map(String::as_str));
        files.retain(|name| {
            !is_outside(name)
                && !names::is_code(name)
                && !names::is_object(name)
                && !names::is_depfile(name)
        });

        let commands = &self.gate.fingerprint.commands;
        Vec::from_iter(outside_libraries(self.gate.root(), commands, &files))
    }

    /// Whether a file is taken to be read, when reads could not be seen.
    fn may_have_read(&self, name: &str) -> bool {
        let is_an_editors = names::is_hidden(name)
            && self.survey.is_ignored(name, false)
            && !self.survey.tracked().contains(name);
        !is_an_editors
            && !self.gate.root().join(name).is_dir()
            && !is_left_out(self.gate, name)
            && !self.record.made.contains_key(name)
    }

    fn is_kept(&self, name: &str) -> bool {
        !self.survey.tracked().contains(name)
            && (self.gate.records.is_in_keep(name) || self.ledger.is_kept(name))
    }
}

pub(super) fn was_written(span: &Span, name: &str) -> bool {
    span.accesses.get(name).is_some_and(|access| access.written)
}

pub(super) fn was_opened(span: &Span, name: &str) -> bool {
    span.accesses.get(name).is_some_and(|access| access.opened)
}

/// A bit for each step that opened the file.
pub(super) fn opened_in(span: &Span, name: &str) -> u64 {
    span.accesses.get(name).map_or(0, |access| access.opened_in)
}

/// Whether the gate's `sources` exclude the file.
pub(super) fn is_left_out(gate: &GateContext, name: &str) -> bool {
    gate.sources
        .as_ref()
        .is_some_and(|set| set.leaves_out(name))
}

/// The inputs of the objects that this run has made.
pub(super) fn inputs_compiled_now(root: &Path, work: &Work) -> BTreeSet<Arc<str>> {
    let mut compiles = Compiles::new(root);
    compiles.add_all(work.files.keys());

    let mut compiled = BTreeSet::new();
    for (target, inputs) in compiles.targets {
        if work.files.contains_key(&target) {
            compiled.extend(inputs);
        }
    }
    compiled
}

/// The ignored paths that the gate's commands and scripts name, and that no gate has made.
pub(super) fn tested_for(
    gate: &GateContext,
    survey: &Survey,
    ledger: &Ledger,
    record: &Record,
) -> BTreeSet<String> {
    let mut entries = foreign_trees(survey, ledger);
    for name in survey.files() {
        if !survey.tracked().contains(name)
            && !ledger.is_made(name)
            && survey.is_ignored(name, false)
        {
            entries.push(name);
        }
    }
    if entries.is_empty() || gate.gate().only_checks() {
        return BTreeSet::new();
    }

    let read = record
        .reads
        .iter()
        .filter(|(name, read)| !read.assumed && !ledger.is_made(name));
    let text = gate.descriptions(read.map(|(name, _)| name));

    let mut paths = BTreeSet::new();
    for entry in entries {
        for rest in paths_after(&text, file_name(entry)) {
            paths.extend([entry.clone(), format!("{entry}{rest}")]);
        }
    }
    paths.retain(|path| gate.root().join(path).exists());
    paths
}

/// Something that was compiled with no record of its inputs. An edit to any source may concern it.
pub(super) fn first_unrecorded(gate: &GateContext, record: &Record) -> Option<String> {
    let mut unlisted_sources = record.reads.iter().filter(|(name, read)| {
        !read.compiled
            && names::is_unit(name)
            && !is_outside(name)
            && !record.made.contains_key(*name)
    });

    if !record.reads.values().any(|read| read.compiled) {
        let (name, _) = unlisted_sources.next()?;
        return builds_without_records(gate.root(), record).then(|| name.clone());
    }
    if record.has_failed {
        return record.unrecorded.clone();
    }

    let mut project_inputs = BTreeSet::new();
    for (name, read) in &record.reads {
        if read.compiled && !is_outside(name) {
            project_inputs.insert(file_name(name));
        }
    }

    // A source that includes nothing of the project's, such as a configure's trial, depends only on
    // itself.
    for (name, read) in unlisted_sources {
        if !read.assumed && includes_any(&gate.root().join(name), &project_inputs) {
            return Some(name.clone());
        }
    }
    None
}

fn builds_without_records(root: &Path, record: &Record) -> bool {
    !record.lists_compile_inputs() && record.made.keys().any(|name| names::is_built(root, name))
}

fn includes_any(source: &Path, file_names: &BTreeSet<&str>) -> bool {
    for line in text_of(source).split(|&byte| byte == b'\n') {
        if mentions(line, "include") && file_names.iter().any(|name| mentions(line, name)) {
            return true;
        }
    }
    false
}
