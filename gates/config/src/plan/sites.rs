//! Where each job runs, once some gate has a `host`.
//!
//! A gate with a host runs there and nowhere else. Any other gate runs wherever a gate that needs it
//! does, since that gate may use any file that it leaves. So one job can run in several places.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use gates_host::Os;
use tracing::debug;

use super::error::RequestError;
use super::gpus::is_about_gpus;
use super::{Decision, Job, Label, Plan, SkipReason, UnselectedReason};
use crate::eval::Scope;
use crate::model::{Condition, DottedName, Gate, GpuCount, Host, LOCAL_HOST, UsersHosts};
use crate::syntax;

/// Holds the host's name for the steps that run there.
pub const HOST_VARIABLE: &str = "GATES_HOST";

/// The first parts of the template names whose values do not come from the host.
const SAME_EVERYWHERE: [&str; 9] = [
    "args", "cell", "ci", "date", "event", "git", "matrix", "params", "vars",
];

/// One checkout on another host.
pub struct Site {
    pub name: String,
    pub host: Host,
    /// Under Slurm each cell has a checkout of its own, so that cells can run side by side.
    pub cell: Option<String>,
    /// In the plan's order, with `[setup]` and `[cleanup]`.
    pub jobs: Vec<RemoteJob>,
}

/// A job of the plan, at one site.
pub struct RemoteJob {
    /// Its index in the plan.
    pub index: usize,
    pub label: Arc<Label>,
    /// Its outcome, artifacts and captures here are the job's. Otherwise it only serves the site's
    /// later gates.
    pub is_main: bool,
    /// How many GPUs to ask Slurm for.
    pub gpus: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    Here,
    /// With the site's cell.
    On(&'a str, Option<&'a str>),
}

struct Placer<'a> {
    plan: &'a Plan,
    hosts: &'a BTreeMap<String, Host>,
}

impl Plan {
    /// Whether `with_hosts` could move any job.
    pub fn names_a_host(&self) -> bool {
        self.request.host.is_some() || self.config.gates.iter().any(|gate| gate.host.is_some())
    }

    /// Moves the jobs of a draft to their hosts.
    pub fn with_hosts(mut self, users: &UsersHosts) -> Result<Plan, RequestError> {
        let defined = self.config.hosts.iter().chain(users.hosts.iter());
        let hosts =
            BTreeMap::from_iter(defined.map(|(name, host)| (name.to_owned(), host.clone())));

        if let Some(name) = &self.request.host
            && name != LOCAL_HOST
            && !hosts.contains_key(name)
        {
            let hint = match hosts.len() {
                0 => format!("add [hosts.{name}] to the config, or to your own gates/hosts.toml"),
                _ => syntax::suggest(name, hosts.keys().map(String::as_str)),
            };
            let name = name.clone();
            return Err(RequestError::UnknownHost { name, hint });
        }

        let placer = Placer {
            plan: &self,
            hosts: &hosts,
        };
        self.sites = placer.sites()?;
        self.take_remote_jobs_from_here();
        Ok(self)
    }

    fn take_remote_jobs_from_here(&mut self) {
        for site in &self.sites {
            for remote in site.jobs.iter().filter(|remote| remote.is_main) {
                debug!("{} does not run here", remote.label);
                self.jobs[remote.index].decision = Decision::Elsewhere(site.name.clone());
            }
        }

        let has_work_here = self
            .running_gate_jobs()
            .any(|job| !is_ruled_out_everywhere(self, job));
        if !self.sites.is_empty() && !has_work_here {
            for job in self.jobs.iter_mut().filter(|job| !job.is_gate()) {
                job.decision = Decision::Unselected(UnselectedReason::NoGateHere);
            }
        }
    }

    /// Whether the job runs only on other machines, as a client or a worker sees it.
    pub fn is_in_other_place(&self, job: &Job) -> bool {
        job.is_elsewhere() || self.request.in_other_places.contains(&job.label)
    }

    /// The jobs that those of this checkout need, and that run only on other machines.
    pub fn needs_in_other_places(&self) -> HashSet<&Label> {
        if self.sites.is_empty() && self.request.in_other_places.is_empty() {
            return HashSet::new();
        }

        let needs = self.running_gate_jobs().flat_map(|job| self.all_needs(job));
        needs
            .map(|need| &self.jobs[need])
            .filter(|job| self.is_in_other_place(job))
            .map(|job| &*job.label)
            .collect()
    }

    /// Each site that runs the job with this index, with the job as it runs there.
    pub fn remote_jobs(&self, index: usize) -> impl Iterator<Item = (&Site, &RemoteJob)> {
        self.sites
            .iter()
            .filter_map(move |site| Some((site, site.job(index)?)))
    }
}

impl Site {
    /// The job with this index in the plan, if it runs here.
    pub fn job(&self, index: usize) -> Option<&RemoteJob> {
        let found = self.jobs.binary_search_by_key(&index, |job| job.index);
        Some(&self.jobs[found.ok()?])
    }
}

impl<'a> Placer<'a> {
    fn sites(&self) -> Result<Vec<Site>, RequestError> {
        let mut sites: BTreeMap<Place, Site> = BTreeMap::new();
        for (index, places) in self.places()?.into_iter().enumerate() {
            for (number, &place) in places.iter().enumerate() {
                let Place::On(name, cell) = place else {
                    continue;
                };

                let site = sites.entry(place).or_insert_with(|| Site {
                    name: name.to_owned(),
                    host: self.hosts[name].clone(),
                    cell: cell.map(str::to_owned),
                    jobs: Vec::new(),
                });
                // `Here` sorts first.
                site.jobs.push(self.remote_job(site, index, number == 0)?);
            }
        }

        let mut sites = Vec::from_iter(sites.into_values());
        sites.sort_by_key(|site| site.jobs.last().map(|job| job.index));
        for site in &mut sites {
            for (index, job) in self.plan.jobs.iter().enumerate() {
                if !job.is_gate() && job.runs() {
                    site.jobs.push(self.remote_job(site, index, false)?);
                }
            }
            site.jobs.sort_by_key(|job| job.index);
        }
        Ok(sites)
    }

    fn remote_job(
        &self,
        site: &Site,
        index: usize,
        is_main: bool,
    ) -> Result<RemoteJob, RequestError> {
        let job = &self.plan.jobs[index];
        let gate = self.plan.gate(job);
        if gate.is_interactive() && !self.plan.config.is_exec {
            return Err(RequestError::InteractiveElsewhere {
                job: job.label.to_string(),
                host: site.name.clone(),
            });
        }

        let mut gpus = 0;
        if site.host.slurm.is_some() && !site.host.names_gpus() {
            gpus = gpus_for_slurm(&self.plan.scope.in_cell(job.cell.as_ref()), gate);
        }

        let label = Label {
            gate: job.label.gate.clone(),
            cell: site.cell.clone().or(job.label.cell.clone()),
            host: Some(site.name.clone()),
        };
        Ok(RemoteJob {
            index,
            label: Arc::new(label),
            is_main,
            gpus,
        })
    }

    /// The places of each job. One that does not run has none.
    fn places(&self) -> Result<Vec<BTreeSet<Place<'a>>>, RequestError> {
        let jobs = &self.plan.jobs;
        let mut places = vec![BTreeSet::new(); jobs.len()];
        let mut wanted = places.clone();

        // Backwards, since a job comes after those that it needs.
        for (index, job) in jobs.iter().enumerate().rev() {
            if job.is_gate() {
                places[index] = self.places_of(job, &wanted[index]);
                self.keep_to_one_run(job, &mut places[index])?;
            }

            for need in self.plan.all_needs(job) {
                for &place in &places[index] {
                    wanted[need].insert(self.place_of_need(place, need));
                }
            }
        }
        Ok(places)
    }

    /// A gate with secrets or uploads must not be repeated. The other places get only its artifacts,
    /// which the config must have allowed for.
    fn keep_to_one_run(&self, job: &Job, places: &mut BTreeSet<Place>) -> Result<(), RequestError> {
        let gate = self.plan.gate(job);
        if places.len() < 2 || !gate.must_run_once() {
            return Ok(());
        }
        if gate.host.is_none() && gate.artifacts.is_none() {
            return Err(RequestError::OnceInTwoPlaces(job.label.to_string()));
        }

        *places = places.pop_first().into_iter().collect();
        Ok(())
    }

    /// `wanted` has the places of the jobs that need this one.
    fn places_of(&self, job: &'a Job, wanted: &BTreeSet<Place<'a>>) -> BTreeSet<Place<'a>> {
        let is_for_other_system =
            matches!(job.decision, Decision::Skip(SkipReason::OtherSystem(_)));
        if !(job.runs() || is_for_other_system) || is_ruled_out_everywhere(self.plan, job) {
            return BTreeSet::new();
        }

        let gate = self.plan.gate(job);
        let mut places = wanted.clone();
        let own = self.own_place(job, gate);
        if let Some(own) = own {
            places.retain(|place| host_of(*place) == host_of(own));
        }
        if places.is_empty() {
            places.insert(own.unwrap_or(Place::Here));
        }

        places.retain(|place| match place {
            Place::Here => !is_for_other_system,
            Place::On(name, _) if self.hosts[*name].slurm.is_some() => {
                let cell = job.cell.as_ref();
                cell.is_none_or(|cell| cell.other_system(Os::Linux).is_none())
            }
            Place::On(..) => true,
        });
        places
    }

    /// `None` for a gate that follows those which need it.
    fn own_place(&self, job: &'a Job, gate: &'a Gate) -> Option<Place<'a>> {
        // Hooks leave nothing for later gates, and their fixes belong in the user's files.
        if gate.host.is_none() && gate.only_checks() && gate.runs_pre_commit() {
            return Some(Place::Here);
        }

        let scope = &self.plan.scope;
        let is_on_its_runner = scope.facts().ci && gate.runs_on.is_some();
        let name = match &self.plan.request.host {
            Some(name) => name.as_str(),
            None if is_on_its_runner || scope.env().get(HOST_VARIABLE).is_some() => LOCAL_HOST,
            None => gate.host.as_ref()?.as_str(),
        };

        Some(match self.hosts.get(name) {
            Some(host) if host.slurm.is_some() => Place::On(name, job.label.cell.as_deref()),
            Some(host) if host.is_elsewhere() => Place::On(name, None),
            _ => Place::Here,
        })
    }

    /// Under Slurm, a job does not share a checkout with the several cells that it needs.
    fn place_of_need(&self, place: Place<'a>, need: usize) -> Place<'a> {
        let (Place::On(name, slug), Some(of_need)) = (place, &self.plan.jobs[need].cell) else {
            return place;
        };

        let of_site = slug.and_then(|slug| self.plan.config.find_cell(slug));
        if self.hosts[name].slurm.is_none() || of_site.is_some_and(|cell| of_need.contains(cell)) {
            return place;
        }
        Place::On(name, Some(&of_need.slug))
    }
}

fn host_of(place: Place<'_>) -> Option<&str> {
    match place {
        Place::Here => None,
        Place::On(name, _) => Some(name),
    }
}

/// Such a job is skipped here, and costs no connection and no place in a queue.
fn is_ruled_out_everywhere(plan: &Plan, job: &Job) -> bool {
    let Some(when) = &plan.gate(job).when else {
        return false;
    };

    let scope = plan.scope.in_cell(job.cell.as_ref());
    let is_known = |name: &str| {
        SAME_EVERYWHERE.contains(&DottedName::of(name).first) && !plan.config.is_var_by_system(name)
    };
    [Os::Linux, Os::Windows].into_iter().all(|os| {
        let expr = when.0.on(os);
        expr.is_some_and(|expr| !scope.may_hold(expr, &is_known))
    })
}

/// The largest lease of the gate and its steps. A job must see a GPU to judge a condition on them,
/// or its tests would be skipped on every cluster.
fn gpus_for_slurm(scope: &Scope, gate: &Gate) -> usize {
    let of_steps = gate.all_steps().flat_map(|step| &step.when);
    let conditions = gate.when.iter().chain(of_steps).flat_map(Condition::exprs);
    let names = scope.config.uses(conditions);
    let mut most = usize::from(names.iter().any(|name| is_about_gpus(name)));

    let leases = gate.all_steps().flat_map(|step| &step.gpus);
    for lease in gate.gpus.iter().chain(leases) {
        let count = match scope.gpu_count(Some(lease)) {
            Ok(Some(GpuCount::Exactly(count))) => count,
            Ok(None) => 0,
            // The host reports a mistake, and works out what cannot be known here.
            Ok(Some(GpuCount::All)) | Err(_) => 1,
        };
        most = most.max(count);
    }
    most
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::testing;
    use crate::plan::Request;

    const HOSTS: &str = "hosts = { box.ssh = 'box', cluster.slurm = [], nowhere = {} }";

    /// What runs here, and then what runs at each site. A `*` marks the main one of a job's runs,
    /// and each `+` a GPU.
    fn places(config: &str, host: Option<&str>) -> Vec<String> {
        let request = Request {
            host: host.map(str::to_owned),
            ..Request::default()
        };
        let config = testing::config(&format!("{HOSTS}\n{config}"));
        let draft = Plan::draft(config, testing::facts(), &Default::default(), &request).unwrap();
        let plan = draft.with_hosts(&UsersHosts::default()).unwrap();
        let plan = plan.preview().unwrap();

        let here = plan.running_jobs();
        let mut places = vec![Vec::from_iter(here.map(|job| job.label.to_string())).join(", ")];
        for site in &plan.sites {
            let names = site.jobs.iter().map(|job| {
                let main = if job.is_main { "*" } else { "" };
                format!("{}{main}{}", job.label, "+".repeat(job.gpus))
            });
            places.push(Vec::from_iter(names).join(", "));
        }
        places
    }

    #[test]
    fn a_gate_takes_what_it_needs_along_but_not_the_hooks() {
        let config = "gate = [{ name = 'lint', steps = [{ pre-commit = true }] }, \
                      { name = 'build' }, { name = 'test', host = 'box' }]";
        let expected = ["lint", "build on box*, test on box*"];
        assert_eq!(places(config, None), expected);
        assert_eq!(places(config, Some("box")), expected);
        assert_eq!(places(config, Some("local")), ["lint, build, test"]);
    }

    #[test]
    fn a_gate_that_is_needed_in_two_places_runs_in_both_unless_it_has_secrets() {
        let rest = "{ name = 'test', host = 'box' }, { name = 'pack' }]";
        assert_eq!(
            places(&format!("gate = [{{ name = 'build' }}, {rest}"), None),
            ["build, pack", "build on box, test on box*"]
        );
        assert_eq!(
            places(
                &format!("gate = [{{ name = 'sign', secrets = ['K'], artifacts = 'a' }}, {rest}"),
                None
            ),
            ["sign, pack", "test on box*"]
        );
    }

    #[test]
    fn a_gate_stays_here_if_its_host_is_none_or_no_host_would_run_it() {
        for (keys, expected) in [
            ("host = 'undefined'", "build, test"),
            ("host = 'nowhere'", "build, test"),
            ("host = 'box', when = \"event == 'never'\"", "build"),
        ] {
            let config = format!("gate = [{{ name = 'build' }}, {{ name = 'test', {keys} }}]");
            assert_eq!(places(&config, None), [expected], "{keys}");
        }
    }

    #[test]
    fn a_later_gate_that_is_ruled_out_keeps_nothing_here() {
        let config = "setup.steps = []\ngate = [{ name = 'build' }, \
                      { name = 'test', host = 'box' }, { name = 'ship', when = 'false' }]";
        assert_eq!(
            places(config, None),
            ["", "[setup] on box, build on box*, test on box*"]
        );
    }

    #[test]
    fn each_cell_on_slurm_has_a_checkout_with_all_that_it_needs() {
        let config = "matrix.axes.n = [1, 2]\ngate = [{ name = 'deps', axes = [] }, \
                      { name = 'test', gpus = '{{ matrix.n }}' }, { name = 'merge', once = true }]";
        assert_eq!(
            places(config, Some("cluster")),
            [
                "",
                "deps (1) on cluster, test (1) on cluster*+",
                "deps (2) on cluster, test (2) on cluster*++",
                "deps on cluster*, merge on cluster*",
            ]
        );
    }

    #[test]
    fn a_gate_behind_shards_on_slurm_still_has_the_build() {
        let config = "matrix.axes = { cuda = [13], shard = [1, 2] }\n\
                      gate = [{ name = 'build', axes = ['cuda'] }, { name = 'test' }, \
                      { name = 'pack', axes = ['cuda'] }]";
        assert_eq!(
            places(config, Some("cluster"))[3],
            "build (13) on cluster*, pack (13) on cluster*"
        );
    }

    #[test]
    fn a_condition_on_the_gpus_gets_one_from_slurm() {
        let config = "gate = [{ name = 'test', when = 'gpu.found', host = 'cluster' }]";
        assert_eq!(places(config, None), ["", "test on cluster*+"]);
    }

    #[test]
    fn a_gate_takes_along_a_need_that_is_written_after_it() {
        let config = "gate = [{ name = 'test', host = 'box', needs = ['build'] }, { name = 'build', needs = [] }]";
        assert_eq!(places(config, None), ["", "build on box*, test on box*"]);
    }

    #[test]
    fn a_var_that_differs_by_system_rules_nothing_out() {
        for on in [
            "{ linux = true, windows = false }",
            "{ linux = false, windows = true }",
        ] {
            let config = format!(
                "vars.on = {on}\ngate = [{{ name = 'test', host = 'box', when = 'vars.on' }}]"
            );
            assert_eq!(places(&config, None), ["", "test on box*"]);
        }
    }
}
