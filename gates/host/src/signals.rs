//! Ctrl-C and its relatives, as calls of one handler.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Signal, lock, sys};

type Handler = Arc<dyn Fn(Signal) + Send + Sync>;
static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);
const CTRL_C: u8 = 2;
/// A program and the runner hear of one Ctrl-C at slightly different times.
const ONE_KEY_PRESS: Duration = Duration::from_millis(300);
static LENT: Mutex<Lent> = Mutex::new(Lent {
    programs: 0,
    last_interrupted: None,
});

struct Lent {
    /// How many have Ctrl-C to themselves just now.
    programs: usize,
    /// When one of them last died of it.
    last_interrupted: Option<Instant>,
}

impl Lent {
    fn is_same_key_press(&self) -> bool {
        self.last_interrupted
            .is_some_and(|then| then.elapsed() < ONE_KEY_PRESS)
    }
}

/// From now on signals call `handler`, on a thread of their own, and no longer end the process.
pub fn set_handler(handler: impl Fn(Signal) + Send + Sync + 'static) -> io::Result<()> {
    let earlier = lock(&HANDLER).replace(Arc::new(handler));
    if earlier.is_some() {
        Ok(())
    } else {
        sys::signals::listen(deliver)
    }
}

/// While one lives, the handler does not hear of Ctrl-C, which may mean something else than the end, as it does to gdb.
pub(crate) struct CtrlCLoan(());

impl CtrlCLoan {
    pub fn new() -> CtrlCLoan {
        lock(&LENT).programs += 1;
        CtrlCLoan(())
    }

    /// The program has died of it. With `pass_on`, the handler hears of it after all, once for a whole pipeline.
    pub fn note_interrupted(&self, pass_on: bool) {
        let mut lent = lock(&LENT);
        if !lent.is_same_key_press() {
            lent.last_interrupted = Some(Instant::now());
            if pass_on {
                call_handler(Signal::Cancel(CTRL_C));
            }
        }
    }
}

impl Drop for CtrlCLoan {
    fn drop(&mut self) {
        lock(&LENT).programs -= 1;
    }
}

fn deliver(signal: Signal) {
    let lent = lock(&LENT);
    let is_anothers =
        matches!(signal, Signal::Cancel(CTRL_C)) && (lent.programs > 0 || lent.is_same_key_press());
    drop(lent);
    if !is_anothers {
        call_handler(signal);
    }
}

fn call_handler(signal: Signal) {
    let handler = lock(&HANDLER).clone();
    if let Some(handler) = handler {
        handler(signal);
    }
}
