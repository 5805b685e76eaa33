//! The binary on a pseudo-terminal of 80 columns, as its controlling terminal.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::{Outcome, Project, wait_until};

pub struct Terminal {
    child: Child,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Project {
    pub fn on_terminal(&self, arguments: &str) -> Terminal {
        let mut own = 0;
        let mut childs = 0;
        let size = libc::winsize {
            ws_row: 24,
            ws_col: 80,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };

        // SAFETY: openpty fills in two new descriptors. Their copies are not inherited by other tests' children.
        let [keyboard, device] = unsafe {
            assert_eq!(
                libc::openpty(&mut own, &mut childs, null_mut(), null(), &size),
                0
            );
            [own, childs].map(|descriptor| File::from_raw_fd(descriptor).try_clone().unwrap())
        };
        let mut command = self.command(arguments);
        command
            .env("TERM", "xterm")
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device);
        let take_terminal = || {
            // SAFETY: both are safe to call between fork and exec.
            let has_failed =
                unsafe { libc::setsid() < 0 || libc::ioctl(0, libc::TIOCSCTTY, 0) < 0 };
            if has_failed {
                Err(std::io::Error::last_os_error())
            } else {
                Ok(())
            }
        };

        super::system::stop_ignoring_signals();

        // SAFETY: as above.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        let shown = Arc::<Mutex<Vec<u8>>>::default();
        let mut screen = keyboard.try_clone().unwrap();
        let collected = shown.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                collected.lock().unwrap().extend(&buffer[..count]);
            }
        });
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
        let mut rows: Vec<String> = Vec::new();
        for mut row in String::from_utf8_lossy(&raw_stdout).lines() {
            while let Some((count, rest)) = row
                .strip_prefix("\r\x1b[")
                .and_then(|rest| rest.split_once("A\x1b[J"))
            {
                rows.truncate(rows.len() - count.parse::<usize>().unwrap());
                row = rest;
            }
            rows.push(row.to_owned());
        }

        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: rows.join("\n"),
            stderr: String::new(),
            raw_stdout,
        }
    }
}
