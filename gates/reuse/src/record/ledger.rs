//! The records of all gates in one checkout, and who has made which file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use gates_config::plan::Label;
use gates_host::activity::prefixes;
use gates_host::stamp::Stamp;
use gates_host::{files, hash};

use super::reason::Reason;
use super::stored::{FORMAT, Made, Record, stamp_id};
use crate::fingerprint::Fingerprint;

/// A record is known by its index.
#[derive(Default)]
pub(super) struct Ledger {
    pub folder: PathBuf,
    pub records: Vec<Record>,
    /// For a name, the records that have or had it.
    index: HashMap<String, Vec<usize>>,
    /// When each record's run started, if it was killed.
    pub killed: BTreeMap<usize, i64>,
    pub has_lost_a_record: bool,
    /// The record of each gate that has had its turn in this run.
    pub current: HashMap<Label, usize>,
    /// Those gates' claims, by their jobs.
    pub claims: BTreeMap<usize, Claims>,
    /// The jobs that `xtask gate` would have cleaned first.
    pub unclean: BTreeSet<usize>,
    /// By their indices, the jobs whose cells have given up the checkout in this run.
    pub waiting_files: BTreeMap<usize, CellFiles>,
}

/// The content of the files that one job has made, by their names.
pub(super) type CellFiles = BTreeMap<String, Option<hash::Digest>>;

/// The paths that a gate names, and those that it has made before.
pub(super) struct Claims(pub BTreeSet<String>);

impl Claims {
    /// The closer a claim is to the file, the stronger it is.
    pub fn strength(&self, name: &str) -> usize {
        prefixes(name)
            .rfind(|above| self.0.contains(*above))
            .map_or(0, str::len)
    }
}

impl Ledger {
    pub fn load(folder: &Path) -> Ledger {
        let mut ledger = Ledger {
            folder: folder.to_owned(),
            ..Ledger::default()
        };

        // A checkout without state has no records.
        for entry in files::list(folder).unwrap_or_default() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with("record-") || name.contains('.') {
                continue;
            }

            let Some(record) = FORMAT.read_if_usable(&entry.path()) else {
                ledger.has_lost_a_record = true;
                continue;
            };
            let id = ledger.add(record);
            if let Ok(marker) = Stamp::of(&ledger.run_marker(id)) {
                ledger.killed.insert(id, marker.mtime);
            }
        }
        ledger
    }

    pub fn add(&mut self, record: Record) -> usize {
        self.records.push(record);
        self.index_names(self.records.len() - 1);
        self.records.len() - 1
    }

    pub fn index_names(&mut self, id: usize) {
        for name in self.records[id].made.keys() {
            match self.index.get_mut(name) {
                Some(ids) if ids.contains(&id) => {}
                Some(ids) => ids.push(id),
                None => {
                    self.index.insert(name.clone(), vec![id]);
                }
            }
        }
    }

    pub fn find(&self, label: &Label, recipe: &BTreeMap<String, String>) -> Option<usize> {
        self.records
            .iter()
            .position(|record| record.is_of(label) && record.recipe == *recipe)
    }

    /// The record for this recipe, which is made if there is none.
    pub fn enter(&mut self, label: &Label, fingerprint: &Fingerprint) -> usize {
        let recipe = fingerprint.recipe_inputs();
        let id = self.find(label, &recipe).unwrap_or_else(|| {
            self.add(Record {
                gate: label.gate.clone(),
                cell: label.cell.clone(),
                recipe,
                steps: fingerprint.steps_text(),
                compilers: fingerprint.compilers(),
                must_clean: Some(Reason::NoRecord),
                ..Record::default()
            })
        });

        self.current.insert(label.clone(), id);
        id
    }

    /// Whether the record's gate has had its turn in this run, with that recipe.
    pub fn is_current(&self, id: usize) -> bool {
        self.current.values().any(|&current| current == id)
    }

    /// It is there from the start of a run until that has been recorded.
    pub fn run_marker(&self, id: usize) -> PathBuf {
        self.folder.join(self.records[id].file_name() + ".running")
    }

    /// Whether the gate's steps have started in this run, and not ended.
    pub fn is_running(&self, label: &Label) -> bool {
        let id = self.current.get(label);
        id.is_some_and(|&id| self.run_marker(id).exists())
    }

    pub fn save(&mut self, id: usize) -> io::Result<()> {
        self.index_names(id);
        let record = &self.records[id];
        let file = self.folder.join(record.file_name());

        if record.made.is_empty() && record.kept.is_empty() && !self.is_current(id) {
            files::remove(&self.run_marker(id))?;
            return files::remove(&file);
        }
        FORMAT.write(&file, record)
    }

    /// The records that have made or changed a file.
    pub fn makers(&self, name: &str) -> impl Iterator<Item = (usize, &Made)> {
        let ids = self.index.get(name).into_iter().flatten();
        ids.filter_map(move |&id| Some((id, self.records[id].made.get(name)?)))
    }

    pub fn is_made(&self, name: &str) -> bool {
        self.makers(name).next().is_some()
    }

    /// The records whose gates have left the file as it is now.
    pub fn left_by(&self, name: &str, stamp: &Stamp) -> impl Iterator<Item = usize> {
        let stamp = stamp_id(stamp);
        self.makers(name)
            .filter(move |(_, made)| made.stamp == stamp)
            .map(|(id, _)| id)
    }

    /// Whether some gate has left the file with this stamp.
    pub fn has_left(&self, name: &str, stamp: &Stamp) -> bool {
        self.left_by(name, stamp).next().is_some()
    }

    pub fn is_as_left(&self, root: &Path, name: &str) -> bool {
        Stamp::of(&root.join(name)).is_ok_and(|stamp| self.has_left(name, &stamp))
    }

    /// Whether the file is as the record has it, or as another gate has left it since.
    pub fn is_intact(&self, root: &Path, id: usize, name: &str) -> bool {
        let Ok(stamp) = Stamp::of(&root.join(name)) else {
            return false;
        };
        let gate = &self.records[id].gate;
        self.left_by(name, &stamp)
            .any(|other| other == id || self.records[other].gate != *gate)
    }

    pub fn is_made_only_by(&self, gates: &BTreeSet<&str>, name: &str) -> bool {
        self.is_made(name)
            && self
                .makers(name)
                .all(|(id, _)| gates.contains(self.records[id].gate.as_str()))
    }

    pub fn is_folder_of(&self, gates: &BTreeSet<&str>, folder: &str) -> bool {
        let mut records = self.records.iter();
        records
            .any(|record| record.folders.contains(folder) && gates.contains(record.gate.as_str()))
    }

    pub fn has_folder(&self, folder: &str) -> bool {
        self.records
            .iter()
            .any(|record| record.folders.contains(folder))
    }

    pub fn is_kept(&self, name: &str) -> bool {
        let mut keepers = self.records.iter().filter(|record| !record.kept.is_empty());
        keepers.any(|record| prefixes(name).any(|above| record.kept.contains(above)))
    }
}
