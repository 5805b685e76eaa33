//! Signal delivery.

use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGXFSZ};

use crate::{Signal, threads};

fn is_ignored(signal: i32) -> bool {
    // SAFETY: with a null new action, sigaction only fills in the zeroed struct.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Calls `deliver` for each signal, on another thread.
pub fn listen(deliver: fn(Signal)) -> io::Result<()> {
    // SIGXFSZ is caught so that a log which outgrows `ulimit -f` is a failed write, and not the
    // runner's death.
    let mut caught = vec![SIGINT, SIGTERM, SIGQUIT, SIGXFSZ];

    // These stay ignored if they are: `nohup` ignores SIGHUP on purpose.
    caught.extend(
        [SIGHUP, SIGTSTP]
            .into_iter()
            .filter(|&signal| !is_ignored(signal)),
    );

    let mut signals = signal_hook::iterator::Signals::new(caught)?;
    threads::spawn(move || {
        for signal in signals.forever() {
            match signal {
                SIGXFSZ => {}
                SIGTSTP => deliver(Signal::Suspend),
                number => deliver(Signal::Cancel(number as u8)),
            }
        }
    })?;
    Ok(())
}
