//! Which jobs would do something else if the host had other GPUs.

use super::{Decision, Job, Plan, SkipReason};
use crate::eval::Scope;
use crate::model::{Condition, DottedName};

impl Plan {
    /// The first job whose condition or work depends on the `gpu` facts, even if they rule it out.
    pub fn job_that_reads_gpus(&self) -> Option<&Job> {
        if !self.config.may_use("gpu") {
            return None;
        }

        self.jobs
            .iter()
            .filter(|job| {
                job.runs() || matches!(job.decision, Decision::Skip(SkipReason::Condition(_)))
            })
            .find(|job| self.reads_gpus(job))
    }

    fn reads_gpus(&self, job: &Job) -> bool {
        let gate = self.gate(job);
        let scope = self.scope.in_cell(job.cell.as_ref());
        if !may_hold_with_other_gpus(scope.before_gate(gate).ok(), gate.when.as_ref()) {
            return false;
        }

        let inside = scope.inside(gate).ok();
        let steps = gate.steps.iter().chain(&gate.cleanup);
        let steps =
            steps.filter(|step| may_hold_with_other_gpus(inside.clone(), step.when.as_ref()));

        // Hooks compile nothing, so what `[env]` says of the GPUs is nothing to them.
        let names = if gate.only_checks() {
            let of_steps = steps.flat_map(|step| step.keys().exprs());
            self.config
                .uses(gate.keys().exprs().into_iter().chain(of_steps))
        } else {
            self.config.template_uses_of(gate, steps)
        };
        names.iter().any(|name| is_about_gpus(name))
    }
}

/// Without a scope, nothing can be ruled out.
fn may_hold_with_other_gpus(scope: Option<Scope>, when: Option<&Condition>) -> bool {
    let (Some(scope), Some(when)) = (scope, when) else {
        return true;
    };

    let expr = when.0.on(scope.facts().os);
    expr.is_none_or(|expr| scope.may_hold(expr, &|name| !is_about_gpus(name)))
}

pub(super) fn is_about_gpus(name: &str) -> bool {
    DottedName::of(name).first == "gpu"
}
