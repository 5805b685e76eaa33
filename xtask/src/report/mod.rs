//! Everything that prints. All reporters of a run read the same events.
#![allow(clippy::disallowed_methods, reason = "the reporters own the streams")]

mod ending;
mod github;
mod highlight;
mod json;
mod junit;
mod list;
mod live;
mod notices;
mod out;
pub mod plan;
mod recorder;
mod summary;
mod tables;
mod terminal;
mod text;
mod timings;
mod trace;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gates_engine::{Engine, GateLog, is_started_by_a_step};
use gates_exec::events::{EventReceiver, Events, Level, Timed};
use gates_host::env::Env;

pub use self::github::set_output as github_output;
pub use self::list::list;
use self::out::{Out, Tone};
pub use self::tables::{Diagnosis, Health, diagnoses, usage};
pub use self::timings::timings;
use crate::cli::{Format, GateArgs, Global};
use crate::error::Error;

const TICK: Duration = Duration::from_millis(100);
/// How long a cancelled run waits for a reader to take its last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

trait Reporter: Send {
    fn event(&mut self, timed: &Timed);
    /// No event is waiting.
    fn idle(&mut self);
    /// No more events will come. The error is that of a report which a program was meant to read.
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

fn reporters(
    global: &Global,
    gate: Option<&GateArgs>,
    events: &Events,
) -> io::Result<Vec<Box<dyn Reporter>>> {
    let is_set = |name: &str, value: &str| std::env::var_os(name).is_some_and(|own| own == value);
    let format = match gate.map(|gate| gate.format) {
        Some(Some(format)) => format,
        // The outer run folds, annotates and sums up this one's output with its own.
        Some(None)
            if is_set("GITHUB_ACTIONS", "true") && !is_started_by_a_step(&Env::inherited()) =>
        {
            Format::Github
        }
        Some(None) | None => Format::Human,
    };

    // The live view would draw over the lines of the debug log.
    let is_live = !gates_exec::debug_log::is_on()
        && io::stdout().is_terminal()
        && !global.quiet
        && !global.verbose
        && !is_set("TERM", "dumb");
    let mut reporters: Vec<Box<dyn Reporter>> = vec![match format {
        Format::Human if is_live => Box::new(live::Live::new(global)),
        Format::Human => Box::new(terminal::Terminal::new(global)),
        Format::Json => Box::new(json::Json::new(global)),
        Format::Github => Box::new(github::Github::new(global, events)),
    }];
    if let Some(file) = gate.and_then(|gate| gate.junit.as_ref()) {
        reporters.push(Box::new(junit::Junit::new(report_file(global, file)?)));
    }

    let trace = gate
        .and_then(|gate| gate.trace.as_ref())
        .map(|file| report_file(global, file))
        .transpose()?;
    reporters.push(Box::new(recorder::Recorder::new(trace)));
    Ok(reporters)
}

/// Removes the report of an earlier run, which would stand for this one if this one never starts.
fn report_file(global: &Global, name: &Path) -> io::Result<PathBuf> {
    let path = global.start_dir().join(name);
    if path.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
        gates_host::files::remove(&path)?;
    }
    Ok(path)
}

fn report_all(receiver: &EventReceiver, mut reporters: Vec<Box<dyn Reporter>>) -> io::Result<()> {
    while receiver.wait(TICK) {
        while let Some(event) = receiver.try_next() {
            for reporter in &mut reporters {
                reporter.event(&event);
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

/// Runs `work` while a thread reports its events, so that a slow reader never holds the run up.
pub fn with_events(
    global: &Global,
    gate: Option<&GateArgs>,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    with_reporters(reporters(global, gate, engine.events())?, engine, work)
}

/// As `with_events`, for work whose standard output is another program's.
pub fn with_notices(
    global: &Global,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    with_reporters(vec![Box::new(notices::Notices::new(global))], engine, work)
}

fn with_reporters(
    reporters: Vec<Box<dyn Reporter>>,
    engine: &Engine,
    work: impl FnOnce() -> Result<u8, Error>,
) -> Result<u8, Error> {
    let (events, receiver) = (engine.events(), engine.events().receiver());
    let thread = std::thread::Builder::new().spawn(move || report_all(&receiver, reporters))?;
    let result = work();

    // A pager may take its time, but whoever cancelled wants the process gone.
    if engine.cancelled_by().is_some() && !events.flush(LAST_WORDS) {
        return result;
    }

    events.close();
    if let (Ok(Err(error)), Ok(0)) = (thread.join(), &result) {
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
        Error::Config(error) if out.has_colors() => {
            out.raw(format!("{}\n", error.styled()).as_bytes())
        }
        Error::Config(error) => out.raw(format!("{error}\n").as_bytes()),
        Error::Usage(message) | Error::Host(message) => {
            for line in message.lines() {
                let start = if line.starts_with(' ') {
                    String::new()
                } else {
                    out.paint(Tone::Bad, "error: ")
                };
                out.line(&format!("{start}{}", text::plain(line)));
            }
        }
    }
    error.exit_code()
}

/// On standard error, since standard output may be going into a file.
pub fn notice(global: &Global, level: Level, message: &str) {
    terminal::Terminal::new(global).notice(level, message);
}

pub fn warning(global: &Global, message: &str) {
    notice(global, Level::Warning, message);
}

pub fn logs(global: &Global, logs: Vec<GateLog>, headings: bool) -> io::Result<()> {
    let mut out = Out::stdout(global);
    let several = logs.len() > 1;
    for mut log in logs {
        if headings || several {
            let note = if log.recovered {
                " (cleanup after the runner died)"
            } else {
                ""
            };
            out.line(&out.paint(Tone::Heading, &format!("==> {}{note}", log.label)));
        }
        io::copy(&mut log.content, &mut out)?;
    }
    out.finish()
}

/// A command's plain answer.
pub fn lines(global: &Global, lines: &[String]) {
    if global.quiet {
        return;
    }

    let mut out = Out::stdout(global);
    for line in lines {
        out.line(&text::plain(line));
    }
}

/// A file's content, as it is. Returns the exit code for having printed it.
pub fn text(global: &Global, text: &str) -> u8 {
    let mut out = Out::stdout(global);
    out.raw(text.as_bytes());
    match out.finish() {
        Ok(()) => 0,
        Err(failed) => error(&failed.into(), global),
    }
}

/// Prints the help, the version or a mistake in the arguments, and returns the exit code.
pub fn from_clap(message: &clap::Error) -> u8 {
    match message.print() {
        Err(failed) if !message.use_stderr() && failed.kind() != io::ErrorKind::BrokenPipe => {
            Error::from(failed).exit_code()
        }
        _ => message.exit_code() as u8,
    }
}

/// Returns the exit code, which is a shell's for a program that cannot be started.
pub fn of_wrapper(error: &io::Error) -> u8 {
    let _ = writeln!(io::stderr(), "xtask: {error}");
    127
}
