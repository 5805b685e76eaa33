//! How far each site has come, and which of its jobs can go next.

use std::collections::{BTreeMap, BTreeSet};

use gates_config::eval::Captures;
use gates_config::plan::{Plan, RemoteJob};

use super::visit::Stay;
use crate::scheduler::Scheduler;

pub(super) struct Progress<'a> {
    plan: &'a Plan,
    /// By the sites' numbers.
    sites: Vec<SiteProgress>,
    /// The jobs of this machine that some site waits for.
    awaited_here: BTreeSet<usize>,
}

#[derive(Clone, Default)]
struct SiteProgress {
    /// Whether each job that has ended there has passed, by its index in the plan.
    ended: BTreeMap<usize, bool>,
    /// The jobs that have an outcome in the reports.
    reported: BTreeSet<usize>,
    captures: Captures,
    last_stay: Option<Stay>,
}

impl<'a> Progress<'a> {
    pub fn new(plan: &'a Plan) -> Progress<'a> {
        let mut progress = Progress {
            plan,
            sites: vec![SiteProgress::default(); plan.sites.len()],
            awaited_here: BTreeSet::new(),
        };

        for (number, site) in plan.sites.iter().enumerate() {
            for job in progress.gates(number) {
                let before = progress
                    .needs(number, job)
                    .chain(progress.of_earlier_turns(job));
                for index in Vec::from_iter(before.filter(|&it| site.job(it).is_none())) {
                    progress.awaited_here.insert(index);
                    progress
                        .awaited_here
                        .extend(plan.all_needs(&plan.jobs[index]));
                }
            }
        }
        progress
    }

    fn is_gate(&self, index: usize) -> bool {
        self.plan.jobs[index].is_gate()
    }

    /// Without `[setup]` and `[cleanup]`, which are part of every visit.
    fn gates(&self, site: usize) -> Vec<&'a RemoteJob> {
        let jobs = self.plan.sites[site].jobs.iter();
        jobs.filter(|job| self.is_gate(job.index)).collect()
    }

    fn is_scheduled(&self, index: usize) -> bool {
        self.is_gate(index) && self.plan.jobs[index].runs_anywhere()
    }

    fn needs(&self, site: usize, job: &RemoteJob) -> impl Iterator<Item = usize> {
        let site = &self.plan.sites[site];
        let mut needs = self.plan.all_needs(&self.plan.jobs[job.index]);

        // One that is skipped here may run there.
        needs.retain(|&need| {
            self.is_scheduled(need) || self.is_gate(need) && site.job(need).is_some()
        });
        needs.into_iter()
    }

    fn of_earlier_turns(&self, job: &RemoteJob) -> impl Iterator<Item = usize> {
        let jobs = &self.plan.jobs;
        let own = &jobs[job.index];

        // Nearly always there is one turn, and a search for each job would be quadratic.
        let count = if own.turn > 0 { jobs.len() } else { 0 };
        (0..count).filter(move |&other| self.is_scheduled(other) && own.follows(&jobs[other]))
    }

    pub fn waits_for(&self, job_here: usize) -> bool {
        self.awaited_here.contains(&job_here)
    }

    /// The jobs that may still run at a site. None is of use without a main one among them.
    fn pending(&self, site: usize, scheduler: &Scheduler) -> Vec<&'a RemoteJob> {
        let mut pending = self.gates(site);
        let ended = &self.sites[site].ended;
        pending.retain(|job| !ended.contains_key(&job.index) && !scheduler.is_blocked(job.index));

        if !pending.iter().any(|job| job.is_main) {
            pending.clear();
        }
        pending
    }

    pub fn has_work(&self, site: usize, scheduler: &Scheduler) -> bool {
        !self.pending(site, scheduler).is_empty()
    }

    pub fn has_more_than(&self, site: usize, jobs: &[&RemoteJob], scheduler: &Scheduler) -> bool {
        self.pending(site, scheduler).len() > jobs.len()
    }

    /// The jobs that can go together now. They want as many GPUs each, so that none is held while the
    /// gates before a test compile.
    pub fn next_jobs(&self, site: usize, scheduler: &Scheduler) -> Vec<&'a RemoteJob> {
        let mut pending = self.pending(site, scheduler);
        pending.sort_by_key(|job| self.plan.jobs[job.index].turn);

        let mut chosen: Vec<&RemoteJob> = Vec::new();
        for job in pending {
            // `None` while the other job has not ended.
            let has_passed = |other: usize| {
                if chosen.iter().any(|earlier| earlier.index == other) {
                    Some(true)
                } else if self.plan.sites[site].job(other).is_some() && !scheduler.is_blocked(other)
                {
                    self.sites[site].ended.get(&other).copied()
                } else {
                    scheduler.has_passed(other)
                }
            };

            if chosen.first().is_none_or(|first| first.gpus == job.gpus)
                && self
                    .needs(site, job)
                    .all(|need| has_passed(need) == Some(true))
                && self
                    .of_earlier_turns(job)
                    .all(|other| has_passed(other).is_some())
            {
                chosen.push(job);
            }
        }
        chosen
    }

    /// The jobs that these need, and that have left no files at the site.
    pub fn needs_from_other_places(&self, site: usize, jobs: &[&RemoteJob]) -> BTreeSet<usize> {
        let needs = jobs.iter().flat_map(|job| self.needs(site, job));
        needs
            .filter(|&need| self.plan.sites[site].job(need).is_none())
            .collect()
    }

    pub fn has_needs_to_run_here(
        &self,
        site: usize,
        jobs: &[&RemoteJob],
        scheduler: &Scheduler,
    ) -> bool {
        let mut needs = jobs.iter().flat_map(|job| self.needs(site, job));
        needs.any(|need| self.plan.jobs[need].runs() && scheduler.has_passed(need).is_none())
    }

    pub fn captures(&self, site: usize) -> &Captures {
        &self.sites[site].captures
    }

    pub fn add_captures(&mut self, site: usize, captures: &Captures) {
        self.sites[site].captures.extend(captures.clone());
    }

    pub fn last_stay(&self, site: usize) -> Option<Stay> {
        self.sites[site].last_stay.clone()
    }

    pub fn note_end(&mut self, site: usize, job: usize, has_passed: bool) {
        self.sites[site].ended.insert(job, has_passed);
    }

    pub fn note_visit(
        &mut self,
        site: usize,
        stay: Option<Stay>,
        reported: impl Iterator<Item = usize>,
    ) {
        let progress = &mut self.sites[site];
        progress.last_stay = stay.or(progress.last_stay.take());
        progress.reported.extend(reported);
    }

    pub fn unreported(&self) -> impl Iterator<Item = &'a RemoteJob> {
        let sites = self.plan.sites.iter().zip(&self.sites);
        sites.flat_map(|(site, progress)| {
            site.jobs
                .iter()
                .filter(|job| !progress.reported.contains(&job.index))
        })
    }
}
