//! Around a gate's steps: looking for an earlier result, keeping the gate's history, and recording
//! the new result.

use std::time::Duration;

use gates_config::Gate;
use gates_exec::events::{Event, Outcome, Work};
use gates_exec::executor::Executor;
use gates_exec::step::Failure;
use gates_host::cancel::CancelToken;
use gates_host::clock;
use gates_host::process::Owner;
use gates_reuse::results::{GateResult, Hit, Lookup, Miss, Started};
use tracing::debug;

use super::{GateOutcome, GateRun};

/// The time for saving a gate's history after a cancel or a timeout, so that cleanup starts soon.
const HURRIED_HISTORY: Duration = Duration::from_millis(700);

impl GateRun<'_> {
    pub(super) fn reuse_or_run(
        &mut self,
        gate: &Gate,
        executor: Executor,
    ) -> Result<GateOutcome, Failure> {
        // The key must not see the changes that taking resources makes to `self.scope`.
        let scope = self.scope.clone();
        let upstream = self.upstream.clone();
        let image = self.image.clone();
        let owner = self.run.owner();
        let result = GateResult {
            results: &self.caches.results,
            index: self.index,
            scope: &scope,
            image: image.as_deref(),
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

        self.take_job_slots()?;
        let mut started = self.begin(&result, miss.as_ref())?;
        let ending = self.run_with_resources(gate, executor);

        // Other gates may be waiting for the GPUs and the job slots, and storing the result needs
        // neither. Dropping the lease also ends what its steps have left running.
        self.steps.gate_lease = None;
        self.job_slots = None;

        let outcome = match &ending {
            Ok(ending) => ending.outcome,
            Err(_) => Outcome::CouldNotStart,
        };
        self.finish_history(&mut started, outcome, &owner);

        if result.has_keys() {
            match outcome {
                Outcome::Passed => self.record_pass(gate, &result, started),
                Outcome::Failed | Outcome::TimedOut => self.record_failure(&result, &started),
                _ => {}
            }
        }
        ending
    }

    fn finish_history(&self, started: &mut Started, outcome: Outcome, owner: &Owner) {
        let label = &self.job.label;
        let events = &self.run.events;
        let has_passed = outcome == Outcome::Passed;

        if started.has_history() {
            let cancel = if outcome == Outcome::TimedOut || self.run.cancel.is_stopped() {
                CancelToken::default().with_timeout(HURRIED_HISTORY)
            } else {
                self.run.cancel.clone()
            };
            events.span(Some(label), Work::History, || {
                started.finish(has_passed, &owner.with_token(cancel))
            });
        }

        if !started.compiles().is_empty() {
            events.send(Event::Compiles {
                label: label.clone(),
                compiles: started.compiles().to_vec(),
            });
        }

        if has_passed && started.has_made_objects() {
            self.caches.of(self.job).note_compiles();
        }
        if has_passed && let Some(note) = started.note_on_removed_files() {
            events.info(note);
        }
    }

    /// Looks for a result in the checkout, and then for a stored one.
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
            self.run.events.send(Event::Span {
                label: Some(self.job.label.clone()),
                work: Work::History,
                ms: clock::ms_since(since),
            });
        }

        self.touched = std::mem::take(&mut started.touched);

        let mut reasons = vec![match miss {
            Some(miss) => miss.to_string(),
            None => self.job.decision.to_string(),
        }];
        reasons.append(&mut started.verbose_notes);
        self.announce_start(reasons.join("; "));
        Ok(started)
    }

    fn record_failure(&self, result: &GateResult, started: &Started) {
        if let Err(error) = result.record_failure(started) {
            let label = &self.job.label;
            let message = format!("the failure of {label} is not recorded: {error}");
            self.run.events.warn(message);
        }
    }

    fn record_pass(&mut self, gate: &Gate, result: &GateResult, started: Started) {
        let remote = &self.caches.of(self.job).remote;
        let partial = self.steps.partial;
        let captures = if self.steps.tolerated_a_failure {
            None
        } else {
            Some(self.steps.captures_by_name(result.scope, gate))
        };

        let recorded = self
            .steps
            .internal_step(Work::Store, result.scope, |context| {
                result.record(context, remote, started, captures, partial)
            });

        match recorded {
            Ok(provenance) => self.provenance = provenance,
            Err(failure) => {
                if gate.sources.is_some() && !matches!(failure, Failure::Stopped(_)) {
                    let label = &self.job.label;
                    let message = format!("the result of {label} is not kept: {failure}");
                    self.run.events.warn(message);
                }
                self.provenance.doubt = Some(failure.to_string());
            }
        }
    }

    fn reuse(&mut self, hit: Hit) -> GateOutcome {
        debug!("{} is cached: {}", self.job.label, hit.reason);
        self.provenance = hit.provenance;
        self.unchanged = hit.unchanged;
        self.steps.partial = hit.partial;

        for (name, capture) in hit.captures {
            self.steps.keep_capture(&self.scope, &name, capture);
        }

        GateOutcome::without_steps(Outcome::Cached, hit.reason)
    }
}
