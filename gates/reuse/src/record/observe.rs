//! Comparing a record with what is on disk. Nothing here writes.

use std::collections::{BTreeSet, HashSet};
use std::io;

use gates_host::activity::parent;
use gates_host::parallel;
use gates_host::stamp::Stamp;
use gates_host::survey::Survey;

use super::decide::{Edit, Observation};
use super::gate::GateContext;
use super::ledger::Ledger;
use super::names::{self, file_name};
use super::stored::{Record, stamp_id};
use crate::contents::is_outside;
use crate::listing::ABSENT;
use crate::mentions::{NameSearch, mentions, text_of};

pub(super) fn observe(
    gate: &GateContext,
    survey: &Survey,
    ledger: &Ledger,
    id: usize,
    visible: &BTreeSet<String>,
) -> io::Result<Observation> {
    let record = &ledger.records[id];
    let mut seen = Observation::default();
    observe_made(gate, survey, ledger, id, &mut seen);

    seen.digests = gate
        .contents
        .digests_of(record.reads.keys(), &gate.owner.cancel)?;
    for (name, read) in &record.reads {
        let digest = &seen.digests[name];
        if *digest == read.digest {
            continue;
        }

        let stamp =
            gates_host::files::canonical(&gate.root().join(name)).and_then(|real| Stamp::of(&real));
        let is_old = stamp
            .as_ref()
            .is_ok_and(|stamp| stamp.mtime <= record.ended);
        seen.edits.push(Edit {
            name: name.clone(),
            is_gone: digest == ABSENT,
            // Only the project's own files may be given a new time.
            can_be_noticed: !is_old || !(is_outside(name) || ledger.is_made(name)),
            stamp: stamp.ok(),
        });
    }

    let lost = record
        .tested_for
        .iter()
        .filter(|name| !gate.root().join(name).exists());
    seen.lost_names.extend(lost.cloned());
    if !record.made.is_empty() {
        observe_names(gate, survey, record, visible, &mut seen);
    }
    Ok(seen)
}

fn observe_made(
    gate: &GateContext,
    survey: &Survey,
    ledger: &Ledger,
    id: usize,
    seen: &mut Observation,
) {
    let record = &ledger.records[id];
    let mut own = Vec::from_iter(&record.made);
    own.retain(|(name, made)| {
        let is_anothers_note = made.changed && names::is_build_note(name);
        !is_anothers_note && !survey.tracked().contains(*name)
    });
    let stamps = parallel(&own, |(name, _)| Stamp::of(&gate.root().join(name)).ok());

    for ((name, made), stamp) in own.into_iter().zip(stamps) {
        let Some(stamp) = stamp else {
            seen.missing.push(name.clone());
            continue;
        };
        if stamp_id(&stamp) == made.stamp {
            continue;
        }
        if made.changed {
            seen.missing.push(name.clone());
            continue;
        }

        match ledger.left_by(name, &stamp).next() {
            None => seen.altered.push(name.clone()),
            Some(other) if ledger.records[other].gate == record.gate => {
                seen.missing.push(name.clone())
            }
            Some(_) if names::is_build_note(name) => {}
            Some(_) => seen.replaced.push(name.clone()),
        }
    }
}

/// A file that has come or gone counts if a listing, an `#include` or a test for it could find it.
fn observe_names(
    gate: &GateContext,
    survey: &Survey,
    record: &Record,
    visible: &BTreeSet<String>,
    seen: &mut Observation,
) {
    let mut different = Vec::from_iter(record.names.symmetric_difference(visible));
    different.retain(|name| !record.reads.contains_key(*name) && !record.made.contains_key(*name));
    if different.is_empty() {
        return;
    }

    let mut folders = HashSet::<&str>::from_iter(record.listed.iter().map(String::as_str));
    if record.made.keys().any(|name| names::is_build_marker(name)) {
        // A configure keeps the answers to its tests for files.
        folders.extend(record.reads.keys().map(|name| parent(name)));
    }
    let compiled = record.reads.iter().filter(|(_, read)| read.compiled);
    let input_names = HashSet::<&str>::from_iter(compiled.map(|(name, _)| file_name(name)));

    let file_names = BTreeSet::from_iter(different.iter().map(|name| file_name(name)));
    let mut mentioned = BTreeSet::from_iter(
        mentions_in_reads(gate, record, &file_names)
            .into_iter()
            .map(|(_, name)| name),
    );
    let commands = gate.commands_text();
    mentioned.extend(file_names.iter().filter(|name| mentions(&commands, name)));

    for name in different {
        let is_listed = folders.contains(parent(name))
            && !names::is_hidden(name)
            && !survey.is_ignored(name, false);
        if is_listed || input_names.contains(file_name(name)) || mentioned.contains(file_name(name))
        {
            let list = if visible.contains(name) {
                &mut seen.new_names
            } else {
                &mut seen.lost_names
            };
            list.push(name.clone());
        }
    }
}

/// Each file that the gate read in the project, with each of these names that it mentions.
pub(super) fn mentions_in_reads<'r, 'n>(
    gate: &GateContext,
    record: &'r Record,
    file_names: &BTreeSet<&'n str>,
) -> Vec<(&'r str, &'n str)> {
    if file_names.is_empty() {
        return Vec::new();
    }

    let mut read = Vec::from_iter(record.reads.keys());
    read.retain(|name| !is_outside(name) && !name.ends_with("ignore"));
    let search = NameSearch::new(file_names);
    let found = parallel(&read, |&file| {
        let mentioned = search.mentioned_in(&text_of(&gate.root().join(file)));
        Vec::from_iter(mentioned.into_iter().map(|name| (file.as_str(), name)))
    });
    found.concat()
}

/// The files that the gate could find in a fresh clone: the project's, and those of the gates that
/// it needs.
pub(super) fn visible_files(
    gate: &GateContext,
    survey: &Survey,
    ledger: &Ledger,
) -> BTreeSet<String> {
    let mut visible = Vec::from_iter(survey.files().iter().filter(|name| !ledger.is_made(name)));
    // What the config says is in the recipe.
    visible.retain(|name| *name != gates_config::FILE);
    visible.extend(foreign_trees(survey, ledger));
    for id in needed_records(gate, ledger) {
        let made = ledger.records[id].made.keys();
        visible.extend(made.filter(|name| !names::is_object(name) && !names::is_build_note(name)));
    }
    visible.into_iter().cloned().collect()
}

/// The ignored folders in which no gate has made anything.
pub(super) fn foreign_trees<'s>(survey: &'s Survey, ledger: &Ledger) -> Vec<&'s String> {
    let is_used = |tree: &str| {
        let inside = format!("{tree}/")..format!("{tree}0");
        ledger.records.iter().any(|record| {
            record.folders.contains(tree) || record.made.range(inside.clone()).next().is_some()
        })
    };
    survey
        .ignored_trees()
        .filter(|tree| !is_used(tree) && !ledger.is_kept(tree))
        .collect()
}

/// Of a needed gate that has not run, each record may be the one whose files are used.
pub(super) fn needed_records(gate: &GateContext, ledger: &Ledger) -> Vec<usize> {
    let mut ids = Vec::new();
    for need in gate.needs() {
        let label = &*gate.records.plan.jobs[need].label;
        match ledger.current.get(label) {
            Some(&id) => ids.push(id),
            None => {
                ids.extend((0..ledger.records.len()).filter(|&id| ledger.records[id].is_of(label)))
            }
        }
    }
    ids
}
