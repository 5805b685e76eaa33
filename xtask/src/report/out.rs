//! A standard stream that may be closed, non-blocking or a Windows console, and the product's colours.

use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use gates_host::Os;
use owo_colors::{OwoColorize, Style};

use super::text::{Utf8, plain};
use crate::cli::Global;

const BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Bad,
    Warning,
    Note,
    Faint,
}

pub struct Out {
    /// None once it has been found closed.
    stream: Option<Box<dyn Write + Send>>,
    /// Why it was closed.
    failure: Option<io::Error>,
    buffer: Vec<u8>,
    colors: bool,
    pub is_terminal: bool,
    /// A Windows console refuses bytes that are not UTF-8.
    console: Option<Utf8>,
    /// The last byte was not a line's end.
    mid_line: bool,
    /// What to say on standard error if this stream turns out to be closed.
    pub if_closed: Option<&'static str>,
}

impl Out {
    pub fn stdout(global: &Global) -> Out {
        Out::new(global, AutoStream::choice(&io::stdout()), io::stdout())
    }

    pub fn stderr(global: &Global) -> Out {
        Out::new(global, AutoStream::choice(&io::stderr()), io::stderr())
    }

    fn new(
        global: &Global,
        detected: ColorChoice,
        stream: impl Write + IsTerminal + Send + 'static,
    ) -> Out {
        let is_terminal = stream.is_terminal();
        if is_terminal {
            // Making one of these turns on a Windows console's escape sequences.
            AutoStream::always(io::stdout());
        }

        let colors = match global.color {
            clap::ColorChoice::Auto => detected != ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };

        let console = (is_terminal && Os::HERE == Os::Windows).then(Utf8::default);
        Out {
            stream: Some(Box::new(stream)),
            failure: None,
            buffer: Vec::new(),
            colors,
            is_terminal,
            console,
            mid_line: false,
            if_closed: None,
        }
    }

    pub fn has_colors(&self) -> bool {
        self.colors
    }

    /// Text from anywhere, made safe to show, in a colour.
    pub fn paint(&self, tone: Tone, text: &str) -> String {
        let style = match tone {
            _ if !self.colors => return plain(text),
            Tone::Plain => return plain(text),
            Tone::Heading => Style::new().bold(),
            Tone::Good => Style::new().green(),
            Tone::Bad => Style::new().red().bold(),
            Tone::Warning => Style::new().yellow().bold(),
            Tone::Note => Style::new().cyan().bold(),
            Tone::Faint => Style::new().dimmed(),
        };
        plain(text).style(style).to_string()
    }

    /// A line of its own, even after output that ended without one.
    pub fn line(&mut self, text: &str) {
        self.end_line();
        self.raw(text.as_bytes());
        self.raw(b"\n");
    }

    /// An escape sequence that leaves the cursor at the start of a line.
    pub fn control(&mut self, sequence: &str) {
        self.raw(sequence.as_bytes());
        self.mid_line = false;
    }

    pub fn end_line(&mut self) {
        if self.mid_line {
            self.raw(b"\n");
        }
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        if let Some(&last) = bytes.last() {
            self.mid_line = last != b'\n';
        }

        match &mut self.console {
            Some(console) => self
                .buffer
                .extend(String::from_utf8_lossy(&console.whole(bytes)).as_bytes()),
            None if self.buffer.is_empty() && bytes.len() >= BUFFER_BYTES / 4 => {
                return self.send(bytes);
            }
            None => self.buffer.extend_from_slice(bytes),
        }

        if self.buffer.len() >= BUFFER_BYTES {
            self.send_buffer();
        }
    }

    pub fn send_buffer(&mut self) {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.send(&buffer);
        buffer.clear();
        self.buffer = buffer;
    }

    /// For output that is the command's result. A reader that has seen enough, as `head` has, is no failure.
    pub fn finish(mut self) -> io::Result<()> {
        self.send_buffer();
        match self.failure.take() {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(io::Error::new(
                error.kind(),
                format!("cannot write to standard output: {error}"),
            )),
            _ => Ok(()),
        }
    }

    fn send(&mut self, mut bytes: &[u8]) {
        while let Some(stream) = &mut self.stream {
            let result = if bytes.is_empty() {
                stream.flush().map(|()| 0)
            } else {
                stream.write(bytes)
            };
            match result {
                Ok(0) => return,
                Ok(count) => bytes = &bytes[count..],
                // Some CI runners hand out a non-blocking pipe.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) =>
                {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(error) => {
                    self.stream = None;
                    if let Some(then) = self.if_closed {
                        let _ = writeln!(
                            io::stderr(),
                            "warning: standard output is closed ({error}); {then}"
                        );
                    }

                    self.failure = Some(error);
                }
            }
        }
    }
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
