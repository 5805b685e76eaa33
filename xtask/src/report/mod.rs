//! Everything that prints. All reporters of a run read the same events.

mod diagnostics;
mod github;
mod json;
mod junit;
mod live;
mod markdown;
mod out;
pub mod plan;
mod summary;
mod tables;
mod terminal;
mod text;

use std::io::{self, Write};
use std::time::Duration;

use gates::events::Timed;

use gates::run::{Engine, GateLog};

use self::out::{Out, Tone};
pub use self::tables::{Diagnosis, Health, diagnoses, usage};
use crate::cli::{Format, GateArgs, Global};
use crate::error::Error;

const TICK: Duration = Duration::from_millis(100);
/// How long a cancelled run waits for a reader to take its last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

trait Reporter: Send {
    fn event(&mut self, timed: &Timed);
    /// No event is waiting.
    fn idle(&mut self);
}

/// Runs `work` while a thread reports its events, so that a slow reader never holds the run up.
pub fn with_events(
    global: &Global,
    gate: Option<&GateArgs>,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    let (events, receiver) = (engine.events(), engine.events().receiver());
    let is_set = |name: &str, value: &str| std::env::var_os(name).is_some_and(|own| own == value);
    let is_live =
        io::IsTerminal::is_terminal(&io::stdout()) && !global.quiet && !global.verbose && !is_set("TERM", "dumb");
    let mut reporter: Box<dyn Reporter> =
        match gate.and_then(|gate| gate.format.or(is_set("GITHUB_ACTIONS", "true").then_some(Format::Github))) {
            None | Some(Format::Human) if is_live => Box::new(live::Live::new(global)),
            None | Some(Format::Human) => Box::new(terminal::Terminal::new(global)),
            Some(Format::Json) => Box::new(json::Json::new(global)),
            Some(Format::Github) => Box::new(github::Github::new(global, events)),
        };
    let mut junit = gate
        .and_then(|gate| gate.junit.as_ref())
        .map(|file| junit::Junit::new(global.dir.clone().unwrap_or_else(|| ".".into()).join(file)));
    let thread = std::thread::Builder::new().spawn(move || {
        while receiver.wait(TICK) {
            while let Some(event) = receiver.try_next() {
                reporter.event(&event);
                junit.iter_mut().for_each(|junit| junit.event(&event));
            }
            reporter.idle();
        }
        junit.and_then(|junit| junit.error)
    })?;
    let result = work();
    // A pager may take its time, but whoever cancelled wants the process gone.
    if engine.cancelled_by().is_some() && !events.flush(LAST_WORDS) {
        return result;
    }
    events.close();
    if let (Ok(Some(error)), Ok(0)) = (thread.join(), &result) {
        return Err(error.into());
    }
    result.map_err(|error| match error {
        Error::Usage(message) => Error::Usage(events.secrets().mask_text(&message)),
        Error::Host(message) => Error::Host(events.secrets().mask_text(&message)),
        other => other,
    })
}

/// Prints an error, and returns its exit code.
pub fn error(error: &Error, global: &Global) -> u8 {
    let mut out = Out::stderr(global);
    match error {
        Error::Config(error) if out.has_colors() => out.raw(format!("{}\n", error.styled()).as_bytes()),
        Error::Config(error) => out.raw(format!("{error}\n").as_bytes()),
        Error::Usage(message) | Error::Host(message) => {
            for line in message.lines() {
                let start = if line.starts_with(' ') { String::new() } else { out.paint(Tone::Bad, "error: ") };
                out.line(&format!("{start}{}", text::plain(line)));
            }
        }
    }
    error.exit_code()
}

pub fn logs(global: &Global, logs: Vec<GateLog>, headings: bool) -> io::Result<()> {
    let mut out = Out::stdout(global);
    let several = logs.len() > 1;
    for mut log in logs {
        if headings || several {
            let note = if log.recovered { " (cleanup after the runner died)" } else { "" };
            out.line(&out.paint(Tone::Heading, &format!("==> {}{note}", log.label)));
        }
        io::copy(&mut log.content, &mut out)?;
    }
    out.flush()
}

/// A command's plain answer.
pub fn lines(global: &Global, lines: &[String]) {
    let mut out = Out::stdout(global);
    lines.iter().filter(|_| !global.quiet).for_each(|line| out.line(&text::plain(line)));
}

/// A file's content, as it is. Returns the exit code for having printed it.
pub fn text(global: &Global, text: &str) -> u8 {
    Out::stdout(global).raw(text.as_bytes());
    0
}
