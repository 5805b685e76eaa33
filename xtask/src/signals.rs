//! What signals do to the engine. This is the one place where the process is exited early.
#![allow(
    clippy::disallowed_methods,
    reason = "a repeated signal must end the process"
)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gates_engine::{CancelReason, Engine};
use gates_host::{Signal, console, signals};

/// Outside a run there is no cleanup to wait for. The command gets this long to end its programs
/// and return, which it cannot do while it waits for its input or for a reader of its output.
const TIME_TO_RETURN: Duration = Duration::from_millis(500);
/// How long the reporters get to print the last warning before an early exit.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// Has signals cancel or suspend `engine`. `on_cancel` hears of each cancel before the engine does.
pub fn forward_to(
    engine: &Arc<Engine>,
    on_cancel: impl Fn(CancelReason) + Send + Sync + 'static,
) -> io::Result<()> {
    // Weak, so that the handler does not keep the engine, and with it the guardian, alive.
    let engine = Arc::downgrade(engine);
    let cancels = AtomicU32::new(0);

    signals::set_handler(move |signal| match (signal, engine.upgrade()) {
        (Signal::Suspend, Some(engine)) => engine.suspend(),
        (Signal::Suspend, None) => {}
        (Signal::Cancel(number), engine) => {
            let reason = CancelReason::Signal(number);
            on_cancel(reason);

            let earlier = cancels.fetch_add(1, Ordering::Relaxed);
            if !engine.is_some_and(|engine| cancel_run(&engine, reason, earlier)) {
                std::thread::sleep(TIME_TO_RETURN);
                exit(reason);
            }
        }
    })
}

/// Cancels the engine, and says whether a run is under way.
fn cancel_run(engine: &Engine, reason: CancelReason, earlier_cancels: u32) -> bool {
    let events = engine.events();
    if earlier_cancels == 0 && engine.is_running() {
        events.warn("cancelled: ending the steps, then cleaning up (Ctrl-C again kills the steps)");
    }

    engine.cancel(reason);
    if !engine.is_running() {
        return false;
    }

    match earlier_cancels {
        0 => {}
        // CI sends a second signal a few seconds after its first, and cleanup must survive that.
        1 => {
            engine.skip_grace();
            events.warn(
                "killing the steps; cleanup still runs (Ctrl-C again leaves it to the background)",
            );
        }
        _ => {
            events.warn("leaving: the guardian finishes the cleanup in the background");
            events.flush(FLUSH_TIMEOUT);
            exit(engine.cancelled_by().unwrap_or(reason));
        }
    }
    true
}

fn exit(reason: CancelReason) -> ! {
    console::restore();
    std::process::exit(reason.exit_code().into())
}
