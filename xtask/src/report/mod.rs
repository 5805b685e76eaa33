//! Everything that prints.
//!
//! A run sends events, and each [`Reporter`] turns the same events into a report of its own.
//! `dispatch` picks the reporters and feeds them on one thread; start reading there.
//!
//! - For people: `terminal`, `live`, `github`, `gitlab`, and `notices` for `xtask exec`.
//! - For programs: `json`, `junit`, `collect`, and `recorder` for timings and `--trace`.
//! - For the client of a worker: `to_client`.
//!
//! Commands that run nothing print through `messages`, `list`, `plan`, `tables` and `timings`.
//! All of these write to the standard streams through `out`.
#![allow(clippy::disallowed_methods, reason = "the reporters own the streams")]

mod collect;
mod command_guard;
mod dispatch;
mod ending;
mod environment;
mod github;
mod gitlab;
mod highlight;
mod json;
mod junit;
mod list;
mod live;
mod messages;
mod notices;
mod out;
pub(crate) mod plan;
mod recorder;
mod summary;
mod tables;
mod terminal;
mod text;
mod timings;
mod to_client;
mod trace;

use std::io;

use gates_exec::events::Timed;

pub(crate) use self::dispatch::{with_client, with_events, with_notices};
pub(crate) use self::github::set_output as github_output;
pub(crate) use self::list::list;
pub(crate) use self::messages::{
    error, from_clap, lines, logs, notice, of_wrapper, pass_on, text, warning,
};
pub(crate) use self::tables::{Diagnosis, Health, diagnoses, usage};
pub(crate) use self::timings::timings;

/// Turns the events of a run into one report.
trait Reporter: Send {
    fn event(&mut self, timed: &Timed);

    /// Called whenever no event is waiting, which is the time to send buffered output.
    fn idle(&mut self) {}

    /// Called after the last event. Fails only if a report that a program reads is incomplete.
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// Why a report is incomplete.
#[derive(Debug, thiserror::Error)]
enum ReportError {
    #[error("cannot write to standard output: {0}")]
    Stdout(io::Error),
    #[error("cannot write an event as JSON: {0}")]
    Json(serde_json::Error),
}

impl From<ReportError> for io::Error {
    fn from(error: ReportError) -> io::Error {
        let kind = match &error {
            ReportError::Stdout(cause) => cause.kind(),
            ReportError::Json(_) => io::ErrorKind::InvalidData,
        };
        io::Error::new(kind, error)
    }
}
