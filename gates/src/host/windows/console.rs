//! The console's code page. MSVC, cmd and PowerShell write in it, even to a pipe.

use std::sync::OnceLock;

use windows_sys::Win32::System::Console::{GetConsoleCP, GetConsoleOutputCP, SetConsoleCP, SetConsoleOutputCP};

const UTF_8: u32 = 65001;
/// For input and for output.
static USERS_CODE_PAGES: OnceLock<(u32, u32)> = OnceLock::new();

pub(super) fn is_attached() -> bool {
    // SAFETY: it takes nothing.
    unsafe { GetConsoleOutputCP() != 0 }
}

/// The console outlives this process, so call `restore` before it exits.
pub fn use_utf8() {
    // SAFETY: they take nothing.
    USERS_CODE_PAGES.get_or_init(|| unsafe { (GetConsoleCP(), GetConsoleOutputCP()) });
    set_code_pages(UTF_8, UTF_8);
}

pub fn restore() {
    if let Some(&(input, output)) = USERS_CODE_PAGES.get() {
        set_code_pages(input, output);
    }
}

fn set_code_pages(input: u32, output: u32) {
    // SAFETY: plain values. Without a console, the calls only fail.
    unsafe {
        SetConsoleCP(input);
        SetConsoleOutputCP(output);
    }
}
