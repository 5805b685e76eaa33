//! Working on several cores.

use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};

use rayon::prelude::*;

/// Deep enough for the longest expression that a config may hold.
const STACK_BYTES: usize = 16 << 20;
/// Beyond this, threads that list folders only wait for one another in the kernel.
const MOST_TREE_THREADS: usize = 16;
/// Starting threads takes longer than listing this many folders.
const ITEMS_WITHOUT_THREADS: usize = 24;

/// Locks a mutex even if its last holder panicked: cleanup must still run then.
pub fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub fn cores() -> usize {
    // Finding out reads several cgroup files.
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

/// Each piece of work gets a pool of its own: in a shared one, it could wait behind another gate's work,
/// and miss its own deadline. `None` when the calling thread will do, or no other can be had.
fn pool(threads: usize) -> Option<rayon::ThreadPool> {
    if threads < 2 {
        return None;
    }
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
        .build()
        .ok()
}

/// Maps on all cores, and keeps the order.
pub fn parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    parallel_on(cores(), items, work)
}

pub fn parallel_on<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let threads = threads.min(items.len());
    let Some(pool) = pool(threads) else {
        return items.iter().map(work).collect();
    };

    // Short runs, so that uneven work spreads.
    let run = (items.len() / (threads * 16)).clamp(1, 64);
    pool.install(|| items.par_iter().with_max_len(run).map(&work).collect())
}

/// Works through a tree on all cores. `work` gives an item's result and the items below it. The results
/// come in no order.
pub fn parallel_tree<T: Send, R: Send, E: Send>(
    top: T,
    work: impl Fn(T) -> Result<(R, Vec<T>), E> + Sync,
) -> Result<Vec<R>, E> {
    let mut done = Vec::new();
    let mut unvisited = vec![top];
    let pool = loop {
        let Some(item) = unvisited.pop() else {
            return Ok(done);
        };

        let (result, below) = work(item)?;
        done.push(result);
        unvisited.extend(below);
        if done.len() == ITEMS_WITHOUT_THREADS
            && let Some(pool) = pool(cores().min(MOST_TREE_THREADS))
        {
            break pool;
        }
    };
    let results = Mutex::new(done.into_iter().map(Ok).collect());
    pool.scope(|scope| visit_all(scope, unvisited, &work, &results));
    results
        .into_inner()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
        .into_iter()
        .collect()
}

fn visit_all<'a, T: Send + 'a, R: Send, E: Send>(
    scope: &rayon::Scope<'a>,
    items: Vec<T>,
    work: &'a (impl Fn(T) -> Result<(R, Vec<T>), E> + Sync),
    results: &'a Mutex<Vec<Result<R, E>>>,
) {
    for item in items {
        scope.spawn(move |scope| match work(item) {
            Ok((result, below)) => {
                lock(results).push(Ok(result));
                visit_all(scope, below, work, results);
            }
            Err(error) => lock(results).push(Err(error)),
        });
    }
}

type Task = Box<dyn FnOnce() + Send>;

/// Starts work that nobody joins, on a thread that earlier work has left if there is one. A new thread for
/// each step would be much of a short step's cost.
pub fn in_background(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    static IDLE: Mutex<Vec<Sender<Task>>> = Mutex::new(Vec::new());
    let idle = lock(&IDLE).pop();
    let sender = match idle {
        Some(sender) => sender,
        None => {
            let (sender, jobs) = mpsc::channel::<Task>();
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

    sender
        .send(Box::new(work))
        .map_err(|_| std::io::Error::other("a thread has ended"))
}
