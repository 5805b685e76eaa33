//! Remembered passes: a gate that passed on a tree need not run on it again for a push.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::GateReport;
use crate::fingerprint::Fingerprinter;
use crate::listing::FileDigests;
use crate::results;
use gates_config::GateId;

use gates_config::plan::{Job, Plan};
use gates_exec::container::local_image_id;
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::store::{Home, PASS_FORMAT};
use gates_host::{RelPath, files, hash};
use serde::{Deserialize, Serialize};
use tracing::debug;

/// Takes the place of the extent in the key of a failure, which counts whatever was checked.
const FAILED: &str = "failed";

/// What must still hold for a pass to count.
#[derive(Default, Serialize, Deserialize)]
struct Conditions {
    /// The files outside the repository that the gate read, such as system headers.
    outside: FileDigests,
    /// The keys of the results that it rests on. None of them may have failed since.
    results: Vec<String>,
}

/// Why a gate's pass says nothing about the tree.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotRemembered {
    #[error("a tool changed during the run")]
    ToolChanged,
    #[error("{job} cannot be vouched for: {reason}")]
    UnknownProvenance { job: String, reason: String },
    #[error("{job} read {file}, which the commit lacks")]
    ReadUntrackedFile { job: String, file: String },
}

/// The passes of one plan's gates on one tree. A job is named by its index in the plan.
pub struct Passes<'a> {
    home: Home,
    plan: &'a Plan,
    tree: String,
    /// The project's folder within the repository.
    prefix: String,
    owner: &'a Owner,
    fingerprinter: Fingerprinter,
    /// Each job's fingerprint, once it has been asked for. `None` where it cannot be known.
    fingerprints: Vec<OnceCell<Option<String>>>,
}

impl<'a> Passes<'a> {
    pub fn new(
        home: Home,
        plan: &'a Plan,
        tree: &str,
        prefix: String,
        owner: &'a Owner,
    ) -> Passes<'a> {
        let fingerprinter = Fingerprinter::new(&home);
        let fingerprints = vec![OnceCell::new(); plan.jobs.len()];
        Passes {
            home,
            plan,
            tree: tree.to_owned(),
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
            image = Some(local_image_id(&scope.inside(gate).ok()?, keys, self.owner)?);
        }

        let fingerprint = self
            .fingerprinter
            .of(&scope, job.gate, image.as_deref(), &self.owner.cancel)
            .ok()?;
        if fingerprint.has_unknown_program() {
            debug!(
                "{} has no pass to remember, since one of its programs is unknown",
                job.label
            );
            return None;
        }

        Some(format!("{} {}", job.label, fingerprint.digest()))
    }

    fn fingerprints(&self) -> Vec<Option<&str>> {
        let running = (0..self.plan.jobs.len()).filter(|&index| self.plan.jobs[index].runs());
        running.map(|index| self.fingerprint(index)).collect()
    }

    /// Call this before a run, so that its passes are recorded for the tools that it started with.
    pub fn take_fingerprints(&self) {
        self.fingerprints();
        self.fingerprinter.save();
    }

    /// Whether the fingerprints would come out the same now.
    fn is_unchanged(&self) -> bool {
        let now = Passes::new(
            self.home.clone(),
            self.plan,
            &self.tree,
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
        let mut parts = vec![self.tree.as_str(), &self.prefix, extent];
        for counted in self.counted_jobs(index) {
            parts.push(self.fingerprint(counted)?);
        }

        Some(self.home.passes().join(hash::of_texts(parts)))
    }

    /// The part of a key that says which files the gate's `pre-commit` steps saw: those changed
    /// since `bases`. It is empty for all files.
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
            self.tree.as_str(),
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

    /// Whether every gate of the plan has passed, over all files or over those changed since
    /// `bases`.
    pub fn cover(&self, bases: &[String]) -> bool {
        self.gates().next().is_some() && self.gates().all(|index| self.has_passed(index, bases))
    }

    fn has_passed(&self, index: usize, bases: &[String]) -> bool {
        let label = &self.plan.jobs[index].label;
        let Some(failure_key) = self.failure_key(index) else {
            return false;
        };
        if results::has_failed(&self.home, &failure_key) {
            debug!("{label} has failed on this tree");
            return false;
        }

        for extent in [String::new(), self.extent(index, bases)] {
            if let Some(file) = self.file(index, &extent)
                && self.still_holds(&file)
            {
                debug!("{label} has passed on this tree");
                return true;
            }
        }

        debug!("{label} has no pass on this tree with these steps, variables and tools");
        false
    }

    fn still_holds(&self, file: &Path) -> bool {
        let Some(conditions) = PASS_FORMAT.read_if_usable::<Conditions>(file) else {
            return false;
        };

        if conditions
            .results
            .iter()
            .any(|key| results::has_failed(&self.home, key))
        {
            debug!("a pass does not count, since a result that it rests on has failed since");
            return false;
        }

        let now = self
            .fingerprinter
            .digests_of(conditions.outside.keys(), &self.owner.cancel);
        let is_unchanged = now.is_ok_and(|digests| digests == conditions.outside);
        if !is_unchanged {
            debug!("a pass does not count, since a file outside the repository has changed");
        }
        is_unchanged
    }

    /// Takes away every pass of the gates that failed.
    pub fn record_failures(&self, reports: &BTreeMap<usize, GateReport>) -> io::Result<()> {
        for index in self.gates() {
            if let Some(report) = reports.get(&index)
                && report.outcome.is_failure()
                && let Some(key) = self.failure_key(index)
            {
                results::record_failure(&self.home, &key)?;
            }
        }
        Ok(())
    }

    /// Records the gates that passed in `repo`, which holds the tree. If some are left out, returns
    /// the reason for the first.
    pub fn record(
        &self,
        repo: &Repo,
        reports: &BTreeMap<usize, GateReport>,
        bases: &[String],
    ) -> io::Result<Option<NotRemembered>> {
        if !self.is_unchanged() {
            return Ok(Some(NotRemembered::ToolChanged));
        }

        // `[setup]` and `[cleanup]` are part of every pass.
        for (&index, report) in reports {
            let is_gate = matches!(self.plan.jobs[index].gate, GateId::Gate(_));
            if !is_gate && !report.outcome.is_ok() {
                return Ok(None);
            }
        }

        let reasons = self.reasons_not_to_remember(repo, reports)?;
        let mut first_reason = None;
        for index in self.gates() {
            let counted = self.counted_jobs(index);
            let Some(conditions) = Conditions::of(&counted, reports) else {
                continue;
            };

            match counted.iter().find_map(|index| reasons.get(index)) {
                Some(reason) => first_reason = first_reason.or(Some(reason)),
                None => self.write(index, bases, &conditions)?,
            }
        }
        Ok(first_reason.cloned())
    }

    fn write(&self, index: usize, bases: &[String], conditions: &Conditions) -> io::Result<()> {
        let extent = self.extent(index, bases);
        let (Some(file), Some(failure_key)) = (self.file(index, &extent), self.failure_key(index))
        else {
            return Ok(());
        };

        debug!("remembering the pass of {}", self.plan.jobs[index].label);
        PASS_FORMAT.write(&file, conditions)?;

        // A pass over some files does not outweigh a failure that other files may have caused.
        if extent.is_empty() {
            results::forget_failure(&self.home, &failure_key)?;
        }
        Ok(())
    }

    fn reasons_not_to_remember(
        &self,
        repo: &Repo,
        reports: &BTreeMap<usize, GateReport>,
    ) -> io::Result<BTreeMap<usize, NotRemembered>> {
        let mut tracked = HashSet::new();
        if reports
            .values()
            .any(|report| !report.provenance.inside.is_empty())
        {
            // Observed reads have lossy names, so these must be spelt alike.
            tracked = repo
                .tracked_files()?
                .iter()
                .map(RelPath::to_string)
                .collect();
        }

        let mut reasons = BTreeMap::new();
        for (&index, report) in reports {
            let job = self.plan.jobs[index].label.to_string();
            let mut read = report.provenance.inside.iter();

            if let Some(reason) = report.provenance.doubt.clone() {
                reasons.insert(index, NotRemembered::UnknownProvenance { job, reason });
            } else if let Some(file) = read.find(|name| !self.is_in_commit(name, &tracked)) {
                let file = file.clone();
                reasons.insert(index, NotRemembered::ReadUntrackedFile { job, file });
            }
        }
        Ok(reasons)
    }

    /// A file behind a link counts if the commit has the link.
    fn is_in_commit(&self, name: &str, tracked: &HashSet<String>) -> bool {
        let path = files::normalize(&Path::new(&self.prefix).join(name));
        path.ancestors()
            .any(|above| tracked.contains(&files::slashed(above)))
    }
}

impl Conditions {
    /// `None` unless each of the jobs has passed, and has checked all that it would for a push.
    fn of(jobs: &[usize], reports: &BTreeMap<usize, GateReport>) -> Option<Conditions> {
        let mut conditions = Conditions::default();

        for index in jobs {
            let report = reports.get(index)?;
            if !report.outcome.is_ok() || report.partial {
                return None;
            }
            conditions.outside.extend(report.provenance.outside.clone());
            conditions.results.extend(report.provenance.key.clone());
        }
        Some(conditions)
    }
}
