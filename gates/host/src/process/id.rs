//! The name of a run.

use std::fmt;

/// Names a run, and marks its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RunId(pub u64);

impl RunId {
    pub(crate) const BITS: u32 = 38;

    pub fn random() -> RunId {
        RunId(crate::random() >> (64 - Self::BITS))
    }

    /// Undoes `Display`.
    pub fn parse(text: &str) -> Option<RunId> {
        let id = RunId(u64::from_str_radix(text, 16).ok()?);
        let is_canonical = id.0 >> Self::BITS == 0 && id.to_string() == text;
        is_canonical.then_some(id)
    }
}

/// As it stands in the names of files, and in `GATES_RUN`.
impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:010x}", self.0)
    }
}
