//! Which uncommitted files and folders may have mattered to a gate.
//!
//! One matters if the gate read it, or may have tested for it. Nothing sees such a test, but the
//! name must have come from a listing, from a step, or from a file that the gate read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use gates_host::activity::parent;
use serde::{Deserialize, Serialize};

use super::content::Change;
use super::reason::Hint;
use super::trace::Trace;
use super::uncommitted::{GIT_WORDS, Item, Uncommitted, folders_above};
use crate::GateReport;
use crate::record::names::{extension, file_name};

/// A file or a folder that a commit must have for a pass to stand.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Need {
    pub path: String,
    /// `None` if the gate read it.
    pub hint: Option<Hint>,
    /// An untracked folder around it. A commit without that is judged by the folder's name.
    pub if_committed: Option<String>,
}

pub(super) struct Findings {
    pub needs: Vec<Need>,
    pub skips_untracked: bool,
}

impl Uncommitted<'_> {
    /// The findings for each of the jobs, all of which have passed.
    pub fn findings(&self, jobs: &[usize], reports: &BTreeMap<usize, GateReport>) -> Vec<Findings> {
        let mut all: Vec<Findings> = jobs
            .iter()
            .map(|&job| Findings {
                needs: self.needs_by_provenance(&reports[&job]),
                skips_untracked: self.gate(job).runs_pre_commit(),
            })
            .collect();
        let Some(search) = &self.search else {
            return all;
        };

        let traces: Vec<Trace> = jobs
            .iter()
            .map(|&job| self.trace(job, &reports[&job]))
            .collect();
        let texts: BTreeSet<&String> = traces.iter().flat_map(|trace| &trace.texts).collect();
        let texts = Vec::from_iter(texts);
        let top = self.top;
        let found = gates_host::parallel(&texts, |name| search.in_file(&top.join(name)));
        let found: HashMap<&String, Vec<&str>> = texts.into_iter().zip(found).collect();

        for (findings, trace) in all.iter_mut().zip(&traces) {
            let mut hints = HashMap::new();
            for name in search.in_text(trace.words.as_bytes()) {
                hints.insert(name, Hint::Steps);
            }
            for file in &trace.texts {
                for name in &found[file] {
                    hints
                        .entry(*name)
                        .or_insert_with(|| Hint::File(file.clone()));
                }
            }

            findings.skips_untracked |= GIT_WORDS.iter().any(|word| hints.contains_key(word));
            findings.needs.extend(self.needs_by_reads(trace));
            findings.needs.extend(self.needs_by_names(trace, &hints));
            self.shorten(&mut findings.needs);
        }
        all
    }

    fn needs_by_provenance(&self, report: &GateReport) -> Vec<Need> {
        let mut needs = Vec::new();
        for name in &report.provenance.inside {
            let path = self.name_from_top(name).unwrap_or_else(|| name.clone());
            if !self.is_committed(&path) {
                needs.push(Need::read(path));
            }
        }
        needs
    }

    fn needs_by_reads(&self, trace: &Trace) -> Vec<Need> {
        let paths: HashSet<&str> = self.items.iter().map(|item| item.path.as_str()).collect();

        let mut needs = Vec::new();
        for name in trace.read.iter().chain(&trace.listed) {
            let is_uncommitted = paths.contains(name.as_str())
                || folders_above(name).any(|above| paths.contains(above));
            if is_uncommitted && !self.made.contains(name) {
                needs.push(Need::read(name.clone()));
            }
        }
        needs
    }

    fn needs_by_names(&self, trace: &Trace, hints: &HashMap<&str, Hint>) -> Vec<Need> {
        let mut endings: HashMap<&str, HashSet<&str>> = HashMap::new();
        for name in &trace.read {
            endings
                .entry(parent(name))
                .or_default()
                .insert(extension(name));
        }

        let mut needs = Vec::new();
        for item in &self.items {
            let folder = parent(&item.path);
            let mut if_committed = item.if_committed.clone();

            let hint = if let Some(hint) = hints.get(item.name.as_str()) {
                hint.clone()
            } else if trace.listed.contains(folder) && self.may_be_picked(item, endings.get(folder))
            {
                Hint::Listing
            } else if self.is_assumed_source(item, trace) {
                if_committed = None;
                Hint::Sources
            } else {
                continue;
            };

            needs.push(Need {
                path: item.path.clone(),
                hint: Some(hint),
                if_committed,
            });
        }
        needs
    }

    /// make and Python list folders for reasons of their own, so an entry counts only if it is like
    /// the files that were read there. `endings` are theirs.
    fn may_be_picked(&self, item: &Item, endings: Option<&HashSet<&str>>) -> bool {
        if file_name(&item.path).starts_with('.') {
            return false;
        }
        let Some(endings) = endings else {
            return true;
        };

        // A Makefile has no ending, and is like neither a folder nor another file in the root.
        let ending = extension(&item.path);
        let is_in_root = parent(&item.path) == self.passes.prefix.trim_end_matches('/');
        endings.contains(ending) && !(ending.is_empty() && (item.is_folder || is_in_root))
    }

    fn is_assumed_source(&self, item: &Item, trace: &Trace) -> bool {
        item.may_be_a_source
            && trace
                .assumed_sources
                .as_ref()
                .is_some_and(|sources| self.is_in(sources, &item.path))
    }

    /// One need that no commit can meet says all.
    fn shorten(&self, needs: &mut Vec<Need>) {
        let unmet = needs.iter().find(|need| {
            let is_behind_a_link = folders_above(&need.path)
                .any(|above| self.content.changes.get(above).is_some_and(Change::is_new));
            need.if_committed.is_none() && !self.content.may_commit(&need.path) && !is_behind_a_link
        });
        if let Some(need) = unmet.cloned() {
            *needs = vec![need];
        }
    }
}

impl Need {
    /// A result's key holds what the gate read, and its `sources`.
    pub fn is_outside_keys(&self) -> bool {
        !matches!(self.hint, None | Some(Hint::Sources))
    }

    fn read(path: String) -> Need {
        Need {
            path,
            hint: None,
            if_committed: None,
        }
    }
}
