//! Working on several cores.

use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};

/// Locks a mutex even if its last holder panicked: cleanup must still run then.
pub fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub fn cores() -> usize {
    // Finding out reads several cgroup files.
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// A thread whose stack is deep enough for the longest expression that a config may hold.
pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(16 << 20)
}

/// Maps on all cores, and keeps the order. Items are handed out in small runs, so uneven work spreads.
pub fn parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    parallel_on(if items.len() < 2 { 1 } else { cores() }, items, work)
}

pub fn parallel_on<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let runs = Mutex::new(items.chunks((items.len() / (threads * 16)).clamp(1, 64)).enumerate());
    let worker = || {
        let next = || lock(&runs).next();
        std::iter::from_fn(next)
            .map(|(index, run)| (index, run.iter().map(&work).collect::<Vec<R>>()))
            .collect::<Vec<_>>()
    };
    let mut done = on_threads(threads.min(items.len()).saturating_sub(1), worker);
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().flat_map(|(_, results)| results).collect()
}

/// Works through a tree on all cores. `work` gives an item's result and the items below it. The results
/// come in no order.
pub fn parallel_tree<T: Send, R: Send, E: Send>(
    top: T,
    work: impl Fn(T) -> Result<(R, Vec<T>), E> + Sync,
) -> Result<Vec<R>, E> {
    let work = |item| match work(item) {
        Ok((result, below)) => (Ok(result), below),
        Err(error) => (Err(error), Vec::new()),
    };
    let (first, below) = work(top);
    let helpers = if below.is_empty() { 0 } else { cores().min(16) - 1 };
    // Each item carries a sender, so the channel closes when the last one is done.
    struct Item<T>(T, Sender<Item<T>>);
    let offer = |items: Vec<T>, sender: Sender<Item<T>>| {
        items.into_iter().for_each(|item| drop(sender.send(Item(item, sender.clone()))))
    };
    let (sender, receiver) = mpsc::channel();
    offer(below, sender);
    let receiver = Mutex::new(receiver);
    let mut results = on_threads(helpers, || {
        let items = std::iter::from_fn(|| lock(&receiver).recv().ok());
        let visit = |Item(item, sender)| {
            let (result, below) = work(item);
            offer(below, sender);
            result
        };
        items.map(visit).collect()
    });
    results.push(first);
    results.into_iter().collect()
}

/// Runs `worker` here and on some more threads, and joins the results.
fn on_threads<R: Send>(helpers: usize, worker: impl Fn() -> Vec<R> + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers).filter_map(|_| thread().spawn_scoped(scope, &worker).ok()).collect();
        let mut done = worker();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    })
}

type Job = Box<dyn FnOnce() + Send>;

/// Starts work that nobody joins, on a thread that earlier work has left if there is one. A new thread for
/// each step would be much of a short step's cost.
pub fn in_background(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    static IDLE: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());
    let idle = lock(&IDLE).pop();
    let sender = match idle {
        Some(sender) => sender,
        None => {
            let (sender, jobs) = mpsc::channel::<Job>();
            let own = sender.clone();
            std::thread::Builder::new().spawn(move || {
                for job in jobs {
                    job();
                    lock(&IDLE).push(own.clone());
                }
            })?;
            sender
        }
    };
    sender.send(Box::new(work)).map_err(|_| std::io::Error::other("a thread has ended"))
}
