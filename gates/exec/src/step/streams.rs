//! The three standard streams of a command or a block.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};

use gates_config::syntax::command::Stream;
use gates_host::process::Stdio;
use tracing::debug;

pub(crate) struct Streams {
    /// `None` reads as empty.
    pub stdin: Option<File>,
    pub stdout: File,
    pub stderr: File,
}

impl Streams {
    pub fn try_clone(&self) -> io::Result<Streams> {
        Ok(Streams {
            stdin: self.stdin.as_ref().map(File::try_clone).transpose()?,
            stdout: self.stdout.try_clone()?,
            stderr: self.stderr.try_clone()?,
        })
    }

    /// Sends one of the two outputs to `file`.
    pub fn redirect(&mut self, stream: &Stream, file: File) {
        match stream {
            Stream::Out => self.stdout = file,
            Stream::Err => self.stderr = file,
        }
    }

    pub fn print_line(&self, line: &str) -> io::Result<()> {
        (&self.stdout).write_all(format!("{line}\n").as_bytes())
    }

    /// Writes to the command's standard error, so that `2>` redirects it as in sh.
    pub fn print_error(&self, message: impl Display) {
        // As in sh, a message that cannot be written does not change the command's status.
        if let Err(error) = (&self.stderr).write_all(format!("{message}\n").as_bytes()) {
            debug!("a command's error message is lost: {error}");
        }
    }
}

impl From<Streams> for Stdio {
    fn from(streams: Streams) -> Stdio {
        Stdio::Files {
            stdin: streams.stdin,
            stdout: streams.stdout,
            stderr: streams.stderr,
        }
    }
}
