//! After a run that built on earlier files: whether the build tool has followed every change.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use gates_host::files;
use gates_host::stamp::Stamp;
use gates_host::survey::Span;

use super::compiles::Compiles;
use super::gate::GateContext;
use super::made::Work;
use super::names::{self, file_name};
use super::ninja;
use super::reads::{inputs_compiled_now, opened_in, was_opened};
use super::stored::Record;
use crate::contents::is_outside;
use crate::mentions::text_of;

/// Of the `changed` files, those that the run has not followed: an object that lists one is older
/// than the change, or the file was not read again.
pub(super) fn unfollowed(
    gate: &GateContext,
    record: &Record,
    span: &Span,
    work: &Work,
    changed: &BTreeSet<String>,
) -> BTreeSet<String> {
    let root = gate.root();
    let mut unfollowed = BTreeSet::new();
    if changed.is_empty() {
        return unfollowed;
    }

    let compiles = compiles_around(root, record, changed);
    for (target, inputs) in &compiles.targets {
        if !record.made.contains_key(target) || work.files.contains_key(target) {
            continue;
        }

        for input in inputs {
            if changed.contains(&**input) && changed_at(root, input) >= changed_at(root, target) {
                unfollowed.insert(input.to_string());
            }
        }
    }

    for name in changed {
        if !was_opened(span, name) && span.saw_reads && would_be_seen_opened(root, record, name) {
            unfollowed.insert(name.clone());
        }
    }
    unfollowed
}

/// A file that is gone counts as the newest.
fn changed_at(root: &Path, name: &str) -> i64 {
    Stamp::of(&root.join(name)).map_or(i64::MAX, |stamp| stamp.ctime)
}

/// Whether a build that follows a change to the file must open it, and the watch would report that.
fn would_be_seen_opened(root: &Path, record: &Record, name: &str) -> bool {
    let is_assumed = record.reads.get(name).is_some_and(|read| read.assumed);
    if is_assumed || is_outside(name) || record.made.contains_key(name) {
        return false;
    }

    // The watch reports a file behind a link by its real name.
    let path = root.join(name);
    path.exists() && !files::canonical(&path).is_ok_and(|real| real != path)
}

/// The gate's compiles, or at least those that list one of the files.
fn compiles_around<'r>(root: &'r Path, record: &Record, files: &BTreeSet<String>) -> Compiles<'r> {
    // Parsing every depfile would take longer than compiling a small file, so search them first.
    // They escape some characters, so the search is for the part of a name after the last of those.
    let mut words = BTreeSet::new();
    for name in files {
        words.extend(file_name(name).rsplit([' ', '#', '$']).next());
    }

    let logs = record.made.keys().filter(|name| names::is_ninja_log(name));
    let depfiles = record.made.keys().filter(|name| names::is_depfile(name));

    let mut compiles = Compiles::new(root);
    compiles.add_all(logs);
    compiles.add_all(depfiles.filter(|name| contains_any(&root.join(name), &words)));
    compiles
}

fn contains_any(file: &Path, words: &BTreeSet<&str>) -> bool {
    let text = text_of(file);
    words
        .iter()
        .any(|word| memchr::memmem::find(&text, word.as_bytes()).is_some())
}

/// Whether a step that read the file in the last run from clean has not done so now. It has kept
/// what it found then, as a configure does.
pub(super) fn was_skipped_by_a_step(
    record: &Record,
    span: &Span,
    name: &str,
    has_passed: bool,
) -> bool {
    let Some(read) = record.reads.get(name) else {
        return false;
    };
    let opened_in = opened_in(span, name);
    if !span.saw_reads || !read.compiled || record.made.contains_key(name) || opened_in == 0 {
        return false;
    }

    // Bit 63 stands for all later steps, so it says nothing about one of them.
    let ended_steps = span.last_step() + usize::from(has_passed);
    let skipped_in = read.steps & !opened_in;
    (0..ended_steps.min(63)).any(|step| skipped_in & (1 << step) != 0)
}

/// Whether a step has written some of the inputs that it generates for compiles, and not others.
pub(super) fn has_regenerated_in_part(record: &Record, work: &Work) -> bool {
    let mut rewritten = BTreeSet::new();
    let mut left = BTreeSet::new();
    for (name, read) in &record.reads {
        if read.time.is_none() || !record.made.contains_key(name) {
            continue;
        }

        // The first step to open a generated file is the one that wrote it.
        let step = read.steps.trailing_zeros();
        if work.files.contains_key(name) {
            rewritten.insert(step);
        } else {
            left.insert(step);
        }
    }
    !rewritten.is_disjoint(&left)
}

/// The programs and shared libraries that must be linked again for these edits. A makefile that was
/// written by hand often names a static library only as `-lname`.
pub(super) fn links_to_redo(
    root: &Path,
    record: &Record,
    edited: &BTreeSet<String>,
) -> Vec<String> {
    let is_generated = record.made.keys().any(|name| names::is_build_marker(name));
    if is_generated || edited.is_empty() || !record.made.keys().any(|name| name.ends_with(".a")) {
        return Vec::new();
    }

    let mut objects = compiles_around(root, record, edited).targets;
    objects.retain(|target, inputs| {
        names::is_object(target) && inputs.iter().any(|input| edited.contains(&**input))
    });
    if objects.is_empty() {
        return Vec::new();
    }

    let links = record.own_files().filter(|name| is_linked(root, name));
    links.cloned().collect()
}

fn is_linked(root: &Path, name: &str) -> bool {
    !names::is_object(name) && !name.ends_with(".a") && names::is_built(root, name)
}

/// Whether a run that failed did not get past its compiles. What it has not followed then says
/// nothing about the build.
pub(super) fn has_failed_early(
    gate: &GateContext,
    record: &Record,
    span: &Span,
    work: &Work,
) -> bool {
    let step = span.last_step();
    let Some(last_compile_step) = record.last_compile_step else {
        return true;
    };
    if step > last_compile_step {
        return false;
    }
    if step < last_compile_step || !span.saw_reads {
        return true;
    }

    // A source that the step opened, and that gave no object, has failed to compile.
    let compiled = inputs_compiled_now(gate.root(), work);
    span.accesses.iter().any(|(name, access)| {
        access.opened
            && access.step == step
            && names::is_unit(name)
            && !compiled.contains(name.as_str())
    })
}

/// Of the objects that were carried over, those that the build no longer has a rule for.
pub(super) fn dead_objects(
    gate: &GateContext,
    record: &Record,
    mut carried: Vec<String>,
) -> Vec<String> {
    if carried.is_empty() {
        return Vec::new();
    }

    let mut wanted = HashSet::new();
    for manifest in record.made.keys().filter(|name| name.ends_with(".ninja")) {
        wanted.extend(ninja::sources(gate.root(), manifest).into_keys());
    }
    // Another gate may have configured the folder, or a tracked manifest may describe it.
    if wanted.is_empty() {
        return Vec::new();
    }

    carried.retain(|object| !wanted.contains(object));
    carried
}
