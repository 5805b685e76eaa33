//! Remembered passes: a gate that passed on a tree need not run on it again for a push.

use gates_exec::step::ContainerCommands;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::GateReport;
use crate::fingerprint::Fingerprinter;
use crate::listing::FileDigests;
use crate::results;
use gates_config::GateId;
use gates_config::eval::Container;
use gates_config::plan::{Job, Plan};
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::store::Home;
use gates_host::{files, hash};
use serde::{Deserialize, Serialize};

/// The first line of a pass's file, whose name is the key. A pass of version 1 does not count.
const HEADER: &[u8] = b"xtask-pass 2\n";
/// Stands in a key for the extent, where a gate has failed whatever it checked.
const FAILED: &str = "failed";

/// What must still hold for a pass to count.
#[derive(Default, Serialize, Deserialize)]
struct Conditions {
    /// The files outside the repository that it read, such as system headers.
    outside: FileDigests,
    /// The keys of the results that it rests on. None of them may have failed since.
    results: Vec<String>,
}

pub struct Passes<'a> {
    home: Home,
    plan: &'a Plan,
    tree: &'a str,
    /// The project's folder within the repository.
    prefix: String,
    owner: &'a Owner,
    fingerprinter: Fingerprinter,
    /// Each job's, once it has been asked for. `None` where it cannot be known.
    fingerprints: Vec<OnceCell<Option<String>>>,
}

impl<'a> Passes<'a> {
    pub fn new(
        home: Home,
        plan: &'a Plan,
        tree: &'a str,
        prefix: String,
        owner: &'a Owner,
    ) -> Passes<'a> {
        let fingerprinter = Fingerprinter::new(&home);
        let fingerprints = vec![OnceCell::new(); plan.jobs.len()];
        Passes {
            home,
            plan,
            tree,
            prefix,
            owner,
            fingerprinter,
            fingerprints,
        }
    }

    fn fingerprint(&self, index: usize) -> Option<&str> {
        self.fingerprints[index]
            .get_or_init(|| self.take_fingerprint(&self.plan.jobs[index]))
            .as_deref()
    }

    fn take_fingerprint(&self, job: &Job) -> Option<String> {
        let scope = self.plan.scope.in_cell(job.cell.as_ref());
        let gate = self.plan.gate(job);
        let mut image = None;
        if let Some(keys) = &gate.container {
            image = Some(Container::local_image_id(
                &scope.inside(gate).ok()?,
                keys,
                self.owner,
            )?);
        }

        let fingerprint = self
            .fingerprinter
            .of(&scope, job.gate, image.as_deref(), &self.owner.cancel)
            .ok()?;
        if fingerprint.has_unknown_program() {
            return None;
        }

        Some(format!("{} {}", job.label, fingerprint.digest()))
    }

    fn fingerprints(&self) -> Vec<Option<&str>> {
        let running = (0..self.plan.jobs.len()).filter(|&index| self.plan.jobs[index].runs());
        running.map(|index| self.fingerprint(index)).collect()
    }

    /// Before a run, so that its passes are recorded for the tools that it started with.
    pub fn take_fingerprints(&self) {
        self.fingerprints();
        self.fingerprinter.save();
    }

    /// Whether the fingerprints would come out the same now.
    pub fn is_unchanged(&self) -> bool {
        let now = Passes::new(
            self.home.clone(),
            self.plan,
            self.tree,
            self.prefix.clone(),
            self.owner,
        );
        self.fingerprints() == now.fingerprints()
    }

    /// A gate passed on top of what it needs, and before `[cleanup]`, so those count as well.
    fn counted_jobs(&self, index: usize) -> Vec<usize> {
        let plan = self.plan;
        let mut counted = plan.all_needs(&plan.jobs[index]);
        counted.push(index);
        if plan.config.cleanup.is_some() {
            counted.push(plan.jobs.len() - 1);
        }

        counted.retain(|&index| plan.jobs[index].runs());
        counted
    }

    fn file(&self, index: usize, extent: &str) -> Option<PathBuf> {
        let mut parts = vec![self.tree, &self.prefix, extent];
        for counted in self.counted_jobs(index) {
            parts.push(self.fingerprint(counted)?);
        }

        Some(self.home.passes().join(hash::of_texts(parts)))
    }

    /// The gate's `pre-commit` steps saw the files changed since `bases`; with none, all files.
    fn extent(&self, index: usize, bases: &[String]) -> String {
        if self.plan.gate(&self.plan.jobs[index]).runs_pre_commit() {
            bases.join(" ")
        } else {
            String::new()
        }
    }

    /// Where a failure is noted. It goes by the gate alone, so that a run with `--only` counts too.
    fn failure_key(&self, index: usize) -> Option<String> {
        Some(hash::of_texts([
            self.tree,
            &self.prefix,
            FAILED,
            self.fingerprint(index)?,
        ]))
    }

    fn gates(&self) -> impl Iterator<Item = usize> {
        let jobs = &self.plan.jobs;
        (0..jobs.len())
            .filter(|&index| jobs[index].runs() && matches!(jobs[index].gate, GateId::Gate(_)))
    }

    /// Whether every gate of the plan has passed, over all files or over those changed since `bases`.
    pub fn cover(&self, bases: &[String]) -> bool {
        let has_passed = |index: usize| {
            let extents = [String::new(), self.extent(index, bases)];
            self.failure_key(index)
                .is_some_and(|key| !results::has_failed(&self.home, &key))
                && extents
                    .iter()
                    .filter_map(|extent| self.file(index, extent))
                    .any(|file| self.still_holds(&file))
        };
        self.gates().next().is_some() && self.gates().all(has_passed)
    }

    fn still_holds(&self, file: &Path) -> bool {
        let bytes = std::fs::read(file).unwrap_or_default();
        let Some(Ok(conditions)) = bytes
            .strip_prefix(HEADER)
            .map(serde_json::from_slice::<Conditions>)
        else {
            return false;
        };

        !conditions
            .results
            .iter()
            .any(|key| results::has_failed(&self.home, key))
            && self
                .fingerprinter
                .marks_of(conditions.outside.keys(), &self.owner.cancel)
                .is_ok_and(|marks| marks == conditions.outside)
    }

    /// Takes away every pass of the gates that failed.
    pub fn record_failures(&self, reports: &BTreeMap<usize, GateReport>) -> io::Result<()> {
        let failed = self.gates().filter(|index| {
            reports
                .get(index)
                .is_some_and(|report| report.outcome.is_failure())
        });
        for key in failed.filter_map(|index| self.failure_key(index)) {
            results::record_failure(&self.home, &key)?;
        }
        Ok(())
    }

    /// Records the gates that passed in `repo`, which holds the tree. Returns why the first that cannot be
    /// vouched for is left out.
    pub fn record(
        &self,
        repo: &Repo,
        reports: &BTreeMap<usize, GateReport>,
        bases: &[String],
    ) -> io::Result<Option<String>> {
        // `[setup]` and `[cleanup]` are part of every pass.
        let is_gate = |index: usize| matches!(self.plan.jobs[index].gate, GateId::Gate(_));
        if reports
            .iter()
            .any(|(&index, report)| !report.outcome.is_ok() && !is_gate(index))
        {
            return Ok(None);
        }

        let doubts = self.doubts(repo, reports)?;
        let mut first_doubt = None;
        for index in self.gates() {
            let counted = self.counted_jobs(index);
            let reports: Vec<&GateReport> = counted
                .iter()
                .filter_map(|index| reports.get(index))
                .collect();
            if reports.len() < counted.len()
                || reports
                    .iter()
                    .any(|report| !report.outcome.is_ok() || report.partial)
            {
                continue;
            }

            if let Some(doubt) = counted.iter().find_map(|index| doubts.get(index)) {
                first_doubt.get_or_insert_with(|| doubt.clone());
                continue;
            }

            let mut conditions = Conditions::default();
            for report in reports {
                conditions.outside.extend(report.provenance.outside.clone());
                conditions.results.extend(report.provenance.key.clone());
            }

            if let (Some(file), Some(key)) = (
                self.file(index, &self.extent(index, bases)),
                self.failure_key(index),
            ) {
                files::write_atomic(&file, &[HEADER, &serde_json::to_vec(&conditions)?].concat())?;
                // A pass over some files does not outweigh a failure that others may have caused.
                if self.extent(index, bases).is_empty() {
                    results::forget_failure(&self.home, &key)?;
                }
            }
        }
        Ok(first_doubt)
    }

    /// For each job whose pass says nothing about the tree, why.
    fn doubts(
        &self,
        repo: &Repo,
        reports: &BTreeMap<usize, GateReport>,
    ) -> io::Result<BTreeMap<usize, String>> {
        let mut tracked = None;
        let mut doubts = BTreeMap::new();
        for (&index, report) in reports {
            let label = &self.plan.jobs[index].label;
            if let Some(doubt) = &report.provenance.doubt {
                doubts.insert(index, format!("{label} cannot be vouched for: {doubt}"));
                continue;
            }

            for name in &report.provenance.inside {
                let tracked = match &mut tracked {
                    Some(tracked) => tracked,
                    none => none.insert(repo.tracked_files()?),
                };

                // Behind a link, the link is what the commit has.
                let path = files::normalize(&Path::new(&self.prefix).join(name));
                if !path
                    .ancestors()
                    .any(|above| tracked.contains(&gates_host::RelPath::from(above)))
                {
                    doubts.insert(
                        index,
                        format!("{label} read {name}, which the commit lacks"),
                    );
                    break;
                }
            }
        }
        Ok(doubts)
    }
}
