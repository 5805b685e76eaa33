//! What a gate holds while its steps run: job slots, the compiler cache, GPUs and its executor.
//!
//! They are taken in that order, so no lease waits for job slots.

use gates_config::Gate;
use gates_config::eval::Scope;
use gates_exec::events::{Event, Work};
use gates_exec::executor::Executor;
use gates_exec::step::Failure;
use gates_host::bytes;
use gates_reuse::results::Started;
use gates_toolchain::Capacity;
use tracing::debug;

use super::{GateOutcome, GateRun};
use crate::artifacts;
use crate::gpus::{Holder, Lease, LeaseRequest};
use crate::job_memory::{JobMemory, Measured};

impl GateRun<'_> {
    /// Gives a gate that reads `jobs` its part of them. Returns the event that explains the number.
    pub(super) fn take_job_slots(&mut self, gate: &Gate) -> Result<Option<Event>, Failure> {
        if self.job_slots.is_none() {
            return Ok(None);
        }

        let of_cluster = self.jobs_of_cluster(gate);
        let reservation = self.job_slots.as_mut().expect("that was looked at above");
        let label = &self.job.label;
        let facts = self.scope.facts();
        let assumed = gates_toolchain::assumed_per_job(&self.scope.config);
        let per_job = JobMemory::of(&self.run.home, &self.scope, label).per_job(assumed);

        // A number that was asked for holds, however little memory is free.
        let total = if of_cluster.is_none() && facts.jobs_is_default {
            self.run.job_slots.host()
        } else {
            Capacity {
                cores: of_cluster.unwrap_or(facts.jobs),
                memory: None,
            }
        };

        let jobs = reservation.take(total, per_job.bytes, &self.run.cancel, || {
            let message = format!("{label} waits, since other gates have all the jobs");
            self.run.events.info(message);
        })?;

        let cores = total.cores;
        let mut reason = match total.memory {
            _ if of_cluster.is_some() => format!("[cache.dist] asks for {cores}"),
            _ if !facts.jobs_is_default => format!("-j or the config asks for {cores}"),
            Some(memory) => format!("{cores} cores, {} to use; {per_job}", bytes::human(memory)),
            None => format!("{cores} cores, and the free memory is unknown"),
        };
        if jobs < total.fits(per_job.bytes) {
            reason += "; other gates have the rest";
        }

        debug!("{label} gets {jobs} job slots: {reason}");
        self.scope = self.scope.with_facts(|facts| facts.jobs = jobs);
        Ok(Some(Event::Jobs {
            label: label.clone(),
            jobs,
            reason,
        }))
    }

    /// `jobs` in `[cache.dist]`, if this gate's compiles go to a cluster that has answered. `-j` wins.
    fn jobs_of_cluster(&mut self, gate: &Gate) -> Option<usize> {
        if self.plan.request.jobs.is_some() || gate.container.is_some() || !may_compile(gate) {
            return None;
        }

        let caches = self.caches.of(self.job);
        let jobs = caches.cluster()?.jobs?;

        // Without sccache, that many compiles would run here.
        caches.start_compiler_cache(&mut self.steps);
        caches.launcher().is_some().then_some(jobs)
    }

    /// Hands on what the steps have shown of the memory that a job takes.
    pub(super) fn note_job_memory(&mut self, started: &Started) {
        let Some(usage) = self.steps.job_usage.take() else {
            return;
        };

        let measured = Measured {
            bytes: usage.bytes,
            full_build_ms: started.is_full_build().then_some(usage.ms),
        };
        let memory = JobMemory::of(&self.run.home, &self.scope, &self.job.label);
        self.caches.of(self.job).note_job_memory(memory, measured);
    }

    /// Runs the steps and the cleanup, with the compiler cache, the GPUs and the executor.
    pub(super) fn run_with_resources(
        &mut self,
        gate: &Gate,
        mut executor: Executor,
        started: &Started,
    ) -> Result<GateOutcome, Failure> {
        let outside = self.start_compiler_cache(gate, &executor);
        let mut outside = self.lease_gpus(gate, &executor, outside)?;
        artifacts::ask_inner_runs(self.run, self.index, &mut outside.environment.variables);

        for (name, value) in started.variables() {
            outside.environment.variables.set(name, value);

            // A container gets only the variables that are declared.
            outside.environment.declared.insert(name.to_owned());
        }

        self.run.register_executor(&self.job.label, &executor)?;
        let is_ready = self.start_executor(gate, &mut executor, &outside);
        self.steps.executor = executor;
        let ending = is_ready.and_then(|()| self.run_steps_and_cleanup(gate, &outside, started));

        let executor = std::mem::take(&mut self.steps.executor);
        let is_removed = self.run.remove_executor(&executor, self.scope.env());
        if !is_removed && let Some(lease) = &mut self.steps.gate_lease {
            lease.abandon();
        }
        ending
    }

    /// Returns the gate's scope with the compiler cache's variables.
    fn start_compiler_cache(&mut self, gate: &Gate, executor: &Executor) -> Scope {
        let caches = self.caches.of(self.job);
        if may_compile(gate) {
            caches.start_compiler_cache(&mut self.steps);
        }

        // Any other executor sets up its own PATH when it starts.
        if executor.uses_host_programs() {
            self.steps.wraps_compilers = gate.wraps_compilers();
            self.steps.launcher = caches.launcher();
        }

        caches.with_compiler_cache(&self.scope)
    }

    /// Waits for the gate's GPUs, and returns `outside` with just those visible.
    fn lease_gpus(
        &mut self,
        gate: &Gate,
        executor: &Executor,
        outside: Scope,
    ) -> Result<Scope, Failure> {
        let Some(count) = outside.before_gate(gate)?.gpu_count(gate.gpus.as_ref())? else {
            return Ok(outside);
        };

        let request = LeaseRequest {
            run: self.run,
            label: &self.job.label,
            executor,
            cancel: &self.run.cancel,
            holder: Holder::Gate,
        };
        let lease = Lease::take(request, &outside, count)?;
        Ok(self.steps.gate_lease.insert(lease).applied_to(&outside))
    }

    fn start_executor(
        &mut self,
        gate: &Gate,
        executor: &mut Executor,
        outside: &Scope,
    ) -> Result<(), Failure> {
        if !executor.needs_setup() {
            return Ok(());
        }

        let scope = outside.inside(gate)?;
        let cache = self.caches.of(self.job).shared_compiler_cache();
        self.steps
            .internal_step(Work::Container, &scope, |context| {
                executor.start(context, gate, cache)
            })
    }
}

fn may_compile(gate: &Gate) -> bool {
    !gate.only_checks() && (!gate.is_task || gate.wraps_compilers())
}
