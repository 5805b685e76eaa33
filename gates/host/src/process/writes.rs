//! Telling whether a run's programs have written any file between two moments.

use std::sync::atomic::{AtomicU64, Ordering};

/// The bytes that this process has read from programs' pipes.
static PRINTED_BYTES: AtomicU64 = AtomicU64::new(0);

/// Two of these are equal only if no program has started or ended between them, and none has
/// written anything but its output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteCount {
    starts_and_ends: u64,
    /// It may have wrapped, since the bytes of a program that has ended are no longer counted.
    bytes: u64,
}

pub(super) fn note_printed(bytes: usize) {
    PRINTED_BYTES.fetch_add(bytes as u64, Ordering::Relaxed);
}

/// The programs that some thread waits for. A server that was left running is not among them.
#[derive(Default)]
pub(super) struct Waits {
    begun: AtomicU64,
    ended: AtomicU64,
}

impl Waits {
    pub fn during<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.begun.fetch_add(1, Ordering::Relaxed);
        let result = wait();
        self.ended.fetch_add(1, Ordering::Relaxed);
        result
    }

    /// `None` while no program is waited for, since the runner's own code may be writing then.
    pub fn count(&self, bytes_written: impl FnOnce() -> Option<u64>) -> Option<WriteCount> {
        let begun = self.begun.load(Ordering::Relaxed);
        let ended = self.ended.load(Ordering::Relaxed);
        if begun == ended {
            return None;
        }

        Some(WriteCount {
            starts_and_ends: begun + ended,
            bytes: bytes_written()?.wrapping_sub(PRINTED_BYTES.load(Ordering::Relaxed)),
        })
    }
}
