//! Puts a pipeline together: first how its jobs depend on each other, and then each job's details.

use gates_config::{Gate, Problem};

use super::commands::{Receives, Transfers};
use super::groups::{JobGroup, group_gates};
use super::model::{
    Checkout, Instance, Job, JobId, JobKind, Matrix, Payload, Pipeline, Warning, common_pack_count,
};
use super::planner::Planner;
use super::request::{Request, TriggerSet};
use super::selection::Selection;

/// What is decided about a job by looking at the other jobs.
struct Outline<'a> {
    instances: Vec<Instance<'a>>,
    skipped_on: TriggerSet,
    sends: Payload,
    senders: Vec<JobId>,
}

/// Plans the pipeline that runs the selected gates, or says why no pipeline can.
pub fn plan<'a>(selection: &'a Selection, request: &Request<'a>) -> Result<Pipeline<'a>, Problem> {
    let config = &*selection.scope.config;
    let repository = request.repository;
    let planner = Planner {
        config,
        selection,
        repository,
        provider: request.provider,
        triggers: request.triggers,
    };

    let mut warnings = Vec::new();
    let jobs = planner.jobs(&mut warnings)?;
    if jobs.is_empty() {
        let first_gate = &config.gates[selection.indices[0]];
        let message = format!(
            "no gate can run on any trigger of the workflow {}",
            request.name
        );
        let hint = "add the event that their `when` asks for to `on`";
        return Err(Problem::new(&first_gate.span, message, hint));
    }

    let instance_count: usize = jobs.iter().map(|job| job.instances.len()).sum();
    Ok(Pipeline {
        title: repository.location.title_of(request.name),
        folder: repository.location.folder.as_deref(),
        checkout: Checkout {
            submodules: config
                .checkout
                .submodules
                .unwrap_or(repository.has_submodules),
            lfs: config.checkout.lfs.unwrap_or(repository.has_lfs),
        },
        params: planner.params(&request.params_in_settings),
        cache_limit: planner.cache_limit(&jobs),
        cache_write_keys: planner.cache_write_keys(),
        jobs,
        matrix: planner.matrix(),
        needs_shared_date: config.may_use("date") && instance_count > 1,
        default_instance: planner.default_instance()?,
        cache_policy: planner.cache_policy(),
        warnings,
    })
}

impl<'a> Planner<'a> {
    /// The jobs that some trigger reaches.
    fn jobs(&self, warnings: &mut Vec<Warning>) -> Result<Vec<Job<'a>>, Problem> {
        let mut groups = group_gates(self.config, &self.selection.indices);
        for group in &mut groups {
            if let JobKind::Once { gate } = group.id.kind {
                group.id.is_per_system = self.once_instances(gate)?.len() > 1;
            }
        }
        let outlines = self.outlines(&groups, warnings)?;

        let mut jobs = Vec::new();
        for (position, (group, outline)) in groups.iter().zip(outlines).enumerate() {
            self.warn_of_unreached_gates(group, &outline.instances, warnings);

            let name = &group.id.name;
            if self.triggers.are_covered_by(&outline.skipped_on) {
                tracing::debug!("leaving out the job {name}: no trigger reaches its gates");
                continue;
            }

            tracing::debug!(
                "the job {name} runs {} gates in {} instances, and gets packs from {} jobs",
                group.gates.len(),
                outline.instances.len(),
                outline.senders.len()
            );
            jobs.push(self.job(&groups, position, outline)?);
        }
        Ok(jobs)
    }

    /// One outline for each group.
    fn outlines(
        &self,
        groups: &[JobGroup],
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Outline<'a>>, Problem> {
        let mut payloads = vec![Payload::Nothing; groups.len()];
        for receiver in groups {
            for &need in &receiver.needs {
                payloads[need] = payloads[need].max(self.payload(&groups[need], receiver));
            }
        }

        let mut outlines: Vec<Outline> = Vec::new();
        for (group, sends) in groups.iter().zip(payloads) {
            let mut instances = self.instances(group, warnings)?;
            if sends == Payload::Nothing {
                self.drop_idle_instances(group, &mut instances);
            }
            self.check_transfer(group, &instances, warnings)?;

            let mut senders = Vec::from_iter(group.needs.iter().copied());
            senders.retain(|&need| self.payload(&groups[need], group) != Payload::Nothing);
            for instance in &mut instances {
                for &sender in &senders {
                    let sending = &outlines[sender].instances;
                    let count = self.count_packs(&groups[sender], sending, group, instance)?;
                    instance.expected_packs += count;
                }
            }

            outlines.push(Outline {
                skipped_on: self.idle_triggers(group, &instances),
                instances,
                sends,
                senders: ids_of(groups, &senders),
            });
        }

        // A job whose need was skipped cannot start, so a need runs wherever a later job does.
        for (index, group) in groups.iter().enumerate().rev() {
            for &need in &group.needs {
                let on_both = &outlines[need].skipped_on & &outlines[index].skipped_on;
                outlines[need].skipped_on = on_both;
            }
        }
        Ok(outlines)
    }

    /// Drops the instances in which no gate can run, unless that would leave none.
    fn drop_idle_instances(&self, group: &JobGroup, instances: &mut Vec<Instance>) {
        let gates = self.gates(&group.gates);
        if instances.iter().any(|own| self.has_work(&gates, own)) {
            instances.retain(|own| self.has_work(&gates, own));
        }
    }

    fn has_work(&self, gates: &[&Gate], instance: &Instance) -> bool {
        gates.iter().any(|gate| self.may_run_in(gate, instance))
    }

    /// The triggers on which no gate of the group can run.
    fn idle_triggers(&self, group: &JobGroup, instances: &[Instance]) -> TriggerSet {
        let mut idle = self.triggers.all();
        for gate in self.gates(&group.gates) {
            idle = &idle & &self.excluded_triggers(gate, instances);
        }
        idle
    }

    fn warn_of_unreached_gates(
        &self,
        group: &JobGroup,
        instances: &[Instance],
        warnings: &mut Vec<Warning>,
    ) {
        for gate in self.gates(&group.gates) {
            let has_runner = instances.iter().any(|own| self.may_run_in(gate, own));
            let excluded = self.excluded_triggers(gate, instances);

            if has_runner && self.triggers.are_covered_by(&excluded) {
                warnings.push(Warning::GateOnNoTrigger {
                    gate: gate.name().to_owned(),
                });
            }
        }
    }

    fn job(
        &self,
        groups: &[JobGroup],
        position: usize,
        outline: Outline<'a>,
    ) -> Result<Job<'a>, Problem> {
        let group = &groups[position];
        let Outline {
            instances,
            skipped_on,
            sends,
            senders,
        } = outline;
        let systems = self.systems(&instances)?;

        // With several sets of axes there are many shared jobs, and a number says too little.
        let has_wide_cells = groups.iter().any(|other| other.id.partition.is_some());
        let title = match group.id.kind {
            JobKind::Shared { .. } if !has_wide_cells => group.id.name.clone(),
            _ => Vec::from_iter(group.gates.iter().map(|&gate| self.gate(gate).name())).join(", "),
        };

        let receives = match common_pack_count(&instances) {
            _ if senders.is_empty() => Receives::Nothing,
            Some(count) => Receives::Packs(count),
            None => Receives::PacksByInstance,
        };
        let transfers = Transfers {
            receives,
            sends,
            position,
        };

        // By default ctest passes where it finds no test, as in a half-transferred build folder.
        let mut fixed_variables = Vec::new();
        if !group.needs.is_empty() {
            fixed_variables.push(("CTEST_NO_TESTS_ACTION", "error"));
        }

        Ok(Job {
            id: group.id.clone(),
            title,
            gates: self.gates(&group.gates),
            needs: ids_of(groups, &group.needs),
            ci_overrides: self.ci_overrides(&group.gates),
            fixed_variables,
            secrets: self.secrets(&group.gates, &instances, &skipped_on),
            caches: self.caches(&group.gates),
            timeout: self.timeout(&group.gates, &instances),
            install: self.install(&systems),
            may_need_conda: self.may_need_conda(&group.gates),
            commands: self.commands(group, &systems, &transfers),
            instances,
            systems,
            skipped_on,
            senders,
            sends,
        })
    }

    fn matrix(&self) -> Option<Matrix<'a>> {
        let matrix = self.config.matrix.as_ref()?;

        Some(Matrix {
            cells: &self.config.cells,
            fail_fast: matrix.fail_fast.unwrap_or(true),
            max_parallel: matrix.max_parallel.map(|most| most.get().into()),
        })
    }
}

fn ids_of<'i>(groups: &[JobGroup], indices: impl IntoIterator<Item = &'i usize>) -> Vec<JobId> {
    indices
        .into_iter()
        .map(|&index| groups[index].id.clone())
        .collect()
}
