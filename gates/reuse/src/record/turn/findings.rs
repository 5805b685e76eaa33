//! What a finished turn tells its caller: whether the pass can be kept, and what it rests on.

use std::collections::BTreeSet;

use gates_host::activity::{parent, prefixes};
use gates_host::files;

use super::finish::EndedRun;
use crate::contents::is_outside;
use crate::mentions::mentions;
use crate::record::names::{file_name, is_within, name_of};
use crate::record::reads::ReadFile;
use crate::record::reason::Reason;

impl EndedRun<'_, '_> {
    pub(super) fn complete_findings(&mut self) {
        self.findings.tested_for = self.record().tested_for.clone();
        self.findings.lacks_depfiles = self.claim_depfile_hint();
        if !self.turn.gate.has_keys {
            return;
        }

        if let Some(tree) = self.mentioned_large_tree() {
            self.findings.caveat.get_or_insert(Reason::TooLarge(tree));
        }
        self.findings.reads = self.read_files();
        self.findings.listed_folders = self.record().listed.clone();
        self.findings.extras = self.extras();
    }

    /// Whether to give the hint about depfiles now. A marker file limits it to once in a checkout.
    fn claim_depfile_hint(&self) -> bool {
        if !matches!(self.turn.cleaned, Some(Reason::NoDepfile { .. })) {
            return false;
        }

        let marker = self.ledger.folder.join("said-depfiles");
        !marker.exists() && files::write_atomic(&marker, b"").is_ok()
    }

    /// A tree that was too large to watch, so that the gate may have read in it unseen.
    fn mentioned_large_tree(&self) -> Option<String> {
        if self.survey.too_large().is_empty() || !self.span.saw_reads {
            return None;
        }

        let descriptions = self.turn.gate.descriptions(self.record().reads.keys());
        for tree in self.survey.too_large() {
            let is_a_gates = self.ledger.has_folder(tree) || self.ledger.is_kept(tree);
            if !is_a_gates && mentions(&descriptions, file_name(tree)) {
                return Some(tree.clone());
            }
        }
        None
    }

    fn read_files(&self) -> Vec<ReadFile> {
        let record = self.record();
        let tracked = self.survey.tracked();

        let mut files = Vec::new();
        for (name, read) in &record.reads {
            if read.assumed || record.has_made_for_sure(name) || self.ledger.is_kept(name) {
                continue;
            }

            files.push(ReadFile {
                name: name.clone(),
                // For a file in a linked folder, git tracks the link.
                is_tracked: tracked.contains(name) || tracked.contains(parent(name)),
                is_ignored: is_outside(name) || self.survey.is_ignored(name, false),
                makers: self.certain_makers(name),
            });
        }
        files
    }

    /// The gates that have made the file beyond doubt. None, if it was changed by hand since.
    fn certain_makers(&self, name: &str) -> Vec<String> {
        if !self.ledger.is_made(name) || !self.ledger.is_as_left(self.root(), name) {
            return Vec::new();
        }

        let mut gates = Vec::new();
        for (id, _) in self.ledger.makers(name) {
            let record = &self.ledger.records[id];
            if !record.is_doubtful(name) {
                gates.push(record.gate.clone());
            }
        }
        gates
    }

    /// Each file counts by the highest folder that the gate has made and that holds no output.
    fn extras(&self) -> Vec<String> {
        let gate = &self.turn.gate;
        let record = self.record();

        let mut folders = BTreeSet::from_iter(record.folders.iter().map(String::as_str));
        for start in gate.outputs.iter().flat_map(|outputs| outputs.starts()) {
            let start = name_of(start, gate.root());
            folders.retain(|folder| !is_within(&start, folder));
        }

        let mut extras = BTreeSet::new();
        for name in record.own_files().chain(&record.kept) {
            if !gate.is_output(name) {
                let folder = prefixes(name).find(|above| folders.contains(above));
                extras.insert(folder.unwrap_or(name));
            }
        }
        extras.into_iter().map(str::to_owned).collect()
    }
}
