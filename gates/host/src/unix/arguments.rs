//! Handing a program its arguments.

use std::ffi::OsString;
use std::process::Command;

pub fn pass(command: &mut Command, args: &[OsString]) {
    command.args(args);
}
