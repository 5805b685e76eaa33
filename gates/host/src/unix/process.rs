//! Owning processes on Linux.
//!
//! A process group is not enough: Ninja's children leave theirs, and a daemon leaves its session and
//! its parent too. So every child carries a mark in the soft limit `RLIMIT_LOCKS`, which Linux has not
//! enforced since 2.4. A limit passes through fork, exec, setsid and `env -i`, needs no privilege, can
//! be read from outside after the runner has died, and is never handed on with a reused pid.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal};

use crate::lock;
use crate::process::{Exit, RunId};

const STEP_BITS: u32 = 24;
/// Keeps marks apart from any limit that somebody set in earnest.
const TAG: u64 = 1 << (RunId::BITS + STEP_BITS);
/// The guardian of a nested run outlives the outer step, to finish its own run's cleanup.
const GUARDIAN: u64 = TAG - 1;

/// A limit belongs to the whole process, so starts take turns.
static STARTING: Mutex<()> = Mutex::new(());

/// The child inherits the mark from the runner. Setting it in the child would need `pre_exec`, which
/// forces a slow fork.
fn with_mark<T>(mark: u64, start: impl FnOnce() -> T) -> T {
    let _turn = lock(&STARTING);
    let before = rustix::process::getrlimit(Resource::Locks);

    // Where this is refused, the process group and the parent links still find most of the tree.
    let _ = rustix::process::setrlimit(
        Resource::Locks,
        Rlimit {
            current: Some(mark),
            ..before
        },
    );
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

    // prlimit refuses a program that is setgid, as ssh-agent is. The user may still end that one, and only
    // such a process is worth reading a file for.
    rustix::process::test_kill_process(Pid::from_raw(pid)?).ok()?;
    listed_mark_of(pid)
}

/// Any user can read this file.
fn listed_mark_of(pid: i32) -> Option<u64> {
    let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    let line = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max file locks"))?;
    line.split_whitespace().next()?.parse().ok()
}

fn run_of(mark: u64) -> Option<RunId> {
    (mark / TAG == 1).then(|| RunId((mark - TAG) >> STEP_BITS))
}

pub fn enclosing_run() -> Option<RunId> {
    let _turn = lock(&STARTING);
    run_of(mark_of(0)?)
}

pub fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(
        || Exit::Signal(status.signal().unwrap_or_default()),
        Exit::Code,
    )
}

/// What ties processes to one owner.
pub struct ProcessTree {
    mark: u64,
    /// Children that are not reaped yet, so their ids, and those of their groups, are still theirs.
    children: Mutex<Vec<u32>>,
}

impl ProcessTree {
    pub fn new(run: RunId, number: u32) -> io::Result<ProcessTree> {
        let mark = TAG | run.0 << STEP_BITS | (u64::from(number) % (1 << STEP_BITS));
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
        // In a group of its own, a step hears of Ctrl-C from the runner alone, and cleanup not at all. But
        // only the runner's group can read from the terminal.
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

    /// They are about to be reaped, and their ids may then be reused.
    pub fn forget_children(&self) {
        lock(&self.children).clear();
    }

    /// Whether the run needs this value to find what a finished step left running.
    pub fn must_be_kept(&self) -> bool {
        !lock(&self.children).is_empty()
    }
}

#[derive(Clone, Copy)]
struct Stat {
    parent: i32,
    group: i32,
    /// With the pid, this names a process for good.
    started: u64,
}

/// Those of /proc/PID/stat, from the state on.
pub(super) fn stat_fields(pid: i32) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before this may hold anything, brackets included.
    String::from_utf8(bytes[memchr::memrchr(b')', &bytes)? + 1..].to_vec()).ok()
}

/// `None` for a process that has ended, reaped or not.
fn stat_of(pid: i32) -> Option<Stat> {
    let rest = stat_fields(pid)?;
    let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
    let state = *fields.first()?;
    let threads = *fields.get(17)?;
    if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
        return None;
    }

    Some(Stat {
        parent: fields[1].parse().ok()?,
        group: fields[2].parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
    })
}

fn other_pids() -> Vec<i32> {
    let me = std::process::id() as i32;
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&pid| pid != me)
        .collect()
}

/// The living processes of some steps, or of a whole run.
pub struct Members {
    trees: Vec<Arc<ProcessTree>>,
    run: Option<RunId>,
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

    fn owns(&self, mark: u64) -> bool {
        self.run.is_some_and(|run| run_of(mark) == Some(run))
            || self.trees.iter().any(|tree| tree.mark == mark)
    }

    fn scan(&mut self) {
        let leaders: Vec<u32> = self
            .trees
            .iter()
            .flat_map(|tree| lock(&tree.children).clone())
            .collect();
        let pids = other_pids();

        // The usual case, at one system call a process: nothing was left running.
        if leaders.is_empty()
            && self.known.is_empty()
            && !pids
                .iter()
                .any(|&pid| mark_of(pid).is_some_and(|mark| self.owns(mark)))
        {
            return;
        }

        let mut members = HashMap::new();
        let mut others = Vec::new();
        for pid in pids {
            let Some(stat) = stat_of(pid) else { continue };
            match mark_of(pid) {
                Some(GUARDIAN) => {}
                mark if mark.is_some_and(|mark| self.owns(mark))
                    || leaders
                        .iter()
                        .any(|&leader| leader as i32 == pid || leader as i32 == stat.group)
                    || self.known.get(&pid) == Some(&stat.started) =>
                {
                    members.insert(pid, stat.started);
                }
                _ => others.push((pid, stat)),
            }
        }

        // Descendants that carry another mark: a nested run's steps, or a program that reset its limits.
        loop {
            let before = members.len();
            for (pid, stat) in &others {
                if members
                    .get(&stat.parent)
                    .is_some_and(|&parent_started| parent_started <= stat.started)
                {
                    members.insert(*pid, stat.started);
                }
            }

            if members.len() == before {
                break;
            }
        }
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

            // The descriptor pins the process, so that the check still holds when the signal is sent.
            let pinned = rustix::process::pidfd_open(pid, PidfdFlags::empty());
            if stat_of(raw).is_some_and(|stat| stat.started == started) {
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

/// Whether any user's process lives that has one of a run's marks from `first_tree` on, or this last argument.
pub fn any_remains(run: RunId, first_tree: u32, last_argument: Option<&str>) -> bool {
    let is_marked =
        |mark: u64| run_of(mark) == Some(run) && mark % (1 << STEP_BITS) >= u64::from(first_tree);

    let has_argument = |pid: i32, argument: &str| {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| line.ends_with(format!("\0{argument}\0").as_bytes()))
    };

    let belongs = |&pid: &i32| {
        listed_mark_of(pid).is_some_and(is_marked)
            || last_argument.is_some_and(|last| has_argument(pid, last))
    };

    // A daemon that forks and exits during one scan shows in the next.
    (0..2).any(|_| {
        other_pids()
            .into_iter()
            .filter(belongs)
            .any(|pid| stat_of(pid).is_some())
    })
}

/// The name of the program that started this one.
pub fn parent_name() -> Option<String> {
    let name = std::fs::read_to_string(format!(
        "/proc/{}/comm",
        std::os::unix::process::parent_id()
    ))
    .ok()?;
    Some(name.trim_end().to_owned())
}

/// Returns only if the program cannot be started.
pub fn become_program(mut command: Command) -> io::Result<Exit> {
    Err(command.exec())
}

pub fn this_program() -> io::Result<PathBuf> {
    let own = Path::new("/proc/self/exe");
    if own.exists() {
        Ok(own.to_owned())
    } else {
        std::env::current_exe()
    }
}

/// Starts a process that no signal meant for the runner or its terminal reaches.
pub fn spawn_detached(mut command: Command) -> io::Result<Child> {
    command.arg0("xtask");

    // SAFETY: setsid is safe to call between fork and exec.
    unsafe { command.pre_exec(|| rustix::process::setsid().map(drop).map_err(io::Error::from)) };
    with_mark(GUARDIAN, || command.spawn())
}

/// Closes what the caller leaked beyond the standard streams, so that it never waits for the guardian.
/// Must be called before this process opens anything.
pub fn close_inherited() {
    let entries = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let open: Vec<i32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}
