//! The binary on a pseudo-terminal of 80 columns, as its controlling terminal.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::{Outcome, Project, wait_until};

/// The binary, running on a pseudo-terminal.
pub struct Terminal {
    child: Child,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Project {
    /// Starts the binary on a new terminal.
    pub fn on_terminal(&self, arguments: &str) -> Terminal {
        self.command_on_terminal(self.command(arguments))
    }

    pub fn command_on_terminal(&self, mut command: Command) -> Terminal {
        let (keyboard, device) = open_terminal();

        command
            .env("TERM", "xterm")
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device);

        super::system::stop_ignoring_signals();

        // SAFETY: `take_terminal` makes only calls that are safe between fork and exec.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let shown = Arc::<Mutex<Vec<u8>>>::default();
        let reader = spawn_reader(keyboard.try_clone().unwrap(), shown.clone());
        Terminal {
            child,
            keyboard,
            shown,
            reader,
        }
    }
}

impl Terminal {
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Terminal {
        wait_until(&format!("{text:?} is shown"), || {
            String::from_utf8_lossy(&self.shown.lock().unwrap()).contains(text)
        });
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Terminal {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn echoes(&self) -> bool {
        // SAFETY: tcgetattr only fills in the zeroed struct.
        unsafe {
            let mut settings: libc::termios = std::mem::zeroed();
            libc::tcgetattr(self.keyboard.as_raw_fd(), &mut settings) == 0
                && settings.c_lflag & libc::ECHO != 0
        }
    }

    /// `stdout` is what has stayed on the screen, without the rows that were erased again.
    pub fn finish(mut self) -> Outcome {
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        self.reader.join().unwrap();

        let raw_stdout = std::mem::take(&mut *self.shown.lock().unwrap());
        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: without_erased_rows(&String::from_utf8_lossy(&raw_stdout)),
            stderr: String::new(),
            raw_stdout,
        }
    }
}

/// Returns the test's side of a new pseudo-terminal, and the child's side.
fn open_terminal() -> (File, File) {
    let mut ours = 0;
    let mut theirs = 0;
    let size = libc::winsize {
        ws_row: 24,
        ws_col: 80,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };

    // SAFETY: openpty fills in two new descriptors, which nothing else owns.
    let (ours, theirs) = unsafe {
        assert_eq!(
            libc::openpty(&mut ours, &mut theirs, null_mut(), null(), &size),
            0
        );
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };

    // Unlike the originals, the copies are not inherited by other tests' children.
    (ours.try_clone().unwrap(), theirs.try_clone().unwrap())
}

/// Starts a session, with standard input as its controlling terminal.
fn take_terminal() -> std::io::Result<()> {
    // SAFETY: plain values.
    let has_failed = unsafe { libc::setsid() < 0 || libc::ioctl(0, libc::TIOCSCTTY, 0) < 0 };
    if has_failed {
        return Err(std::io::Error::last_os_error());
    }
    Ok(())
}

/// Collects what the child writes, until the terminal closes.
fn spawn_reader(mut screen: File, shown: Arc<Mutex<Vec<u8>>>) -> JoinHandle<()> {
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = screen.read(&mut buffer) {
            shown.lock().unwrap().extend(&buffer[..count]);
        }
    })
}

fn without_erased_rows(output: &str) -> String {
    let mut rows = Vec::new();
    for mut row in output.lines() {
        while let Some((count, rest)) = strip_erase(row) {
            rows.truncate(rows.len() - count);
            row = rest;
        }

        // "Go to the row's start, and erase it."
        let row = row.rsplit("\r\x1b[K").next().unwrap();
        rows.push(row);
    }

    rows.join("\n")
}

/// Splits a leading "erase to the end, and N rows above" into N and the rest of the row.
fn strip_erase(row: &str) -> Option<(usize, &str)> {
    const ROW_ABOVE: &str = "\x1b[A\x1b[K";
    let erases = row.strip_prefix("\r\x1b[J")?;
    let rest = erases.trim_start_matches(ROW_ABOVE);
    Some(((erases.len() - rest.len()) / ROW_ABOVE.len(), rest))
}
