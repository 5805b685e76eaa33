//! The other machines that a run relies on: the gates' hosts, and the cluster of `[cache.dist]`.

use std::collections::BTreeSet;

use gates_compiler_cache::Cluster;
use gates_config::{Host, LOCAL_HOST};
use gates_link::{Address, Examination, Link, LinkError};

use super::Doctor;
use crate::error::Error;

impl Doctor<'_> {
    pub(super) fn check_cluster(&mut self) {
        const WHAT: &str = "cluster";
        match Cluster::reach(&self.plan.scope) {
            Ok(None) => {}
            Ok(Some(cluster)) => self.fine(WHAT, cluster),
            Err(error) => self.warning(WHAT, &error, error.fix()),
        }
    }

    /// The project's hosts, and those of the user's that a gate names.
    pub(super) fn check_other_hosts(&mut self) -> Result<(), Error> {
        let config = &self.plan.config;
        let of_gates = config.gates.iter().filter_map(|gate| gate.host.as_ref());
        let mut names = BTreeSet::from_iter(of_gates.map(|name| name.as_str()));
        names.extend(config.hosts.keys());
        names.remove(LOCAL_HOST);

        let users = self.project.users_hosts()?;
        for name in names {
            let what = format!("host {name}");
            match users.hosts.get(name).or(config.hosts.get(name)) {
                Some(host) if host.is_elsewhere() => self.check_other_host(&what, name, host),
                Some(_) => self.fine(&what, "this machine"),
                None => self.warning(
                    &what,
                    "it is not defined, so its gates run here",
                    &format!("add [hosts.{name}] to gates/hosts.toml in your config folder"),
                ),
            }
        }
        Ok(())
    }

    fn check_other_host(&mut self, what: &str, name: &str, host: &Host) {
        let sites = self.plan.sites.iter().filter(|site| site.name == name);
        let jobs = Vec::from_iter(sites.flat_map(|site| &site.jobs));
        let gpus = jobs.iter().map(|job| job.gpus).max().unwrap_or(0);
        let address = Address::of(name, host).with_gpus(gpus);

        let found = match self.examine(&address) {
            Ok(found) => found,
            Err(error) => {
                let fix = match &address.ssh {
                    Some(destination) => format!("make `ssh {destination} sh -c true` work"),
                    None => "correct its entry in [hosts]".to_owned(),
                };
                return self.error(what, error, &fix);
            }
        };

        let node = &found.node;
        let mut gates = jobs
            .iter()
            .map(|job| self.plan.gate(&self.plan.jobs[job.index]));
        if let Some(refusal) = &found.refusal {
            let fix = "correct `slurm` in its entry, and have srun on PATH there";
            self.error(what, format!("on {node}: {refusal}"), fix);
        } else if address.slurm.is_some() {
            self.fine(what, format!("Slurm takes its jobs, from {node}"));
        } else if !found.gpus.is_empty() {
            self.fine(what, format!("{node}, with {}", found.gpus.join("; ")));
        } else if gates.any(|gate| gate.leases_gpus()) {
            let fix = "have nvidia-smi work there, on the PATH of a login without a terminal";
            self.warning(what, format!("{node} shows no GPU"), fix);
        } else {
            self.fine(what, node);
        }
    }

    fn examine(&self, address: &Address) -> Result<Examination, LinkError> {
        let engine = self.project.engine;
        let link = Link::to(address, &self.project.env, engine.events())?;
        link.wait_until_up(&engine.owner().cancel)?;
        link.examine(address, &engine.owner().cancel)
    }
}
