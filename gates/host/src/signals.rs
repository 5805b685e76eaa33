//! Ctrl-C and its relatives, as calls of one handler.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Signal, lock, sys};

/// The number of SIGINT.
const CTRL_C: u8 = 2;
/// A program and the runner hear of one Ctrl-C at slightly different times.
const ONE_KEY_PRESS: Duration = Duration::from_millis(300);

type Handler = Arc<dyn Fn(Signal) + Send + Sync>;

static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);
static FOREGROUND: Mutex<Foreground> = Mutex::new(Foreground {
    programs: 0,
    last_interrupted: None,
});

/// The programs that have the keyboard, and with it Ctrl-C.
struct Foreground {
    programs: usize,
    /// When one of them last died of Ctrl-C.
    last_interrupted: Option<Instant>,
}

impl Foreground {
    fn is_same_key_press(&self) -> bool {
        self.last_interrupted
            .is_some_and(|then| then.elapsed() < ONE_KEY_PRESS)
    }

    fn takes_ctrl_c(&self) -> bool {
        self.programs > 0 || self.is_same_key_press()
    }
}

/// Makes signals call `handler`, on a thread of their own, in place of ending the process.
pub fn set_handler(handler: impl Fn(Signal) + Send + Sync + 'static) -> io::Result<()> {
    let is_listening = lock(&HANDLER).replace(Arc::new(handler)).is_some();
    if is_listening {
        return Ok(());
    }
    sys::signals::listen(deliver)
}

/// Keeps Ctrl-C from the handler while a program has the keyboard. To a program such as gdb, the
/// key means something other than the end.
pub(crate) struct CtrlCGuard(());

impl CtrlCGuard {
    pub fn new() -> CtrlCGuard {
        lock(&FOREGROUND).programs += 1;
        CtrlCGuard(())
    }

    /// The program has died of Ctrl-C. With `pass_on`, the handler hears of the key after all, once
    /// for a whole pipeline.
    pub fn note_interrupted(&self, pass_on: bool) {
        let mut foreground = lock(&FOREGROUND);
        if foreground.is_same_key_press() {
            return;
        }

        foreground.last_interrupted = Some(Instant::now());
        if pass_on {
            call_handler(Signal::Cancel(CTRL_C));
        }
    }
}

impl Drop for CtrlCGuard {
    fn drop(&mut self) {
        lock(&FOREGROUND).programs -= 1;
    }
}

fn deliver(signal: Signal) {
    if matches!(signal, Signal::Cancel(CTRL_C)) && lock(&FOREGROUND).takes_ctrl_c() {
        return;
    }
    call_handler(signal);
}

fn call_handler(signal: Signal) {
    let handler = lock(&HANDLER).clone();
    if let Some(handler) = handler {
        handler(signal);
    }
}
