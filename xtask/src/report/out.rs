//! A standard stream that may be closed, non-blocking or a Windows console, and its colours.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use gates_host::Os;
use owo_colors::{OwoColorize, Style};

use super::ReportError;
use super::command_guard::CommandGuard;
use super::text::{Utf8Joiner, plain};
use crate::cli::Global;

const BUFFER_BYTES: usize = 32 << 10;

/// Output of this size is written without being copied, if nothing is buffered before it.
const UNBUFFERED_BYTES: usize = BUFFER_BYTES / 4;

/// The pause before another write to a stream that was full.
const RETRY_PAUSE: Duration = Duration::from_millis(1);

/// What a piece of text means, which decides its colour.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Plain,
    Heading,
    Good,
    Bad,
    Warning,
    Note,
    Faint,
}

impl Tone {
    fn style(self) -> Option<Style> {
        match self {
            Tone::Plain => None,
            Tone::Heading => Some(Style::new().bold()),
            Tone::Good => Some(Style::new().green()),
            Tone::Bad => Some(Style::new().red().bold()),
            Tone::Warning => Some(Style::new().yellow().bold()),
            Tone::Note => Some(Style::new().cyan().bold()),
            Tone::Faint => Some(Style::new().dimmed()),
        }
    }
}

/// A buffered standard stream. Writing never fails; [`Out::finish`] says whether output was lost.
pub(super) struct Out {
    stream: Box<dyn Write + Send>,
    /// The error of the first write that failed. All later output is dropped.
    failure: Option<io::Error>,
    buffer: Vec<u8>,
    has_colors: bool,
    is_terminal: bool,
    /// Set for a Windows console, which refuses bytes that are not UTF-8.
    console: Option<Utf8Joiner>,
    /// Whether the last byte was something other than a line's end.
    is_mid_line: bool,
    /// Whether to warn on standard error when the stream turns out to be closed.
    warns_if_closed: bool,
    /// Set if GitHub's runner reads the stream.
    command_guard: Option<CommandGuard>,
}

impl Out {
    pub(super) fn stdout(global: &Global) -> Out {
        Out::new(global, AutoStream::choice(&io::stdout()), io::stdout())
    }

    /// Standard output for the report of a run, which goes on with a warning if the reader leaves.
    pub(super) fn stdout_of_run(global: &Global) -> Out {
        let mut out = Out::stdout(global);
        out.warns_if_closed = true;
        out
    }

    pub(super) fn stderr(global: &Global) -> Out {
        Out::new(global, AutoStream::choice(&io::stderr()), io::stderr())
    }

    fn new(
        global: &Global,
        detected: ColorChoice,
        stream: impl Write + IsTerminal + Send + 'static,
    ) -> Out {
        let is_terminal = stream.is_terminal();
        if is_terminal {
            // Making an `AutoStream` turns on a Windows console's escape sequences.
            AutoStream::always(io::stdout());
        }

        let has_colors = match global.color {
            clap::ColorChoice::Auto => detected != ColorChoice::Never,
            clap::ColorChoice::Always => true,
            clap::ColorChoice::Never => false,
        };
        let is_console = is_terminal && Os::HERE == Os::Windows;

        Out {
            stream: Box::new(stream),
            failure: None,
            buffer: Vec::new(),
            has_colors,
            is_terminal,
            console: is_console.then(Utf8Joiner::default),
            is_mid_line: false,
            warns_if_closed: false,
            command_guard: None,
        }
    }

    pub(super) fn has_colors(&self) -> bool {
        self.has_colors
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// Makes text from anywhere safe to show, and colours it if this stream has colours.
    pub(super) fn paint(&self, tone: Tone, text: &str) -> String {
        let text = plain(text);

        match tone.style() {
            Some(style) if self.has_colors => text.style(style).to_string(),
            _ => text,
        }
    }

    /// Writes a line of its own, even after output that did not end its last line.
    pub(super) fn line(&mut self, text: &str) {
        self.end_line();
        self.raw(text.as_bytes());
        self.raw(b"\n");
    }

    /// Writes a [`line`](Out::line) that is [painted](Out::paint) in one tone.
    pub(super) fn painted_line(&mut self, tone: Tone, text: &str) {
        self.line(&self.paint(tone, text));
    }

    /// Writes text or an escape sequence, after which the next line needs no line end before it.
    pub(super) fn control(&mut self, sequence: &str) {
        self.raw(sequence.as_bytes());
        self.is_mid_line = false;
    }

    /// Ends the current line, if one has been started.
    pub(super) fn end_line(&mut self) {
        if self.is_mid_line {
            self.raw(b"\n");
        }
    }

    /// Writes bytes as they are. All output of all steps passes through here.
    pub(super) fn raw(&mut self, bytes: &[u8]) {
        if let Some(&last) = bytes.last() {
            self.is_mid_line = last != b'\n';
        }

        if let Some(console) = &mut self.console {
            let whole = console.push(bytes);
            self.buffer
                .extend(String::from_utf8_lossy(&whole).as_bytes());
        } else if self.buffer.is_empty() && bytes.len() >= UNBUFFERED_BYTES {
            self.send(bytes);
        } else {
            self.buffer.extend_from_slice(bytes);
        }

        if self.buffer.len() >= BUFFER_BYTES {
            self.send_buffer();
        }
    }

    /// From now on, only a [`workflow_command`](Out::workflow_command) can take effect as one.
    pub(super) fn guard_workflow_commands(&mut self) {
        self.command_guard = Some(CommandGuard::new());
    }

    pub(super) fn workflow_command(&mut self, command: &str) {
        self.switch_workflow_commands(CommandGuard::resume);
        self.send_unguarded(format!("{command}\n").as_bytes());
    }

    /// Switches workflow commands off or on, in a line of its own.
    pub(super) fn switch_workflow_commands(&mut self, switch: fn(&mut CommandGuard) -> Vec<u8>) {
        self.end_line();
        self.send_buffer();

        if let Some(line) = self.command_guard.as_mut().map(switch) {
            self.send_unguarded(&line);
        }
    }

    /// Hands all buffered output to the reader.
    pub(super) fn send_buffer(&mut self) {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.send(&buffer);

        // Keep the allocation.
        buffer.clear();
        self.buffer = buffer;
    }

    /// Ends output that is the command's result, and fails if any of it was lost. A reader that
    /// has seen enough and left, as `head` does, is no failure.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.send_buffer();

        // Dropping `self` sends the buffer again, and must not touch a stream that has failed.
        self.stream = Box::new(io::sink());

        match self.failure.take() {
            Some(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(ReportError::Stdout(error).into())
            }
            _ => Ok(()),
        }
    }

    fn send(&mut self, bytes: &[u8]) {
        match self.command_guard.as_mut().map(|guard| guard.filter(bytes)) {
            Some(filtered) => self.send_unguarded(&filtered),
            None => self.send_unguarded(bytes),
        }
    }

    fn send_unguarded(&mut self, bytes: &[u8]) {
        if self.failure.is_some() {
            return;
        }
        let Err(error) = write_and_flush(&mut self.stream, bytes) else {
            return;
        };

        if self.warns_if_closed {
            // If standard error is closed too, nobody is left to warn.
            let _ = writeln!(
                io::stderr(),
                "warning: standard output is closed ({error}); \
                 the run goes on, and `xtask logs` has its output"
            );
        }
        self.failure = Some(error);
    }
}

/// Unlike `write_all`, this waits while a non-blocking pipe is full. Some CI runners hand out such
/// a pipe.
fn write_and_flush(stream: &mut dyn Write, mut bytes: &[u8]) -> io::Result<()> {
    loop {
        let written = if bytes.is_empty() {
            stream.flush().map(|()| 0)
        } else {
            stream.write(bytes)
        };

        match written {
            Ok(0) => return Ok(()),
            Ok(count) => bytes = &bytes[count..],
            Err(error) if is_temporary(&error) => std::thread::sleep(RETRY_PAUSE),
            Err(error) => return Err(error),
        }
    }
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.raw(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send_buffer();
        Ok(())
    }
}

impl Drop for Out {
    fn drop(&mut self) {
        self.send_buffer();
    }
}
