//! The memory of processes. A job keeps count of it, and any process may read from the console.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::ExitStatus;

use windows_sys::Win32::System::JobObjects::{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, QueryInformationJobObject,
};

use super::process::{Members, ProcessTree};
use crate::host::cancel::TICK;
use crate::host::process::Usage;

/// How a child ended, if it does so within a moment.
pub fn wait_a_moment(child: &duct::Handle) -> io::Result<(Option<ExitStatus>, Usage)> {
    Ok((child.wait_timeout(TICK)?.map(|output| output.status), Usage::default()))
}

pub fn of(_: Members) -> Usage {
    Usage::default()
}

pub fn recorded(tree: &ProcessTree) -> Usage {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let (job, data, size) = (tree.job.as_raw_handle(), (&raw mut limits).cast(), size_of_val(&limits) as u32);
    // SAFETY: the pointer and the size describe `limits`.
    unsafe { QueryInformationJobObject(job, JobObjectExtendedLimitInformation, data, size, std::ptr::null_mut()) };
    Usage { peak_memory: limits.PeakJobMemoryUsed as u64, ..Usage::default() }
}
