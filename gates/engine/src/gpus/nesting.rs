//! Runs that a step starts from inside a lease.

use std::path::Path;

use gates_host::env::Env;
use gates_host::files;
use tracing::debug;

use super::claim::Turn;
use super::queue::Queue;

/// Lists the leases whose steps led to this process.
pub(super) const LEASES_VARIABLE: &str = "GATES_GPU_CLAIMS";

pub(super) fn enclosing_leases(env: &Env) -> Vec<String> {
    match env.text(LEASES_VARIABLE) {
        Some(listed) => listed.split(',').map(str::to_owned).collect(),
        None => Vec::new(),
    }
}

/// Whether this process was started inside a lease.
pub fn is_inside_a_lease(env: &Env) -> bool {
    !enclosing_leases(env).is_empty()
}

/// Whether a run in this checkout waits for a lease that this process was started in.
pub fn is_awaited_from(checkout: &Path, env: &Env) -> bool {
    let claims = match Queue::open(env).and_then(|queue| queue.living_claims()) {
        Ok(claims) => claims,
        // The caller asks again, and a claim may be half written just now.
        Err(error) => {
            debug!("cannot tell who waits for this run's GPUs: {error}");
            return false;
        }
    };

    let enclosing = enclosing_leases(env);
    let checkout = files::slashed(checkout);
    for waiter in &claims {
        if waiter.is_waiting()
            && waiter.checkout == checkout
            && let Turn::WaitFor(ahead) = waiter.turn(&claims)
            && ahead.iter().any(|claim| enclosing.contains(&claim.id))
        {
            return true;
        }
    }
    false
}
