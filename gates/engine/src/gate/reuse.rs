//! Around a gate's steps: looking for an earlier result, keeping its history, and recording this one.

use super::{GateOutcome, GateRun};
use gates_config::Gate;
use gates_config::eval::Container;
use gates_exec::events::{Event, Outcome, Work};
use gates_exec::step::Failure;
use gates_host::cancel::CancelToken;
use gates_host::clock;
use gates_host::process::Owner;
use gates_reuse::results::{GateResult, Hit, Lookup, Miss, Started};
use std::time::Duration;

/// After a cancel or a timeout `[cleanup]` is due, so the gate's history gets only this long.
const HURRIED_HISTORY: Duration = Duration::from_millis(700);

impl GateRun<'_> {
    pub(super) fn reuse_or_run(
        &mut self,
        gate: &Gate,
        container: Option<Container>,
    ) -> Result<GateOutcome, Failure> {
        let scope = self.scope.clone();
        let upstream = self.upstream.clone();
        let image = self.image.clone();
        let owner = self.run.owner();
        let results = &self.caches.results;
        let image = image.as_deref();
        let result = GateResult {
            results,
            index: self.index,
            scope: &scope,
            image,
            upstream: &upstream,
            owner: &owner,
        };
        let mut miss = None;
        if gate.sources.is_some() {
            match self.look_up(&result)? {
                Lookup::Hit(hit) => return Ok(self.reuse(*hit)),
                Lookup::Miss(found) => miss = Some(*found),
            }
        }

        // Before any GPU, so that no lease waits for jobs.
        if let Some(share) = &mut self.job_share {
            let on_wait = || {
                self.run.events.info(format!(
                    "{} waits, since other gates have all the jobs",
                    self.job.label
                ))
            };

            let jobs = share.take(self.scope.facts().jobs, &self.run.cancel, on_wait)?;
            self.scope = self.scope.with_facts(|facts| facts.jobs = jobs);
        }

        let mut started = self.begin(&result, miss.as_ref())?;
        let ending = self.run_steps(gate, container);

        // Others may be waiting, and storing the result needs neither. This also ends what the lease has left running.
        drop(self.steps.gate_lease.take());
        drop(self.job_share.take());
        let outcome = ending
            .as_ref()
            .map_or(Outcome::CouldNotStart, |ending| ending.outcome);
        self.finish_history(&mut started, outcome, &owner);
        if result.has_keys() {
            self.record(gate, &result, started, outcome);
        }
        ending
    }

    fn finish_history(&self, started: &mut Started, outcome: Outcome, owner: &Owner) {
        let label = &self.job.label;
        let events = &self.run.events;
        let is_hurried = outcome == Outcome::TimedOut || self.run.cancel.is_stopped();
        let token = if is_hurried {
            CancelToken::default().with_timeout(HURRIED_HISTORY)
        } else {
            self.run.cancel.clone()
        };

        if started.has_history() {
            let has_passed = outcome == Outcome::Passed;
            events.span(Some(label), Work::History, || {
                started.finish(has_passed, &owner.with_token(token))
            });
        }

        if !started.compiles().is_empty() {
            events.send(Event::Compiles {
                label: label.clone(),
                compiles: started.compiles().to_vec(),
            });
        }

        if outcome == Outcome::Passed && started.has_made_objects() {
            self.caches.of(self.job).note_compiles();
        }
        if let (Outcome::Passed, Some(note)) = (outcome, started.note_on_removed_files()) {
            events.info(note);
        }
    }

    fn look_up(&mut self, result: &GateResult) -> Result<Lookup, Failure> {
        let remote = &self.caches.of(self.job).remote;
        let force = self.caches.force;
        let lookup = self
            .run
            .events
            .span(Some(&self.job.label), Work::Key, || result.look_up(force));
        self.run.cancel.check()?;
        match lookup? {
            Lookup::Miss(miss) if miss.may_be_stored() => {
                self.steps
                    .internal_step(Work::Restore, result.scope, |context| {
                        Ok(result.restore(context, remote, *miss))
                    })
            }
            other => Ok(other),
        }
    }

    /// Readies the checkout, and says why the gate runs.
    fn begin<'r>(
        &mut self,
        result: &GateResult<'r>,
        miss: Option<&Miss>,
    ) -> Result<Started<'r>, Failure> {
        let since = clock::now();
        let mut started = result.begin(miss)?;
        if started.has_history() {
            let label = Some(self.job.label.clone());
            self.run.events.send(Event::Span {
                label,
                work: Work::History,
                ms: clock::ms_since(since),
            });
        }

        self.touched = std::mem::take(&mut started.touched);
        let mut reasons = vec![miss.map_or_else(|| self.job.decision.to_string(), Miss::to_string)];
        reasons.append(&mut started.verbose_notes);
        self.announce_start(reasons.join("; "));
        Ok(started)
    }

    fn record(&mut self, gate: &Gate, result: &GateResult, started: Started, outcome: Outcome) {
        let label = &self.job.label;
        let remote = &self.caches.of(self.job).remote;
        if matches!(outcome, Outcome::Failed | Outcome::TimedOut)
            && let Err(error) = result.record_failure(&started)
        {
            self.run
                .events
                .warn(format!("the failure of {label} is not recorded: {error}"));
        }

        if outcome != Outcome::Passed {
            return;
        }

        let mut captures = None;
        if !self.steps.tolerated_a_failure {
            captures = Some(self.steps.captures_by_name(result.scope, gate));
        }

        let partial = self.steps.partial;
        match self
            .steps
            .internal_step(Work::Store, result.scope, |context| {
                result.record(context, remote, started, captures, partial)
            }) {
            Ok(provenance) => self.provenance = provenance,
            Err(failure) => {
                if gate.sources.is_some() && !matches!(failure, Failure::Stopped(_)) {
                    self.run
                        .events
                        .warn(format!("the result of {label} is not kept: {failure}"));
                }
                self.provenance.doubt = Some(failure.to_string());
            }
        }
    }

    fn reuse(&mut self, hit: Hit) -> GateOutcome {
        self.provenance = hit.provenance;
        self.steps.partial = hit.partial;
        for (name, capture) in hit.captures {
            self.steps.keep_capture(&self.scope, &name, capture);
        }

        self.unchanged = hit.unchanged;
        GateOutcome::without_steps(Outcome::Cached, hit.reason)
    }
}
