//! Waiting for a child, and what shows of processes meanwhile: their memory, and whether they are
//! stopped at the terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::ExitStatus;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags};

use super::proc::{self, Stat};
use super::process::{Members, ProcessTree};
use crate::cancel::TICK;
use crate::process::{Observed, Written};

/// What a child is doing.
#[derive(Clone, Copy)]
enum State {
    Running,
    Stopped {
        signal: i32,
    },
    /// It has ended, or the system would not say.
    MayHaveEnded,
}

fn is_for_the_terminal(signal: i32) -> bool {
    matches!(signal, libc::SIGTTIN | libc::SIGTTOU)
}

/// How a child ended, if it does so within a moment.
pub fn wait_a_moment(child: &duct::Handle) -> io::Result<(Option<ExitStatus>, Observed)> {
    let pid = child.pids()[0];
    let descriptor = open_pidfd(pid);
    if let Some(descriptor) = &descriptor {
        // However the wait ends, the child's state is read next.
        let moment = Timespec {
            tv_sec: 0,
            tv_nsec: TICK.subsec_nanos().into(),
        };
        let _ = rustix::event::poll(&mut [PollFd::new(descriptor, PollFlags::IN)], Some(&moment));
    }

    let (state, peak_memory) = peek(pid);
    let waits_for_terminal = match state {
        State::Stopped { signal } => is_for_the_terminal(signal),
        State::Running | State::MayHaveEnded => false,
    };
    let observed = Observed {
        peak_memory,
        largest_process: peak_memory,
        waits_for_terminal,
    };

    // Without a descriptor there has been no wait yet, so duct waits.
    if descriptor.is_some() && !matches!(state, State::MayHaveEnded) {
        return Ok((None, observed));
    }

    let status = child.wait_timeout(TICK)?.map(|output| output.status);
    Ok((status, observed))
}

/// `None` on an old kernel, or in a sandbox that refuses the call.
fn open_pidfd(pid: u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()
}

/// A child's state, and the peak memory in bytes of the largest process that it has waited for.
///
/// Only the bare system call tells the usage of a child without reaping it, which is duct's to do.
fn peek(pid: u32) -> (State, u64) {
    let options = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;

    // SAFETY: both structs are valid when zeroed, and the call only fills them in.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let mut usage: libc::rusage = std::mem::zeroed();
        let result = libc::syscall(
            libc::SYS_waitid,
            libc::P_PID,
            pid,
            &raw mut info,
            options,
            &raw mut usage,
        );

        let state = if info.si_code == libc::CLD_STOPPED {
            State::Stopped {
                signal: info.si_status(),
            }
        } else if result == 0 && info.si_pid() == 0 {
            State::Running
        } else {
            State::MayHaveEnded
        };
        (state, (usage.ru_maxrss as u64) << 10)
    }
}

/// What shows of all the members together, just now.
pub fn sample(mut members: Members) -> Observed {
    let mut observed = Observed::default();
    for pid in members.alive() {
        if let Some(stat) = Stat::of(pid as i32) {
            let bytes = stat.resident_pages * rustix::param::page_size() as u64;
            observed.peak_memory += bytes;
            observed.largest_process = observed.largest_process.max(bytes);
            observed.waits_for_terminal |= stat.stopped_by.is_some_and(is_for_the_terminal);
        }
    }
    observed
}

/// All that the members have written. `None` if there are none, or one does not tell.
pub fn written(members: &Members, folder: &Path) -> Option<Written> {
    let mut pids = members.marked();
    pids.retain(|&pid| Stat::of(pid).is_some());
    if pids.is_empty() {
        return None;
    }

    let mut all = 0;
    let mut new_pages = 0;
    for pid in pids {
        let (to_anything, to_new_pages) = proc::bytes_written(pid)?;
        all += to_anything;
        new_pages += to_new_pages;
    }

    let new_pages = counts_new_pages(folder).then_some(new_pages);
    Some(Written { all, new_pages })
}

/// tmpfs does not, nor do some file systems of networks and virtual machines.
fn counts_new_pages(folder: &Path) -> bool {
    const EXT4: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const OVERLAY: u32 = 0x794c_7630;

    rustix::fs::statfs(folder)
        .is_ok_and(|system| matches!(system.f_type as u32, EXT4 | XFS | BTRFS | OVERLAY))
}

/// Linux keeps no count for a process tree.
pub fn peak_of_job(_: &ProcessTree) -> Observed {
    Observed::default()
}
