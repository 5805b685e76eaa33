//! Waiting for a child, and the memory of its job. Any process may read from the console, so none
//! is stopped for that.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::process::ExitStatus;

use windows_sys::Win32::System::JobObjects::{
    JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAndIoAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject,
};

use super::process::{Members, ProcessTree};
use crate::cancel::TICK;
use crate::process::{Observed, Written};

/// How a child ended, if it does so within a moment.
pub fn wait_a_moment(child: &duct::Handle) -> io::Result<(Option<ExitStatus>, Observed)> {
    let status = child.wait_timeout(TICK)?.map(|output| output.status);
    Ok((status, Observed::default()))
}

/// There is no need to look at each process, since the job keeps count.
pub fn sample(_: Members) -> Observed {
    Observed::default()
}

/// All that the members have written. `None` if the system does not count that.
pub fn written(members: &Members, _: &Path) -> Option<Written> {
    let mut written = Written::default();
    let mut operations = 0;
    for tree in &members.0 {
        let mut counts = JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION::default();
        let job = tree.job.as_raw_handle();
        let data = (&raw mut counts).cast();
        let size = size_of_val(&counts) as u32;

        // SAFETY: the pointer and the size describe `counts`.
        unsafe {
            QueryInformationJobObject(
                job,
                JobObjectBasicAndIoAccountingInformation,
                data,
                size,
                std::ptr::null_mut(),
            )
        };
        written.all += counts.IoInfo.WriteTransferCount;
        operations += counts.IoInfo.OtherOperationCount;
    }

    // No program starts without some operation.
    (operations > 0).then_some(written)
}

/// The most memory that the job's processes have used at once.
pub fn peak_of_job(tree: &ProcessTree) -> Observed {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let job = tree.job.as_raw_handle();
    let data = (&raw mut limits).cast();
    let size = size_of_val(&limits) as u32;

    // SAFETY: the pointer and the size describe `limits`.
    unsafe {
        QueryInformationJobObject(
            job,
            JobObjectExtendedLimitInformation,
            data,
            size,
            std::ptr::null_mut(),
        )
    };
    Observed {
        peak_memory: limits.PeakJobMemoryUsed as u64,
        largest_process: limits.PeakProcessMemoryUsed as u64,
        ..Observed::default()
    }
}
