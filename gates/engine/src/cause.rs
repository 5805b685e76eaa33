//! Putting a failure into words.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gates_config::eval::Scope;
use gates_config::{SourceFiles, Span, Step};
use gates_exec::events::{Cause, Outcome, StepKind};
use gates_exec::step::{Failure, Lines};
use gates_host::cancel::Stop;
use gates_host::process::Exit;

pub(super) const CANCELLED: &str = "the run was cancelled";
/// How many lines of a failed step's output its cause holds.
const LAST_LINES: usize = 15;

#[derive(Debug, thiserror::Error)]
#[error("xtask itself failed here; please report it")]
struct Bug;

/// Turns a panic into a failure, since a bug of ours must not cost the cleanup.
pub(super) fn catch_bug<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result,
        Err(_) => Err(Failure::error(Bug)),
    }
}

/// A cause with no command and no output yet.
pub(super) fn of(failure: Failure, files: &SourceFiles, span: &Span, phase: StepKind) -> Cause {
    let outcome = match failure {
        Failure::Stopped(Stop::Cancelled) => Outcome::Cancelled,
        Failure::Stopped(Stop::TimedOut) => Outcome::TimedOut,
        Failure::CannotStart(_) => Outcome::CouldNotStart,
        Failure::Exit(_) | Failure::Error(_) | Failure::Template(_) => Outcome::Failed,
    };

    let reason = match &failure {
        Failure::Stopped(Stop::Cancelled) => CANCELLED.to_owned(),
        Failure::Template(error) => files.describe(&error.problem),
        other => other.to_string(),
    };

    let exit_code = match failure {
        Failure::Exit(exit) => Some(exit.code()),
        _ => None,
    };

    Cause {
        outcome,
        phase,
        command: String::new(),
        place: files.place(span),
        reason,
        exit_code,
        last_lines: Vec::new(),
        excerpt: Default::default(),
    }
}

pub(super) fn on_one_line(text: &str) -> String {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Adds the end of the step's output, and what that and the excerpt suggest. `jobs` is `None` in a
/// gate that does not use it.
pub(super) fn add_output(cause: &mut Cause, tail: &[u8], jobs: Option<usize>) {
    let text = String::from_utf8_lossy(tail);
    let lines = Lines::of(text.trim_end().as_bytes());
    cause.last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].to_vec();

    if cause.outcome != Outcome::Failed {
        return;
    }
    if gates_toolchain::ran_out_of_memory(cause.exit_code, &cause.excerpt.lines, &cause.last_lines)
    {
        cause.reason += ", most likely for lack of memory; ";
        cause.reason += &advice_on_memory(jobs);
    }
    if lacks_a_dll(cause.exit_code, &text) {
        cause.reason +=
            "; a program could not find a DLL: add the DLL's folder to `path`, or `bundle` it";
    }
}

/// Adds the step's own `hint`. A mistake in that must not hide the failure.
pub(super) fn add_hint(cause: &mut Cause, scope: &Scope, step: &Step) {
    if cause.outcome != Outcome::Failed {
        return;
    }

    let hint = match scope.optional_text(step.hint.as_ref()) {
        Ok(hint) => hint.unwrap_or_default(),
        Err(error) => scope.config.files.describe(&error.problem),
    };
    if !hint.is_empty() {
        cause.reason += &format!("; {hint}");
    }
}

fn advice_on_memory(jobs: Option<usize>) -> String {
    match jobs {
        None => "try fewer jobs: give the build tool `-j {{ jobs }}`".to_owned(),
        Some(0 | 1) => "`jobs` is 1 already, so free some or split the file".to_owned(),
        Some(jobs) => format!("try fewer jobs than {jobs}, such as `-j {}`", jobs / 2),
    }
}

/// CTest and Ninja pass the exit code on only in their output, in hexadecimal or decimal.
fn lacks_a_dll(exit_code: Option<i32>, output: &str) -> bool {
    exit_code == Some(Exit::MISSING_DLL.code())
        || output.to_lowercase().contains("0xc0000135")
        || output.contains("3221225781")
}
