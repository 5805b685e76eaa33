//! Around a gate's steps: looking for an earlier result, keeping the gate's record, and storing the
//! new result.

use std::time::Duration;

use gates_config::Gate;
use gates_config::eval::Scope;
use gates_exec::events::{Event, Outcome, Work};
use gates_exec::executor::Executor;
use gates_exec::step::Failure;
use gates_host::cancel::CancelToken;
use gates_host::clock;
use gates_host::process::Owner;
use gates_reuse::record::{Ending, Reason};
use gates_reuse::results::{GateResult, Hit, Lookup, Miss, Purpose, Started};
use tracing::debug;

use super::{GateOutcome, GateRun};

/// The time for saving a gate's record after a cancel or a timeout, so that cleanup starts soon.
const HURRIED_RECORD: Duration = Duration::from_millis(700);
/// Each run from clean may come upon stale files that the one before did not get to.
const MOST_RUNS: usize = 3;

#[derive(Debug, thiserror::Error)]
#[error("its outcome is not that of a fresh clone, since {0}; run it again with --force")]
struct NoVerdict(Reason);

impl<'a> GateRun<'a> {
    /// `inside` is the gate's own scope.
    pub(super) fn reuse_or_run(
        &mut self,
        gate: &Gate,
        inside: &Scope,
        mut executor: Executor,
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

        self.run.open()?;
        let share_of_jobs = self.take_job_slots(gate)?;
        let is_forced = self.caches.force && self.caches.purpose == Purpose::Verdict;
        let mut started =
            self.begin(&result, miss.as_ref(), is_forced.then_some(Reason::Forced))?;
        self.announce_why(miss.as_ref(), &started);
        if let Some(event) = share_of_jobs {
            self.run.events.send(event);
        }
        let mut ending = self.run_and_finish(gate, executor, &mut started, &owner);

        for run in 2.. {
            let Some(reason) = started.must_run_again().cloned() else {
                break;
            };
            if gate.must_run_once() || run > MOST_RUNS {
                return Err(Failure::error(NoVerdict(reason)));
            }

            let label = &self.job.label;
            self.run
                .events
                .info(format!("{label} runs again from clean, since {reason}"));
            self.steps.forget_earlier_steps();
            started = self.begin(&result, miss.as_ref(), Some(reason))?;
            executor = self.executor_for(gate, inside)?;
            ending = self.run_and_finish(gate, executor, &mut started, &owner);
        }

        // Other gates may be waiting for the job slots, and storing the result needs none.
        self.job_slots = None;
        self.users_builds = started.users_builds().to_vec();

        if result.has_keys() && self.users_builds.is_empty() {
            match ending.as_ref().map(|ending| ending.outcome) {
                Ok(Outcome::Passed) => self.record_pass(gate, &result, started),
                Ok(Outcome::Failed | Outcome::TimedOut) => self.record_failure(&result, &started),
                _ => {}
            }
        }
        ending
    }

    fn run_and_finish(
        &mut self,
        gate: &Gate,
        executor: Executor,
        started: &mut Started,
        owner: &Owner,
    ) -> Result<GateOutcome, Failure> {
        let ending = self.run_with_resources(gate, executor, started);

        // Dropping the lease also ends what its steps have left running.
        self.steps.gate_lease = None;

        let how = match ending.as_ref().map(|ending| ending.outcome) {
            Ok(Outcome::Passed) => Ending::Passed,
            Ok(Outcome::Failed) => Ending::Failed,
            _ => Ending::Stopped,
        };
        let finished = self.finish_record(started, how, owner);
        self.note_job_memory(started);

        let label = &self.job.label;
        let events = &self.run.events;
        if !started.compiles().is_empty() {
            events.send(Event::Compiles {
                label: label.clone(),
                compiles: started.compiles().to_vec(),
            });
        }
        if how == Ending::Passed && started.has_made_objects() {
            self.caches.of(self.job).note_compiles();
        }
        if started.lacks_depfiles() {
            events.info(format!(
                "{label} is built from clean after each edit, since its compiles leave no depfiles; \
                 `-MMD` avoids that, and so does `xtask run`"
            ));
        }

        if let Some(overwritten) = started.overwritten_file() {
            return Err(Failure::error(overwritten.clone()));
        }

        match finished {
            Err(error) if how == Ending::Passed && self.caches.purpose == Purpose::Verdict => {
                Err(error.into())
            }
            _ => ending,
        }
    }

    fn finish_record(
        &self,
        started: &mut Started,
        how: Ending,
        owner: &Owner,
    ) -> std::io::Result<()> {
        if !started.has_record() {
            return Ok(());
        }

        let cancel = if how == Ending::Stopped || self.run.cancel.is_stopped() {
            CancelToken::default().with_timeout(HURRIED_RECORD)
        } else {
            self.run.cancel.clone()
        };
        self.run
            .events
            .span(Some(&self.job.label), Work::History, || {
                started.finish(how, owner.with_token(cancel))
            })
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

    /// Readies the checkout.
    fn begin<'r>(
        &mut self,
        result: &GateResult<'r>,
        miss: Option<&Miss>,
        forced: Option<Reason>,
    ) -> Result<Started<'r>, Failure>
    where
        'a: 'r,
    {
        let since = clock::now();
        let mut started = result.begin(miss, forced, &self.run.scratch)?;
        if started.has_record() {
            self.run.events.send(Event::Span {
                label: Some(self.job.label.clone()),
                work: Work::History,
                ms: clock::ms_since(since),
            });
        }

        self.touched.append(&mut started.touched);
        Ok(started)
    }

    fn announce_why(&self, miss: Option<&Miss>, started: &Started) {
        let why = miss.map_or_else(|| self.job.decision.to_string(), ToString::to_string);
        match &started.cleaned {
            Some(reason) if reason.to_string() == why => {
                self.announce_start(format!("from clean, since {why}"))
            }
            Some(reason) => self.announce_start(format!("{why}; from clean, since {reason}")),
            None => self.announce_start(why),
        }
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
            Ok((provenance, pending_result)) => {
                self.provenance = provenance;
                self.pending_result = pending_result;
            }
            Err(failure) => {
                if gate.sources.is_some() && !matches!(failure, Failure::Stopped(_)) {
                    let label = &self.job.label;
                    let message = format!("the result of {label} is not kept: {failure}");
                    self.run.events.warn(message);
                }
                self.provenance.caveat = Some(Reason::of_error(failure));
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
