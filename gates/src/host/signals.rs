//! Ctrl-C and its relatives, as calls of one handler.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::{Signal, lock, sys};

type Handler = Arc<dyn Fn(Signal) + Send + Sync>;
static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);
/// How many programs have Ctrl-C to themselves.
static BORROWERS: AtomicUsize = AtomicUsize::new(0);
const CTRL_C: u8 = 2;

/// From now on signals call `handler`, on a thread of their own, and no longer end the process.
pub fn set_handler(handler: impl Fn(Signal) + Send + Sync + 'static) -> io::Result<()> {
    let earlier = lock(&HANDLER).replace(Arc::new(handler));
    if earlier.is_some() { Ok(()) } else { sys::signals::listen(deliver) }
}

/// Runs a program to which Ctrl-C may mean something else than the end, as it does to gdb.
pub(crate) fn leaving_ctrl_c_to<T>(program: impl FnOnce() -> T) -> T {
    BORROWERS.fetch_add(1, Ordering::SeqCst);
    let result = program();
    BORROWERS.fetch_sub(1, Ordering::SeqCst);
    result
}

/// For when such a program has died of it.
pub(crate) fn take_ctrl_c() {
    call_handler(Signal::Cancel(CTRL_C));
}

fn deliver(signal: Signal) {
    if !matches!(signal, Signal::Cancel(CTRL_C)) || BORROWERS.load(Ordering::SeqCst) == 0 {
        call_handler(signal);
    }
}

fn call_handler(signal: Signal) {
    let handler = lock(&HANDLER).clone();
    if let Some(handler) = handler {
        handler(signal);
    }
}
