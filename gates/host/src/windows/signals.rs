//! Console events.

use std::io;
use std::sync::OnceLock;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

use crate::Signal;

// The numbers of the signals that the C runtime and shells use for these events.
const SIGHUP: u8 = 1;
const SIGINT: u8 = 2;
const SIGBREAK: u8 = 21;

static DELIVER: OnceLock<fn(Signal)> = OnceLock::new();

unsafe extern "system" fn on_event(event: u32) -> i32 {
    let Some(deliver) = DELIVER.get() else {
        return 0;
    };

    match event {
        CTRL_C_EVENT => deliver(Signal::Cancel(SIGINT)),
        CTRL_BREAK_EVENT => deliver(Signal::Cancel(SIGBREAK)),
        _ => {
            // The console is closing, as in a SIGHUP. Windows ends the process when this handler
            // returns, or after 5 s; the guardian finishes what is left by then.
            deliver(Signal::Cancel(SIGHUP));
            loop {
                std::thread::park();
            }
        }
    }
    1
}

/// Calls `deliver` for each event, on a thread that Windows starts.
pub fn listen(deliver: fn(Signal)) -> io::Result<()> {
    DELIVER.get_or_init(|| deliver);

    // SAFETY: the handler is a plain function. The null handler turns Ctrl-C back on, which is off
    // if the parent has given this process a process group of its own.
    let installed = unsafe {
        SetConsoleCtrlHandler(None, 0) != 0 && SetConsoleCtrlHandler(Some(on_event), 1) != 0
    };
    if installed {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
