//! Leasing GPUs, among all runs and users of the host.

mod claim;
pub mod nesting;
mod queue;

use gates_exec::step::ContainerCommands;
use std::io;
use std::time::Duration;

use self::claim::{Claim, Turn, VERSION};
use self::nesting::{LEASES_VARIABLE, enclosing_leases};
use self::queue::{ClaimFiles, FOLDER_VARIABLE, Queue};
use super::state::Run;
use gates_config::GpuCount;
use gates_config::eval::Scope;
use gates_config::plan::Label;
use gates_exec::step::{Context, Failure};
use gates_host::cancel::CancelToken;
use gates_host::files;
use gates_host::process::{Owner, Watched, own_id};

const PAUSE: Duration = Duration::from_millis(100);

/// Some GPUs, until it is dropped. Then what its steps have left running is ended, since that may still use them.
#[derive(Default)]
pub(super) struct Lease {
    uuids: Vec<String>,
    /// With the claim's id. A lease of no GPU, or of a part of its gate's, has none.
    claim: Option<(String, ClaimFiles)>,
    is_for_a_step: bool,
    steps_with_leftovers: Vec<Owner>,
}

/// Who wants the GPUs.
pub(super) struct LeaseRequest<'a> {
    pub run: &'a Run,
    pub label: &'a Label,
    pub container: Option<&'a str>,
    pub cancel: &'a CancelToken,
    pub is_for_a_step: bool,
}

impl Lease {
    /// Waits for the GPUs. Inside a gate's lease, it takes the first of those.
    pub fn take(request: LeaseRequest, scope: &Scope, wanted: GpuCount) -> Result<Lease, Failure> {
        let of_gate = &scope.environment.leased_gpus;
        let of_host = &scope.facts().gpus;
        let pool = of_gate.clone().unwrap_or_else(|| of_host.uuids());
        let Some(count) = wanted.out_of(pool.len()) else {
            let shortage = if of_gate.is_some() {
                format!("its gate has {}", pool.len())
            } else {
                of_host.shortage()
            };
            return Err(Failure::CannotStart(format!(
                "this needs {wanted}, and {shortage}"
            )));
        };

        let mut lease = Lease::default();
        lease.is_for_a_step = request.is_for_a_step;
        if count == 0 || of_gate.is_some() {
            lease.uuids = pool[..count].to_vec();
            return Ok(lease);
        }

        let queued = lease.wait_in_queue(&request, scope, request.claim(scope, pool, count));
        request.cancel.check()?;
        queued.map_err(|error| {
            Failure::CannotStart(format!(
                "cannot lease a GPU: {error}; {FOLDER_VARIABLE} names the folder that all users share"
            ))
        })?;
        Ok(lease)
    }

    fn wait_in_queue(
        &mut self,
        request: &LeaseRequest,
        scope: &Scope,
        mut claim: Claim,
    ) -> io::Result<()> {
        let LeaseRequest {
            run, label, cancel, ..
        } = request;
        let queue = Queue::open(scope.env())?;
        let files = queue.lock(cancel)?.join(&mut claim)?;
        let (_, files) = self.claim.insert((claim.id.clone(), files));
        let mut last_said = String::new();
        loop {
            files.show_life();

            // A waiter looks without the queue's lock, so that Ctrl-Z is not likely to stop it with that in hand.
            if let Ok(others) = queue.living_claims()
                && let Turn::WaitFor(ahead) = claim.turn(&others)
            {
                let message = format!(
                    "{label} waits for {}: {}",
                    GpuCount::Exactly(claim.count),
                    describe(&ahead)
                );
                if message != last_said {
                    run.events.info(&message);
                    last_said = message;
                }
            } else {
                let locked = queue.lock(cancel)?;
                if let Turn::Take(uuids) = claim.turn(&locked.remove_dead_claims()?) {
                    claim.granted = uuids;
                    claim.processes = run.processes.started_from_now();
                    locked.write(&claim)?;
                    break;
                }
            }
            cancel.sleep(PAUSE)?;
        }

        run.guardian
            .add(Watched::SharedLock(files.lock_path.clone()));
        self.uuids = claim.granted;
        run.guardian.ensure_started()
    }

    /// `scope`, in which programs see just these GPUs.
    pub fn applied_to(&self, scope: &Scope) -> Scope {
        let mut scope = scope.with_gpus(&self.uuids);
        if let Some((id, _)) = &self.claim {
            let all = [enclosing_leases(scope.env()), vec![id.clone()]].concat();
            scope
                .environment
                .variables
                .set(LEASES_VARIABLE, all.join(","));
        }
        scope
    }

    /// Whether others wait for the GPUs when this ends.
    pub fn holds_host_gpus(&self) -> bool {
        self.claim.is_some()
    }

    /// After each step.
    pub fn track_leftovers(&mut self, step: &Context) {
        if !self.holds_host_gpus() {
            return;
        }

        // A step that timed out has been ended already, perhaps in vain.
        if step.owner.has_processes() || step.cancel().is_stopped() {
            self.steps_with_leftovers.push(step.owner.clone());
        }

        // A gate's lease outlasts its container, and a step's does not.
        if self.is_for_a_step
            && let Some(container) = &step.scope.environment.container
        {
            container.end_processes(Some(step.mark), step.scope.env(), step.owner);
        }
    }

    /// For work that could not be ended: the GPUs are then free only once that has gone.
    pub fn abandon(&mut self) {
        if let Some((_, files)) = self.claim.take() {
            files.disown();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut has_ended_all = true;
        for step in &self.steps_with_leftovers {
            has_ended_all &= step.end();
        }
        if !has_ended_all {
            self.abandon();
        }
        if let Some((_, files)) = &self.claim {
            files.remove();
        }
    }
}

impl LeaseRequest<'_> {
    fn claim(&self, scope: &Scope, pool: Vec<String>, count: usize) -> Claim {
        let user = ["USER", "USERNAME", "LOGNAME"]
            .iter()
            .find_map(|name| scope.env().text(name));
        let whose = user.map(|user| format!("{user}'s ")).unwrap_or_default();
        Claim {
            version: VERSION,
            id: String::new(),
            holder: format!(
                "{whose}{} in {} (process {})",
                self.label,
                files::slashed(scope.root()),
                own_id()
            ),
            checkout: files::slashed(scope.root()),
            pool,
            count,
            granted: Vec::new(),
            enclosing: enclosing_leases(scope.env()),
            processes: self.run.processes.started_from_now(),
            container: self.container.map(str::to_owned),
        }
    }
}

fn describe(ahead: &[&Claim]) -> String {
    let (waiting, holding): (Vec<&Claim>, Vec<&Claim>) =
        ahead.iter().partition(|claim| claim.granted.is_empty());
    let mut parts = Vec::from_iter(
        holding
            .iter()
            .map(|claim| format!("{} holds {}", claim.holder, claim.granted.len())),
    );
    if let Some(first) = waiting.first() {
        parts.push(format!("{} is next", first.holder));
    }
    parts.join(", ")
}
