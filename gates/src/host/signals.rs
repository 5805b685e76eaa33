//! Ctrl-C and its relatives, as calls of one handler.

use std::io;
use std::sync::{Arc, Mutex};

use super::{Signal, lock, sys};

type Handler = Arc<dyn Fn(Signal) + Send + Sync>;
static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

/// From now on signals call `handler`, on a thread of their own, and no longer end the process.
pub fn set_handler(handler: impl Fn(Signal) + Send + Sync + 'static) -> io::Result<()> {
    let earlier = lock(&HANDLER).replace(Arc::new(handler));
    if earlier.is_some() { Ok(()) } else { sys::signals::listen(deliver) }
}

fn deliver(signal: Signal) {
    let handler = lock(&HANDLER).clone();
    if let Some(handler) = handler {
        handler(signal);
    }
}
