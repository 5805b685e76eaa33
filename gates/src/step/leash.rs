//! Stopping steps: each attempt is on a leash, and the watch holds them all.

use std::io;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Failure;
use crate::host::lock;
use crate::host::process::{Processes, Tree};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    TimedOut,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Stopped(Stop),
    Released,
}

pub struct Leash {
    pub id: u64,
    pub tree: Arc<Tree>,
    state: Mutex<State>,
    changed: Condvar,
    /// On the watch's clock.
    deadline: Option<Duration>,
    /// Cleanup, which a cancel does not stop.
    protected: bool,
}

impl Leash {
    /// For long work in the runner's own code to call now and then.
    pub fn check(&self) -> Result<(), Failure> {
        if self.is_stopped() { Err(Failure::Stopped) } else { Ok(()) }
    }

    /// As `check`, for code that deals in I/O errors.
    pub fn check_io(&self) -> io::Result<()> {
        if self.is_stopped() { Err(io::Error::other("the step was stopped")) } else { Ok(()) }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        matches!(*lock(&self.state), State::Stopped(_))
    }

    pub fn sleep(&self, duration: Duration) -> Result<(), Failure> {
        drop(self.changed.wait_timeout_while(lock(&self.state), duration, |state| *state == State::Running));
        self.check()
    }

    /// Marks the attempt as over, and says whether it had been stopped before that.
    pub fn release(&self) -> Option<Stop> {
        match std::mem::replace(&mut *lock(&self.state), State::Released) {
            State::Stopped(why) => Some(why),
            State::Running | State::Released => None,
        }
    }

    fn stop(&self, why: Stop) {
        let mut state = lock(&self.state);
        if *state != State::Running {
            return;
        }
        *state = State::Stopped(why);
        self.changed.notify_all();
        // Ending takes up to the grace, and the run's loop must stay awake.
        let tree = self.tree.clone();
        if std::thread::Builder::new().spawn(move || tree.end()).is_err() {
            self.tree.end();
        }
    }
}

#[derive(Default)]
struct Watched {
    leashes: Vec<Weak<Leash>>,
    /// The signal that cancelled the run.
    cancelled: Option<u8>,
    paused: Duration,
}

/// The attempts under way, and a clock that stands still during Ctrl-Z.
pub struct Watch {
    started: Instant,
    watched: Mutex<Watched>,
    /// Tells the run's loop that there is a new deadline.
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Watch {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Watch {
        Watch { started: Instant::now(), watched: Mutex::default(), wake: Box::new(wake) }
    }

    pub fn now(&self) -> Duration {
        let paused = lock(&self.watched).paused;
        self.started.elapsed().saturating_sub(paused)
    }

    pub(crate) fn ms_since(&self, earlier: Duration) -> u64 {
        self.now().saturating_sub(earlier).as_millis() as u64
    }

    pub fn cancelled(&self) -> Option<u8> {
        lock(&self.watched).cancelled
    }

    pub fn leash(&self, processes: &Processes, deadline: Option<Duration>, protected: bool) -> io::Result<Arc<Leash>> {
        let leash = Arc::new(Leash {
            id: crate::host::random(),
            tree: processes.tree()?,
            state: Mutex::new(State::Running),
            changed: Condvar::new(),
            deadline,
            protected,
        });
        let mut watched = lock(&self.watched);
        watched.leashes.retain(|leash| leash.strong_count() > 0);
        watched.leashes.push(Arc::downgrade(&leash));
        if watched.cancelled.is_some() && !protected {
            leash.stop(Stop::Cancelled);
        }
        if deadline.is_some() {
            (self.wake)();
        }
        Ok(leash)
    }

    fn leashes(&self) -> Vec<Arc<Leash>> {
        lock(&self.watched).leashes.iter().filter_map(Weak::upgrade).collect()
    }

    /// Stops what is overdue, and returns the time to the next deadline.
    pub(crate) fn expire(&self) -> Option<Duration> {
        let now = self.now();
        let leashes = self.leashes();
        leashes
            .iter()
            .filter(|leash| leash.deadline.is_some_and(|deadline| deadline <= now))
            .for_each(|leash| leash.stop(Stop::TimedOut));
        leashes
            .iter()
            .filter_map(|leash| leash.deadline)
            .filter(|&deadline| deadline > now)
            .min()
            .map(|deadline| deadline - now)
    }

    pub fn cancel(&self, signal: u8) {
        lock(&self.watched).cancelled.get_or_insert(signal);
        self.leashes().iter().filter(|leash| !leash.protected).for_each(|leash| leash.stop(Stop::Cancelled));
    }

    /// Runs `pause` with the clock stopped.
    pub(crate) fn paused(&self, pause: impl FnOnce()) {
        let mut watched = lock(&self.watched);
        let before = Instant::now();
        pause();
        watched.paused += before.elapsed();
    }
}
