//! The objects that a Clean carries over, and what the new record must know about them.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use gates_host::activity::{parent, prefixes};
use gates_host::stamp::{Kind, Stamp};

use super::compiles::Compiles;
use super::decide::{Edit, Observation};
use super::gate::GateContext;
use super::names::{self, file_name};
use super::observe::mentions_in_reads;
use super::stored::{PENDING, Read, Record, stamp_id};
use crate::contents::is_outside;

/// What compilers write beside an object.
const SIDE_FILES: [&str; 7] = ["d", "dwo", "gcno", "su", "json", "cod", "pdb"];

/// Meson writes these only into an empty folder, so they would not come back.
const FOLDER_MARKERS: [&str; 3] = [".gitignore", ".hgignore", "CACHEDIR.TAG"];

pub(super) struct CarriedObject {
    pub name: String,
    pub inputs: Vec<String>,
}

/// The objects in Ninja's log that a Clean can leave. Ninja checks their command lines itself.
pub(super) fn objects_to_carry(
    gate: &GateContext,
    record: &Record,
    seen: &Observation,
) -> Vec<CarriedObject> {
    let has_new_program = seen.edits.iter().any(|edit| is_program(record, edit));
    if has_new_program || record.compilers != gate.fingerprint.compilers() {
        return Vec::new();
    }

    let compiles = Compiles::of_ninja(gate.root(), record);
    if compiles.targets.is_empty() {
        return Vec::new();
    }

    let unsound = unsound_inputs(gate, record, seen);
    // A new file could shadow a header of the same name.
    let new_names = HashSet::<&str>::from_iter(seen.new_names.iter().map(|name| file_name(name)));

    let mut carried = Vec::new();
    for (name, mut inputs) in compiles.targets {
        inputs.retain(|input| gate.counts(input));
        let inputs = Vec::from_iter(inputs.iter().map(ToString::to_string));
        let is_sound = inputs.iter().all(|input| {
            record.reads.contains_key(input)
                && !unsound.contains(input.as_str())
                && !new_names.contains(file_name(input))
        });

        if is_sound && is_unchanged(gate.root(), record, &name) {
            carried.push(CarriedObject { name, inputs });
        }
    }
    carried
}

/// Whether the edited file is a program outside the project, which may take part in compiles.
fn is_program(record: &Record, edit: &Edit) -> bool {
    let name = &edit.name;
    let is_executable = edit
        .stamp
        .is_some_and(|stamp| stamp.kind == Kind::Executable);
    is_outside(name)
        && !record.reads[name].compiled
        && !names::is_library(name)
        && (is_executable || name.ends_with(".exe"))
}

/// The files that have changed, and those that mention a change which Ninja cannot see.
fn unsound_inputs<'a>(
    gate: &GateContext,
    record: &'a Record,
    seen: &'a Observation,
) -> HashSet<&'a str> {
    let mut unsound = HashSet::new();
    // No log lists a file that is asked for with `__has_include` or pulled in with `.incbin`.
    let mut unlisted = BTreeSet::new();

    for edit in &seen.edits {
        // A generated file that is gone is checked once it has been made again.
        let read = &record.reads[&edit.name];
        if edit.is_gone && read.time.is_some() {
            continue;
        }

        unsound.insert(edit.name.as_str());
        if !read.compiled {
            unlisted.insert(file_name(&edit.name));
        }
    }
    unlisted.extend(seen.new_names.iter().map(|name| file_name(name)));

    // Where the log has an input of the same name, that is what the sources mean.
    let mut lost = BTreeSet::from_iter(seen.lost_names.iter().map(|name| file_name(name)));
    for (name, _) in record.reads.iter().filter(|(_, read)| read.compiled) {
        lost.remove(file_name(name));
    }
    unlisted.append(&mut lost);

    for (file, _) in mentions_in_reads(gate, record, &unlisted) {
        unsound.insert(file);
    }
    unsound
}

fn is_unchanged(root: &Path, record: &Record, name: &str) -> bool {
    let Some(made) = record.made.get(name) else {
        return false;
    };
    Stamp::of(&root.join(name)).is_ok_and(|stamp| stamp_id(&stamp) == made.stamp)
}

/// The objects, what their compilers wrote beside them, and the logs that list them.
pub(super) fn with_side_files(
    record: &Record,
    objects: impl IntoIterator<Item = String>,
) -> HashSet<String> {
    let objects = HashSet::<String>::from_iter(objects);

    // The side file of `a.c.o` is named `a.c.o.d` or `a.c.d`.
    let mut stems = HashSet::new();
    let mut folders = HashSet::new();
    for object in &objects {
        stems.insert(object.as_str());
        stems.extend(object.rsplit_once('.').map(|(stem, _)| stem));
        folders.insert("");
        folders.extend(prefixes(parent(object)));
    }

    let mut files = objects.clone();
    for name in record.made.keys() {
        let (stem, ending) = name.rsplit_once('.').unwrap_or_default();
        let is_beside = SIDE_FILES.contains(&ending) && stems.contains(stem);
        if is_beside || (is_shared_by_objects(name) && folders.contains(parent(name))) {
            files.insert(name.clone());
        }
    }
    files
}

fn is_shared_by_objects(name: &str) -> bool {
    // MSVC's objects share one PDB in their target's folder.
    let is_targets_pdb = name.ends_with(".pdb") && parent(name).ends_with(".dir");
    is_targets_pdb || names::is_ninja_log(name) || FOLDER_MARKERS.contains(&file_name(name))
}

/// Lists in `next` the files that stay: `carried`, and those of other gates that it only changed.
pub(super) fn copy_made(
    record: &Record,
    seen: &Observation,
    carried: &HashSet<String>,
    next: &mut Record,
) {
    for (name, made) in &record.made {
        if carried.contains(name) || (made.changed && !seen.missing.contains(name)) {
            next.made.insert(name.clone(), *made);
        }
    }
}

/// Lists in `next` the reads that the objects and the gate's caches rest on. Without either, what
/// the gate reads is learnt anew.
pub(super) fn copy_reads(
    record: &Record,
    seen: &Observation,
    objects: &[CarriedObject],
    next: &mut Record,
) {
    let inputs = HashSet::<&String>::from_iter(objects.iter().flat_map(|object| &object.inputs));
    if inputs.is_empty() && record.kept.is_empty() {
        return;
    }

    if record.steps == next.steps {
        next.last_compile_step = record.last_compile_step;
    }
    for (name, read) in &record.reads {
        // A file that is no source may go into an object unlisted, as a response file does.
        let is_unlisted =
            !read.compiled && !read.assumed && (!names::is_code(name) || inputs.is_empty());
        if !inputs.contains(name) && !is_unlisted {
            continue;
        }

        let mut read = Read {
            steps: 0,
            ..read.clone()
        };
        if !read.compiled && seen.digests.get(name) != Some(&read.digest) {
            read.digest = PENDING.to_owned();
        }
        next.reads.insert(name.clone(), read);
    }
}
