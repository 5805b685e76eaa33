//! Leasing GPUs, among all runs and users of the host.
//!
//! A run files a `claim` in the host's `queue`, and holds a [`Lease`] once its turn has come.

mod claim;
pub(super) mod nesting;
mod queue;

use std::io;
use std::time::Duration;

use gates_config::GpuCount;
use gates_config::eval::{GpuListing, Scope};
use gates_config::plan::Label;
use gates_exec::executor::Executor;
use gates_exec::step::{Context, Failure};
use gates_host::cancel::CancelToken;
use gates_host::files;
use gates_host::process::{Owner, Watched, own_id};
use tracing::debug;

use self::claim::{Claim, Turn};
use self::nesting::{LEASES_VARIABLE, enclosing_leases};
use self::queue::{ClaimFiles, FOLDER_VARIABLE, Queue};
use super::state::Run;

/// Between two looks at the queue.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
enum LeaseError {
    #[error("this needs {wanted}, and its gate has {leased}")]
    MoreThanGateHas { wanted: GpuCount, leased: usize },
    #[error("this needs {wanted}, and {shortage}")]
    MoreThanHostHas { wanted: GpuCount, shortage: String },
    #[error("cannot lease a GPU: {0}; {FOLDER_VARIABLE} names the folder that all users share")]
    Queue(io::Error),
}

impl From<LeaseError> for Failure {
    fn from(error: LeaseError) -> Failure {
        Failure::cannot_start(error)
    }
}

/// What a lease lasts for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    Gate,
    Step,
}

/// Who wants the GPUs.
pub(super) struct LeaseRequest<'a> {
    pub run: &'a Run,
    pub label: &'a Label,
    pub executor: &'a Executor,
    pub cancel: &'a CancelToken,
    pub holder: Holder,
}

/// The right to some GPUs. Dropping it ends what its steps have left running, since those
/// processes may still use the GPUs.
pub(super) struct Lease {
    uuids: Vec<String>,
    listing: GpuListing,
    /// A lease of no GPU, or of a part of its gate's, has no claim.
    claim: Option<ClaimFiles>,
    holder: Holder,
    steps_with_processes: Vec<Owner>,
}

impl Lease {
    /// Waits for the GPUs. Inside a gate's lease, it takes the first of the gate's at once.
    pub fn take(request: LeaseRequest, scope: &Scope, wanted: GpuCount) -> Result<Lease, Failure> {
        let of_gate = &scope.environment.leased_gpus;
        let of_host = &scope.facts().gpus;
        let pool = of_gate.clone().unwrap_or_else(|| of_host.uuids());

        let Some(count) = wanted.out_of(pool.len()) else {
            let error = match of_gate {
                Some(_) => LeaseError::MoreThanGateHas {
                    wanted,
                    leased: pool.len(),
                },
                None => LeaseError::MoreThanHostHas {
                    wanted,
                    shortage: of_host.shortage(),
                },
            };
            return Err(error.into());
        };

        let mut lease = Lease {
            uuids: Vec::new(),
            listing: scope.environment.gpu_listing.clone(),
            claim: None,
            holder: request.holder,
            steps_with_processes: Vec::new(),
        };
        if count == 0 || of_gate.is_some() {
            debug!("{} needs no claim for {count} GPUs", request.label);
            lease.uuids = pool[..count].to_vec();
            return Ok(lease);
        }

        let queued = lease.wait_in_queue(&request, scope, request.claim(scope, pool, count));
        request.cancel.check()?;
        queued.map_err(LeaseError::Queue)?;

        debug!("{} leases {}", request.label, lease.uuids.join(", "));
        Ok(lease)
    }

    /// The claim's files go into `self` at once, so that a failure or a cancel removes them.
    fn wait_in_queue(
        &mut self,
        request: &LeaseRequest,
        scope: &Scope,
        mut claim: Claim,
    ) -> io::Result<()> {
        let queue = Queue::open(scope.env())?;
        let files = self
            .claim
            .insert(queue.lock(request.cancel)?.join(&mut claim)?);
        debug!("{} joins the GPU queue as {}", request.label, claim.id);

        let pool = claim.pool.clone();
        let mut last_message = String::new();
        loop {
            files.show_life();

            // A waiter looks without the queue's lock, so that Ctrl-Z is unlikely to stop it with
            // the lock in hand. An error here comes up again under the lock.
            if let Ok(others) = queue.living_claims()
                && let Turn::WaitFor(ahead) = claim.turn(&others)
            {
                let message = waiting_message(request.label, &claim, &ahead);
                if message != last_message {
                    request.run.events.info(&message);
                    last_message = message;
                }
            } else {
                // Only now, since the memory of the runs that were ahead is free again.
                let listing = request.list_gpus(scope);
                claim.pool.clone_from(&pool);
                listing.sort_by_use(&mut claim.pool);

                if request.try_grant(&queue, &mut claim)? {
                    // A container numbers its own GPUs.
                    if request.executor.uses_host_programs() {
                        self.listing = listing;
                    }
                    break;
                }
            }

            request.cancel.sleep(PAUSE)?;
        }

        self.uuids = pool;
        self.uuids.retain(|uuid| claim.granted.contains(uuid));

        let guardian = &request.run.guardian;
        guardian.add(Watched::SharedLock(files.lock_path.clone()));
        guardian.ensure_started()
    }

    /// `scope`, in which programs see just these GPUs.
    pub fn applied_to(&self, scope: &Scope) -> Scope {
        let mut scope = scope.with_gpus(&self.uuids, &self.listing);
        if let Some(claim) = &self.claim {
            let mut leases = enclosing_leases(scope.env());
            leases.push(claim.id.clone());
            scope
                .environment
                .variables
                .set(LEASES_VARIABLE, leases.join(","));
        }
        scope
    }

    /// Whether other runs may get the GPUs when this lease ends.
    pub fn holds_host_gpus(&self) -> bool {
        self.claim.is_some()
    }

    /// Notes after each attempt what must be ended before others get the GPUs.
    pub fn track_processes(&mut self, step: &Context, executor: &Executor) {
        if !self.holds_host_gpus() {
            return;
        }

        // A step that timed out has been ended already, perhaps in vain.
        if step.owner.has_processes() || step.cancel().is_stopped() {
            self.steps_with_processes.push(step.owner.clone());
        }

        // A gate's lease outlasts the executor and all in it. A step's lease does not.
        if self.holder == Holder::Step {
            executor.end_attempt(step);
        }
    }

    /// For work that could not be ended: the GPUs are then free only once that work has gone.
    pub fn abandon(&mut self) {
        if let Some(claim) = self.claim.take() {
            debug!(
                "the claim {} stays until its processes have ended",
                claim.id
            );
            claim.disown();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut has_ended_all = true;
        for step in &self.steps_with_processes {
            has_ended_all &= step.end();
        }

        if !has_ended_all {
            self.abandon();
        } else if let Some(claim) = &self.claim {
            debug!("releasing the claim {}", claim.id);
            claim.remove();
        }
    }
}

impl LeaseRequest<'_> {
    fn claim(&self, scope: &Scope, pool: Vec<String>, count: usize) -> Claim {
        let checkout = files::slashed(scope.root());
        let mut holder = format!("{} in {checkout} (process {})", self.label, own_id());

        let user = ["USER", "USERNAME", "LOGNAME"]
            .iter()
            .find_map(|name| scope.env().text(name));
        if let Some(user) = user {
            holder = format!("{user}'s {holder}");
        }

        Claim {
            id: String::new(),
            holder,
            checkout,
            pool,
            count,
            granted: Vec::new(),
            enclosing: enclosing_leases(scope.env()),
            processes: self.run.processes.started_from_now(),
            container: self.executor.name_in_claims().map(str::to_owned),
        }
    }

    fn list_gpus(&self, scope: &Scope) -> GpuListing {
        let owner = Owner::new(&self.run.processes, self.cancel.clone());
        gates_toolchain::list_gpus(scope.env(), scope.root(), &owner)
    }

    /// Grants the claim its GPUs if, under the queue's lock, its turn has come.
    fn try_grant(&self, queue: &Queue, claim: &mut Claim) -> io::Result<bool> {
        let locked = queue.lock(self.cancel)?;
        let Turn::Take(uuids) = claim.turn(&locked.remove_dead_claims()?) else {
            return Ok(false);
        };

        claim.granted = uuids;
        claim.processes = self.run.processes.started_from_now();
        locked.write(claim)?;
        Ok(true)
    }
}

fn waiting_message(label: &Label, own: &Claim, ahead: &[&Claim]) -> String {
    let mut parts = Vec::new();
    for claim in ahead.iter().filter(|claim| !claim.is_waiting()) {
        parts.push(format!("{} holds {}", claim.holder, claim.granted.len()));
    }
    if let Some(first) = ahead.iter().find(|claim| claim.is_waiting()) {
        parts.push(format!("{} is next", first.holder));
    }

    let wanted = GpuCount::Exactly(own.count);
    format!("{label} waits for {wanted}: {}", parts.join(", "))
}
