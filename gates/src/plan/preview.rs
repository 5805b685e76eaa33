//! Walks the selected gates as a run would, without running anything.

use super::{Decision, Job};
use crate::config::{Condition, Problem, Settings, Step};
use crate::eval::{EvalError, Scope};

/// What one step, or one item of it, would do.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct StepPreview {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub command: String,
    /// Why it would be skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// A condition that only the run can answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_if: Option<String>,
}

/// What is known ahead of a condition.
#[derive(Clone)]
enum Prediction {
    Runs,
    Skipped(String),
    Open(String),
}

struct Preview {
    problems: Vec<Problem>,
    /// Off under a condition that is still open: what may never be evaluated is no mistake yet.
    certain: bool,
}

/// Fills in each job's steps, skips those whose `when` is false, and returns the mistakes found.
pub(super) fn fill_in(scope: &Scope, jobs: &mut [Job]) -> Vec<Problem> {
    let scope = scope.concealed();
    let mut preview = Preview { problems: Vec::new(), certain: true };
    for job in jobs.iter_mut().filter(|job| job.runs()) {
        preview.certain = true;
        preview.job(&scope.in_cell(job.cell.as_ref()), job);
    }
    preview.problems
}

impl Preview {
    fn note<T>(&mut self, result: Result<T, EvalError>) -> Option<T> {
        result.map_err(|fault| self.problems.extend((self.certain && !fault.pending).then_some(fault.problem))).ok()
    }

    fn ask(&mut self, scope: &Scope, when: Option<&Condition>) -> Prediction {
        match self.note(scope.rules_out(when)) {
            Some(None) => Prediction::Runs,
            Some(Some(reason)) => Prediction::Skipped(reason),
            None => {
                self.certain = false;
                Prediction::Open(
                    when.and_then(|when| when.0.on(scope.facts.os)).map_or("", |expr| expr.source()).to_owned(),
                )
            }
        }
    }

    fn enter(&mut self, scope: &Scope, settings: Settings) -> Option<Scope> {
        let inside = self.note(scope.enter(settings))?;
        self.note(inside.duration(settings.timeout));
        Some(inside)
    }

    fn job(&mut self, scope: &Scope, job: &mut Job) -> Option<()> {
        let gate = scope.config.gate(job.gate);
        let outside = self.note(scope.before_gate(gate))?;
        match self.ask(&outside, gate.when.as_ref()) {
            Prediction::Runs => {}
            Prediction::Skipped(reason) => {
                job.decision = Decision::Skip(reason);
                return None;
            }
            Prediction::Open(condition) => {
                job.decision = Decision::Run(format!("{}, if `{condition}`", job.decision.reason()))
            }
        }
        let inside = self.enter(&outside, gate.settings())?;
        job.steps = self.steps(&inside, &gate.steps);
        job.cleanup = self.steps(&inside, &gate.cleanup);
        Some(())
    }

    fn steps(&mut self, scope: &Scope, steps: &[Step]) -> Vec<StepPreview> {
        let mut previews = Vec::new();
        let certain = self.certain;
        for step in steps {
            let each = scope.asks_each_item(step);
            let ahead = if each { Prediction::Runs } else { self.ask(scope, step.when.as_ref()) };
            let items = if matches!(ahead, Prediction::Skipped(_)) { None } else { self.note(scope.for_each(step)) };
            let certain_ahead = self.certain;
            for item in items.unwrap_or_else(|| vec![scope.clone()]) {
                let prediction = if each { self.ask(&item, step.when.as_ref()) } else { ahead.clone() };
                previews.push(self.step(&item, step, prediction));
                self.certain = certain_ahead;
            }
            self.certain = certain;
        }
        previews
    }

    fn step(&mut self, scope: &Scope, step: &Step, prediction: Prediction) -> StepPreview {
        let (skipped, only_if) = match prediction {
            Prediction::Runs => (None, None),
            Prediction::Skipped(reason) => (Some(reason), None),
            Prediction::Open(condition) => (None, Some(condition)),
        };
        self.certain &= skipped.is_none();
        let inside = self.enter(scope, step.settings());
        self.certain &= inside.is_some();
        let description = inside.as_ref().unwrap_or(scope).describe(step);
        for fault in description.faults {
            self.note::<()>(Err(fault));
        }
        if let Some(condition) = &step.allow_failure {
            self.note(scope.holds(condition));
        }
        // Its mistakes would be the same for every item, and nested lists would multiply.
        if scope.item.is_none() {
            self.steps(scope, &step.before_retry);
        }
        StepPreview { name: description.name, command: description.command, skipped, only_if }
    }
}
