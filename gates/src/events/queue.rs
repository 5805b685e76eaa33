//! The queue between a run and its reporters.
//!
//! Its memory is bounded, and a reader that stalls costs output, never progress: the log has it all.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Event, Level, Secrets};
use crate::host::lock;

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
    events: VecDeque<Event>,
    bytes: usize,
    stalled: bool,
    closed: bool,
    /// The reporter has handled all that it took.
    idle: bool,
    secrets: Arc<Secrets>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    drained: Condvar,
}

#[derive(Clone)]
pub struct Events(Arc<Shared>);

pub struct EventReceiver(Arc<Shared>);

fn cost(event: &Event) -> usize {
    match event {
        Event::Output { bytes, .. } => bytes.len() + EVENT_BYTES,
        _ => 0,
    }
}

impl Events {
    pub fn channel() -> (Events, EventReceiver) {
        let shared = Arc::<Shared>::default();
        (Events(shared.clone()), EventReceiver(shared))
    }

    /// Masks these values from now on, beside the earlier ones.
    pub fn add_secrets<'a>(&self, secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) {
        let mut queue = lock(&self.0.queue);
        secrets.into_iter().for_each(|(name, value)| Arc::make_mut(&mut queue.secrets).add(name, value));
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        lock(&self.0.queue).secrets.clone()
    }

    pub fn send(&self, mut event: Event) {
        let mut queue = lock(&self.0.queue);
        if !queue.secrets.is_empty() {
            event.texts().into_iter().for_each(|text| *text = queue.secrets.mask_text(text));
        }
        if matches!(event, Event::Output { .. } | Event::Progress { .. }) {
            queue = self.wait_for_room(queue);
            if queue.stalled {
                return;
            }
        }
        let bytes = cost(&event);
        queue.bytes += bytes;
        queue.events.push_back(event);
        let was_little = queue.bytes - bytes < WORTH_WAKING;
        if std::mem::take(&mut queue.idle) || (was_little && queue.bytes >= WORTH_WAKING) {
            self.0.filled.notify_one();
        }
    }

    fn wait_for_room<'a>(&self, mut queue: MutexGuard<'a, Queue>) -> MutexGuard<'a, Queue> {
        while queue.bytes > MOST_QUEUED_BYTES && !queue.stalled {
            let (next, wait) = self.0.drained.wait_timeout(queue, STALL).unwrap_or_else(PoisonError::into_inner);
            queue = next;
            if wait.timed_out() && !queue.stalled {
                queue.stalled = true;
                let message =
                    "standard output was not being read, so some output is left out here; `xtask logs` has all of it";
                queue.events.push_back(Event::Notice { level: Level::Warning, message: message.to_owned() });
            }
        }
        queue
    }

    pub fn notice(&self, level: Level, message: impl Into<String>) {
        self.send(Event::Notice { level, message: message.into() });
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.notice(Level::Warning, message);
    }

    pub fn info(&self, message: impl Into<String>) {
        self.notice(Level::Info, message);
    }

    /// Waits until the reporters have handled every event, and says whether they did in time.
    pub fn flush(&self, limit: Duration) -> bool {
        let waited = self.0.drained.wait_timeout_while(lock(&self.0.queue), limit, |queue| !queue.idle);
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
    pub fn try_next(&self) -> Option<Event> {
        let mut queue = lock(&self.0.queue);
        let event = queue.events.pop_front()?;
        if queue.bytes > MOST_QUEUED_BYTES {
            self.0.drained.notify_all();
        }
        queue.bytes -= cost(&event);
        queue.stalled &= queue.bytes > MOST_QUEUED_BYTES / 2;
        Some(event)
    }

    /// Waits for an event, or for `tick` to pass. Returns false when no more will come.
    pub fn wait(&self, tick: Duration) -> bool {
        let rested = self
            .0
            .filled
            .wait_timeout_while(lock(&self.0.queue), REST, |queue| queue.bytes < WORTH_WAKING && !queue.closed);
        let mut queue = rested.unwrap_or_else(PoisonError::into_inner).0;
        if queue.events.is_empty() {
            queue.idle = true;
            self.0.drained.notify_all();
            let waited =
                self.0.filled.wait_timeout_while(queue, tick, |queue| queue.events.is_empty() && !queue.closed);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        !(queue.closed && queue.events.is_empty())
    }
}
