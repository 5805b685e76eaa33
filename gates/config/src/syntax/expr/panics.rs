//! minijinja panics on some input, such as a huge precision in `format`. That is a mistake in the
//! config, so it becomes an error, and the panic's own message is not printed.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use minijinja::{Error, ErrorKind};

thread_local! {
    /// Set while this thread is inside `catch_panic`.
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn catch_panic<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    static HOOK: Once = Once::new();
    HOOK.call_once(silence_caught_panics);

    IS_CATCHING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);

    match outcome {
        Ok(result) => result,
        Err(_) => Err(Error::new(
            ErrorKind::InvalidOperation,
            "a value in it is out of range",
        )),
    }
}

fn silence_caught_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_CATCHING.get() {
            print(info);
        }
    }));
}
