//! Runs that a step starts from inside a lease.

use std::path::Path;

use super::claim::{Claim, Turn};
use super::queue::Queue;
use gates_host::env::Env;
use gates_host::files;

/// Lists the leases whose steps led to this process.
pub(super) const LEASES_VARIABLE: &str = "GATES_GPU_CLAIMS";

pub(super) fn enclosing_leases(env: &Env) -> Vec<String> {
    env.text(LEASES_VARIABLE)
        .into_iter()
        .flat_map(|listed| listed.split(','))
        .map(str::to_owned)
        .collect()
}

/// Whether this process was started inside a lease.
pub fn is_inside_a_lease(env: &Env) -> bool {
    !enclosing_leases(env).is_empty()
}

/// Whether a run in this checkout waits for a lease that this process was started in.
pub fn is_awaited_from(checkout: &Path, env: &Env) -> bool {
    let claims = Queue::open(env)
        .and_then(|queue| queue.living_claims())
        .unwrap_or_default();
    let is_enclosing = |claim: &&Claim| enclosing_leases(env).contains(&claim.id);
    let waits_for_us = |waiter: &Claim| matches!(waiter.turn(&claims), Turn::WaitFor(ahead) if ahead.iter().any(is_enclosing));
    claims
        .iter()
        .filter(|claim| claim.granted.is_empty() && claim.checkout == files::slashed(checkout))
        .any(waits_for_us)
}
