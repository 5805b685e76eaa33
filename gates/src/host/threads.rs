//! Working on several cores.

/// Locks a mutex even if its last holder panicked: cleanup must still run then.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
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
    let runs = std::sync::Mutex::new(items.chunks((items.len() / (threads * 16)).clamp(1, 64)).enumerate());
    let worker = || {
        let next = || lock(&runs).next();
        std::iter::from_fn(next)
            .map(|(index, run)| (index, run.iter().map(&work).collect::<Vec<R>>()))
            .collect::<Vec<_>>()
    };
    let mut done = std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads.min(items.len())).filter_map(|_| thread().spawn_scoped(scope, worker).ok()).collect();
        let mut done = worker();
        helpers
            .into_iter()
            .for_each(|helper| done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))));
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().flat_map(|(_, results)| results).collect()
}
