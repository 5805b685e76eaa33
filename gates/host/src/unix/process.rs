//! Owning processes on Linux.
//!
//! A process group is not enough: Ninja's children leave theirs, and a daemon leaves its session
//! and its parent too. So every child carries a mark in the soft limit `RLIMIT_LOCKS`, which Linux
//! has not enforced since 2.4. A limit passes through fork, exec, setsid and `env -i`, needs no
//! privilege, can be read from outside after the runner has died, and is never handed on with a
//! reused pid.
//!
//! Nothing here logs. The log reads the clock, which Ctrl-Z holds while it waits for `STARTING`.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal};

use super::proc::{self, Stat};
use crate::lock;
use crate::process::{Exit, RunId};

/// A mark is the `TAG`, the run's id, and in these lowest bits the number of the process tree.
const TREE_BITS: u32 = 24;
/// Keeps marks apart from any limit that somebody set in earnest.
const TAG: u64 = 1 << (RunId::BITS + TREE_BITS);
/// The mark of guardians and peers, which no run ends. Those of a nested run outlive the outer step,
/// to finish their own run's cleanup.
const UNOWNED: u64 = TAG - 1;

const OWN_PROGRAM: &str = "/proc/self/exe";

/// A limit belongs to the whole process, so starts take turns.
static STARTING: Mutex<()> = Mutex::new(());

/// Has the child that `start` starts inherit the mark from the runner. Setting the mark in the
/// child would need `pre_exec`, which forces a slow fork.
fn with_mark<T>(mark: u64, start: impl FnOnce() -> T) -> T {
    let _turn = lock(&STARTING);
    let before = rustix::process::getrlimit(Resource::Locks);
    let marked = Rlimit {
        current: Some(mark),
        ..before
    };

    // Where this is refused, the process group and the parent links still find most of the tree.
    let _ = rustix::process::setrlimit(Resource::Locks, marked);
    let started = start();
    let _ = rustix::process::setrlimit(Resource::Locks, before);
    started
}

fn mark_of(pid: i32) -> Option<u64> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };

    // SAFETY: with a null new limit, prlimit only fills in `limit`.
    let read =
        unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) } == 0;
    if read {
        return Some(limit.rlim_cur);
    }

    // prlimit refuses a program that is setgid, as ssh-agent is. The user may still end such a
    // program, and only a process that can be ended is worth reading a file for.
    rustix::process::test_kill_process(Pid::from_raw(pid)?).ok()?;
    proc::lock_limit(pid)
}

/// `None` for a limit that is no mark.
fn run_of(mark: u64) -> Option<RunId> {
    if mark / TAG != 1 {
        return None;
    }
    Some(RunId((mark - TAG) >> TREE_BITS))
}

/// The run whose mark this process carries.
pub fn enclosing_run() -> Option<RunId> {
    let _turn = lock(&STARTING);
    run_of(mark_of(0)?)
}

pub fn exit_of(status: ExitStatus) -> Exit {
    match status.code() {
        Some(code) => Exit::Code(code),
        None => Exit::Signal(status.signal().unwrap_or(0)),
    }
}

/// What ties processes to one owner.
pub struct ProcessTree {
    mark: u64,
    /// Children that are not reaped yet, so their ids and those of their groups are still theirs.
    children: Mutex<Vec<u32>>,
}

impl ProcessTree {
    pub fn new(run: RunId, number: u32) -> io::Result<ProcessTree> {
        let mark = TAG | run.0 << TREE_BITS | (u64::from(number) % (1 << TREE_BITS));
        Ok(ProcessTree {
            mark,
            children: Mutex::default(),
        })
    }

    pub fn start(
        &self,
        expression: &duct::Expression,
        may_prompt: bool,
    ) -> io::Result<duct::Handle> {
        // In a group of its own, a step hears of Ctrl-C from the runner alone, and cleanup not at
        // all. But only the runner's group can read from the terminal.
        let expression = expression.before_spawn(move |command| {
            if !may_prompt {
                command.process_group(0);
            }
            Ok(())
        });

        let child = with_mark(self.mark, || expression.start())?;
        lock(&self.children).extend(child.pids());
        Ok(child)
    }

    pub fn reaped(&self, gone: &[u32]) {
        lock(&self.children).retain(|pid| !gone.contains(pid));
    }

    /// The children are about to be reaped, and their ids may then be reused.
    pub fn forget_children(&self) {
        lock(&self.children).clear();
    }

    /// Whether the run needs this value to find what a finished step left running.
    pub fn must_be_kept(&self) -> bool {
        !lock(&self.children).is_empty()
    }
}

/// The living processes of some steps, or of a whole run.
pub struct Members {
    trees: Vec<Arc<ProcessTree>>,
    run: Option<RunId>,
    /// The start time of each member, by its pid.
    known: HashMap<i32, u64>,
}

impl Members {
    pub fn of(trees: Vec<Arc<ProcessTree>>, run: Option<RunId>) -> Members {
        Members {
            trees,
            run,
            known: HashMap::new(),
        }
    }

    fn owns(&self, mark: Option<u64>) -> bool {
        let Some(mark) = mark else {
            return false;
        };

        let is_of_the_run = self.run.is_some() && run_of(mark) == self.run;
        is_of_the_run || self.trees.iter().any(|tree| tree.mark == mark)
    }

    /// Those that carry a mark. This is much cheaper than `alive`, which finds the others too.
    pub(super) fn marked(&self) -> Vec<i32> {
        let mut pids = proc::other_pids();
        pids.retain(|&pid| self.owns(mark_of(pid)));
        pids
    }

    /// Brings `known` up to date.
    fn scan(&mut self) {
        let mut children = Vec::new();
        for tree in &self.trees {
            children.extend(lock(&tree.children).iter().map(|&pid| pid as i32));
        }
        let pids = proc::other_pids();

        // The usual case, at one system call a process: nothing was left running.
        if children.is_empty()
            && self.known.is_empty()
            && !pids.iter().any(|&pid| self.owns(mark_of(pid)))
        {
            return;
        }

        let mut members = HashMap::new();
        let mut others = Vec::new();
        for pid in pids {
            let Some(stat) = Stat::of(pid) else { continue };
            let mark = mark_of(pid);
            if mark == Some(UNOWNED) {
                continue;
            }

            let is_of_a_child = children.contains(&pid) || children.contains(&stat.group);
            let was_a_member = self.known.get(&pid) == Some(&stat.started);
            if self.owns(mark) || is_of_a_child || was_a_member {
                members.insert(pid, stat.started);
            } else {
                others.push((pid, stat));
            }
        }

        add_descendants(&mut members, &others);
        self.known = members;
    }

    pub fn alive(&mut self) -> Vec<u32> {
        self.scan();
        if self.known.is_empty() {
            // A daemon that forks and exits during one scan shows in the next.
            self.scan();
        }

        self.known.keys().map(|&pid| pid as u32).collect()
    }

    fn send(&self, signal: Signal) {
        // Oldest first: a parent should hear of the end before it sees its children go.
        let mut members = Vec::from_iter(self.known.iter().map(|(&pid, &started)| (started, pid)));
        members.sort_unstable();
        for (started, raw) in members {
            let Some(pid) = Pid::from_raw(raw) else {
                continue;
            };

            // The descriptor pins the process, so the check still holds when the signal is sent.
            let pinned = rustix::process::pidfd_open(pid, PidfdFlags::empty());
            if Stat::of(raw).is_some_and(|stat| stat.started == started) {
                // A process that does not get the signal shows in the next scan.
                let _ = match pinned {
                    Ok(descriptor) => rustix::process::pidfd_send_signal(descriptor, signal),
                    Err(_) => rustix::process::kill_process(pid, signal),
                };
            }
        }
    }

    /// Asks the processes to end, and says whether the request could be delivered.
    pub fn request_exit(&self) -> bool {
        self.send(Signal::TERM);
        self.send(Signal::CONT);
        true
    }

    pub fn kill(&self) {
        self.send(Signal::KILL);
    }

    /// Stops the processes and then the runner, and lets them go on when the runner is resumed.
    pub fn suspend_with_runner(mut self) {
        // No step may start between the last scan and the runner's own stop.
        let _turn = lock(&STARTING);
        loop {
            let before = self.known.clone();
            self.scan();
            self.send(Signal::STOP);
            if self.known.keys().all(|pid| before.contains_key(pid)) {
                break;
            }
        }

        let _ = signal_hook::low_level::raise(libc::SIGSTOP);
        self.scan();
        self.send(Signal::CONT);
    }
}

/// Adds descendants that carry another mark: a nested run's steps, or a program that has reset its
/// limits.
fn add_descendants(members: &mut HashMap<i32, u64>, others: &[(i32, Stat)]) {
    loop {
        let before = members.len();
        for (pid, stat) in others {
            // A parent that started later than its child is another process with a reused pid.
            if let Some(&parent_started) = members.get(&stat.parent)
                && parent_started <= stat.started
            {
                members.insert(*pid, stat.started);
            }
        }

        if members.len() == before {
            return;
        }
    }
}

/// Whether any user's process lives that has one of a run's marks from `first_tree` on, or this
/// last argument.
pub fn any_remains(run: RunId, first_tree: u32, last_argument: Option<&str>) -> bool {
    // A daemon that forks and exits during one scan shows in the next.
    for _scan in 0..2 {
        for pid in proc::other_pids() {
            let belongs = has_mark_from(pid, run, first_tree)
                || last_argument.is_some_and(|last| proc::has_last_argument(pid, last));
            if belongs && Stat::of(pid).is_some() {
                return true;
            }
        }
    }
    false
}

fn has_mark_from(pid: i32, run: RunId, first_tree: u32) -> bool {
    let Some(mark) = proc::lock_limit(pid) else {
        return false;
    };
    run_of(mark) == Some(run) && mark % (1 << TREE_BITS) >= u64::from(first_tree)
}

/// The name of the program that started this one.
pub fn parent_name() -> Option<String> {
    let parent = std::os::unix::process::parent_id();
    let name = std::fs::read_to_string(format!("/proc/{parent}/comm")).ok()?;
    Some(name.trim_end().to_owned())
}

/// Returns only if the program cannot be started.
pub fn become_program(mut command: Command) -> io::Result<Exit> {
    Err(command.exec())
}

/// A path that starts this very program, even after its file has been replaced.
pub fn this_program() -> io::Result<PathBuf> {
    let own = Path::new(OWN_PROGRAM);
    if own.exists() {
        Ok(own.to_owned())
    } else {
        std::env::current_exe()
    }
}

/// Starts a process that no signal meant for the runner or its terminal reaches.
pub fn spawn_detached(mut command: Command) -> io::Result<Child> {
    if command.get_program() == OWN_PROGRAM {
        command.arg0("xtask");
    }

    // SAFETY: setsid is safe to call between fork and exec.
    unsafe { command.pre_exec(|| rustix::process::setsid().map(drop).map_err(io::Error::from)) };
    with_mark(UNOWNED, || command.spawn())
}

/// Starts a process in the runner's group, where it can ask on the terminal.
pub fn spawn_ignoring_ctrl_c(mut command: Command) -> io::Result<Child> {
    // SAFETY: signal is safe to call between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_IGN);
            Ok(())
        })
    };
    with_mark(UNOWNED, || command.spawn())
}

pub fn terminate(child: &mut Child) {
    // The child has ended by itself if this fails.
    let _ = rustix::process::kill_process(Pid::from_child(child), Signal::TERM);
}

/// Closes what the caller leaked beyond the standard streams, so that the caller never waits for
/// the guardian. Must be called before this process opens anything.
pub fn close_inherited() {
    for descriptor in proc::own_descriptors() {
        if descriptor > libc::STDERR_FILENO {
            // SAFETY: nothing in this process owns a descriptor yet.
            unsafe { libc::close(descriptor) };
        }
    }
}
