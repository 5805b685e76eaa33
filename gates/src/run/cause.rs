//! Putting a failure into words.

use super::steps::{Limit, Runner};
use crate::config::Span;
use crate::events::{Cause, Outcome, StepKind};
use crate::host::time;
use crate::step::{Failure, Stop};

const LAST_LINES: usize = 15;

impl Runner<'_> {
    pub fn cause_outside_steps(&mut self, span: &Span, failure: Failure) -> Cause {
        let cause = self.cause(span, failure, None, None);
        self.log().line(&format!("{}: {}", cause.outcome.words(), cause.reason));
        cause
    }

    pub fn cause(&self, span: &Span, failure: Failure, stop: Option<Stop>, limit: Option<Limit>) -> Cause {
        let source = &self.run.scope.config.source;
        let exit_code = if let Failure::Exit(exit) = failure { Some(exit.code()) } else { None };
        let (outcome, reason) = match (failure, limit.filter(|_| stop == Some(Stop::TimedOut))) {
            (_, Some(limit)) => {
                let whose = if limit.of_gate { "gate" } else { "step" };
                (Outcome::TimedOut, format!("the {whose}'s timeout of {} ran out", time::human(limit.length)))
            }
            (Failure::Stopped, None) => (Outcome::Cancelled, "the run was cancelled".to_owned()),
            (Failure::Exit(exit), None) => (Outcome::Failed, exit.to_string()),
            (Failure::Error(message), None) => (
                Outcome::Failed,
                message.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" "),
            ),
            (Failure::CannotStart(message), None) => (Outcome::CouldNotStart, message),
            (Failure::Template(fault), None) => (Outcome::Failed, source.describe(&fault.problem)),
        };
        let phase = if self.cleanup_timeout.is_some() { StepKind::Cleanup } else { StepKind::Step };
        Cause {
            outcome,
            phase,
            command: String::new(),
            place: source.place(span),
            reason,
            exit_code,
            last_lines: Vec::new(),
        }
    }
}

pub(super) fn with_likely_reason(mut cause: Cause) -> Cause {
    if cause.outcome == Outcome::Failed && crate::toolchain::ran_out_of_memory(cause.exit_code, &cause.last_lines) {
        cause.reason += ", most likely for lack of memory; try fewer jobs (-j)";
    }
    cause
}

pub(super) fn last_lines(tail: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(tail);
    // A progress line redraws itself after a carriage return; its last state is what was seen.
    let lines: Vec<&str> =
        text.trim_end().lines().map(|line| line.trim_end().rsplit('\r').next().unwrap_or(line)).collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].iter().map(|&line| line.to_owned()).collect()
}
