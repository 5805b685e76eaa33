//! Where a program's standard streams go.

use std::fs::File;
use std::io;

use duct::Expression;

use super::output::OutputPipe;

/// Where a program's standard streams go.
pub enum Stdio {
    /// Without a `stdin`, the program reads nothing.
    Files {
        stdin: Option<File>,
        stdout: File,
        stderr: File,
    },
    /// Each stream is kept, up to `limit` bytes.
    Capture { input: Vec<u8>, limit: usize },
    /// Both streams are kept as `stdout`, in the order in which they were written.
    CaptureMerged { limit: usize },
}

/// The pipes of the streams that are captured.
#[derive(Default)]
pub(super) struct Pipes {
    pub stdout: Option<OutputPipe>,
    pub stderr: Option<OutputPipe>,
}

impl Stdio {
    /// For a program whose answer is short.
    pub const ANSWER: Stdio = Stdio::Capture {
        input: Vec::new(),
        limit: 1 << 20,
    };

    /// Redirects the streams of `program`. duct's own capture has no limit, and waits for every
    /// process that holds the pipe, so an [`OutputPipe`] does the capturing.
    pub(super) fn connect(self, program: &Expression) -> io::Result<(Expression, Pipes)> {
        match self {
            Stdio::Files {
                stdin,
                stdout,
                stderr,
            } => {
                let with_input = match stdin {
                    Some(file) => program.stdin_file(file),
                    None => program.stdin_null(),
                };
                Ok((
                    with_input.stdout_file(stdout).stderr_file(stderr),
                    Pipes::default(),
                ))
            }
            Stdio::Capture { input, limit } => {
                let with_input = if input.is_empty() {
                    program.stdin_null()
                } else {
                    program.stdin_bytes(input)
                };

                let stdout = OutputPipe::keeping(limit)?;
                let stderr = OutputPipe::keeping(limit)?;
                let connected = with_input
                    .stdout_file(stdout.pipe.try_clone()?)
                    .stderr_file(stderr.pipe.try_clone()?);
                Ok((
                    connected,
                    Pipes {
                        stdout: Some(stdout),
                        stderr: Some(stderr),
                    },
                ))
            }
            Stdio::CaptureMerged { limit } => {
                let both = OutputPipe::keeping(limit)?;
                let connected = program
                    .stdin_null()
                    .stderr_to_stdout()
                    .stdout_file(both.pipe.try_clone()?);
                Ok((
                    connected,
                    Pipes {
                        stdout: Some(both),
                        stderr: None,
                    },
                ))
            }
        }
    }
}
