//! All threads come from here, but for those that zstd and notify start by themselves.
//!
//! There is one pool, of threads that are idle, and it never queues: [`spawn`] takes an idle thread
//! or starts another. So no gate's work can wait behind another gate's and miss its deadline, and a
//! short step does not pay for a new thread.
//!
//! Work that borrows from its caller cannot go to a thread that outlives the call. For such work,
//! [`parallel`] starts scoped threads, and [`thread`] gives a builder for `std::thread::scope`.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tracing::debug;

/// Deep enough for the longest expression that a config may hold.
const STACK_BYTES: usize = 16 << 20;

/// Locks a mutex even if its last holder panicked: cleanup must still run then.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number of cores that this process may use.
pub fn cores() -> usize {
    // Finding out reads several cgroup files.
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// A builder for a thread whose stack is deep enough to evaluate any config.
pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

/// Work that [`spawn`] has started. Dropping this leaves the work to end by itself.
pub struct Task<T>(Receiver<std::thread::Result<T>>);

impl<T> Task<T> {
    /// Waits for the result. A panic of the work goes on in the caller.
    pub fn join(self) -> T {
        let result = self.0.recv().expect("the work sends a result or a panic");
        result.unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    /// As `join`, and `None` if the work still runs after `timeout`.
    pub(crate) fn join_within(&self, timeout: Duration) -> Option<T> {
        let result = self.0.recv_timeout(timeout).ok()?;
        Some(result.unwrap_or_else(|panic| panic::resume_unwind(panic)))
    }
}

type Work = Box<dyn FnOnce() + Send>;

/// The inbox of each idle thread.
static IDLE: Mutex<Vec<Sender<Work>>> = Mutex::new(Vec::new());

/// Starts `work` at once, on an idle thread or else on a new one. The stack has the default size.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Task<T>> {
    let idle = lock(&IDLE).pop();
    let inbox = match idle {
        Some(inbox) => inbox,
        None => start_pooled_thread()?,
    };

    let (sender, receiver) = mpsc::sync_channel(1);
    let work_and_report = Box::new(move || {
        // Nobody receives once the task has been dropped.
        let _ = sender.send(panic::catch_unwind(AssertUnwindSafe(work)));
    });
    inbox
        .send(work_and_report)
        .expect("a pooled thread never ends");
    Ok(Task(receiver))
}

fn start_pooled_thread() -> io::Result<Sender<Work>> {
    let (inbox, incoming) = mpsc::channel::<Work>();
    let own_inbox = inbox.clone();

    std::thread::Builder::new().spawn(move || {
        for work in incoming {
            work();
            lock(&IDLE).push(own_inbox.clone());
        }
    })?;
    Ok(inbox)
}

/// Runs `body` on `count` threads at once, of which the calling thread is one.
fn on_threads<R: Send>(count: usize, body: impl Fn() -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let mut helpers = Vec::new();
        for _ in 1..count {
            match thread().spawn_scoped(scope, &body) {
                Ok(helper) => helpers.push(helper),
                Err(error) => {
                    debug!("working on fewer than {count} threads: {error}");
                    break;
                }
            }
        }

        let mut results = vec![body()];
        for helper in helpers {
            results.push(
                helper
                    .join()
                    .unwrap_or_else(|panic| panic::resume_unwind(panic)),
            );
        }
        results
    })
}

/// Maps on all cores, and keeps the order.
pub fn parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    parallel_on(cores(), items, work)
}

/// As [`parallel`], on at most this many threads.
pub fn parallel_on<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let threads = threads.min(items.len());
    if threads < 2 {
        return items.iter().map(work).collect();
    }

    // Chunks are short, so that uneven work spreads.
    let chunk_length = (items.len() / (threads * 16)).clamp(1, 64);
    let next_chunk = AtomicUsize::new(0);
    let by_thread = on_threads(threads, || {
        let mut done = Vec::new();
        loop {
            let index = next_chunk.fetch_add(1, Ordering::Relaxed);
            let Some(chunk) = items.chunks(chunk_length).nth(index) else {
                return done;
            };
            done.push((index, Vec::from_iter(chunk.iter().map(&work))));
        }
    });

    let mut chunks = Vec::from_iter(by_thread.into_iter().flatten());
    chunks.sort_unstable_by_key(|(index, _)| *index);

    let mut results = Vec::with_capacity(items.len());
    for (_, chunk) in chunks {
        results.extend(chunk);
    }
    results
}

/// Does `work` for each item, on at most this many threads. None is started after an error.
pub fn try_each_on<T: Sync>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> io::Result<()> + Sync,
) -> io::Result<()> {
    // The queue gives out its last item first.
    let queued = Vec::from_iter(items.iter().rev());
    parallel_queue(threads.min(items.len()), queued, |item, _| work(item)).map(drop)
}

/// Works through `items` and through all that `work` adds to its second argument. The results come
/// in no order, and the first error ends the work.
pub(crate) fn parallel_queue<T: Send, R: Send, E: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T, &mut Vec<T>) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let queue = Queue {
        state: Mutex::new(QueueState {
            unfinished: items.len(),
            waiting: items,
            sleepers: 0,
            is_closed: false,
        }),
        changed: Condvar::new(),
    };

    let by_thread = on_threads(threads, || {
        let _close = CloseOnDrop(&queue);
        let mut results = Vec::new();
        let mut added = Vec::new();
        while let Some(item) = queue.take() {
            results.push(work(item, &mut added)?);
            queue.finish_one(&mut added);
        }
        Ok(results)
    });

    let mut all = Vec::new();
    for results in by_thread {
        all.extend(results?);
    }
    Ok(all)
}

struct Queue<T> {
    state: Mutex<QueueState<T>>,
    changed: Condvar,
}

struct QueueState<T> {
    waiting: Vec<T>,
    /// The items that wait, and those that are being worked on and so may add more.
    unfinished: usize,
    /// Waking costs a system call even when no thread sleeps.
    sleepers: usize,
    is_closed: bool,
}

impl<T> Queue<T> {
    /// Waits for an item. `None` when no more can come.
    fn take(&self) -> Option<T> {
        let mut state = lock(&self.state);
        while !state.is_closed && state.unfinished > 0 {
            if let Some(item) = state.waiting.pop() {
                return Some(item);
            }

            state.sleepers += 1;
            state = self
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
            state.sleepers -= 1;
        }
        None
    }

    fn finish_one(&self, added: &mut Vec<T>) {
        let mut state = lock(&self.state);

        // The calling thread takes one of the added items itself.
        let to_wake = state.sleepers.min(added.len().saturating_sub(1));
        state.unfinished += added.len();
        state.unfinished -= 1;
        state.waiting.append(added);
        drop(state);

        for _ in 0..to_wake {
            self.changed.notify_one();
        }
    }
}

/// A thread leaves when all is done, on an error or on a panic. In each case the others must too.
struct CloseOnDrop<'a, T>(&'a Queue<T>);

impl<T> Drop for CloseOnDrop<'_, T> {
    fn drop(&mut self) {
        lock(&self.0.state).is_closed = true;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parallel_map_keeps_the_order() {
        let items = Vec::from_iter(0..5003);
        assert_eq!(parallel_on(4, &items, |item| *item), items);
    }

    #[test]
    fn blocked_work_holds_up_no_other() {
        let (release, blocked) = mpsc::channel();
        let first = spawn(move || blocked.recv()).unwrap();

        spawn(move || release.send(7)).unwrap().join().unwrap();
        assert_eq!(first.join(), Ok(7));
    }

    /// Visits the binary tree of the numbers below 4096.
    fn visit_tree(check: fn(u32) -> Result<u32, u32>) -> Result<Vec<u32>, u32> {
        parallel_queue(4, vec![1], |number, added| {
            if number < 2048 {
                added.extend([2 * number, 2 * number + 1]);
            }
            check(number)
        })
    }

    #[test]
    fn a_queue_gives_each_item_once() {
        let mut visited = visit_tree(Ok).unwrap();
        visited.sort_unstable();
        assert_eq!(visited, Vec::from_iter(1..4096));
    }

    #[test]
    fn an_error_or_a_panic_ends_all_threads_of_a_queue() {
        assert_eq!(
            visit_tree(|number| if number == 9 { Err(9) } else { Ok(0) }),
            Err(9)
        );
        assert!(panic::catch_unwind(|| visit_tree(|_| panic!("on purpose"))).is_err());
    }
}
