//! The way in which a process ended.

use std::fmt;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn success(self) -> bool {
        self == Exit::Code(0)
    }

    /// Whether the program ended as one does that Ctrl-C has interrupted.
    pub(crate) fn is_by_ctrl_c(self) -> bool {
        const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32 as i32;
        [130, STATUS_CONTROL_C_EXIT].contains(&self.code())
    }

    /// The exit code as a shell would report it.
    pub fn code(self) -> i32 {
        match self {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            // Windows reports crashes as NTSTATUS values, which people know in hex.
            Exit::Code(code) if code < -0xffff => write!(f, "exit code {code:#010X}"),
            Exit::Code(code) => write!(f, "exit code {code}"),
            Exit::Signal(signal) => write!(f, "killed by signal {signal}"),
        }
    }
}
