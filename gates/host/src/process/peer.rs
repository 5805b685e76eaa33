//! A program that this one talks to through pipes: ssh, srun, or another xtask.
//!
//! A peer has no owner and no guardian. It ends when its input does, and must be left to do so, since
//! it may have cleanup to run on another machine.

use std::io;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tracing::debug;

use super::command::{Command, without_owner};
use super::exit::Exit;
use crate::cancel::TICK;
use crate::lock;
use crate::sys::process as sys;

/// A running peer.
pub struct Peer(Mutex<Child>);

/// This process's ends of a peer's standard streams.
pub struct PeerPipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

impl Peer {
    /// Ctrl-C does not reach the peer, even if it `may_prompt`.
    pub fn start(command: &Command) -> io::Result<(Peer, PeerPipes)> {
        debug!("starting the peer {}", command.program.display());

        let mut program = without_owner(&command.program, &command.args, &command.env);
        program
            .current_dir(&command.dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());

        let mut child = if command.may_prompt {
            sys::spawn_ignoring_ctrl_c(program)?
        } else {
            sys::spawn_detached(program)?
        };

        let pipes = PeerPipes {
            input: child.stdin.take().expect("it is piped"),
            output: child.stdout.take().expect("it is piped"),
            errors: child.stderr.take().expect("it is piped"),
        };
        Ok((Peer(Mutex::new(child)), pipes))
    }

    /// Asks the peer to end, where the system can ask.
    pub fn terminate(&self) {
        let mut child = lock(&self.0);

        // Until the child is reaped, its id is no other process's.
        if let Ok(None) = child.try_wait() {
            sys::terminate(&mut child);
        }
    }

    /// `None` if the peer still runs after `limit`.
    pub fn wait(&self, limit: Duration) -> Option<Exit> {
        let started = Instant::now();
        let mut pause = Duration::from_micros(200);

        loop {
            if let Some(status) = lock(&self.0).try_wait().ok()? {
                return Some(sys::exit_of(status));
            }
            if started.elapsed() >= limit {
                return None;
            }

            std::thread::sleep(pause);
            pause = (pause * 5 / 4).min(TICK);
        }
    }
}
