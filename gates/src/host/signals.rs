//! Ctrl-C and its relatives, as messages.

use std::io;
use std::sync::{Mutex, Once};

use super::{lock, process, sys};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// A request to stop, with the number that is added to 128 for the exit code.
    Cancel(u8),
    /// Ctrl-Z.
    Suspend,
}

type Handler = Box<dyn Fn(Signal) + Send>;
static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

/// Starts listening. While nobody subscribes, a cancel exits with the same code on both systems.
pub fn install() -> io::Result<()> {
    static ONCE: Once = Once::new();
    let mut result = Ok(());
    ONCE.call_once(|| result = sys::signals::listen(deliver));
    result
}

fn deliver(signal: Signal) {
    match (&*lock(&HANDLER), signal) {
        (Some(handler), _) => handler(signal),
        (None, Signal::Cancel(number)) => std::process::exit(128 + i32::from(number)),
        (None, Signal::Suspend) => process::suspend_self(),
    }
}

/// Hands signals to a handler until it is dropped, and then to the one before it.
pub struct Subscription(Option<Handler>);

pub(crate) fn subscribe(handler: impl Fn(Signal) + Send + 'static) -> io::Result<Subscription> {
    let subscription = Subscription(lock(&HANDLER).replace(Box::new(handler)));
    install()?;
    Ok(subscription)
}

impl Drop for Subscription {
    fn drop(&mut self) {
        *lock(&HANDLER) = self.0.take();
    }
}
