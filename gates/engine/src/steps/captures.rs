//! The values that a gate's steps capture.

use std::sync::Arc;

use gates_config::Gate;
use gates_config::eval::{Capture, Captures, EmptyValue, Scope};
use gates_exec::step::{Failure, StepReport, captured_text};
use gates_host::files;

use super::StepRunner;

impl StepRunner<'_> {
    /// `scope`, with what these steps have captured so far.
    pub fn with_captures(&self, scope: &Scope) -> Scope {
        let mut scope = scope.clone();
        if !self.captures.is_empty() {
            Arc::make_mut(&mut scope.values.captures).extend(self.captures.clone());
        }
        scope
    }

    /// Keeps a capture for later steps, and in the journal for a recovery.
    pub fn keep_capture(&mut self, scope: &Scope, name: &str, capture: Capture) {
        let key = scope.capture_key(name);
        self.run.journal.captured(&key, &capture);
        self.captures.insert(key, capture);
    }

    /// The gate's captures by their names in the config, as a stored result holds them.
    pub fn captures_by_name(&self, scope: &Scope, gate: &Gate) -> Captures {
        let mut named = Captures::new();
        for name in gate.capture_names() {
            if let Some(capture) = self.captures.get(&scope.capture_key(name)) {
                named.insert(name.to_owned(), capture.clone());
            }
        }
        named
    }

    pub(super) fn capture_output(
        &mut self,
        scope: &Scope,
        name: &str,
        output: &[u8],
        report: StepReport,
    ) -> Result<(), Failure> {
        let text = captured_text(output)?.trim().to_owned();
        let empty_value = empty_value_in_output(&text, scope, report.args_with_empty_value);

        self.keep_capture(scope, name, Capture { text, empty_value });
        Ok(())
    }
}

/// If a step's output repeats an argument, a variable or a folder in which a value came out empty,
/// as that of `echo work/{{ git.tag }}` does, `rm` must refuse the capture too.
fn empty_value_in_output(
    output: &str,
    scope: &Scope,
    arguments: Vec<(String, EmptyValue)>,
) -> Option<EmptyValue> {
    let environment = &scope.environment;
    let mut inputs = arguments;

    if let Some(value) = &environment.empty_in_dir {
        inputs.push((files::slashed(scope.dir()), value.clone()));
    }
    for name in &environment.declared {
        if let Some(text) = scope.env().text(name)
            && let Some(value) = environment.empty_in_variable(name)
        {
            inputs.push((text.to_owned(), value));
        }
    }

    let (_, value) = inputs.into_iter().find(|(text, _)| repeats(output, text))?;
    Some(value)
}

fn repeats(output: &str, input: &str) -> bool {
    let input = input.trim().trim_start_matches("./").trim_end_matches('/');
    if input.is_empty() {
        // An input that is wholly empty shows only as a path with a missing part.
        return output.ends_with('/') || output.contains("//");
    }

    output.contains(input)
}
