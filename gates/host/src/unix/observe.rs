//! Waiting for a child, and what shows of processes meanwhile: their memory, and whether they are stopped at the terminal.

use std::io;
use std::process::ExitStatus;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags};

use super::process::{Members, stat_fields};
use crate::cancel::TICK;
use crate::process::Observed;

fn is_for_the_terminal(signal: i32) -> bool {
    [libc::SIGTTIN, libc::SIGTTOU].contains(&signal)
}

/// How a child ended, if it does so within a moment. Its peak is that of the largest process that it has waited for.
pub fn wait_a_moment(child: &duct::Handle) -> io::Result<(Option<ExitStatus>, Observed)> {
    let pid = child.pids()[0];
    let descriptor = Pid::from_raw(pid as i32)
        .and_then(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok());
    if let Some(descriptor) = &descriptor {
        let moment = Timespec {
            tv_sec: 0,
            tv_nsec: TICK.subsec_nanos().into(),
        };
        let _ = rustix::event::poll(&mut [PollFd::new(descriptor, PollFlags::IN)], Some(&moment));
    }

    // Only the system call itself tells the usage of a child without reaping it, which is duct's to do.
    // SAFETY: both structs are valid when zeroed, and the call only fills them in.
    let (is_known, is_stopped, status, peak_kilobytes) = unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
        let options = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
        let failed = libc::syscall(
            libc::SYS_waitid,
            libc::P_PID,
            pid,
            &raw mut info,
            options,
            &raw mut usage,
        ) != 0;
        (
            failed || info.si_pid() != 0,
            info.si_code == libc::CLD_STOPPED,
            info.si_status(),
            usage.ru_maxrss as u64,
        )
    };
    let usage = Observed {
        peak_memory: peak_kilobytes << 10,
        waits_for_terminal: is_stopped && is_for_the_terminal(status),
    };
    if descriptor.is_some() && (is_stopped || !is_known) {
        return Ok((None, usage));
    }

    Ok((child.wait_timeout(TICK)?.map(|output| output.status), usage))
}

/// Of all of them together, just now.
pub fn sample(mut members: Members) -> Observed {
    const STATE: usize = 0;
    const RESIDENT_PAGES: usize = 21;
    const STOP_SIGNAL: usize = 49;
    let mut usage = Observed::default();
    for fields in members
        .alive()
        .into_iter()
        .filter_map(|pid| stat_fields(pid as i32))
    {
        let fields = Vec::from_iter(fields.split_ascii_whitespace());
        let number = |index: usize| {
            fields
                .get(index)
                .and_then(|field| field.parse().ok())
                .unwrap_or(0_u64)
        };

        usage.peak_memory += number(RESIDENT_PAGES) * rustix::param::page_size() as u64;
        usage.waits_for_terminal |=
            fields.get(STATE) == Some(&"T") && is_for_the_terminal(number(STOP_SIGNAL) as i32);
    }
    usage
}

/// What the system has kept count of by itself: nothing.
pub fn peak_of_job(_: &super::process::ProcessTree) -> Observed {
    Observed::default()
}
