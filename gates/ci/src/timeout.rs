//! A job's `timeout-minutes`. It must not come before the gates' own, which end with a report and a cleanup.

use std::time::Duration;

use super::runners::Instance;
use super::{Generator, is_fixed};
use gates_config::eval::Scope;
use gates_config::{Gate, Step, Templated};

const MINUTE: Duration = Duration::from_secs(60);
/// For the checkout, the installs, the cleanup and the uploads.
const MARGIN: u32 = 30;
/// What GitHub gives a job that names none. The gates without a timeout share it.
const USUAL: u32 = 360;
/// GitHub ends any job after five days.
const LONGEST: u32 = 7200;

impl Generator<'_> {
    /// `None` if nothing in the job has a timeout.
    pub(super) fn timeout_minutes(&self, gates: &[usize], instances: &[Instance]) -> Option<i64> {
        let has_timeout = |gate: &&Gate| {
            gate.timeout.is_some() || gate.all_steps().any(|step| step.timeout.is_some())
        };

        let all = self.with_setup_and_cleanup(gates);
        if !all.iter().any(has_timeout) {
            return None;
        }

        let mut longest = Duration::ZERO;
        for instance in instances {
            let scope = self
                .scope
                .in_cell(instance.cell.as_ref())
                .with_facts(|facts| facts.os = instance.os);
            let mut total =
                MARGIN * MINUTE + all.iter().map(|gate| limit_of_gate(&scope, gate)).sum();
            let is_unlimited = |gate: &&Gate| {
                gate.timeout
                    .as_ref()
                    .and_then(|key| scope.on_this_system(key))
                    .is_none()
            };

            if self.gates(gates).iter().any(is_unlimited) {
                total += USUAL * MINUTE;
            }

            longest = longest.max(total);
        }

        Some(longest.min(LONGEST * MINUTE).as_secs().div_ceil(60) as i64)
    }
}

/// A gate's timeout covers its steps, and not its cleanup.
fn limit_of_gate(scope: &Scope, gate: &Gate) -> Duration {
    let of_steps = |steps: &[Step]| {
        steps
            .iter()
            .map(|step| limit_of_step(scope, step))
            .sum::<Duration>()
    };
    limit(scope, gate.timeout.as_ref()).unwrap_or_else(|| of_steps(&gate.steps))
        + of_steps(&gate.cleanup)
}

fn limit_of_step(scope: &Scope, step: &Step) -> Duration {
    let Some(once) = limit(scope, step.timeout.as_ref()) else {
        return Duration::ZERO;
    };
    match (&step.for_each, scope.for_each(step)) {
        (None, _) => once * (1 + step.retries),
        (Some(list), Ok(items)) if is_known(scope, list) => {
            once * (1 + step.retries) * items.len() as u32
        }
        (Some(_), _) => LONGEST * MINUTE,
    }
}

/// The longest there is, for a timeout that only the run will know.
fn limit(scope: &Scope, key: Option<&Templated>) -> Option<Duration> {
    match scope.duration(key) {
        Ok(limit) if key.is_none_or(|key| is_known(scope, key)) => {
            limit.map(|limit| limit.min(LONGEST * MINUTE))
        }
        _ => Some(LONGEST * MINUTE),
    }
}

fn is_known(scope: &Scope, value: &Templated) -> bool {
    scope
        .config
        .uses(value.exprs())
        .iter()
        .all(|name| is_fixed(name))
}
