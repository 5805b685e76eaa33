//! A job's timeout. It must not come before the gates' own, which end with a report and a cleanup.

use std::time::Duration;

use gates_config::eval::Scope;
use gates_config::{Gate, Step, Templated};

use super::model::Instance;
use super::planner::Planner;

/// For the checkout, the installs, the cleanup and the uploads.
const MARGIN: Duration = Duration::from_secs(30 * 60);

impl Planner<'_> {
    /// `None` if nothing in the job has a timeout.
    pub(super) fn timeout(&self, gates: &[usize], instances: &[Instance]) -> Option<Duration> {
        let all_gates = self.with_setup_and_cleanup(gates);
        if !all_gates.iter().any(|gate| has_any_timeout(gate)) {
            return None;
        }

        let mut longest = Duration::ZERO;
        for instance in instances {
            let scope = self.scope_in(instance.cell.as_ref(), instance.os);

            let mut total = MARGIN;
            for gate in &all_gates {
                total += self.limit_of_gate(&scope, gate);
            }

            // The gates without a timeout share the time that a job gets by default.
            if self
                .gates(gates)
                .iter()
                .any(|gate| is_unlimited(&scope, gate))
            {
                total += self.provider.default_timeout;
            }

            longest = longest.max(total);
        }

        Some(longest.min(self.provider.max_timeout))
    }

    /// A gate's timeout covers its steps, and not its cleanup.
    fn limit_of_gate(&self, scope: &Scope, gate: &Gate) -> Duration {
        let of_steps = match self.limit(scope, gate.timeout.as_ref()) {
            Some(limit) => limit,
            None => self.limit_of_steps(scope, &gate.steps),
        };

        of_steps + self.limit_of_steps(scope, &gate.cleanup)
    }

    fn limit_of_steps(&self, scope: &Scope, steps: &[Step]) -> Duration {
        steps
            .iter()
            .map(|step| self.limit_of_step(scope, step))
            .sum()
    }

    fn limit_of_step(&self, scope: &Scope, step: &Step) -> Duration {
        let Some(one_attempt) = self.limit(scope, step.timeout.as_ref()) else {
            return Duration::ZERO;
        };

        let all_attempts = one_attempt * (1 + step.retries);
        let Some(list) = &step.for_each else {
            return all_attempts;
        };

        match scope.for_each(step) {
            Ok(items) if self.has_fixed_value(list) => all_attempts * items.len() as u32,
            _ => {
                tracing::debug!("taking the longest timeout: only the run knows a step's items");
                self.provider.max_timeout
            }
        }
    }

    /// `None` if the key gives no timeout on the scope's system.
    fn limit(&self, scope: &Scope, key: Option<&Templated>) -> Option<Duration> {
        let key = key?;
        let longest = self.provider.max_timeout;

        match scope.duration(Some(key)) {
            Ok(limit) if self.has_fixed_value(key) => Some(limit?.min(longest)),
            _ => {
                tracing::debug!("taking the longest timeout: only the run knows a `timeout`");
                Some(longest)
            }
        }
    }
}

fn has_any_timeout(gate: &Gate) -> bool {
    gate.timeout.is_some() || gate.all_steps().any(|step| step.timeout.is_some())
}

fn is_unlimited(scope: &Scope, gate: &Gate) -> bool {
    match &gate.timeout {
        Some(timeout) => scope.on_this_system(timeout).is_none(),
        None => true,
    }
}
