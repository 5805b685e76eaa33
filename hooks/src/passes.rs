//! Remembered passes: a gate that passed on a tree need not run on it again for a push.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use gates::config::GateId;
use gates::eval::Container;
use gates::events::Outcome;
use gates::host::git::Repo;
use gates::host::{files, hash};
use gates::plan::{Job, Plan};
use gates::store::Home;

use crate::Checked;

/// The content of a pass's file. Its name is the key.
const PASSED: &[u8] = b"xtask-pass 1\n";

pub struct Passes<'a> {
    pub home: Home,
    pub plan: &'a Plan,
    pub tree: &'a str,
    /// The project's folder within the repository.
    pub prefix: String,
}

impl Passes<'_> {
    /// The gate's `pre-commit` steps saw the files changed since `bases`; with none, all files. `None` where
    /// the image of a container is not known.
    fn file(&self, job: &Job, bases: &[String]) -> Option<PathBuf> {
        let plan = self.plan;
        let extent = if plan.config.gate(job.gate).runs_pre_commit() { bases.join(" ") } else { String::new() };
        // A gate passed on top of what it needs, and before `[cleanup]`, so those count as well.
        let closing = plan.jobs.last().filter(|last| last.gate == GateId::Cleanup);
        let jobs = plan
            .all_needs(job)
            .into_iter()
            .map(|need| &plan.jobs[need])
            .chain([job])
            .chain(closing)
            .filter(|job| job.runs());
        let mut parts = vec![self.tree.to_owned(), self.prefix.clone(), extent];
        for job in jobs {
            let gate = plan.config.gate(job.gate);
            parts.push(
                serde_json::json!([job.label, plan.scope.in_cell(job.cell.as_ref()).inputs(job.gate).by_id()])
                    .to_string(),
            );
            if let Some(keys) = &gate.container {
                parts.push(Container::settled_image(&plan.scope.in_cell(job.cell.as_ref()).inside(gate).ok()?, keys)?);
            }
        }
        Some(self.home.passes().join(hash::of_texts(parts)))
    }

    fn gates(&self) -> impl Iterator<Item = (usize, &Job)> {
        self.plan.jobs.iter().enumerate().filter(|(_, job)| job.runs() && matches!(job.gate, GateId::Gate(_)))
    }

    /// Whether every gate of the plan has passed, over all files or over those changed since `bases`.
    pub fn cover(&self, bases: &[String]) -> bool {
        let has_passed = |job: &Job| {
            let mut files = [&[], bases].into_iter().filter_map(|extent| self.file(job, extent));
            files.any(|file| std::fs::read(file).is_ok_and(|content| content == PASSED))
        };
        self.gates().next().is_some() && self.gates().all(|(_, job)| has_passed(job))
    }

    /// Records the gates that passed, and forgets those that failed.
    pub fn record(&self, outcomes: &BTreeMap<usize, Outcome>, checked: &Checked) -> io::Result<()> {
        let extent = if checked.files.is_some() { &checked.bases[..] } else { &[] };
        let left_hooks_out = checked.left_hooks_out.load(Ordering::Relaxed);
        // `[setup]` and `[cleanup]` are part of every verdict.
        let frame_passed = outcomes
            .iter()
            .all(|(&index, outcome)| outcome.is_ok() || matches!(self.plan.jobs[index].gate, GateId::Gate(_)));
        for (index, job) in self.gates() {
            match outcomes.get(&index) {
                Some(outcome) if outcome.is_failure() => [&[], extent]
                    .into_iter()
                    .filter_map(|extent| self.file(job, extent))
                    .try_for_each(|file| files::remove(&file))?,
                Some(outcome)
                    if outcome.is_ok()
                        && frame_passed
                        && !(left_hooks_out && self.plan.config.gate(job.gate).runs_pre_commit()) =>
                {
                    self.file(job, extent).iter().try_for_each(|file| files::write_atomic(file, PASSED))?
                }
                _ => {}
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
