//! Facts about this machine.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;

use windows_sys::Win32::System::Registry::{
    HKEY_CURRENT_USER, HKEY_LOCAL_MACHINE, RRF_RT_REG_SZ, RegGetValueW,
};
use windows_sys::Win32::System::SystemInformation::{
    ComputerNameDnsHostname, GetComputerNameExW, GlobalMemoryStatusEx, MEMORYSTATUSEX,
};
use windows_sys::w;

pub fn host_name() -> String {
    let mut name = [0u16; 256];
    let mut length = name.len() as u32;

    // SAFETY: `length` is the size of the buffer.
    if unsafe { GetComputerNameExW(ComputerNameDnsHostname, name.as_mut_ptr(), &mut length) } == 0 {
        return String::new();
    }

    String::from_utf16_lossy(&name[..length as usize])
}

/// Windows has no such numbers.
pub fn user_and_group() -> String {
    String::new()
}

/// The PATH that a new shell would get, where the system stores one.
pub fn stored_path() -> Option<OsString> {
    let read = |(hive, key)| {
        let mut text = vec![0u16; 32_768];
        let mut size = size_of_val(&text[..]) as u32;

        // SAFETY: `size` is the buffer's. With this flag, a value that names other variables comes expanded.
        let found = unsafe {
            RegGetValueW(
                hive,
                key,
                w!("Path"),
                RRF_RT_REG_SZ,
                std::ptr::null_mut(),
                text.as_mut_ptr().cast(),
                &mut size,
            )
        } == 0;
        found.then(|| OsString::from_wide(text.split(|&unit| unit == 0).next().unwrap_or_default()))
    };

    let places = [
        (
            HKEY_LOCAL_MACHINE,
            w!("SYSTEM\\CurrentControlSet\\Control\\Session Manager\\Environment"),
        ),
        (HKEY_CURRENT_USER, w!("Environment")),
    ];
    Some(
        places
            .into_iter()
            .filter_map(read)
            .collect::<Vec<_>>()
            .join(";".as_ref()),
    )
}

/// The memory that this process's children could still use.
pub fn free_memory() -> Option<u64> {
    let mut status = MEMORYSTATUSEX {
        dwLength: size_of::<MEMORYSTATUSEX>() as u32,
        ..Default::default()
    };
    // SAFETY: `status` states its own size.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullAvailPhys)
}

/// Windows' heap needs no telling.
pub fn grow_heap_in_large_steps() {}

pub fn keep_to_built_in_name_lookup() {}
