//! The terminal: its keyboard, and its settings.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use rustix::process::Pid;
use rustix::termios::{self, OptionalActions, Termios};

/// Only Windows has a code page to set.
pub fn use_utf8() {}

/// Undoes `use_utf8`.
pub fn restore() {}

/// This process's own standard input, output and error.
pub fn standard_streams() -> io::Result<[File; 3]> {
    Ok([
        duplicate(io::stdin())?,
        duplicate(io::stdout())?,
        duplicate(io::stderr())?,
    ])
}

/// The keyboard of this process's terminal, whatever its standard input is.
pub fn keyboard() -> Option<File> {
    File::options().read(true).write(true).open("/dev/tty").ok()
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// The terminal's settings. Dropping this undoes what a program that was killed has done to them.
pub struct SavedTerminal {
    terminal: File,
    settings: Termios,
    foreground: Pid,
}

impl SavedTerminal {
    /// `None` unless this process is in the foreground of a terminal.
    pub fn now() -> Option<SavedTerminal> {
        let terminal = File::open("/dev/tty").ok()?;
        let settings = termios::tcgetattr(&terminal).ok()?;
        let foreground = termios::tcgetpgrp(&terminal).ok()?;
        if foreground != rustix::process::getpgrp() {
            return None;
        }

        Some(SavedTerminal {
            terminal,
            settings,
            foreground,
        })
    }
}

impl Drop for SavedTerminal {
    fn drop(&mut self) {
        let Ok(holder) = termios::tcgetpgrp(&self.terminal) else {
            return;
        };

        if holder != self.foreground {
            // After Ctrl-Z and `bg`, the user's shell holds the terminal, and keeps it. A holder
            // that the step started has died with the step.
            if rustix::process::test_kill_process_group(holder).is_ok() {
                return;
            }

            without_being_stopped(|| {
                log_failure(termios::tcsetpgrp(&self.terminal, self.foreground))
            });
        }

        log_failure(termios::tcsetattr(
            &self.terminal,
            OptionalActions::Now,
            &self.settings,
        ));
    }
}

/// The terminal may have been closed meanwhile.
fn log_failure(result: rustix::io::Result<()>) {
    if let Err(error) = result {
        tracing::debug!("the terminal is not restored: {error}");
    }
}

/// A process in the background may change the terminal only while it blocks SIGTTOU.
fn without_being_stopped(change: impl FnOnce()) {
    // SAFETY: both sets are filled in before they are read, and only this thread's mask changes.
    unsafe {
        let mut blocked = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigemptyset(&mut blocked);
        libc::sigaddset(&mut blocked, libc::SIGTTOU);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        change();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}
