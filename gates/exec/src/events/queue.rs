//! The queue between a run and its reporters.
//!
//! The queue's memory is bounded. A reader that stalls loses output, which the step's log still
//! has, and never holds up the run.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gates_config::plan::Label;
use gates_host::cancel::CancelToken;
use gates_host::{clock, lock, time};

use super::event::{Event, Timed};
use super::secrets::Secrets;
use super::values::{Level, Work};

const MAX_QUEUED_BYTES: usize = 2 << 20;
/// What an event costs beside its bytes, so that tiny writes are bounded too.
const EVENT_BYTES: usize = 256;
/// How long output waits for a reader that takes nothing. A cancel must reach cleanup within 3 s.
const STALL_LIMIT: Duration = Duration::from_secs(2);

/// After a round of events the reporter rests this long, unless `WAKING_BYTES` gather. Waking the
/// reporter for each event would be much of a short step's cost.
const REST: Duration = Duration::from_millis(4);
const WAKING_BYTES: usize = 512 << 10;

const STALL_WARNING: &str = "standard output was not being read, so some output is left out here; \
                             `xtask logs` has all of it";

#[derive(Default)]
struct Queue {
    events: VecDeque<Timed>,
    /// The `cost` of all the events.
    bytes: usize,
    /// The reader has taken nothing for too long. Output is dropped until the queue is half empty.
    stalled: bool,
    /// No more events will be sent.
    closed: bool,
    /// The reporter has handled all that it took.
    idle: bool,
    /// Somebody waits for `idle`, so the receiver takes no rest.
    is_awaited: bool,
    secrets: Arc<Secrets>,
}

#[derive(Default)]
struct SharedQueue {
    queue: Mutex<Queue>,
    /// Wakes the reporter.
    filled: Condvar,
    /// Wakes the senders that wait for room, and `flush`.
    drained: Condvar,
}

/// The sending end of the queue. Any thread may have a clone.
#[derive(Clone, Default)]
pub struct Events(Arc<SharedQueue>);

/// The reporters' end of the queue.
pub struct EventReceiver(Arc<SharedQueue>);

/// What an event counts against the queue's limit. Only output can come without bound.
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

    /// Masks these secrets in all later events, beside those added before.
    pub fn add_secrets(&self, secrets: &Secrets) {
        Arc::make_mut(&mut lock(&self.0.queue).secrets).merge(secrets);
        crate::debug_log::add_secrets(secrets);
    }

    /// Every secret that has been added.
    pub fn secrets(&self) -> Arc<Secrets> {
        lock(&self.0.queue).secrets.clone()
    }

    /// Sends a step's output. Once `cancel` has stopped, cleanup must not wait, so output that
    /// finds no room is dropped.
    pub fn send_output(&self, event: Event, cancel: &CancelToken) {
        if !cancel.is_stopped() || lock(&self.0.queue).bytes <= MAX_QUEUED_BYTES {
            self.send(event);
        }
    }

    /// Masks an event and queues it. Only output and progress wait for room.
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

        let bytes_before = queue.bytes;
        queue.bytes += cost(&timed.event);
        queue.events.push_back(timed);

        let was_idle = std::mem::take(&mut queue.idle);
        let has_gathered_enough = bytes_before < WAKING_BYTES && queue.bytes >= WAKING_BYTES;
        if was_idle || has_gathered_enough {
            self.0.filled.notify_one();
        }
    }

    fn wait_for_room<'a>(&self, mut queue: MutexGuard<'a, Queue>) -> MutexGuard<'a, Queue> {
        let deadline = Instant::now() + STALL_LIMIT;
        while queue.bytes > MAX_QUEUED_BYTES && !queue.stalled {
            let left = deadline.saturating_duration_since(Instant::now());
            let waited = self.0.drained.wait_timeout(queue, left);
            let (relocked, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            queue = relocked;

            // Another sender may have noticed the stall first.
            if wait.timed_out() && !queue.stalled {
                queue.stalled = true;
                queue.events.push_back(timed(Event::Notice {
                    level: Level::Warning,
                    message: STALL_WARNING.to_owned(),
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

    /// Sends a message for the user.
    pub fn notice(&self, level: Level, message: impl Into<String>) {
        self.send(Event::Notice {
            level,
            message: message.into(),
        });
    }

    /// Sends a warning.
    pub fn warn(&self, message: impl Into<String>) {
        self.notice(Level::Warning, message);
    }

    /// Sends a message that is no warning.
    pub fn info(&self, message: impl Into<String>) {
        self.notice(Level::Info, message);
    }

    /// Waits until the reporters have handled every event, and says whether they did in time.
    pub fn flush(&self, limit: Duration) -> bool {
        let mut queue = lock(&self.0.queue);
        queue.is_awaited = !queue.idle;
        self.0.filled.notify_one();

        let waited = self
            .0
            .drained
            .wait_timeout_while(queue, limit, |queue| !queue.idle);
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
        if queue.bytes > MAX_QUEUED_BYTES {
            self.0.drained.notify_all();
        }

        queue.bytes -= cost(&timed.event);
        queue.stalled &= queue.bytes > MAX_QUEUED_BYTES / 2;
        Some(timed)
    }

    /// Waits for an event, or for `tick` to pass. Returns false when no more will come.
    pub fn wait(&self, tick: Duration) -> bool {
        let rested = self
            .0
            .filled
            .wait_timeout_while(lock(&self.0.queue), REST, |queue| {
                queue.bytes < WAKING_BYTES && !queue.closed && !queue.is_awaited
            });
        let mut queue = rested.unwrap_or_else(PoisonError::into_inner).0;

        if queue.events.is_empty() {
            queue.idle = true;
            queue.is_awaited = false;
            self.0.drained.notify_all();

            let waited = self.0.filled.wait_timeout_while(queue, tick, |queue| {
                queue.events.is_empty() && !queue.closed
            });
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }

        !(queue.closed && queue.events.is_empty())
    }
}
