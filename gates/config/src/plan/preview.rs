//! Walks the selected gates as a run would, without running anything.

use super::job::{Decision, Job, SkipReason, StepPreview};
use crate::eval::{EvalError, FalseCondition, Scope};
use crate::model::{Condition, GpuCount, Problem, Settings, Step};

/// What is known of a condition before the run.
#[derive(Clone)]
enum Holds {
    True,
    False(FalseCondition),
    /// Only the run can tell. This is the condition's text.
    Open(String),
}

struct Preview {
    problems: Vec<Problem>,
    /// False under a condition that is open or false: what may never be evaluated is no mistake yet.
    will_run: bool,
    /// Of the job so far.
    gpus: Vec<GpuCount>,
    gpus_of_gate: Option<GpuCount>,
}

/// Fills in each job's steps, skips those whose `when` is false, and returns the mistakes found.
pub(super) fn fill_in(scope: &Scope, jobs: &mut [Job]) -> Vec<Problem> {
    let scope = scope.with_secrets_by_name();
    let mut preview = Preview {
        problems: Vec::new(),
        will_run: true,
        gpus: Vec::new(),
        gpus_of_gate: None,
    };
    for job in jobs.iter_mut().filter(|job| job.runs()) {
        (preview.will_run, preview.gpus_of_gate) = (true, None);
        preview.job(&scope.in_cell(job.cell.as_ref()), job);
        job.gpus = std::mem::take(&mut preview.gpus);
    }
    preview.problems
}

impl Preview {
    fn note(&mut self, error: EvalError) {
        if self.will_run && !error.pending {
            self.problems.push(error.problem);
        }
    }

    fn or_note<T>(&mut self, result: Result<T, EvalError>) -> Option<T> {
        result.map_err(|error| self.note(error)).ok()
    }

    fn ask(&mut self, scope: &Scope, when: Option<&Condition>) -> Holds {
        match scope.rules_out(when) {
            Ok(None) => Holds::True,
            Ok(Some(condition)) => Holds::False(condition),
            Err(error) => {
                self.note(error);
                self.will_run = false;
                let expr = when.and_then(|when| when.0.on(scope.facts().os));
                Holds::Open(expr.map_or("", |expr| expr.source()).to_owned())
            }
        }
    }

    fn enter(&mut self, scope: &Scope, settings: Settings) -> Option<Scope> {
        if let (Some(key), Some(Some(count))) =
            (settings.gpus, self.or_note(scope.gpu_count(settings.gpus)))
            && self.will_run
        {
            if let Some(GpuCount::Exactly(of_gate)) = self.gpus_of_gate
                && count.out_of(of_gate).is_none()
            {
                self.problems.push(Problem::new(
                    &key.span,
                    "this step's gate has fewer GPUs",
                    "raise the gate's `gpus`",
                ));
            }
            self.gpus.push(count);
        }

        let inside = self.or_note(scope.enter(settings))?;
        self.or_note(inside.duration(settings.timeout));
        Some(inside)
    }

    fn job(&mut self, scope: &Scope, job: &mut Job) {
        let gate = scope.config.gate(job.gate);
        let Some(outside) = self.or_note(scope.before_gate(gate)) else {
            return;
        };

        match (self.ask(&outside, gate.when.as_ref()), &mut job.decision) {
            (Holds::False(condition), decision) => {
                *decision = Decision::Skip(SkipReason::Condition(condition));
                return;
            }
            (Holds::Open(condition), Decision::Run { only_if, .. }) => *only_if = Some(condition),
            _ => {}
        }

        let Some(inside) = self.enter(&outside, gate.settings()) else {
            return;
        };

        self.gpus_of_gate = self.gpus.first().copied();
        job.steps = self.steps(&inside, &gate.steps);
        job.cleanup = self.steps(&inside, &gate.cleanup);
    }

    fn steps(&mut self, scope: &Scope, steps: &[Step]) -> Vec<StepPreview> {
        let mut previews = Vec::with_capacity(steps.len());
        let gate_will_run = self.will_run;
        for step in steps {
            let when_depends_on_item = scope.when_depends_on_item(step);
            let answer = if when_depends_on_item {
                Holds::True
            } else {
                self.ask(scope, step.when.as_ref())
            };

            let items = match answer {
                Holds::False(_) => None,
                Holds::True | Holds::Open(_) => self.or_note(scope.for_each(step)),
            };

            let step_will_run = self.will_run;
            for item in items.unwrap_or_else(|| vec![scope.clone()]) {
                let answer = if when_depends_on_item {
                    self.ask(&item, step.when.as_ref())
                } else {
                    answer.clone()
                };

                previews.push(self.step(&item, step, answer));
                self.will_run = step_will_run;
            }

            self.will_run = gate_will_run;
        }
        previews
    }

    fn step(&mut self, scope: &Scope, step: &Step, answer: Holds) -> StepPreview {
        let (skipped, only_if) = match answer {
            Holds::True => (None, None),
            Holds::False(condition) => (Some(condition.to_string()), None),
            Holds::Open(condition) => (None, Some(condition)),
        };

        self.will_run &= skipped.is_none();
        let inside = self.enter(scope, step.settings());
        self.will_run &= inside.is_some();
        let description = inside.as_ref().unwrap_or(scope).describe(step);
        for error in description.errors {
            self.note(error);
        }
        if let Some(condition) = &step.allow_failure {
            self.or_note(scope.holds(condition));
        }

        // Its mistakes would be the same for every item, and nested lists would multiply.
        if !scope.has_item() {
            self.steps(scope, &step.before_retry);
        }

        StepPreview {
            name: description.name,
            command: description.command,
            skipped,
            only_if,
        }
    }
}
