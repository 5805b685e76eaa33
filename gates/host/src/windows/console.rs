//! The console. MSVC, cmd and PowerShell write in its code page, even to a pipe.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::sync::OnceLock;

use windows_sys::Win32::System::Console::{
    GetConsoleCP, GetConsoleMode, GetConsoleOutputCP, SetConsoleCP, SetConsoleMode,
    SetConsoleOutputCP,
};

const UTF_8: u32 = 65001;

static USERS_CODE_PAGES: OnceLock<CodePages> = OnceLock::new();

#[derive(Clone, Copy)]
struct CodePages {
    input: u32,
    output: u32,
}

/// Whether this process has a console.
pub(super) fn is_attached() -> bool {
    // SAFETY: it takes nothing.
    unsafe { GetConsoleOutputCP() != 0 }
}

/// Sets the console to UTF-8. The console outlives this process, so call `restore` before exiting.
pub fn use_utf8() {
    // SAFETY: they take nothing.
    USERS_CODE_PAGES.get_or_init(|| unsafe {
        CodePages {
            input: GetConsoleCP(),
            output: GetConsoleOutputCP(),
        }
    });

    set_code_pages(CodePages {
        input: UTF_8,
        output: UTF_8,
    });
}

/// Undoes `use_utf8`.
pub fn restore() {
    if let Some(&pages) = USERS_CODE_PAGES.get() {
        set_code_pages(pages);
    }
}

fn set_code_pages(CodePages { input, output }: CodePages) {
    // SAFETY: plain values. Without a console, the calls only fail.
    unsafe {
        SetConsoleCP(input);
        SetConsoleOutputCP(output);
    }
}

/// This process's own standard input, output and error.
pub fn standard_streams() -> io::Result<[File; 3]> {
    Ok([
        duplicate(io::stdin())?,
        duplicate(io::stdout())?,
        duplicate(io::stderr())?,
    ])
}

/// The keyboard of this process's console, whatever its standard input is. A GUI gives its hooks a
/// console that nobody sees, but takes their output.
pub fn keyboard() -> Option<File> {
    if !io::stderr().is_terminal() {
        return None;
    }
    open_with_mode("CONIN$").map(|(keyboard, _)| keyboard)
}

fn duplicate(stream: impl AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}

/// The console's input or its output, and its mode.
fn open_with_mode(name: &str) -> Option<(File, u32)> {
    let side = File::options().read(true).write(true).open(name).ok()?;
    let mut mode = 0;

    // SAFETY: the handle is open.
    if unsafe { GetConsoleMode(side.as_raw_handle(), &mut mode) } == 0 {
        return None;
    }
    Some((side, mode))
}

/// The modes of the console's input and output. Dropping this undoes what a program has done to
/// them.
pub struct SavedTerminal([(File, u32); 2]);

impl SavedTerminal {
    /// `None` without a console.
    pub fn now() -> Option<SavedTerminal> {
        Some(SavedTerminal([
            open_with_mode("CONIN$")?,
            open_with_mode("CONOUT$")?,
        ]))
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
