//! The exit codes of `docs/reference/cli.md`. A cancel has its own, from the signal.

pub const PASSED: u8 = 0;
pub const FAILED: u8 = 1;
pub const USAGE: u8 = 2;
pub const HOST_NOT_READY: u8 = 3;

/// What a shell gives for a program that cannot be started. `exec` and the compilers' wrappers do too.
pub const NOT_STARTED: u8 = 127;
