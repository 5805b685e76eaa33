//! Telling whether a run's programs have written any file between two moments.

use std::sync::atomic::{AtomicU64, Ordering};

/// The bytes that this process has read from programs' pipes.
static PRINTED_BYTES: AtomicU64 = AtomicU64::new(0);

/// What some processes have written, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Written {
    /// To files, pipes and terminals.
    pub all: u64,
    /// In pages of files that had none waiting to be saved. `None` where that is not counted.
    pub new_pages: Option<u64>,
}

/// What a run has written up to some moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteCount {
    starts_and_ends: u64,
    /// Less what was printed. It may wrap, since a program that has ended is no longer counted.
    written: Written,
}

impl WriteCount {
    /// Whether no program has started or ended since `earlier`, and none has written anything but
    /// its output.
    pub fn shows_no_write_since(&self, earlier: &WriteCount) -> bool {
        self.starts_and_ends == earlier.starts_and_ends && self.written.all == earlier.written.all
    }

    /// As `shows_no_write_since`, but a program may have talked to another, or have added a line to a file.
    pub fn shows_no_rewrite_since(&self, earlier: &WriteCount) -> bool {
        let has_same_pages = self.starts_and_ends == earlier.starts_and_ends
            && self.written.new_pages.is_some()
            && self.written.new_pages == earlier.written.new_pages;
        has_same_pages || self.shows_no_write_since(earlier)
    }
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
    pub fn count(&self, measure: impl FnOnce() -> Option<Written>) -> Option<WriteCount> {
        let begun = self.begun.load(Ordering::Relaxed);
        let ended = self.ended.load(Ordering::Relaxed);
        if begun == ended {
            return None;
        }

        let mut written = measure()?;
        written.all = written
            .all
            .wrapping_sub(PRINTED_BYTES.load(Ordering::Relaxed));
        Some(WriteCount {
            starts_and_ends: begun + ended,
            written,
        })
    }
}
