//! Putting a failure into words.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gates_config::{Source, Span};
use gates_exec::events::{Cause, Outcome, StepKind};
use gates_exec::step::{Failure, Lines};
use gates_host::cancel::Stop;
use gates_host::process::Exit;

pub(super) const CANCELLED: &str = "the run was cancelled";
const LAST_LINES: usize = 15;

/// A bug of ours must not cost the cleanup, so a panic becomes a failure.
pub(super) fn catch_bug<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let bug = |_| {
        Err(Failure::Error(
            "xtask itself failed here; please report it".to_owned(),
        ))
    };
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(bug)
}

/// A cause with no command and no output yet.
pub(super) fn of(failure: Failure, source: &Source, span: &Span, phase: StepKind) -> Cause {
    let exit_code = if let Failure::Exit(exit) = failure {
        Some(exit.code())
    } else {
        None
    };

    let (outcome, reason) = match failure {
        Failure::Stopped(Stop::Cancelled) => (Outcome::Cancelled, CANCELLED.to_owned()),
        Failure::Stopped(Stop::TimedOut) => (Outcome::TimedOut, failure.to_string()),
        Failure::Exit(exit) => (Outcome::Failed, exit.to_string()),
        Failure::Error(message) => (Outcome::Failed, message),
        Failure::CannotStart(message) => (Outcome::CouldNotStart, message),
        Failure::Template(error) => (Outcome::Failed, source.describe(&error.problem)),
    };

    Cause {
        outcome,
        phase,
        command: String::new(),
        place: source.place(span),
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

/// Adds the end of the step's output, and what that suggests.
pub(super) fn add_output(cause: &mut Cause, tail: &[u8]) {
    let text = String::from_utf8_lossy(tail);
    let lines = Lines::of(text.trim_end().as_bytes());
    cause.last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].to_vec();
    if cause.outcome == Outcome::Failed
        && gates_toolchain::ran_out_of_memory(cause.exit_code, &cause.last_lines)
    {
        cause.reason += ", most likely for lack of memory; try fewer jobs (-j)";
    }

    // CTest and Ninja pass the code on only in their output.
    let names_the_code = text.to_lowercase().contains("0xc0000135") || text.contains("3221225781");
    if cause.outcome == Outcome::Failed
        && (cause.exit_code == Some(Exit::MISSING_DLL.code()) || names_the_code)
    {
        cause.reason +=
            "; a program could not find a DLL: add the DLL's folder to `path`, or `bundle` it";
    }
}
