//! Handing a program its arguments. Windows passes one line, which each program splits by its own rules.

use std::ffi::OsString;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// What the programs of MSYS2 and Cygwin would take for a quote, an escape, a wildcard, a home folder, a file of
/// arguments or the end of a word.
const SPECIAL_TO_MSYS: [&str; 12] = [
    "'", "\"", r"\\", "*", "?", "[", "{", "(", "~", "@", "\n", "\r",
];

pub fn pass(command: &mut Command, args: &[OsString]) {
    let program = Path::new(command.get_program());
    let is_msys = program
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("exe"))
        && uses_msys(program);
    for arg in args {
        match arg.to_str() {
            Some(text)
                if is_msys && SPECIAL_TO_MSYS.iter().any(|special| text.contains(special)) =>
            {
                command.raw_arg(quoted_for_msys(text))
            }
            _ => command.arg(arg),
        };
    }
}

/// Git's `bin/bash.exe` is a launcher, which passes its line on as it is.
fn uses_msys(program: &Path) -> bool {
    let is_shell = program
        .file_stem()
        .is_some_and(|name| name == "bash" || name == "sh");
    let has = |runtime: &str| program.with_file_name(runtime).is_file();
    has("msys-2.0.dll") || has("cygwin1.dll") || (is_shell && has("../usr/bin/msys-2.0.dll"))
}

fn quoted_for_msys(text: &str) -> String {
    // In a word that starts with a drive, a backslash is no escape, but it still hides a closing quote.
    let starts_with_drive =
        matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    if starts_with_drive {
        let (body, last_backslashes) = text.split_at(text.trim_end_matches('\\').len());
        return format!("\"{}\"{last_backslashes}", body.replace('"', r#""'"'""#));
    }

    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}
