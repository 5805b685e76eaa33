//! The rules for tasks, which are read as gates.

use super::Checker;
use crate::model::{Gate, Problem, Spanned};

impl Checker<'_> {
    pub(super) fn task(&mut self, task: &Spanned<Gate>) {
        let no_verdict = "a task gives no verdict and no result to reuse";
        let no_job = "a task is in no workflow";
        let templates = [
            ("sources", &task.sources, no_verdict),
            ("outputs", &task.outputs, no_verdict),
            ("keep", &task.keep, no_verdict),
            ("key", &task.key, no_verdict),
            ("artifacts", &task.artifacts, no_job),
            ("runs-on", &task.runs_on, no_job),
        ];

        let mut refused = Vec::new();
        for (key, value, reason) in templates {
            refused.extend(value.iter().map(|value| (key, value.span, reason)));
        }
        refused.extend(
            task.hermetic
                .iter()
                .map(|it| ("hermetic", it.span, no_verdict)),
        );
        refused.extend(
            task.permissions
                .iter()
                .map(|it| ("permissions", it.span, no_job)),
        );
        refused.extend(
            task.environment
                .iter()
                .map(|it| ("environment", it.span, no_job)),
        );

        let only_by_name = "a task runs only when it is named or needed";
        refused.extend(
            task.default
                .iter()
                .map(|it| ("default", it.span, only_by_name)),
        );

        for (key, span, reason) in refused {
            let message = format!("{reason}, so `{key}` means nothing here");
            self.report(&span, message, "remove it, or make this a [[gate]]");
        }
    }

    /// For a name in a place that asks for a verdict.
    pub(super) fn refuse_task(&mut self, name: &Spanned<String>) {
        if self.config.is_task(name) {
            let message = format!("`{}` is a task, which gives no verdict", name.value);
            let hint = "name a gate, or make it a [[gate]] with default = false";
            self.problems.push(Problem::new(&name.span, message, hint));
        }
    }
}
