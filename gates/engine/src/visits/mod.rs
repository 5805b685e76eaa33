//! The jobs that run on other hosts. A visit is one run there, of as many of a site's jobs as can go
//! together.
//!
//! Visits run side by side, but never beside a job of this machine. So the files that they take along
//! hold still, and no gate is taken for the maker of the artifacts that they bring back.

mod artifacts;
mod order;
mod pool;
mod progress;
mod relay;
mod verdict;
mod visit;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use gates_config::eval::{Captures, Scope};
use gates_config::plan::{Label, Plan, RemoteJob};
use gates_exec::events::{Event, Level, Outcome, Work};
use gates_host::cancel::CancelToken;
use gates_host::{RelPath, files};
use gates_link::{Address, Content, Ending, Link, LinkError, Listed, MirrorName, RunOrder};
use gates_reuse::GateReport;
use gates_reuse::results::Results;

use self::artifacts::Artifacts;
pub use self::order::{param_variables, withheld_variables};
use self::pool::Pool;
use self::progress::Progress;
use self::relay::Warnings;
use self::verdict::Blame;
use self::visit::{Returned, Visit};
use crate::scheduler::{Options, Scheduler};
use crate::state::Run;

/// For Slurm to take back the jobs that a run has finished with.
const WAIT_FOR_THE_JOBS: Duration = Duration::from_secs(30);

/// What visits need of the checkout in which the run takes place.
pub trait Checkout {
    /// The folder that is copied. It holds the project's root.
    fn top(&self) -> &Path;

    /// The files that are being checked.
    fn content(&self) -> io::Result<Content>;

    /// Puts artifacts in place, which wait in `folder` under their paths from the top.
    fn accept(&self, folder: &Path, paths: &[&RelPath]) -> io::Result<()>;
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the host {name}: {error}; `--host local` runs its gates here")]
struct Unreachable {
    name: String,
    error: LinkError,
}

/// The parts of the run's state that visits change.
pub(crate) struct RunState<'a, 'plan> {
    pub scheduler: &'a mut Scheduler<'plan>,
    pub scope: &'a mut Scope,
    pub reports: &'a mut BTreeMap<usize, GateReport>,
    pub results: &'a Results<'plan>,
}

pub(crate) struct Visits<'a> {
    run: &'a Run,
    plan: &'a Plan,
    checkout: &'a dyn Checkout,
    options: Options,
    progress: Progress<'a>,
    /// By the sites' numbers.
    links: Vec<Arc<Link>>,
    /// `None` once a job here may have changed it.
    content: Option<Arc<Content>>,
    artifacts: Artifacts<'a>,
    warnings: Warnings,
    pub failed: Vec<Arc<Label>>,
    /// Set if a host has given no verdict.
    pub exit_code: Option<u8>,
}

impl<'a> Visits<'a> {
    /// Connects to each host. That comes before any gate, so that a login asks at once.
    pub fn connect(
        run: &'a Run,
        plan: &'a Plan,
        checkout: &'a dyn Checkout,
        options: Options,
    ) -> io::Result<Visits<'a>> {
        let mut visits = Visits {
            run,
            plan,
            checkout,
            options,
            progress: Progress::new(plan),
            links: Vec::new(),
            content: None,
            artifacts: Artifacts::new(checkout, run.home.checkout(plan.scope.root())),
            warnings: Warnings::default(),
            failed: Vec::new(),
            exit_code: None,
        };

        for site in &plan.sites {
            let env = plan.scope.inherited_env();
            let unreachable = |error: LinkError| {
                let name = site.name.clone();
                io::Error::other(Unreachable { name, error })
            };

            let link = Link::to(&Address::of(&site.name, &site.host), &env, &run.events);
            let link = link.map_err(|error| unreachable(error.into()))?;

            // The files are hashed while ssh logs in.
            visits.content()?;
            link.wait_until_up(&run.cancel).map_err(unreachable)?;
            visits.links.push(link);
        }
        Ok(visits)
    }

    fn content(&mut self) -> io::Result<Arc<Content>> {
        if let Some(content) = &self.content {
            return Ok(content.clone());
        }

        let content = self
            .run
            .events
            .span(None, Work::Transfer, || self.checkout.content())?;
        Ok(self.content.insert(Arc::new(content)).clone())
    }

    pub fn note_work_here(&mut self) {
        self.content = None;
    }

    /// Call it when a job of this machine has ended.
    pub fn restore_artifacts_after(&self, ended: usize) -> io::Result<()> {
        self.artifacts
            .restore_after(ended, self.plan, &self.run.cancel)
    }

    /// Whether visits are to have their turn before the job `next` of this machine. Otherwise the cells
    /// here would each stop half way, and overwrite one another's files.
    pub fn go_before(&self, next: usize, scheduler: &Scheduler) -> bool {
        !self.progress.waits_for(next) && self.are_ready(scheduler)
    }

    pub fn are_ready(&self, scheduler: &Scheduler) -> bool {
        let mut sites = 0..self.plan.sites.len();
        !self.run.cancel.is_stopped()
            && sites.any(|site| !self.progress.next_jobs(site, scheduler).is_empty())
    }

    /// Runs visits until none is ready.
    pub fn run_ready(&mut self, state: &mut RunState) {
        let pool = Pool::default();
        let (sender, receiver) = mpsc::channel();
        // By their sites, each with the token that ends its wait in a queue.
        let mut under_way: BTreeMap<usize, CancelToken> = BTreeMap::new();

        thread::scope(|threads| {
            loop {
                for site in 0..self.plan.sites.len() {
                    if under_way.contains_key(&site) || under_way.len() >= self.most_at_once() {
                        continue;
                    }
                    let Some((visit, order)) = self.next_visit(site, state) else {
                        continue;
                    };

                    under_way.insert(site, visit.is_wanted.clone());
                    pool.add_waiter(&visit.address);

                    let pool = &pool;
                    let sender = sender.clone();
                    threads.spawn(move || sender.send(visit.run(order, pool)).is_ok());
                }

                pool.close_surplus();
                if under_way.is_empty() {
                    return;
                }

                let mut returned: Returned = receiver.recv().expect("the loop holds a sender");
                under_way.remove(&returned.site);
                if let Some(session) = returned.session.take() {
                    pool.give_back(session);
                }
                self.record(returned, state);

                for (&site, is_wanted) in &under_way {
                    if !self.progress.has_work(site, state.scheduler) {
                        is_wanted.cancel();
                    }
                }
            }
        });

        for (link, site) in self.links.iter().zip(&self.plan.sites) {
            if site.host.slurm.is_some() {
                link.wait_until_idle(WAIT_FOR_THE_JOBS);
            }
        }

        if let Err(error) = self.discard_old_artifacts(state.results) {
            let message = format!("an artifact of an earlier run is in the way: {error}");
            self.run.events.notice(Level::Error, message);
            self.failed.push(Arc::new(Label::of("[artifacts]")));
        }
    }

    fn discard_old_artifacts(&mut self, results: &Results) -> io::Result<()> {
        let old = self.artifacts.take_outdated(&self.run.cancel)?;
        let names = self.names_from_root(&old);
        results.note_arrivals(&names, &self.run.scratch, &self.run.owner())
    }

    fn most_at_once(&self) -> usize {
        let of_matrix = self
            .plan
            .config
            .matrix
            .as_ref()
            .and_then(|it| it.max_parallel);
        let limits = of_matrix.map(|most| most.get() as usize).into_iter();
        limits
            .chain(self.plan.request.jobs)
            .min()
            .unwrap_or(usize::MAX)
    }

    fn next_visit(&mut self, number: usize, state: &mut RunState) -> Option<(Visit<'a>, RunOrder)> {
        let jobs = self.progress.next_jobs(number, state.scheduler);
        if jobs.is_empty() || self.run.cancel.is_stopped() {
            return None;
        }

        let site = &self.plan.sites[number];
        let top = self.checkout.top();
        let files = self.content().and_then(|content| {
            let of_needs = self.progress.needs_from_other_places(number, &jobs);
            Ok((content, self.artifacts_of(&of_needs, state)?))
        });

        let mut captures = (*state.scope.values.captures).clone();
        captures.extend(self.progress.captures(number).clone());

        let sequence = order::Sequence {
            is_first: self.progress.last_stay(number).is_none(),
            is_followed: self.progress.has_more_than(number, &jobs, state.scheduler),
        };
        let order = order::for_jobs(
            self.plan,
            site,
            &jobs,
            top,
            self.options,
            captures,
            sequence,
        );
        let host = Address::of(&site.name, &site.host);

        let visit = Visit {
            run: self.run,
            site: number,
            link: self.links[number].clone(),
            address: host.clone().with_gpus(jobs[0].gpus),
            host,
            withheld: withheld_variables(&self.plan.scope),
            warnings: self.warnings.clone(),
            mirror: MirrorName::of(top, self.plan.scope.root(), site),
            top: top.to_owned(),
            labels: order::labels(self.plan, site, &jobs),
            keeps_copies: self
                .progress
                .has_needs_to_run_here(number, &jobs, state.scheduler),
            jobs,
            files: files.map_err(|error| error.to_string()),
            continues: self.progress.last_stay(number),
            is_wanted: self.run.cancel.until(None),
        };
        Some((visit, order))
    }

    fn artifacts_of(&self, jobs: &BTreeSet<usize>, state: &RunState) -> io::Result<Content> {
        let top = self.checkout.top();
        let reports = jobs.iter().filter_map(|job| state.reports.get(job));
        let names = reports.flat_map(|report| &report.artifacts);

        let paths = names.map(|name| files::normalize(&self.plan.scope.root().join(name)));
        let inside = paths.filter(|path| path.starts_with(top)).collect();
        let inside = crate::artifact_links::with_targets(top, inside)?;
        let inside = BTreeSet::from_iter(inside.iter().map(|path| RelPath::of(path, top)));

        let mut content = Content::of(top, &inside, None, &self.run.cancel)?;
        content.set_kinds(self.artifacts.kinds());
        Ok(content)
    }

    fn record(&mut self, returned: Returned<'a>, state: &mut RunState) {
        let site = returned.site;
        let mut outcomes = returned.outcomes.clone();
        let jobs = returned.jobs.iter();
        let blame = verdict::blame(&verdict::Facts {
            place: returned.place(&self.plan.sites[site].name),
            result: &returned.result,
            jobs: jobs.map(|job| &*self.plan.jobs[job.index].label).collect(),
            may_have_left_cleanup: returned.may_have_left_cleanup,
            is_out_of_time: returned.is_out_of_time,
            is_cancelled_here: self.run.cancel.is_stopped(),
        });

        let mut reports = BTreeMap::new();
        if let Ok(ending) = &returned.result {
            reports = self.take_results(&returned, ending, &mut outcomes, state.scope);
        }

        if let Some(Blame { exit_code, message }) = blame {
            // Nothing of this visit has passed. The first job that it cut short says why.
            let is_cut_short =
                |job: &&&RemoteJob| outcomes.get(&job.index).is_none_or(|it| !it.is_ok());
            let job = returned
                .jobs
                .iter()
                .find(is_cut_short)
                .or(returned.jobs.last());
            let job = job.expect("a visit has a job");

            self.report_failure(
                job,
                message.lines().next().unwrap_or_default(),
                &mut outcomes,
            );
            self.run.events.notice(Level::Error, message);
            self.exit_code = Some(exit_code);
            reports.clear();
        }

        for job in &self.plan.sites[site].jobs {
            if outcomes.get(&job.index).is_some_and(|it| it.is_failure()) {
                self.failed.push(job.label.clone());
            }
        }

        for job in &returned.jobs {
            let report = reports.remove(&job.index);
            let has_passed = report
                .as_ref()
                .is_some_and(|it: &GateReport| it.outcome.is_ok());
            self.progress.note_end(site, job.index, has_passed);

            if job.is_main {
                state.scheduler.finish_elsewhere(job.index, has_passed);
                state
                    .reports
                    .extend(report.map(|report| (job.index, report)));
            } else if !has_passed {
                state.scheduler.block_after(job.index);
            }
        }
        self.progress
            .note_visit(site, returned.stay, outcomes.into_keys());
    }

    /// Takes the captures and the artifacts. Returns the reports, by the jobs' indices.
    fn take_results(
        &mut self,
        returned: &Returned<'a>,
        ending: &Ending,
        outcomes: &mut BTreeMap<usize, Outcome>,
        scope: &mut Scope,
    ) -> BTreeMap<usize, GateReport> {
        self.progress.add_captures(returned.site, &ending.captures);

        let mut reports = BTreeMap::new();
        for remote in &returned.jobs {
            let job = &self.plan.jobs[remote.index];
            let Some(ended) = ending.of(&job.label) else {
                continue;
            };

            let mut report = GateReport::of(ended.outcome);
            report.exit_code = ended.exit_code;
            if remote.is_main {
                let captures = self.captures_of(remote.index, &ending.captures);
                self.run.adopt_captures(&captures, scope);

                let site = returned.site;
                let files = &ended.artifacts;
                if ended.outcome.is_ok() && ending.trouble.is_none() {
                    self.artifacts.note_all_of(&job.label, files);
                }

                match self
                    .artifacts
                    .accept(site, remote, files, &returned.fetched)
                {
                    Ok(()) => report.artifacts = self.names_from_root(files),
                    Err(error) => {
                        self.report_failure(remote, &error.to_string(), outcomes);
                        report.outcome = Outcome::Failed;
                    }
                }
            }
            reports.insert(remote.index, report);
        }
        reports
    }

    fn captures_of(&self, index: usize, all: &Captures) -> Captures {
        let job = &self.plan.jobs[index];
        let scope = self.plan.scope.in_cell(job.cell.as_ref());
        let keys = self
            .plan
            .gate(job)
            .capture_names()
            .map(|name| scope.capture_key(name));
        keys.filter_map(|key| Some((key.clone(), all.get(&key)?.clone())))
            .collect()
    }

    fn names_from_root(&self, artifacts: &[Listed]) -> Vec<String> {
        let top = self.checkout.top();
        let root = self.plan.scope.root();
        let paths = artifacts.iter().map(|file| file.path.under(top));
        paths.map(|path| files::shown(&path, root)).collect()
    }

    fn report_failure(
        &self,
        job: &RemoteJob,
        reason: &str,
        outcomes: &mut BTreeMap<usize, Outcome>,
    ) {
        outcomes.insert(job.index, Outcome::Failed);
        let event = Event::gate_not_started(&job.label, Outcome::Failed, reason);
        self.run.events.send(event);
    }

    /// The jobs of which no host has reported, each by its index in the plan.
    pub fn never_started(&self) -> impl Iterator<Item = (usize, &'a Arc<Label>)> {
        self.progress
            .unreported()
            .map(|job| (job.index, &job.label))
    }
}
