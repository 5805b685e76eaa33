//! The loop of a run. Workers, deadlines and signals all reach it as messages, and it never blocks on
//! anything else.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use crate::events::Events;
use crate::host;
use crate::host::process::{Processes, RunId};
use crate::host::signals::{self, Signal, Subscription};
use crate::step::{Session, Watch};
use crate::store::Home;

enum Message {
    Finished(usize),
    NewDeadline,
    Signal(Signal),
}

pub(super) struct Supervisor {
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    cancels: u32,
    _signals: Subscription,
}

pub(super) struct Worker<'scope, T>(io::Result<ScopedJoinHandle<'scope, T>>);

impl<T> Worker<'_, T> {
    /// `None` if it panicked, or could not be started.
    pub fn join(self) -> Option<T> {
        self.0.ok()?.join().ok()
    }
}

/// Reports a worker's end however it ends.
struct DoneGuard(Sender<Message>, usize);

impl Drop for DoneGuard {
    fn drop(&mut self) {
        let _ = self.0.send(Message::Finished(self.1));
    }
}

impl Supervisor {
    pub fn start(id: RunId, home: &Home, logs: PathBuf, events: &Events) -> io::Result<(Supervisor, Session)> {
        let (sender, receiver) = mpsc::channel();
        let (for_signals, for_deadlines) = (sender.clone(), sender.clone());
        let subscription = signals::subscribe(move |signal| drop(for_signals.send(Message::Signal(signal))))?;
        let session = Session {
            id,
            home: home.clone(),
            events: events.clone(),
            processes: Processes::new(id),
            watch: Watch::new(move || drop(for_deadlines.send(Message::NewDeadline))),
            tmp: home.tmp().join(id.to_string()),
            logs,
            pre_commit: None,
            journal_container: None,
        };
        Ok((Supervisor { sender, receiver, cancels: 0, _signals: subscription }, session))
    }

    pub fn spawn<'scope, T: Send + 'scope>(
        &self,
        threads: &'scope Scope<'scope, '_>,
        index: usize,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Worker<'scope, T> {
        let farewell = DoneGuard(self.sender.clone(), index);
        Worker(host::thread().spawn_scoped(threads, move || {
            let _farewell = farewell;
            work()
        }))
    }

    /// Runs one piece of work, and serves deadlines and signals meanwhile.
    pub fn run<T: Send>(&mut self, session: &Session, work: impl FnOnce() -> T + Send) -> Option<T> {
        std::thread::scope(|threads| {
            let worker = self.spawn(threads, 0, work);
            self.wait(session);
            worker.join()
        })
    }

    /// Returns the index of the next worker to finish.
    pub fn wait(&mut self, session: &Session) -> usize {
        loop {
            let message = match session.watch.expire() {
                Some(left) => self.receiver.recv_timeout(left).ok(),
                None => self.receiver.recv().ok(),
            };
            match message {
                Some(Message::Finished(index)) => return index,
                Some(Message::Signal(Signal::Cancel(signal))) => self.cancel(session, signal),
                Some(Message::Signal(Signal::Suspend)) => session.watch.paused(|| session.processes.suspend()),
                Some(Message::NewDeadline) | None => {}
            }
        }
    }

    /// CI sends a second signal a few seconds after its first, so that one must leave cleanup alone.
    fn cancel(&mut self, session: &Session, signal: u8) {
        self.cancels += 1;
        session.watch.cancel(signal);
        match self.cancels {
            1 => session.events.warn("cancelled: ending the steps, then cleaning up (Ctrl-C again kills the steps)"),
            2 => {
                session.processes.hurry();
                session.events.warn("killing the steps; cleanup still runs (Ctrl-C again leaves it to the background)");
            }
            _ => {
                session.events.warn("leaving: the guardian finishes the cleanup in the background");
                session.events.flush(Duration::from_millis(200));
                std::process::exit(128 + i32::from(session.watch.cancelled().unwrap_or(signal)));
            }
        }
    }
}
