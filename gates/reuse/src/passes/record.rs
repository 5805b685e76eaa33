//! Remembering what passed and what failed in a run.

use std::collections::{BTreeMap, HashSet};
use std::io;

use gates_exec::events::Outcome;
use gates_host::RelPath;
use gates_host::git;
use tracing::debug;

use super::Passes;
use super::checked::Checked;
use super::content::{Change, Content};
use super::look::Look;
use super::needs::Findings;
use super::reason::Flaw;
use super::runs::{Details, Pass, Run};
use super::uncommitted::Uncommitted;
use crate::fingerprint::{Fingerprint, Fingerprinter};
use crate::{GateReport, clean_tree};

type Reports = BTreeMap<usize, GateReport>;

impl Passes<'_> {
    /// Takes away the passes on this content of the gates that failed.
    pub fn record_failures(&self, content: Content, reports: &Reports) -> io::Result<()> {
        self.add(self.run_with_failures(content, reports))
    }

    /// Records the passes and the failures. Hooks checked the files changed since `bases`.
    pub fn record(&self, checked: Checked, reports: &Reports, bases: &[String]) -> io::Result<()> {
        let mut run = self.run_with_failures(checked.content.clone(), reports);
        run.bases = bases.to_vec();

        // The failures are recorded even if the passes cannot be.
        let passes = self.add_passes(&mut run, &checked, reports);
        self.add(run)?;
        passes
    }

    fn add(&self, run: Run) -> io::Result<()> {
        if run.passed.is_empty() && run.failed.is_empty() {
            return Ok(());
        }
        self.runs.add(&run)
    }

    /// A failure goes by the gate's own fingerprint, so that a run with `--only` counts too.
    fn run_with_failures(&self, content: Content, reports: &Reports) -> Run {
        let mut failed = BTreeMap::new();
        for index in self.gates() {
            if reports
                .get(&index)
                .is_some_and(|report| report.outcome.is_failure())
                && let Some(fingerprint) = self.fingerprint(index)
            {
                failed.insert(self.label(index), fingerprint.digest());
            }
        }

        Run {
            content,
            look: None,
            bases: Vec::new(),
            passed: BTreeMap::new(),
            failed,
        }
    }

    fn add_passes(&self, run: &mut Run, checked: &Checked, reports: &Reports) -> io::Result<()> {
        let jobs = self.passed_jobs(reports);
        if !jobs.iter().any(|&index| self.is_gate(index)) {
            return Ok(());
        }

        let flaw = self.flaw_of_run(&mut run.content, checked, reports)?;
        let uncommitted = Uncommitted::of(self, checked, &run.content)?;
        let findings = uncommitted.findings(&jobs, reports);

        for (index, findings) in jobs.into_iter().zip(findings) {
            if let Some(fingerprint) = self.fingerprint(index) {
                let mut pass = self.pass(index, fingerprint, &reports[&index], findings)?;
                if checked.look.is_some() && reports[&index].outcome == Outcome::Cached {
                    self.keep_earlier_needs(index, &mut pass);
                }
                pass.flaw = flaw.clone().or(pass.flaw);
                debug!("remembering the pass of {}", self.label(index));
                run.passed.insert(self.label(index), pass);
            }
        }

        run.look = checked.look.as_ref().and_then(Look::digest);
        Ok(())
    }

    fn passed_jobs(&self, reports: &Reports) -> Vec<usize> {
        for (&index, report) in reports {
            // `[setup]` and `[cleanup]` are part of every pass.
            if !report.users_builds.is_empty() || (!self.is_gate(index) && !report.outcome.is_ok())
            {
                return Vec::new();
            }
        }

        self.running_jobs()
            .filter(|index| {
                reports
                    .get(index)
                    .is_some_and(|report| report.outcome.is_ok())
            })
            .collect()
    }

    fn pass(
        &self,
        index: usize,
        fingerprint: &Fingerprint,
        report: &GateReport,
        findings: Findings,
    ) -> io::Result<Pass> {
        let provenance = &report.provenance;
        let details = self.runs.add_details(&Details {
            inputs: fingerprint.inputs.by_id(),
            outside: provenance.outside.clone(),
        })?;
        let flaw = match &provenance.caveat {
            Some(caveat) => Some(Flaw::Caveat(caveat.clone())),
            None => report.partial.then_some(Flaw::Partial),
        };

        Ok(Pass {
            fingerprint: fingerprint.digest(),
            counted: self.counted_labels(index),
            details,
            result: provenance.key.clone(),
            needs: findings.needs,
            skips_untracked: findings.skips_untracked,
            flaw,
        })
    }

    /// A gate that was skipped still rests on what was there when it ran, which may be gone by now.
    fn keep_earlier_needs(&self, index: usize, pass: &mut Pass) {
        let label = self.label(index);
        let earlier = self
            .runs
            .newest_first()
            .filter_map(|mut run| run.passed.remove(&label))
            .find(|earlier| earlier.result == pass.result);

        for need in earlier.into_iter().flat_map(|earlier| earlier.needs) {
            if need.is_outside_keys() && !pass.needs.contains(&need) {
                pass.needs.push(need);
            }
        }
    }

    /// What spoils every pass of the run. An untracked file that has changed, such as a log, spoils
    /// none, but is taken out of `content`.
    fn flaw_of_run(
        &self,
        content: &mut Content,
        checked: &Checked,
        reports: &Reports,
    ) -> io::Result<Option<Flaw>> {
        if let Some(look) = &checked.look {
            let entries = look.index.iter().chain(&look.in_submodules);
            let tracked: HashSet<_> = entries
                .filter(|entry| entry.mode != git::SUBMODULE)
                .map(|entry| entry.path.to_string_lossy())
                .collect();

            for name in self.changed_files(look, checked, reports)? {
                if tracked.contains(name.as_str()) {
                    return Ok(Some(Flaw::FileChanged(name)));
                }
                if content.changes.get(&name).is_some_and(Change::is_new) {
                    content.changes.remove(&name);
                }
            }
        }

        if !clean_tree::has_wanted_submodules(checked.repo, self.plan.config.checkout)? {
            return Ok(Some(Flaw::Submodules));
        }
        Ok(self.has_a_tool_changed().then_some(Flaw::ToolChanged))
    }

    fn changed_files(
        &self,
        look: &Look,
        checked: &Checked,
        reports: &Reports,
    ) -> io::Result<Vec<String>> {
        let root = self.plan.scope.root();
        let mut paths = look.stamps.changes(root, reports);
        paths.extend(look.changed_untracked(root, reports));
        let mut names: Vec<String> = paths
            .iter()
            .map(|path| RelPath::of(path, &look.top).to_string())
            .collect();

        if look.is_racy()
            && let Some(now) = Content::of(look, checked.repo, self.plan.scope.env(), self.owner)?
        {
            names.extend(checked.content.changed_in(&now));
        }
        Ok(names)
    }

    fn has_a_tool_changed(&self) -> bool {
        let fingerprinter = Fingerprinter::new(&self.home);
        self.running_jobs().any(|index| {
            let now = self.take_fingerprint(&self.plan.jobs[index], &fingerprinter);
            now.as_ref().map(Fingerprint::digest)
                != self.fingerprint(index).map(Fingerprint::digest)
        })
    }
}
