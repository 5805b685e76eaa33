//! Remembered passes: a gate that passed on some content need not run on it again for a push.
//!
//! | File | Job |
//! |---|---|
//! | `look` | What a working tree holds before a run, without reading any file |
//! | `content`, `commit` | What a run checked, and whether a commit holds just that |
//! | `uncommitted` | The files and folders that a commit may lack |
//! | `trace`, `search`, `needs` | Which of those may have mattered to a gate |
//! | `record`, `runs` | Remembering a run, and the stored format |
//! | `lookup`, `reason` | Finding a pass for a commit, or saying why there is none |

mod checked;
mod commit;
mod content;
mod look;
mod lookup;
mod needs;
mod reason;
mod record;
mod runs;
mod search;
mod trace;
mod uncommitted;

use std::cell::OnceCell;

use gates_config::GateId;
use gates_config::eval::Input;
use gates_config::plan::{Job, Plan};
use gates_exec::container::local_image_id;
use gates_host::git::Repo;
use gates_host::process::Owner;
use gates_host::store::Home;
use tracing::debug;

pub use self::checked::Checked;
pub use self::content::Content;
pub use self::look::Look;
pub use self::reason::MustRun;
use self::runs::Runs;
use crate::fingerprint::{Fingerprint, Fingerprinter};

/// The passes of one plan's gates in one repository. A job is named by its index in the plan.
pub struct Passes<'a> {
    home: Home,
    plan: &'a Plan,
    /// The user's, also if the plan runs in a snapshot.
    repo: &'a Repo,
    /// The project's folder within the repository.
    prefix: String,
    /// A digest of where a push goes, if the verdict of hooks may depend on that.
    destination: Option<String>,
    owner: &'a Owner,
    runs: Runs,
    fingerprinter: Fingerprinter,
    /// Each job's fingerprint, once it has been asked for. `None` where it cannot be known.
    fingerprints: Vec<OnceCell<Option<Fingerprint>>>,
}

impl<'a> Passes<'a> {
    pub fn new(
        home: Home,
        plan: &'a Plan,
        repo: &'a Repo,
        prefix: String,
        destination: Option<String>,
        owner: &'a Owner,
    ) -> Passes<'a> {
        Passes {
            runs: Runs::of(&home, repo, &prefix),
            fingerprinter: Fingerprinter::new(&home),
            fingerprints: plan.jobs.iter().map(|_| OnceCell::new()).collect(),
            home,
            plan,
            repo,
            prefix,
            destination,
            owner,
        }
    }

    fn label(&self, index: usize) -> String {
        self.plan.jobs[index].label.to_string()
    }

    fn fingerprint(&self, index: usize) -> Option<&Fingerprint> {
        self.fingerprints[index]
            .get_or_init(|| self.take_fingerprint(&self.plan.jobs[index], &self.fingerprinter))
            .as_ref()
    }

    fn take_fingerprint(&self, job: &Job, fingerprinter: &Fingerprinter) -> Option<Fingerprint> {
        let scope = self.plan.scope.in_cell(job.cell.as_ref());
        let gate = self.plan.gate(job);
        let mut image = None;
        if let Some(keys) = &gate.container {
            image = Some(local_image_id(&scope.inside(gate).ok()?, keys, self.owner)?);
        }

        let mut fingerprint = fingerprinter
            .of(&scope, job.gate, image.as_deref(), &self.owner.cancel)
            .ok()?;
        if fingerprint.has_unknown_program() {
            debug!(
                "{} has no pass to remember, since one of its programs is unknown",
                job.label
            );
            return None;
        }

        if let Some(destination) = &self.destination
            && gate.runs_pre_commit()
        {
            fingerprint
                .inputs
                .0
                .insert(Input::Destination, destination.clone());
        }
        Some(fingerprint)
    }

    /// Call this before a run, so that its passes are recorded for the tools that it started with.
    pub fn take_fingerprints(&self) {
        for index in self.running_jobs() {
            self.fingerprint(index);
        }
        self.fingerprinter.save();
    }

    fn running_jobs(&self) -> impl Iterator<Item = usize> {
        let jobs = &self.plan.jobs;
        (0..jobs.len()).filter(|&index| jobs[index].runs())
    }

    fn is_gate(&self, index: usize) -> bool {
        matches!(self.plan.jobs[index].gate, GateId::Gate(_))
    }

    fn gates(&self) -> impl Iterator<Item = usize> {
        self.running_jobs().filter(|&index| self.is_gate(index))
    }

    /// Without a gate there is no pass to look for, and `[setup]` simply runs.
    pub fn has_gates(&self) -> bool {
        self.gates().next().is_some()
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

    fn counted_labels(&self, index: usize) -> Vec<String> {
        let counted = self.counted_jobs(index);
        counted.into_iter().map(|job| self.label(job)).collect()
    }
}
