//! Finding, for each gate, a remembered run that stands for a commit.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::io;

use tracing::debug;

use super::Passes;
use super::commit::Commit;
use super::content::Content;
use super::look::Look;
use super::needs::Need;
use super::reason::MustRun;
use super::runs::{Pass, Run};
use crate::fingerprint::Fingerprint;
use crate::git_use::{GitState, is_git_state};
use crate::listing::FileDigests;
use crate::results;

/// What has been found out about the outside files of a pass, by the name of its details.
type CheckedDetails = RefCell<HashMap<String, Option<String>>>;

/// One search of the runs, for all gates.
struct Lookup<'a> {
    passes: &'a Passes<'a>,
    commit: Commit<'a>,
    /// What git would tell a gate that ran on the commit.
    git: GitState,
    bases: &'a [String],
    /// Newest first, each with whether the commit holds its content.
    runs: Vec<(Run, OnceCell<Option<bool>>)>,
    checked: CheckedDetails,
}

impl Passes<'_> {
    /// Succeeds if every gate of the plan has passed on a commit's content, over all files or over
    /// those changed since `bases`.
    pub fn cover(&self, commit: &str, tree: &str, bases: &[String]) -> Result<(), MustRun> {
        if let Some(site) = self.plan.sites.first() {
            let host = site.name.clone();
            return Err(MustRun::OtherHost { host });
        }

        let runs = self.runs.newest_first();
        let lookup = Lookup {
            passes: self,
            commit: Commit::new(self.repo, tree),
            git: GitState::of_commit(&self.repo.top.join(&self.prefix), commit),
            bases,
            runs: runs.map(|run| (run, OnceCell::new())).collect(),
            checked: RefCell::default(),
        };
        let covered = self.gates().try_for_each(|gate| lookup.find_pass(gate));

        if covered.is_err()
            && let Err(error) = lookup.withdraw_results()
        {
            debug!("results that may need uncommitted files are not withdrawn: {error}");
        }
        covered
    }

    /// What the working tree holds, if a pass now would add nothing to what is remembered.
    pub fn recorded_content(&self, look: &Look) -> Option<Content> {
        let digest = look.digest()?;

        let checked = RefCell::default();
        let mut missing: Vec<usize> = self.gates().collect();
        for run in self.runs.newest_first() {
            if missing
                .iter()
                .any(|&gate| run.failed.contains_key(&self.label(gate)))
            {
                return None;
            }
            if run.look.as_ref() == Some(&digest) && run.bases.is_empty() {
                missing.retain(|&gate| !self.is_as_good_as_can_be(&run, gate, &checked));
                if missing.is_empty() {
                    return Some(run.content);
                }
            }
        }
        None
    }

    /// A look's digest leaves ignored files out, so a pass that needed one may be bettered.
    fn is_as_good_as_can_be(&self, run: &Run, gate: usize, checked: &CheckedDetails) -> bool {
        let git = GitState::of_checkout(self.plan.scope.root());
        let Ok(passes) = self.valid_passes(run, gate, &git, checked) else {
            return false;
        };
        let mut needs = passes.iter().flat_map(|(_, pass)| &pass.needs);
        needs.all(|need| run.content.may_commit(&need.path))
    }

    /// The passes in `run` of a gate and of the jobs that count with it, if nothing but the content
    /// is left to compare.
    fn valid_passes<'r>(
        &self,
        run: &'r Run,
        gate: usize,
        git: &GitState,
        checked: &CheckedDetails,
    ) -> Result<Vec<(usize, &'r Pass)>, MustRun> {
        let job = self.label(gate);
        let own = run.passed.get(&job);
        if own.is_none_or(|own| own.counted != self.counted_labels(gate)) {
            return Err(MustRun::OtherNeeds { job });
        }

        let mut passes = Vec::new();
        for index in self.counted_jobs(gate) {
            let job = self.label(index);
            let Some(pass) = run.passed.get(&job) else {
                return Err(MustRun::NeverPassed { job });
            };
            self.validate(pass, index, git, checked)?;
            passes.push((index, pass));
        }
        Ok(passes)
    }

    fn validate(
        &self,
        pass: &Pass,
        index: usize,
        git: &GitState,
        checked: &CheckedDetails,
    ) -> Result<(), MustRun> {
        let job = self.label(index);
        let Some(fingerprint) = self.fingerprint(index) else {
            return Err(MustRun::UnknownProgram { job });
        };
        if let Some(flaw) = pass.flaw.clone() {
            return Err(MustRun::Flawed { job, flaw });
        }
        if pass
            .result
            .as_ref()
            .is_some_and(|key| results::has_failed(&self.home, key))
        {
            return Err(MustRun::Failed { job });
        }
        if fingerprint.digest() != pass.fingerprint {
            return Err(match self.first_other_input(pass, fingerprint) {
                Some(input) => MustRun::InputDiffers { job, input },
                None => MustRun::NeverPassed { job },
            });
        }

        if !checked.borrow().contains_key(&pass.details) {
            let Some(details) = self.runs.details(pass) else {
                return Err(MustRun::NeverPassed { job });
            };
            let changed = self.first_outside_change(&details.outside, git);
            checked.borrow_mut().insert(pass.details.clone(), changed);
        }
        match checked.borrow()[&pass.details].clone() {
            Some(part) if is_git_state(&part) => Err(MustRun::GitDiffers { job, part }),
            Some(file) => Err(MustRun::OutsideChanged { job, file }),
            None => Ok(()),
        }
    }

    fn first_other_input(&self, pass: &Pass, now: &Fingerprint) -> Option<String> {
        let mut earlier = self.runs.details(pass)?.inputs;
        for (input, digest) in &now.inputs.0 {
            if earlier.remove(&input.id()).as_ref() != Some(digest) {
                return Some(input.to_string());
            }
        }
        earlier.into_keys().next()
    }

    fn first_outside_change(&self, outside: &FileDigests, git: &GitState) -> Option<String> {
        let now = self
            .fingerprinter
            .digests_at(outside.keys(), git, &self.owner.cancel);
        let (name, _) = outside
            .iter()
            .find(|(name, digest)| !now.as_ref().is_ok_and(|now| now.get(*name) == Some(digest)))?;

        Some(name.clone())
    }
}

impl Lookup<'_> {
    /// The newest run on the commit's content decides. If its pass does not hold, an older one may.
    fn find_pass(&self, gate: usize) -> Result<(), MustRun> {
        let job = self.passes.label(gate);
        let Some(fingerprint) = self.passes.fingerprint(gate).map(Fingerprint::digest) else {
            return Err(MustRun::UnknownProgram { job });
        };

        let mut has_passed_in_part = false;
        let mut newest_reason = None;
        for (run, holds) in &self.runs {
            // A failure counts if git cannot tell what it was on, and a pass does not.
            let has_failed = run.failed.get(&job) == Some(&fingerprint);
            if has_failed && self.holds(run, holds) != Some(false) {
                return Err(newest_reason.unwrap_or(MustRun::Failed { job }));
            }
            if !run.passed.contains_key(&job) || self.holds(run, holds) != Some(true) {
                continue;
            }

            match self.check(run, gate) {
                Ok(()) if !self.is_in_part(run, gate) => return Ok(()),
                // It does not outweigh a failure that other files may have caused.
                Ok(()) => has_passed_in_part = true,
                Err(reason) => newest_reason = newest_reason.or(Some(reason)),
            }
        }

        if has_passed_in_part {
            return Ok(());
        }
        Err(newest_reason.unwrap_or_else(|| self.other_content(job)))
    }

    /// No key holds a file that a gate only tested for. So the run that now follows would restore
    /// a result that may rest on one, unless that counts as failed until the gate has passed again.
    fn withdraw_results(&self) -> io::Result<()> {
        let mut seen = HashSet::new();
        for pass in self.runs.iter().flat_map(|(run, _)| run.passed.values()) {
            let Some(key) = pass.result.as_ref().filter(|key| seen.insert(*key)) else {
                continue;
            };

            for need in &pass.needs {
                if need.is_outside_keys() && self.lacks(need)? {
                    results::record_failure(&self.passes.home, key)?;
                    break;
                }
            }
        }
        Ok(())
    }

    fn holds(&self, run: &Run, known: &OnceCell<Option<bool>>) -> Option<bool> {
        *known.get_or_init(|| {
            self.commit
                .holds(&run.content)
                .inspect_err(|error| debug!("a run cannot be compared with the commit: {error}"))
                .ok()
        })
    }

    fn other_content(&self, job: String) -> MustRun {
        let mut runs = self.runs.iter().map(|(run, _)| run);
        let Some(last) = runs.find(|run| run.passed.contains_key(&job)) else {
            return MustRun::NeverPassed { job };
        };

        match self.commit.first_difference(&last.content) {
            Ok(Some(file)) => MustRun::FileDiffers { job, file },
            Ok(None) | Err(_) => MustRun::OtherContent { job },
        }
    }

    /// Whether the gate's hooks saw only the files that had changed.
    fn is_in_part(&self, run: &Run, gate: usize) -> bool {
        let plan = self.passes.plan;
        !run.bases.is_empty() && plan.gate(&plan.jobs[gate]).runs_pre_commit()
    }

    /// The commit holds the content of `run`.
    fn check(&self, run: &Run, gate: usize) -> Result<(), MustRun> {
        if self.is_in_part(run, gate) && run.bases != self.bases {
            let job = self.passes.label(gate);
            return Err(MustRun::OtherFiles { job });
        }

        let passes = self
            .passes
            .valid_passes(run, gate, &self.git, &self.checked)?;
        for (index, pass) in passes {
            let job = self.passes.label(index);
            match self.objection(run, pass, job.clone()) {
                Ok(None) => {}
                Ok(Some(reason)) => return Err(reason),
                Err(error) => {
                    debug!("the commit cannot be listed: {error}");
                    return Err(MustRun::OtherContent { job });
                }
            }
        }
        Ok(())
    }

    /// What speaks against a pass because of the new files that the commit has, or lacks.
    fn objection(&self, run: &Run, pass: &Pass, job: String) -> io::Result<Option<MustRun>> {
        for need in &pass.needs {
            if self.lacks(need)? {
                let file = need.path.clone();
                return Ok(Some(match need.hint.clone() {
                    Some(hint) => MustRun::MayNeed { job, file, hint },
                    None => MustRun::Read { job, file },
                }));
            }
        }

        if pass.skips_untracked
            && let Some(file) = self.commit.first_once_untracked(&run.content)?
        {
            let file = file.to_owned();
            return Ok(Some(MustRun::WasUntracked { job, file }));
        }
        Ok(None)
    }

    fn lacks(&self, need: &Need) -> io::Result<bool> {
        if let Some(folder) = &need.if_committed
            && !self.commit.has(folder)?
        {
            return Ok(false);
        }
        Ok(!self.commit.has(&need.path)?)
    }
}
