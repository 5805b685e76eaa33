//! Picks the reporters of a run, and hands them its events on a thread of their own.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use gates_config::plan::Purpose;
use gates_engine::{Engine, is_started_by_a_step};
use gates_exec::debug_log;
use gates_exec::events::{Event, EventReceiver, Events, Outcome};
use gates_host::env::Env;
use gates_host::{files, threads};
use gates_link::EventSender;
use tracing::debug;

use super::Reporter;
use super::collect::Collect;
use super::environment::{is_on_github, variable_is};
use super::github::Github;
use super::gitlab::Gitlab;
use super::json::Json;
use super::junit::Junit;
use super::live::Live;
use super::notices::Notices;
use super::recorder::Recorder;
use super::terminal::Terminal;
use super::to_client::ToClient;
use crate::cli::{Format, GateArgs, Global};
use crate::error::Error;
use crate::exit_code;

/// The longest time between two calls of [`Reporter::idle`] while no event comes.
const TICK: Duration = Duration::from_millis(100);

/// How long a cancelled run waits for the reader to take the rest of the report.
const FLUSH_AFTER_CANCEL: Duration = Duration::from_secs(1);

/// Runs `work` while a thread reports its events, so that a slow reader never holds the run up.
///
/// Only `xtask gate` and `xtask run` have `args`. Every other command gets the report for people.
pub(crate) fn with_events(
    global: &Global,
    args: Option<&GateArgs>,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    let reporters = choose_reporters(global, args, engine.events())?;
    let purpose = args.map_or(Purpose::Verdict, |args| args.purpose);

    with_reporters(reporters, purpose, engine, work)
}

/// As [`with_events`], for work whose standard output belongs to another program.
pub(crate) fn with_notices(
    global: &Global,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    let notices = Box::new(Notices::new(global));
    with_reporters(vec![notices], Purpose::Verdict, engine, work)
}

/// As [`with_events`], for a worker, whose client does the reporting. `withheld` gets the artifacts
/// that the run takes back.
pub(crate) fn with_client(
    sender: EventSender,
    withheld: mpsc::Sender<String>,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    let to_client = Box::new(ToClient { sender, withheld });
    with_reporters(vec![to_client], Purpose::Verdict, engine, work)
}

fn with_reporters(
    reporters: Vec<Box<dyn Reporter>>,
    purpose: Purpose,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    let events = engine.events();
    let receiver = events.receiver();
    let reporting = threads::spawn(move || report_all(&receiver, reporters, purpose))?;

    let result = work();

    // A pager may take its time, but whoever cancelled wants the process gone.
    if engine.cancelled_by().is_some() && !events.flush(FLUSH_AFTER_CANCEL) {
        return result;
    }

    events.close();
    if let Err(error) = reporting.join() {
        if matches!(result, Ok(exit_code::PASSED)) {
            return Err(error.into());
        }
        debug!("the run's own failure gives the exit code, though a report failed too: {error}");
    }

    result.map_err(|error| mask_secrets(error, events))
}

fn report_all(
    receiver: &EventReceiver,
    mut reporters: Vec<Box<dyn Reporter>>,
    purpose: Purpose,
) -> io::Result<()> {
    while receiver.wait(TICK) {
        while let Some(mut timed) = receiver.try_next() {
            if purpose == Purpose::Work {
                withhold_verdict(&mut timed.event);
            }
            for reporter in &mut reporters {
                reporter.event(&timed);
            }
        }

        for reporter in &mut reporters {
            reporter.idle();
        }
    }

    for reporter in reporters {
        reporter.finish()?;
    }
    Ok(())
}

/// Turns a pass into `done`, so that no person or program takes work for a verdict.
fn withhold_verdict(event: &mut Event) {
    if let Event::StepFinished { outcome, .. }
    | Event::GateFinished { outcome, .. }
    | Event::RunFinished { outcome, .. } = event
        && *outcome == Outcome::Passed
    {
        *outcome = Outcome::Done;
    }
}

/// An error does not pass through the queue of events, which masks everything else.
fn mask_secrets(error: Error, events: &Events) -> Error {
    match error {
        Error::Usage(cause) => Error::usage(events.secrets().mask_text(&cause.to_string())),
        Error::Host(cause) => Error::host(events.secrets().mask_text(&cause.to_string())),
        other => other,
    }
}

fn choose_reporters(
    global: &Global,
    args: Option<&GateArgs>,
    events: &Events,
) -> io::Result<Vec<Box<dyn Reporter>>> {
    let for_stdout: Box<dyn Reporter> = match choose_format(args) {
        Format::Human if can_redraw(global) => Box::new(Live::new(global)),
        Format::Human => Box::new(Terminal::new(global)),
        Format::Json => Box::new(Json::new(global)),
        Format::Github => Box::new(Github::new(global, events)),
        Format::Gitlab => Box::new(Gitlab::new(global)),
    };
    let mut reporters = vec![for_stdout];

    if let Some(name) = args.and_then(|args| args.junit.as_ref()) {
        reporters.push(Box::new(Junit::new(fresh_report_file(global, name)?)));
    }

    if let Some(folder) = args.and_then(|args| args.collect.as_ref()) {
        reporters.push(Box::new(Collect::new(global.start_dir().join(folder))));
    }

    let trace_file = match args.and_then(|args| args.trace.as_ref()) {
        Some(name) => Some(fresh_report_file(global, name)?),
        None => None,
    };
    reporters.push(Box::new(Recorder::new(trace_file)));

    Ok(reporters)
}

fn choose_format(args: Option<&GateArgs>) -> Format {
    let Some(args) = args else {
        return Format::Human;
    };
    if let Some(format) = args.format {
        return format;
    }
    let format = if is_on_github() {
        Format::Github
    } else if variable_is("GITLAB_CI", "true") {
        Format::Gitlab
    } else {
        return Format::Human;
    };

    // The outer run folds, annotates and sums up this run's output along with its own.
    if is_started_by_a_step(&Env::inherited()) {
        debug!("not using CI's format, since a step of another run started this one");
        return Format::Human;
    }

    debug!("using CI's format, since this is one of its jobs");
    format
}

/// Whether the live view, which redraws its lines in place, can be used.
fn can_redraw(global: &Global) -> bool {
    if debug_log::is_on() {
        debug!("not using the live view, which would draw over this log");
        return false;
    }

    io::stdout().is_terminal() && !global.quiet && !global.verbose && !variable_is("TERM", "dumb")
}

/// The path of a report, with any earlier run's report removed. That file would be taken for this
/// run's if this run never starts.
fn fresh_report_file(global: &Global, name: &Path) -> io::Result<PathBuf> {
    let path = global.start_dir().join(name);

    if path.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
        debug!("removing {}, the report of an earlier run", path.display());
        files::remove(&path)?;
    }
    Ok(path)
}
