//! The rules for tasks, which are read as gates.

use super::{Checker, span_of, span_of_templated};
use crate::model::{Gate, Problem, Spanned};

impl Checker<'_> {
    pub(super) fn task(&mut self, task: &Spanned<Gate>) {
        let no_verdict = "a task gives no verdict and no result to reuse";
        let no_job = "a task is in no workflow";
        let only_by_name = "a task runs only when it is named or needed";
        let gate_only_keys = [
            ("sources", span_of_templated(&task.sources), no_verdict),
            ("outputs", span_of_templated(&task.outputs), no_verdict),
            ("keep", span_of_templated(&task.keep), no_verdict),
            ("key", span_of_templated(&task.key), no_verdict),
            ("artifacts", span_of_templated(&task.artifacts), no_job),
            ("runs-on", span_of_templated(&task.runs_on), no_job),
            ("hermetic", span_of(&task.hermetic), no_verdict),
            ("permissions", span_of(&task.permissions), no_job),
            ("environment", span_of(&task.environment), no_job),
            ("default", span_of(&task.default), only_by_name),
        ];

        for (key, span, reason) in gate_only_keys {
            if let Some(span) = span {
                let message = format!("{reason}, so `{key}` means nothing here");
                self.report(span, message, "remove it, or make this a [[gate]]");
            }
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
