//! Owning processes on Windows.
//!
//! Each step has a Job Object that no child can leave, and that kills its members when the runner's
//! handle closes, which it does when the runner dies.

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

fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller has just been given this handle, and keeps no other owner.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// A child inherits every inheritable handle, and with them the pipes that our caller waits on.
fn keep_standard_handles_private() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for which in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
            // SAFETY: an invalid handle only makes the call fail.
            unsafe { SetHandleInformation(GetStdHandle(which), HANDLE_FLAG_INHERIT, 0) };
        }
    });
}

/// A program that lacks a DLL would show a dialog, and wait for a click. Children inherit this mode.
fn fail_without_dialogs() {
    // SAFETY: plain values.
    unsafe { SetErrorMode(GetErrorMode() | SEM_FAILCRITICALERRORS) };
}

pub fn enclosing_run() -> Option<RunId> {
    None
}

pub fn exit_of(status: ExitStatus) -> Exit {
    Exit::Code(status.code().unwrap_or(1))
}

/// A job that kills its members when its handle closes.
fn deadly_job(more_limits: u32) -> io::Result<OwnedHandle> {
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

/// A child that is not in its step's job yet would stay suspended for good if the runner died. So the
/// runner is in a job too, which its children are born into, and which a guardian may leave.
fn enclose_runner() {
    static JOB: OnceLock<Option<OwnedHandle>> = OnceLock::new();
    JOB.get_or_init(|| {
        // SAFETY: the handle is open, and stays so for life.
        let enter =
            |job: &OwnedHandle| unsafe { AssignProcessToJobObject(job.as_raw_handle(), GetCurrentProcess()) } != 0;
        deadly_job(JOB_OBJECT_LIMIT_BREAKAWAY_OK).ok().filter(enter)
    });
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
            job: deadly_job(0)?,
            children: Mutex::default(),
        })
    }

    /// In a group of its own, a step does not hear of Ctrl-C. One that may prompt stays in the runner's.
    pub fn start(
        &self,
        expression: &duct::Expression,
        may_prompt: bool,
    ) -> io::Result<duct::Handle> {
        keep_standard_handles_private();

        // Suspended, the child cannot start others before it is in the job.
        let expression = expression.before_spawn(move |command| {
            let own_group = if may_prompt {
                0
            } else {
                CREATE_NEW_PROCESS_GROUP
            };

            let own_console = if needs_console(command) && !console::is_attached() {
                CREATE_NO_WINDOW
            } else {
                0
            };

            command.creation_flags(CREATE_SUSPENDED | own_group | own_console);
            Ok(())
        });
        let child = expression.start()?;
        for pid in child.pids() {
            self.adopt(pid)
                .and_then(|()| resume(pid))
                .inspect_err(|_| drop(child.kill()))?;
            if !may_prompt {
                lock(&self.children).push(pid);
            }
        }
        Ok(child)
    }

    fn adopt(&self, pid: u32) -> io::Result<()> {
        // SAFETY: plain values in, a new handle out. The child is not reaped, so the id is still its own.
        let process = owned(unsafe { OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, 0, pid) })?;
        // SAFETY: both handles are open.
        check(unsafe {
            AssignProcessToJobObject(self.job.as_raw_handle(), process.as_raw_handle())
        })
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

        // SAFETY: `List` has the layout of JOBOBJECT_BASIC_PROCESS_ID_LIST, and `size` is its size. With
        // more members than fit, the call fails and still fills the list.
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
        Err(io::Error::other("its main thread could not be resumed"))
    }
}

/// The living processes of some steps. Those of a dead run went with its handles.
pub struct Members(Vec<Arc<ProcessTree>>);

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
            // SAFETY: plain values. Only a living leader is named: an unknown group would mean the whole console.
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
    // SAFETY: plain values in, a new handle out.
    let snapshot = owned(unsafe { CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0) }).ok()?;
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
    let with_id = |id: u32| all.iter().find(|entry| entry.th32ProcessID == id);
    let parent = with_id(with_id(std::process::id())?.th32ParentProcessID)?;
    let name =
        String::from_utf16_lossy(parent.szExeFile.split(|&unit| unit == 0).next()?).to_lowercase();
    Some(name.trim_end_matches(".exe").to_owned())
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
    (command
        .creation_flags(apart | CREATE_BREAKAWAY_FROM_JOB)
        .spawn())
    .or_else(|_| command.creation_flags(apart).spawn())
}

/// The runner made its caller's handles private before it started the guardian.
pub fn close_inherited() {}
