//! Signalling the processes that a test started.
#![allow(unsafe_code)]

use super::Running;

/// Sends a signal to a process, or to a group if `pid` is negative.
#[cfg(unix)]
pub fn signal(pid: i32, signal: i32) {
    // SAFETY: plain values.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

/// Under nohup or in a background job some signals are ignored, and children would inherit that.
/// A handler that does nothing has the same effect on this process, but its children start with the
/// default action.
#[cfg(unix)]
pub fn stop_ignoring_signals() {
    extern "C" fn do_nothing(_: i32) {}

    static ONCE: std::sync::Once = std::sync::Once::new();

    ONCE.call_once(|| {
        for number in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
            // SAFETY: the handler does nothing, and the other call puts back what was there.
            unsafe {
                let before = libc::signal(number, do_nothing as *const () as libc::sighandler_t);
                if before != libc::SIG_IGN {
                    libc::signal(number, before);
                }
            }
        }
    });
}

/// The state letter in /proc: `T` is stopped.
#[cfg(unix)]
pub fn state(pid: u32) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.chars().next()
}

/// A file of the process in /proc. It is empty if the process has ended.
#[cfg(unix)]
fn proc_file(pid: u32, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

#[cfg(unix)]
fn is_guardian_of(runner: &Running, pid: u32) -> bool {
    let parent_line = format!("\nPPid:\t{}\n", runner.pid());
    proc_file(pid, "status").contains(&parent_line)
        && proc_file(pid, "cmdline").contains(gates_host::process::GUARDIAN_COMMAND)
}

/// Kills the runner's guardian, if it has one yet.
#[cfg(unix)]
pub fn kill_guardian(runner: &Running) -> bool {
    let mut pids = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let Some(guardian) = pids.find(|&pid| is_guardian_of(runner, pid)) else {
        return false;
    };

    // SAFETY: plain values.
    unsafe { libc::kill(guardian as i32, libc::SIGKILL) == 0 }
}

/// Kills the runner's guardian, if it has one yet.
#[cfg(windows)]
pub fn kill_guardian(runner: &Running) -> bool {
    use windows_sys::Win32::Foundation::CloseHandle;
    use windows_sys::Win32::System::Diagnostics::ToolHelp::*;
    use windows_sys::Win32::System::Threading::*;

    let mut entry = PROCESSENTRY32W {
        dwSize: size_of::<PROCESSENTRY32W>() as u32,
        ..Default::default()
    };
    let mut killed = false;

    // SAFETY: `entry` states its own size, and each handle is closed once.
    unsafe {
        let snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
        let mut more = Process32FirstW(snapshot, &mut entry);
        while more != 0 {
            if entry.th32ParentProcessID == runner.pid()
                && String::from_utf16_lossy(&entry.szExeFile).starts_with("xtask")
            {
                let process = OpenProcess(
                    PROCESS_TERMINATE | PROCESS_SYNCHRONIZE,
                    0,
                    entry.th32ProcessID,
                );
                killed |= TerminateProcess(process, 1) != 0
                    && WaitForSingleObject(process, INFINITE) == 0;
                CloseHandle(process);
            }
            more = Process32NextW(snapshot, &mut entry);
        }
        CloseHandle(snapshot);
    }
    killed
}

/// Kills both, as a crash of the machine would: no process is left to clean up.
pub fn kill_runner_and_guardian(mut runner: Running) {
    assert!(kill_guardian(&runner));
    runner.child.kill().unwrap();
    runner.finish();
}
