//! The jobs that run gates: first all that is decided about each, and then its form for GitHub.

use std::collections::BTreeSet;

use super::Generator;
use super::crossing::Payload;
use super::expression::{embed, inert};
use super::model::{Job, Strategy};
use super::occasions::OccasionSet;
use super::runners::Instance;
use super::split::{self, Kind, Share};
use super::variables::Secrets;
use super::yaml::Table;
use gates_config::{Cell, Problem};

pub struct GateJob {
    /// Its place among the jobs, each of which comes after those that it needs.
    pub index: usize,
    pub share: Share,
    pub instances: Vec<Instance>,
    /// The occasions on which the job has nothing to do, and no job that needs it has.
    pub skipped: OccasionSet,
    pub sends: Payload,
    /// The jobs that it gets packs from.
    pub senders: Vec<usize>,
    /// For each instance, how many packs that is.
    pub expected: Vec<usize>,
    pub secrets: Secrets,
}

impl GateJob {
    /// `None` if it differs between the instances, and so is part of the matrix.
    pub fn same_expected(&self) -> Option<usize> {
        self.expected
            .first()
            .copied()
            .filter(|first| self.expected.iter().all(|count| count == first))
    }
}

impl Generator<'_> {
    pub(super) fn gate_jobs(&self, warnings: &mut Vec<String>) -> Result<Vec<GateJob>, Problem> {
        let shares = split::split(self.config, &self.selected);
        let mut sends = vec![Payload::Nothing; shares.len()];
        for receiver in &shares {
            for &need in &receiver.needs {
                sends[need] = sends[need].max(self.payload(&shares[need], receiver));
            }
        }

        let mut jobs: Vec<GateJob> = Vec::new();
        for (index, share) in shares.into_iter().enumerate() {
            let mut instances = self.instances(&share, warnings)?;
            let gates = self.gates(&share.gates);
            let has_work =
                |instance: &Instance| gates.iter().any(|gate| !self.never_runs_in(gate, instance));
            if sends[index] == Payload::Nothing && instances.iter().any(has_work) {
                instances.retain(has_work);
            }

            self.check_crossing(&share, &instances, warnings)?;
            let mut skipped = self.occasions.all.clone();
            for gate in &gates {
                skipped = &skipped & &self.excluded(gate, &instances);
            }
            let has_payload =
                |need: &usize| self.payload(&jobs[*need].share, &share) != Payload::Nothing;

            let senders = Vec::from_iter(share.needs.iter().copied().filter(has_payload));
            let mut expected = vec![0; instances.len()];
            for (count, instance) in expected.iter_mut().zip(&instances) {
                for sender in senders.iter().map(|&sender| &jobs[sender]) {
                    *count += self
                        .count_of_packs((&sender.share, &sender.instances), (&share, instance))?;
                }
            }

            let secrets = self.secrets(&share.gates, &instances)?;
            jobs.push(GateJob {
                index,
                share,
                instances,
                skipped,
                sends: sends[index],
                senders,
                expected,
                secrets,
            });
        }

        // GitHub skips a job whose need was skipped.
        for index in (0..jobs.len()).rev() {
            for need in jobs[index].share.needs.clone() {
                jobs[need].skipped = &jobs[need].skipped & &jobs[index].skipped;
            }
        }
        Ok(jobs)
    }

    /// Its condition, and any need of the date, are added by the workflow.
    pub(super) fn job(&self, job: &GateJob, all: &[GateJob]) -> Result<Job, Problem> {
        let GateJob {
            share, instances, ..
        } = job;
        let title = match share.kind {
            Kind::Shared(_) => share.id.clone(),
            Kind::Own(gate) | Kind::Once(gate) => inert(self.config.gates[gate].name()),
        };

        let mut model = Job::new(&share.id, title, instances[0].runs_on.clone());
        model.needs = share
            .needs
            .iter()
            .map(|&need| all[need].share.id.clone())
            .collect();
        model.timeout_minutes = self.timeout_minutes(&share.gates, instances);
        model.permissions = self.job_permissions(&share.gates)?;
        model.environment = self.job_environment(&share.gates)?;
        model.env = self.variables(&share.gates);
        if share.is_per_cell() {
            model.name += &format!(" ({}, ${{{{ matrix.os }}}})", self.cell_name());
            model.runs_on = embed("matrix.runner").into();
            model.strategy = Some(self.strategy(job));
            if self.config.matrix.is_some() {
                model.env.set("CELL", embed("matrix.cell"));
            }
        }

        if job.same_expected().is_none() {
            model.env.set("EXPECTED", embed("matrix.expected"));
        }

        if !share.needs.is_empty() {
            // By default ctest passes where it finds no test, as in a build folder that has arrived in part.
            model.env.set("CTEST_NO_TESTS_ACTION", "error");
        }

        let folder = self.in_workspace(self.repository.folder.as_deref().unwrap_or("."));
        model.working_directory = (folder != ".").then_some(folder);
        model.steps = self.steps(job, all)?;
        Ok(model)
    }

    /// Stands for a cell in the names of jobs and artifacts.
    pub(super) fn cell_name(&self) -> String {
        embed(if self.has_cell_names() {
            "matrix.name"
        } else {
            "matrix.cell"
        })
    }

    fn has_cell_names(&self) -> bool {
        let cells = &self.config.cells;
        let distinct: BTreeSet<String> = cells
            .iter()
            .map(|cell| name_of(cell).to_lowercase())
            .collect();
        distinct.len() == cells.len() && cells.iter().any(|cell| name_of(cell) != cell.slug)
    }

    fn strategy(&self, job: &GateJob) -> Strategy {
        let has_names = self.has_cell_names();
        let mut include = Vec::new();
        for (instance, &expected) in job.instances.iter().zip(&job.expected) {
            let mut row = Table::default().with("cell", instance.slug());
            if let (Some(cell), true) = (&instance.cell, has_names) {
                row.set("name", name_of(cell));
            }

            row.set("os", instance.os.name());
            row.set("runner", instance.runs_on.clone());
            if job.same_expected().is_none() {
                row.set("expected", expected as i64);
            }
            include.push(row);
        }

        let matrix = self.config.matrix.as_ref();
        Strategy {
            fail_fast: matrix.and_then(|matrix| matrix.fail_fast).unwrap_or(true),
            max_parallel: matrix
                .and_then(|matrix| matrix.max_parallel)
                .map(|most| most.get().into()),
            include,
        }
    }
}

/// Its `name`, without what GitHub refuses in an artifact's; or else its slug.
fn name_of(cell: &Cell) -> String {
    match cell.values.get("name").and_then(|name| name.as_str()) {
        Some(name) if !name.is_empty() => {
            inert(&name.replace(|c: char| c.is_control() || "\":<>|*?\\/".contains(c), "-"))
        }
        _ => cell.slug.clone(),
    }
}
