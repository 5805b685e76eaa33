//! The records of all gates in one checkout, and the one look at it that they share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock};

use gates_config::GateId;
use gates_config::plan::{Label, Plan};
use gates_host::activity::prefixes;
use gates_host::cancel::CancelToken;
use gates_host::file_set::{FileSet, Stamped};
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::Home;
use gates_host::survey::Survey;
use gates_host::{files, hash, lock};

use super::apply::Trash;
use super::names;
use super::reason::Reason;
use super::stored::{FORMAT, Made, Record, stamp_id};
use crate::declared::pattern_set;
use crate::fingerprint::Fingerprint;

/// All that the gates of one run share. Each part is read on first use.
pub struct Records<'a> {
    pub(super) home: &'a Home,
    pub(super) plan: &'a Plan,
    ledger: OnceLock<Mutex<Ledger>>,
    /// It is locked before the ledger.
    survey: Mutex<Option<Survey>>,
    keep: OnceLock<Vec<FileSet>>,
    /// The recipes of gates that were skipped, until the ledger is needed.
    skipped: Mutex<Vec<(Label, BTreeMap<String, String>)>>,
    pub(super) trash: Mutex<Trash>,
}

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

    fn find(&self, label: &Label, recipe: &BTreeMap<String, String>) -> Option<usize> {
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
    fn is_intact(&self, root: &Path, id: usize, name: &str) -> bool {
        let Ok(stamp) = Stamp::of(&root.join(name)) else {
            return false;
        };
        let gate = &self.records[id].gate;
        self.left_by(name, &stamp)
            .any(|other| other == id || self.records[other].gate != *gate)
    }

    fn is_made_only_by(&self, gates: &BTreeSet<&str>, name: &str) -> bool {
        self.is_made(name)
            && self
                .makers(name)
                .all(|(id, _)| gates.contains(self.records[id].gate.as_str()))
    }

    fn is_folder_of(&self, gates: &BTreeSet<&str>, folder: &str) -> bool {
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

impl<'a> Records<'a> {
    pub fn new(home: &'a Home, plan: &'a Plan) -> Records<'a> {
        Records {
            home,
            plan,
            ledger: OnceLock::new(),
            survey: Mutex::default(),
            keep: OnceLock::new(),
            skipped: Mutex::default(),
            trash: Mutex::default(),
        }
    }

    pub(super) fn root(&self) -> &'a Path {
        self.plan.scope.root()
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(
            self.ledger
                .get_or_init(|| Ledger::load(&self.home.checkout(self.root())).into()),
        )
    }

    /// No other gate observes, cleans or records meanwhile.
    pub(super) fn with_checkout<T>(
        &self,
        owner: &Owner,
        work: impl FnOnce(&mut Survey, &mut Ledger) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut survey = lock(&self.survey);
        let mut ledger = self.ledger();
        let survey = match &mut *survey {
            Some(survey) => survey,
            empty => {
                self.migrate(&mut ledger)?;
                let env = self.plan.scope.env();
                empty.insert(Survey::take(self.root(), self.home.path(), env, owner)?)
            }
        };
        for (label, recipe) in lock(&self.skipped).drain(..) {
            if let Some(id) = ledger.find(&label, &recipe) {
                ledger.current.insert(label, id);
            }
        }
        work(survey, &mut ledger)
    }

    /// For files that were written while no gate ran, and so perhaps before any watch.
    pub fn catch_up(&self, cancel: &CancelToken) -> io::Result<()> {
        match &mut *lock(&self.survey) {
            Some(survey) => survey.catch_up(cancel),
            None => Ok(()),
        }
    }

    fn migrate(&self, ledger: &mut Ledger) -> io::Result<()> {
        let config = &self.plan.config;
        for gate in config.gate_names().chain([config.name_of(GateId::Setup)]) {
            let file = ledger
                .folder
                .join(format!("made-{}", hash::short(gate.as_bytes())));
            if let Some(record) = Record::migrate(&file, gate) {
                let id = ledger.add(record);
                ledger.save(id)?;
                files::remove(&file)?;
            }
        }
        Ok(())
    }

    /// Whether it is in some gate's `keep`.
    pub(super) fn is_in_keep(&self, name: &str) -> bool {
        let sets = self.keep.get_or_init(|| {
            let mut sets = Vec::new();
            for job in &self.plan.jobs {
                let gate = self.plan.gate(job);
                let scope = self.plan.scope.in_cell(job.cell.as_ref());
                sets.extend(pattern_set(&scope, gate, gate.keep.as_ref()).ok().flatten());
            }
            sets
        });
        sets.iter().any(|set| set.has(name))
    }

    /// Takes out of a gate's outputs what other gates have added there, such as ctest's logs. An
    /// object or a binary stays, since this gate's build may count on it by now.
    pub fn drop_later_additions(&self, gate: &str, outputs: &mut Vec<Stamped>) {
        if outputs.is_empty() {
            return;
        }

        let names = self
            .plan
            .config
            .gate_names()
            .skip_while(|name| *name != gate);
        let later = BTreeSet::from_iter(names.skip(1));
        let ledger = self.ledger();

        outputs.retain(|Stamped { path, stamp }| {
            let name = path.to_string_lossy();
            if stamp.kind == Kind::Folder {
                return !ledger.is_folder_of(&later, &name);
            }
            !ledger.is_made_only_by(&later, &name) || names::is_built(self.root(), &name)
        });
    }

    /// Whether the gate has made the file, and nobody has changed it since.
    pub fn has_made(&self, gate: &str, name: &str) -> bool {
        let ledger = self.ledger();
        Stamp::of(&self.root().join(name)).is_ok_and(|stamp| {
            ledger
                .left_by(name, &stamp)
                .any(|id| ledger.records[id].gate == gate)
        })
    }

    /// Notes which record stands for a gate that is skipped.
    pub fn enter(&self, label: &Label, fingerprint: &Fingerprint) {
        lock(&self.skipped).push((label.clone(), fingerprint.recipe_inputs()));
    }

    /// Whether git tracks the file, or a gate accounts for it.
    pub fn is_accounted_for(&self, name: &str) -> bool {
        let survey = lock(&self.survey);
        let ledger = self.ledger();
        ledger.is_made(name)
            || ledger.is_kept(name)
            || survey
                .as_ref()
                .is_some_and(|survey| survey.tracked().contains(name))
    }

    /// Records files that were restored in place of a run.
    pub fn add_restored<'n>(
        &self,
        label: &Label,
        fingerprint: &Fingerprint,
        files: impl Iterator<Item = &'n String>,
        new_folders: Vec<String>,
    ) -> io::Result<()> {
        let mut ledger = self.ledger();
        let id = ledger.enter(label, fingerprint);
        let record = &mut ledger.records[id];
        record.must_clean = Some(Reason::Restored);
        record.folders.extend(new_folders);

        for name in files {
            let made = Made {
                stamp: stamp_id(&Stamp::of(&self.root().join(name))?),
                twice: true,
                ..Made::default()
            };
            record.made.insert(name.clone(), made);
        }
        ledger.save(id)
    }

    /// Whether all that the gate's last run made is still there, changed at most by other gates.
    pub fn is_intact(&self, label: &Label, fingerprint: &Fingerprint) -> bool {
        let ledger = self.ledger();
        let Some(id) = ledger.find(label, &fingerprint.recipe_inputs()) else {
            return false;
        };
        let record = &ledger.records[id];
        let is_unreliable = matches!(
            record.must_clean,
            Some(Reason::Restored | Reason::Contested(_))
        );
        if record.ended == 0 || is_unreliable {
            return false;
        }

        let root = self.root();
        record.kept.iter().all(|name| root.join(name).exists())
            && record
                .made
                .keys()
                .all(|name| ledger.is_intact(root, id, name))
    }
}
