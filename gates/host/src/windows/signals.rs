//! Console events.

use std::io;
use std::sync::OnceLock;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

use crate::Signal;

static DELIVER: OnceLock<fn(Signal)> = OnceLock::new();

unsafe extern "system" fn on_event(event: u32) -> i32 {
    let Some(deliver) = DELIVER.get() else {
        return 0;
    };

    match event {
        CTRL_C_EVENT => deliver(Signal::Cancel(2)),
        // The C runtime's SIGBREAK.
        CTRL_BREAK_EVENT => deliver(Signal::Cancel(21)),
        _ => {
            // The console is closing, as in a SIGHUP. Windows ends the process when this handler
            // returns, or after 5 s; the guardian finishes what is left by then.
            deliver(Signal::Cancel(1));
            loop {
                std::thread::park();
            }
        }
    }
    1
}

pub fn listen(deliver: fn(Signal)) -> io::Result<()> {
    DELIVER.get_or_init(|| deliver);

    // SAFETY: the handler is a plain function. The null handler turns Ctrl-C back on, which a parent
    // that gave us a process group of our own turned off.
    let installed = unsafe {
        SetConsoleCtrlHandler(None, 0) != 0 && SetConsoleCtrlHandler(Some(on_event), 1) != 0
    };
    if installed {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
