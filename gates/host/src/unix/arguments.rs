//! Handing a program its arguments.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// The program with its arguments.
pub fn expression(program: &Path, args: &[OsString]) -> duct::Expression {
    duct::cmd(program, args)
}

/// As `expression`, for a program that duct does not start.
pub fn pass(command: &mut Command, args: &[OsString]) {
    command.args(args);
}
