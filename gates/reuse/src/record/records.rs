//! The ledger and the survey of a checkout, behind the locks by which a run's gates share them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock};

use gates_config::GateId;
use gates_config::plan::{Label, Plan};
use gates_host::cancel::CancelToken;
use gates_host::file_set::{FileSet, Stamped};
use gates_host::process::Owner;
use gates_host::stamp::{Kind, Stamp};
use gates_host::store::Home;
use gates_host::survey::Survey;
use gates_host::{files, hash, lock};

use super::apply::Trash;
use super::ledger::Ledger;
use super::names;
use super::reason::Reason;
use super::stored::{Made, Record, stamp_id};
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
