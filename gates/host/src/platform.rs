//! The plain types that both systems' modules speak in.

use serde::{Deserialize, Serialize};

/// A signal, or on Windows a console event, that the runner acts on.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// A request to stop, with the number that is added to 128 for the exit code.
    Cancel(u8),
    /// Ctrl-Z.
    Suspend,
}

/// The systems that a config can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Windows,
}

impl Os {
    /// The system that this program was built for.
    pub const HERE: Os = if cfg!(windows) {
        Os::Windows
    } else {
        Os::Linux
    };

    /// As a config spells it.
    pub fn name(self) -> &'static str {
        match self {
            Os::Linux => "linux",
            Os::Windows => "windows",
        }
    }

    /// What the name of a program's file ends in.
    pub fn exe_suffix(self) -> &'static str {
        match self {
            Os::Linux => "",
            Os::Windows => ".exe",
        }
    }
}
