//! Facts about this machine.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;

use windows_sys::Win32::System::Registry::{
    HKEY, HKEY_CURRENT_USER, HKEY_LOCAL_MACHINE, RRF_RT_REG_SZ, RegGetValueW,
};
use windows_sys::Win32::System::SystemInformation::{
    ComputerNameDnsHostname, GetComputerNameExW, GlobalMemoryStatusEx, MEMORYSTATUSEX,
};
use windows_sys::core::PCWSTR;
use windows_sys::w;

/// The machine's own name for itself.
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
    let machines_key = w!("SYSTEM\\CurrentControlSet\\Control\\Session Manager\\Environment");

    let mut parts = Vec::new();
    parts.extend(path_in_registry(HKEY_LOCAL_MACHINE, machines_key));
    parts.extend(path_in_registry(HKEY_CURRENT_USER, w!("Environment")));
    Some(parts.join(";".as_ref()))
}

/// `key` comes from `w!`, and so ends with a NUL.
fn path_in_registry(hive: HKEY, key: PCWSTR) -> Option<OsString> {
    let mut text = vec![0u16; 32_768];
    let mut size = size_of_val(&text[..]) as u32;

    // SAFETY: `size` is the buffer's. With this flag, a value that names other variables comes
    // expanded.
    let status = unsafe {
        RegGetValueW(
            hive,
            key,
            w!("Path"),
            RRF_RT_REG_SZ,
            std::ptr::null_mut(),
            text.as_mut_ptr().cast(),
            &mut size,
        )
    };
    if status != 0 {
        return None;
    }

    text.split(|&unit| unit == 0)
        .next()
        .map(OsString::from_wide)
}

/// The memory that this process's children could still use.
pub fn free_memory() -> Option<u64> {
    let mut status = MEMORYSTATUSEX {
        dwLength: size_of::<MEMORYSTATUSEX>() as u32,
        ..Default::default()
    };

    // SAFETY: `status` states its own size.
    if unsafe { GlobalMemoryStatusEx(&mut status) } == 0 {
        return None;
    }
    Some(status.ullAvailPhys)
}

/// Windows' heap needs no telling.
pub fn grow_heap_in_large_steps() {}

/// Only glibc loads modules for looking up names.
pub fn keep_to_built_in_name_lookup() {}
