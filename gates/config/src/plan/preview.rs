//! Walks the selected gates as a run would, without running anything.

use tracing::debug;

use super::job::{Decision, Job, SkipReason, StepPreview};
use crate::eval::{EvalError, FalseCondition, Scope};
use crate::model::{Condition, GpuCount, Problem, Settings, Step};

/// What is known of a condition before the run.
#[derive(Clone)]
enum Answer {
    True,
    False(FalseCondition),
    /// Only the run can tell. This is the condition's text.
    Unknown(String),
}

/// The preview of one job.
struct Preview<'a> {
    problems: &'a mut Vec<Problem>,
    /// False under a condition that is unknown or false. A template that may never be evaluated is
    /// no mistake yet.
    will_run: bool,
    /// The leases that the job is sure to ask for, so far.
    gpus: Vec<GpuCount>,
    /// The lease of the gate itself, which its steps' leases must fit into.
    gpus_of_gate: Option<GpuCount>,
}

/// Fills in each job's steps, skips the jobs whose `when` is false, and returns the mistakes found.
pub(super) fn fill_in(scope: &Scope, jobs: &mut [Job]) -> Vec<Problem> {
    let scope = scope.with_secrets_by_name();
    let mut problems = Vec::new();

    for job in jobs.iter_mut().filter(|job| job.runs()) {
        let mut preview = Preview {
            problems: &mut problems,
            will_run: true,
            gpus: Vec::new(),
            gpus_of_gate: None,
        };
        preview.job(&scope.in_cell(job.cell.as_ref()), job);
        job.gpus = preview.gpus;
    }
    problems
}

impl Preview<'_> {
    fn job(&mut self, scope: &Scope, job: &mut Job) {
        let gate = scope.config.gate(job.gate);
        let Some(outside) = self.value_or_report(scope.before_gate(gate)) else {
            return;
        };

        match self.judge(&outside, gate.when.as_ref()) {
            Answer::True => {}
            Answer::False(condition) => {
                debug!("{} is skipped: {condition}", job.label);
                job.decision = Decision::Skip(SkipReason::Condition(condition));
                return;
            }
            Answer::Unknown(condition) => {
                debug!(
                    "{} runs if `{condition}`, which is not known yet",
                    job.label
                );
                if let Decision::Run { only_if, .. } = &mut job.decision {
                    *only_if = Some(condition);
                }
            }
        }

        self.value_or_report(outside.optional_patterns(gate.keep.as_ref()));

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
            self.items_of_step(scope, step, &mut previews);
            self.will_run = gate_will_run;
        }
        previews
    }

    /// Adds a preview for each item of the step's `for-each`, or one if its items are not known.
    fn items_of_step(&mut self, scope: &Scope, step: &Step, previews: &mut Vec<StepPreview>) {
        let when = step.when.as_ref();
        let mut answer_for_all = None;
        if !scope.when_depends_on_item(step) {
            answer_for_all = Some(self.judge(scope, when));
        }

        let items = match answer_for_all {
            Some(Answer::False(_)) => None,
            _ => self.value_or_report(scope.for_each(step)),
        };

        let step_will_run = self.will_run;
        for item in items.unwrap_or_else(|| vec![scope.clone()]) {
            let answer = match &answer_for_all {
                Some(answer) => answer.clone(),
                None => self.judge(&item, when),
            };

            previews.push(self.item(&item, step, answer));
            self.will_run = step_will_run;
        }
    }

    fn item(&mut self, scope: &Scope, step: &Step, answer: Answer) -> StepPreview {
        let mut skipped = None;
        let mut only_if = None;
        match answer {
            Answer::True => {}
            Answer::False(condition) => {
                skipped = Some(condition.to_string());
                self.will_run = false;
            }
            Answer::Unknown(condition) => only_if = Some(condition),
        }

        let inside = self.enter(scope, step.settings());
        if inside.is_none() {
            self.will_run = false;
        }

        let description = inside.as_ref().unwrap_or(scope).describe(step);
        for error in description.errors {
            self.report(error);
        }
        if let Some(condition) = &step.allow_failure {
            self.value_or_report(scope.holds(condition));
        }

        // The mistakes of `before-retry` are the same for every item, and nested lists would
        // multiply the work.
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

    fn judge(&mut self, scope: &Scope, when: Option<&Condition>) -> Answer {
        match scope.rules_out(when) {
            Ok(None) => Answer::True,
            Ok(Some(condition)) => Answer::False(condition),
            Err(error) => {
                self.report(error);
                self.will_run = false;

                let expr = when.and_then(|when| when.0.on(scope.facts().os));
                Answer::Unknown(expr.map_or("", |expr| expr.source()).to_owned())
            }
        }
    }

    /// The scope inside a gate or a step, after checking its settings.
    fn enter(&mut self, scope: &Scope, settings: Settings) -> Option<Scope> {
        self.note_gpus(scope, settings);

        let inside = self.value_or_report(scope.enter(settings))?;
        self.value_or_report(inside.duration(settings.timeout));
        Some(inside)
    }

    fn note_gpus(&mut self, scope: &Scope, settings: Settings) {
        let Some(key) = settings.gpus else {
            return;
        };
        let Some(Some(count)) = self.value_or_report(scope.gpu_count(Some(key))) else {
            return;
        };
        if !self.will_run {
            return;
        }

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

    /// Records an error as a mistake in the config, if the run is sure to meet it.
    fn report(&mut self, error: EvalError) {
        if self.will_run && !error.pending {
            self.problems.push(error.problem);
        }
    }

    fn value_or_report<T>(&mut self, result: Result<T, EvalError>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.report(error);
                None
            }
        }
    }
}
