//! The queue between a run and its reporters.
//!
//! Its memory is bounded, and a reader that stalls costs output, never progress: the log has it all.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::event::{Event, Timed};
use super::mask::Secrets;
use super::values::{Level, Work};
use gates_config::plan::Label;
use gates_host::cancel::CancelToken;
use gates_host::{clock, lock, time};

const MOST_QUEUED_BYTES: usize = 2 << 20;
/// What an event costs beside its bytes, so that tiny writes are bounded too.
const EVENT_BYTES: usize = 256;
/// How long output waits for a reader that takes nothing. A cancel must reach cleanup within 3 s.
const STALL: Duration = Duration::from_secs(2);

/// After a round of events the reporter rests this long, unless this much gathers. Waking it for each
/// event would be much of a short step's cost.
const REST: Duration = Duration::from_millis(4);
const WORTH_WAKING: usize = 512 << 10;

#[derive(Default)]
struct Queue {
    events: VecDeque<Timed>,
    bytes: usize,
    stalled: bool,
    closed: bool,
    /// The reporter has handled all that it took.
    idle: bool,
    secrets: Arc<Secrets>,
}

#[derive(Default)]
struct SharedQueue {
    queue: Mutex<Queue>,
    filled: Condvar,
    drained: Condvar,
}

#[derive(Clone, Default)]
pub struct Events(Arc<SharedQueue>);

pub struct EventReceiver(Arc<SharedQueue>);

fn cost(event: &Event) -> usize {
    match event {
        Event::Output { bytes, .. } => bytes.len() + EVENT_BYTES,
        _ => 0,
    }
}

fn timed(event: Event) -> Timed {
    Timed {
        event,
        time_ms: time::since_epoch().as_millis() as u64,
    }
}

impl Events {
    /// The other end. There should be one reader.
    pub fn receiver(&self) -> EventReceiver {
        EventReceiver(self.0.clone())
    }

    /// Masks these from now on, beside the earlier ones.
    pub fn add_secrets(&self, secrets: &Secrets) {
        Arc::make_mut(&mut lock(&self.0.queue).secrets).merge(secrets);
        crate::debug_log::add_secrets(secrets);
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        lock(&self.0.queue).secrets.clone()
    }

    /// Sends a step's output. Once `cancel` has stopped, cleanup is due, and what finds no room is left out.
    pub(crate) fn send_output(&self, event: Event, cancel: &CancelToken) {
        if !cancel.is_stopped() || lock(&self.0.queue).bytes <= MOST_QUEUED_BYTES {
            self.send(event);
        }
    }

    pub fn send(&self, event: Event) {
        let mut timed = timed(event);
        let mut queue = lock(&self.0.queue);
        if !queue.secrets.is_empty() {
            for text in timed.event.texts() {
                *text = queue.secrets.mask_text(text);
            }
        }

        if matches!(timed.event, Event::Output { .. } | Event::Progress { .. }) {
            queue = self.wait_for_room(queue);
            if queue.stalled {
                return;
            }
        }

        let bytes = cost(&timed.event);
        queue.bytes += bytes;
        queue.events.push_back(timed);
        let was_little = queue.bytes - bytes < WORTH_WAKING;
        if std::mem::take(&mut queue.idle) || (was_little && queue.bytes >= WORTH_WAKING) {
            self.0.filled.notify_one();
        }
    }

    fn wait_for_room<'a>(&self, mut queue: MutexGuard<'a, Queue>) -> MutexGuard<'a, Queue> {
        let deadline = Instant::now() + STALL;
        while queue.bytes > MOST_QUEUED_BYTES && !queue.stalled {
            let left = deadline.saturating_duration_since(Instant::now());
            let (next, wait) = self
                .0
                .drained
                .wait_timeout(queue, left)
                .unwrap_or_else(PoisonError::into_inner);
            queue = next;
            if wait.timed_out() && !queue.stalled {
                queue.stalled = true;
                let message = "standard output was not being read, so some output is left out here; `xtask logs` has all of it";
                queue.events.push_back(timed(Event::Notice {
                    level: Level::Warning,
                    message: message.to_owned(),
                }));
            }
        }
        queue
    }

    /// Does work of the runner's own, and reports how long it took.
    pub fn span<T>(&self, label: Option<&Arc<Label>>, work: Work, run: impl FnOnce() -> T) -> T {
        let started = clock::now();
        let result = run();
        self.send(Event::Span {
            label: label.cloned(),
            work,
            ms: clock::ms_since(started),
        });
        result
    }

    pub fn notice(&self, level: Level, message: impl Into<String>) {
        self.send(Event::Notice {
            level,
            message: message.into(),
        });
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.notice(Level::Warning, message);
    }

    pub fn info(&self, message: impl Into<String>) {
        self.notice(Level::Info, message);
    }

    /// Waits until the reporters have handled every event, and says whether they did in time.
    pub fn flush(&self, limit: Duration) -> bool {
        let waited = self
            .0
            .drained
            .wait_timeout_while(lock(&self.0.queue), limit, |queue| !queue.idle);
        waited.is_ok_and(|(queue, _)| queue.idle)
    }

    /// Lets the receiver end once it has taken what is queued.
    pub fn close(&self) {
        lock(&self.0.queue).closed = true;
        self.0.filled.notify_one();
    }
}

impl EventReceiver {
    /// The next event, if one is waiting.
    pub fn try_next(&self) -> Option<Timed> {
        let mut queue = lock(&self.0.queue);
        let timed = queue.events.pop_front()?;
        if queue.bytes > MOST_QUEUED_BYTES {
            self.0.drained.notify_all();
        }

        queue.bytes -= cost(&timed.event);
        queue.stalled &= queue.bytes > MOST_QUEUED_BYTES / 2;
        Some(timed)
    }

    /// Waits for an event, or for `tick` to pass. Returns false when no more will come.
    pub fn wait(&self, tick: Duration) -> bool {
        let rested = self
            .0
            .filled
            .wait_timeout_while(lock(&self.0.queue), REST, |queue| {
                queue.bytes < WORTH_WAKING && !queue.closed
            });
        let mut queue = rested.unwrap_or_else(PoisonError::into_inner).0;
        if queue.events.is_empty() {
            queue.idle = true;
            self.0.drained.notify_all();
            let waited = self.0.filled.wait_timeout_while(queue, tick, |queue| {
                queue.events.is_empty() && !queue.closed
            });
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }

        !(queue.closed && queue.events.is_empty())
    }
}
