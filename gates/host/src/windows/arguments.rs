//! Handing a program its arguments. Windows passes one line, which each program splits by its own
//! rules. The standard library quotes for Microsoft's, and MSYS2 and Cygwin have others.

use std::ffi::{OsStr, OsString};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// What the programs of MSYS2 and Cygwin would take for a quote, an escape, a wildcard, a home
/// folder, a file of arguments or the end of a word.
const SPECIAL_TO_MSYS: [&str; 12] = [
    "'", "\"", r"\\", "*", "?", "[", "{", "(", "~", "@", "\n", "\r",
];

/// The program with its arguments.
pub fn expression(program: &Path, args: &[OsString]) -> duct::Expression {
    if !needs_msys_quoting(program, args) {
        return duct::cmd(program, args);
    }

    // duct has no way to pass an argument that is quoted already.
    let args = args.to_vec();
    duct::cmd!(program).before_spawn(move |command| {
        pass_to_msys(command, &args);
        Ok(())
    })
}

/// As `expression`, for a program that duct does not start.
pub fn pass(command: &mut Command, args: &[OsString]) {
    if needs_msys_quoting(Path::new(command.get_program()), args) {
        pass_to_msys(command, args);
    } else {
        command.args(args);
    }
}

fn needs_msys_quoting(program: &Path, args: &[OsString]) -> bool {
    let is_exe = program
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("exe"));
    is_exe && args.iter().any(|arg| special_to_msys(arg).is_some()) && uses_msys(program)
}

/// The argument as text, if MSYS2 would not take it as it stands.
fn special_to_msys(arg: &OsStr) -> Option<&str> {
    arg.to_str()
        .filter(|text| SPECIAL_TO_MSYS.iter().any(|special| text.contains(special)))
}

fn pass_to_msys(command: &mut Command, args: &[OsString]) {
    for arg in args {
        match special_to_msys(arg) {
            Some(text) => command.raw_arg(quoted_for_msys(text)),
            None => command.arg(arg),
        };
    }
}

/// Git's `bin/bash.exe` is a launcher, which passes its line on as it is.
fn uses_msys(program: &Path) -> bool {
    let is_shell = program
        .file_stem()
        .is_some_and(|name| name == "bash" || name == "sh");

    program.with_file_name("msys-2.0.dll").is_file()
        || program.with_file_name("cygwin1.dll").is_file()
        || (is_shell && program.with_file_name("../usr/bin/msys-2.0.dll").is_file())
}

fn quoted_for_msys(text: &str) -> String {
    // In a word that starts with a drive, a backslash is no escape, but it still hides a closing
    // quote.
    let starts_with_drive =
        matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    if starts_with_drive {
        let (body, last_backslashes) = text.split_at(text.trim_end_matches('\\').len());
        return format!("\"{}\"{last_backslashes}", body.replace('"', r#""'"'""#));
    }

    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}
