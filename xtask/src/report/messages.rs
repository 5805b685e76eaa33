//! What commands print outside a run: errors, notices, answers and stored logs.

use std::io::{self, Write};

use gates_engine::GateLog;
use gates_exec::events::Level;

use super::out::{Out, Tone};
use super::terminal::Terminal;
use super::text::plain;
use crate::cli::Global;
use crate::error::Error;
use crate::exit_code;

/// Prints an error, and returns its exit code.
pub(crate) fn error(error: &Error, global: &Global) -> u8 {
    let mut out = Out::stderr(global);

    match error {
        Error::Config(error) if out.has_colors() => {
            out.raw(format!("{}\n", error.styled()).as_bytes());
        }
        Error::Config(error) => out.raw(format!("{error}\n").as_bytes()),
        Error::Usage(cause) | Error::Host(cause) => print_error_lines(&mut out, &cause.to_string()),
    }

    error.exit_code()
}

/// Each line is an error of its own, unless it is indented: then it continues the one before.
fn print_error_lines(out: &mut Out, message: &str) {
    for line in message.lines() {
        if line.starts_with(' ') {
            out.line(&plain(line));
        } else {
            let label = out.paint(Tone::Bad, "error: ");
            out.line(&format!("{label}{}", plain(line)));
        }
    }
}

/// Prints a notice on standard error, since standard output may be going into a file.
pub(crate) fn notice(global: &Global, level: Level, message: &str) {
    Terminal::new(global).notice(level, message);
}

/// Prints a [`notice`] that is a warning.
pub(crate) fn warning(global: &Global, message: &str) {
    notice(global, Level::Warning, message);
}

/// Prints stored logs. A single log gets a heading only if `headings` asks for one.
pub(crate) fn logs(global: &Global, logs: Vec<GateLog>, headings: bool) -> io::Result<()> {
    let mut out = Out::stdout(global);
    let has_headings = headings || logs.len() > 1;

    for mut log in logs {
        if has_headings {
            let mut heading = format!("==> {}", log.label);
            if log.recovered {
                heading += " (cleanup after the runner died)";
            }
            out.painted_line(Tone::Heading, &heading);
        }

        io::copy(&mut log.content, &mut out)?;
    }

    out.finish()
}

/// Prints a command's plain answer, except under `-q`.
pub(crate) fn lines(global: &Global, lines: &[String]) {
    if global.quiet {
        return;
    }

    let mut out = Out::stdout(global);
    for line in lines {
        out.line(&plain(line));
    }
}

/// Prints a file's content as it is, and returns the exit code.
pub(crate) fn text(global: &Global, text: &str) -> u8 {
    let mut out = Out::stdout(global);
    out.raw(text.as_bytes());

    match out.finish() {
        Ok(()) => exit_code::PASSED,
        Err(failure) => error(&failure.into(), global),
    }
}

/// Prints the help, the version or a mistake in the arguments, and returns the exit code.
pub(crate) fn from_clap(message: &clap::Error) -> u8 {
    // Help that was asked for and is lost is a failure, unless the reader left by choice.
    if let Err(failure) = message.print()
        && !message.use_stderr()
        && failure.kind() != io::ErrorKind::BrokenPipe
    {
        return Error::from(failure).exit_code();
    }

    message.exit_code() as u8
}

/// Prints why a compiler wrapper could not start its compiler, and returns the exit code.
pub(crate) fn of_wrapper(error: &io::Error) -> u8 {
    // If standard error is closed, only the exit code is left to tell of the failure.
    let _ = writeln!(io::stderr(), "xtask: {error}");
    exit_code::NOT_STARTED
}

/// Prints what a program on another host has printed, as it is.
pub(crate) fn pass_on(bytes: &[u8], is_error: bool) -> io::Result<()> {
    let mut stream: Box<dyn Write> = if is_error {
        Box::new(io::stderr())
    } else {
        Box::new(io::stdout())
    };
    stream.write_all(bytes).and_then(|()| stream.flush())
}
