//! Remembered passes: a gate that passed on a tree need not run on it again for a push.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use gates::config::GateId;
use gates::eval::Container;
use gates::host::git::Repo;
use gates::host::process::Owner;
use gates::host::{files, hash};
use gates::plan::{Job, Plan};
use gates::run::GateReport;
use gates::store::Home;

use crate::checked::Checked;

/// The content of a pass's file. Its name is the key.
const PASSED: &[u8] = b"xtask-pass 1\n";

pub struct Passes<'a> {
    home: Home,
    plan: &'a Plan,
    tree: &'a str,
    /// The project's folder within the repository.
    prefix: String,
    owner: &'a Owner,
    /// What each job adds to a key. `None` where the image of its container is not known.
    shares: Vec<OnceCell<Option<Vec<String>>>>,
}

impl<'a> Passes<'a> {
    pub fn new(home: Home, plan: &'a Plan, tree: &'a str, prefix: String, owner: &'a Owner) -> Passes<'a> {
        Passes { home, plan, tree, prefix, owner, shares: vec![OnceCell::new(); plan.jobs.len()] }
    }

    fn share_of(&self, job: &Job) -> Option<Vec<String>> {
        let (scope, gate) = (self.plan.scope.in_cell(job.cell.as_ref()), self.plan.gate(job));
        let mut parts = vec![serde_json::json!([job.label, scope.inputs(job.gate).by_id()]).to_string()];
        if let Some(keys) = &gate.container {
            parts.push(Container::local_image_id(&scope.inside(gate).ok()?, keys, self.owner)?);
        }
        Some(parts)
    }

    /// The gate's `pre-commit` steps saw the files changed since `bases`; with none, all files.
    fn file(&self, index: usize, bases: &[String]) -> Option<PathBuf> {
        let (plan, job) = (self.plan, &self.plan.jobs[index]);
        let extent = if plan.gate(job).runs_pre_commit() { bases.join(" ") } else { String::new() };
        // A gate passed on top of what it needs, and before `[cleanup]`, so those count as well.
        let mut counted = plan.all_needs(job);
        counted.push(index);
        if plan.config.cleanup.is_some() {
            counted.push(plan.jobs.len() - 1);
        }
        let mut parts = vec![self.tree, &self.prefix, &extent];
        for index in counted.into_iter().filter(|&index| plan.jobs[index].runs()) {
            let share = self.shares[index].get_or_init(|| self.share_of(&plan.jobs[index]));
            parts.extend(share.as_ref()?.iter().map(String::as_str));
        }
        Some(self.home.passes().join(hash::of_texts(parts)))
    }

    /// Those of a pass over all files, and of one over the files changed since `bases`.
    fn files(&self, index: usize, bases: &[String]) -> impl Iterator<Item = PathBuf> {
        [&[], bases].into_iter().filter_map(move |extent| self.file(index, extent))
    }

    fn gates(&self) -> impl Iterator<Item = usize> {
        let jobs = &self.plan.jobs;
        (0..jobs.len()).filter(|&index| jobs[index].runs() && matches!(jobs[index].gate, GateId::Gate(_)))
    }

    /// Whether every gate of the plan has passed, over all files or over those changed since `bases`.
    pub fn cover(&self, bases: &[String]) -> bool {
        let is_pass = |file: PathBuf| std::fs::read(file).is_ok_and(|content| content == PASSED);
        self.gates().next().is_some() && self.gates().all(|index| self.files(index, bases).any(is_pass))
    }

    /// Records the gates that passed, and forgets those that failed.
    pub fn record(&self, reports: &BTreeMap<usize, GateReport>, checked: &Checked) -> io::Result<()> {
        let extent = if checked.files.is_some() { &checked.bases[..] } else { &[] };
        // `[setup]` and `[cleanup]` are part of every pass.
        let is_gate = |index: usize| matches!(self.plan.jobs[index].gate, GateId::Gate(_));
        let frame_passed = reports.iter().all(|(&index, report)| report.outcome.is_ok() || is_gate(index));
        for index in self.gates() {
            let Some(report) = reports.get(&index) else { continue };
            if report.outcome.is_failure() {
                for file in self.files(index, extent) {
                    files::remove(&file)?;
                }
            } else if report.outcome.is_ok()
                && frame_passed
                && !report.partial
                && let Some(file) = self.file(index, extent)
            {
                files::write_atomic(&file, PASSED)?;
            }
        }
        Ok(())
    }
}

/// HEAD's tree, if the index and the working tree hold exactly that.
pub fn clean_tree(repo: &Repo) -> io::Result<Option<String>> {
    let Some(head) = repo.resolve("HEAD")? else { return Ok(None) };
    let (index, committed) = (repo.index()?, repo.tree_by_path(&head)?);
    let is_committed = index.len() == committed.len()
        && index.iter().all(|entry| {
            committed.get(&entry.path).is_some_and(|old| old.mode == entry.mode && old.id() == entry.id())
        });
    if is_committed && repo.equals_index(&index)? { repo.tree_of(&head).map(Some) } else { Ok(None) }
}
