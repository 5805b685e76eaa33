//! The console. MSVC, cmd and PowerShell write in its code page, even to a pipe.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::sync::OnceLock;

use windows_sys::Win32::System::Console::{
    GetConsoleCP, GetConsoleMode, GetConsoleOutputCP, SetConsoleCP, SetConsoleMode,
    SetConsoleOutputCP,
};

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

/// This process's own standard input, output and error.
pub fn standard_streams() -> io::Result<[File; 3]> {
    let copy = |stream: &dyn AsHandle| stream.as_handle().try_clone_to_owned().map(File::from);
    Ok([
        copy(&io::stdin())?,
        copy(&io::stdout())?,
        copy(&io::stderr())?,
    ])
}

/// The modes of the console's input and output. Dropping it undoes what a program has done to them.
pub(crate) struct SavedTerminal([(File, u32); 2]);

impl SavedTerminal {
    /// `None` without a console.
    pub fn now() -> Option<SavedTerminal> {
        let with_mode = |name: &str| {
            let side = File::options().read(true).write(true).open(name).ok()?;
            let mut mode = 0;

            // SAFETY: the handle is open.
            if unsafe { GetConsoleMode(side.as_raw_handle(), &mut mode) } == 0 {
                None
            } else {
                Some((side, mode))
            }
        };
        Some(SavedTerminal([with_mode("CONIN$")?, with_mode("CONOUT$")?]))
    }
}

impl Drop for SavedTerminal {
    fn drop(&mut self) {
        for (side, mode) in &self.0 {
            // SAFETY: the handle is open.
            unsafe { SetConsoleMode(side.as_raw_handle(), *mode) };
        }
    }
}
