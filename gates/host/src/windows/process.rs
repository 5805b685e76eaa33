//! Owning processes on Windows.
//!
//! Each step has a Job Object that no child can leave. The job kills its members when the runner's
//! handle closes, which happens when the runner dies.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, Once, OnceLock};

use windows_sys::Win32::Foundation::{
    HANDLE, HANDLE_FLAG_INHERIT, INVALID_HANDLE_VALUE, SetHandleInformation,
};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent, GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE,
    STD_OUTPUT_HANDLE,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    GetErrorMode, SEM_FAILCRITICALERRORS, SetErrorMode,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
    TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED,
    GetCurrentProcess, OpenProcess, OpenThread, PROCESS_SET_QUOTA, PROCESS_TERMINATE, ResumeThread,
    THREAD_SUSPEND_RESUME,
};

use super::console;
use crate::lock;
use crate::process::{Exit, RunId};

#[derive(Debug, thiserror::Error)]
#[error("its main thread could not be resumed")]
struct NotResumed;

fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller has just been given this handle, and keeps no other owner.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// For a call that returns zero when it fails.
fn check(result: i32) -> io::Result<()> {
    if result == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// A child inherits every inheritable handle, and with them the pipes that this process's caller
/// waits on.
fn keep_standard_handles_private() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for which in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
            // SAFETY: an invalid handle only makes the call fail.
            unsafe { SetHandleInformation(GetStdHandle(which), HANDLE_FLAG_INHERIT, 0) };
        }
    });
}

/// A program that lacks a DLL would show a dialog, and wait for a click. Children inherit the mode
/// that is set here.
fn fail_without_dialogs() {
    // SAFETY: plain values.
    unsafe { SetErrorMode(GetErrorMode() | SEM_FAILCRITICALERRORS) };
}

/// Processes carry no mark here.
pub fn enclosing_run() -> Option<RunId> {
    None
}

pub fn exit_of(status: ExitStatus) -> Exit {
    Exit::Code(status.code().unwrap_or(1))
}

/// A job that kills its members when its handle closes.
fn kill_on_close_job(more_limits: u32) -> io::Result<OwnedHandle> {
    // SAFETY: both arguments may be null.
    let job = owned(unsafe { CreateJobObjectW(std::ptr::null(), std::ptr::null()) })?;
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | more_limits;
    let data = (&raw const limits).cast();
    let size = size_of_val(&limits) as u32;

    // SAFETY: the pointer and the size describe `limits`.
    check(unsafe {
        SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            data,
            size,
        )
    })?;
    Ok(job)
}

/// A child that is not in its step's job yet would stay suspended for good if the runner died. So
/// the runner is in a job too, which its children are born into, and which a guardian may leave.
fn enclose_runner() {
    static JOB: OnceLock<Option<OwnedHandle>> = OnceLock::new();

    JOB.get_or_init(|| {
        enter_new_job()
            .inspect_err(|error| tracing::debug!("the runner has no job of its own: {error}"))
            .ok()
    });
}

/// Closing the handle ends this process, so the caller must keep it for life.
fn enter_new_job() -> io::Result<OwnedHandle> {
    let job = kill_on_close_job(JOB_OBJECT_LIMIT_BREAKAWAY_OK)?;

    // SAFETY: the handle is open.
    check(unsafe { AssignProcessToJobObject(job.as_raw_handle(), GetCurrentProcess()) })?;
    Ok(job)
}

/// What ties processes to one owner.
pub struct ProcessTree {
    pub(super) job: OwnedHandle,
    /// The children that lead a console process group, and are not reaped yet.
    children: Mutex<Vec<u32>>,
}

impl ProcessTree {
    pub fn new(_: RunId, _: u32) -> io::Result<ProcessTree> {
        enclose_runner();
        fail_without_dialogs();
        Ok(ProcessTree {
            job: kill_on_close_job(0)?,
            children: Mutex::default(),
        })
    }

    /// In a group of its own, a step does not hear of Ctrl-C. A program that may prompt stays in
    /// the runner's group.
    pub fn start(
        &self,
        expression: &duct::Expression,
        may_prompt: bool,
    ) -> io::Result<duct::Handle> {
        keep_standard_handles_private();

        // Suspended, the child cannot start others before it is in the job.
        let expression = expression.before_spawn(move |command| {
            let mut flags = CREATE_SUSPENDED;
            if !may_prompt {
                flags |= CREATE_NEW_PROCESS_GROUP;
            }
            if needs_console(command) && !console::is_attached() {
                flags |= CREATE_NO_WINDOW;
            }

            command.creation_flags(flags);
            Ok(())
        });

        let child = expression.start()?;
        for pid in child.pids() {
            if let Err(error) = self.adopt(pid).and_then(|()| resume(pid)) {
                // The child would stay suspended. The first error is the one to report.
                let _ = child.kill();
                return Err(error);
            }

            if !may_prompt {
                lock(&self.children).push(pid);
            }
        }
        Ok(child)
    }

    fn adopt(&self, pid: u32) -> io::Result<()> {
        // SAFETY: plain values in, a new handle out. The child is not reaped, so its id holds.
        let process = owned(unsafe { OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, 0, pid) })?;
        // SAFETY: both handles are open.
        check(unsafe {
            AssignProcessToJobObject(self.job.as_raw_handle(), process.as_raw_handle())
        })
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
        !self.members().is_empty()
    }

    /// The first few members, which is enough to wait for them and to name them.
    fn members(&self) -> Vec<u32> {
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            pids: [usize; 256],
        }
        let mut list = List {
            assigned: 0,
            listed: 0,
            pids: [0; 256],
        };
        let job = self.job.as_raw_handle();
        let data = (&raw mut list).cast();
        let size = size_of::<List>() as u32;

        // SAFETY: `List` has the layout of JOBOBJECT_BASIC_PROCESS_ID_LIST, and `size` is its size.
        // With more members than fit, the call fails and still fills the list.
        unsafe {
            QueryInformationJobObject(
                job,
                JobObjectBasicProcessIdList,
                data,
                size,
                std::ptr::null_mut(),
            )
        };
        list.pids
            .iter()
            .take(list.listed as usize)
            .map(|&pid| pid as u32)
            .collect()
    }
}

/// These shells can choose the encoding of their output only on a console.
fn needs_console(command: &Command) -> bool {
    let name = Path::new(command.get_program())
        .file_stem()
        .unwrap_or_default();
    ["cmd", "pwsh", "powershell"]
        .iter()
        .any(|shell| name.eq_ignore_ascii_case(shell))
}

/// The standard library keeps the main thread's handle to itself, so the thread is looked up.
fn resume(pid: u32) -> io::Result<()> {
    // SAFETY: plain values in, a new handle out.
    let snapshot = owned(unsafe { CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0) })?;
    let mut entry = THREADENTRY32 {
        dwSize: size_of::<THREADENTRY32>() as u32,
        ..Default::default()
    };
    let mut resumed = false;

    // SAFETY: the handles are open, and `entry` states its own size.
    unsafe {
        let mut more = Thread32First(snapshot.as_raw_handle(), &mut entry);
        while more != 0 {
            if entry.th32OwnerProcessID == pid {
                let thread = owned(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID))?;
                resumed |= ResumeThread(thread.as_raw_handle()) != u32::MAX;
            }
            more = Thread32Next(snapshot.as_raw_handle(), &mut entry);
        }
    }
    if resumed {
        Ok(())
    } else {
        Err(io::Error::other(NotResumed))
    }
}

/// The living processes of some steps. Those of a dead run went with its handles.
pub struct Members(pub(super) Vec<Arc<ProcessTree>>);

impl Members {
    pub fn of(trees: Vec<Arc<ProcessTree>>, _: Option<RunId>) -> Members {
        Members(trees)
    }

    pub fn alive(&mut self) -> Vec<u32> {
        self.0.iter().flat_map(|tree| tree.members()).collect()
    }

    /// Asks the processes to end, and says whether the request could be delivered.
    pub fn request_exit(&self) -> bool {
        let mut delivered = false;
        for leader in self.0.iter().flat_map(|tree| lock(&tree.children).clone()) {
            // SAFETY: plain values. Only a living leader is named, since an unknown group would
            // mean the whole console.
            delivered |= unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, leader) } != 0;
        }
        delivered
    }

    pub fn kill(&self) {
        for tree in &self.0 {
            // SAFETY: the handle is open. Closing it instead would give the members exit code 0.
            unsafe { TerminateJobObject(tree.job.as_raw_handle(), 1) };
        }
    }

    /// Windows has no Ctrl-Z.
    pub fn suspend_with_runner(self) {}
}

/// The processes of a dead run went with its handles.
pub fn any_remains(_: RunId, _: u32, _: Option<&str>) -> bool {
    false
}

/// The name of the program that started this one, without `.exe`.
pub fn parent_name() -> Option<String> {
    let all = all_processes().ok()?;
    let own = all
        .iter()
        .find(|entry| entry.th32ProcessID == std::process::id())?;
    let parent = all
        .iter()
        .find(|entry| entry.th32ProcessID == own.th32ParentProcessID)?;

    let file_name = parent.szExeFile.split(|&unit| unit == 0).next()?;
    let name = String::from_utf16_lossy(file_name).to_lowercase();
    Some(name.trim_end_matches(".exe").to_owned())
}

fn all_processes() -> io::Result<Vec<PROCESSENTRY32W>> {
    // SAFETY: plain values in, a new handle out.
    let snapshot = owned(unsafe { CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0) })?;
    let mut entry = PROCESSENTRY32W {
        dwSize: size_of::<PROCESSENTRY32W>() as u32,
        ..Default::default()
    };
    let mut all = Vec::new();

    // SAFETY: the handle is open, and `entry` states its own size.
    unsafe {
        let mut more = Process32FirstW(snapshot.as_raw_handle(), &mut entry);
        while more != 0 {
            all.push(entry);
            more = Process32NextW(snapshot.as_raw_handle(), &mut entry);
        }
    }
    Ok(all)
}

/// Windows cannot replace a process, so this one waits.
pub fn become_program(mut command: Command) -> io::Result<Exit> {
    command.status().map(exit_of)
}

pub fn this_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Starts a process on a hidden console, which no event meant for the runner reaches.
pub fn spawn_detached(mut command: Command) -> io::Result<Child> {
    keep_standard_handles_private();
    let apart = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;

    // A job around the runner may forbid leaving it.
    match command
        .creation_flags(apart | CREATE_BREAKAWAY_FROM_JOB)
        .spawn()
    {
        Ok(child) => Ok(child),
        Err(_) => command.creation_flags(apart).spawn(),
    }
}

/// Starts a process on the runner's console. In a group of its own it gets no Ctrl-C.
pub fn spawn_ignoring_ctrl_c(mut command: Command) -> io::Result<Child> {
    keep_standard_handles_private();
    command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()
}

pub fn terminate(child: &mut Child) {
    // The child has ended by itself if this fails.
    let _ = child.kill();
}

/// The runner made its caller's handles private before it started the guardian.
pub fn close_inherited() {}
